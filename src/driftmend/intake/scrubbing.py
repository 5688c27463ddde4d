"""Removing from the embedded state's files the earlier copies of what was deleted."""

from driftmend.errors import Unavailable
from driftmend.state import State

# Submissions wait as long.
WAIT_MILLISECONDS = 2000
# Rewriting a larger file could outlast their patience.
MAX_REWRITE_BYTES = 2_000_000_000


def scrub(state: State) -> bool:
    """After an erasure. SQLite overwrites what it deletes, but not the copies that moving a row left."""
    if state.is_embedded and state.path.stat().st_size <= MAX_REWRITE_BYTES:
        try:
            with state.read() as db:
                db.exec_driver_sql("VACUUM")
        except Unavailable as error:
            raise Unavailable(f"Erased, but stray copies may remain. {error.cause}", error.hint) from error
    return empty_log(state)


def empty_log(state: State) -> bool:
    """False if a long reader is in the way, and then expiry tries again."""
    if not state.is_embedded:
        return True
    with state.read() as db:
        usual = db.exec_driver_sql("PRAGMA busy_timeout").scalar()
        db.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_MILLISECONDS}")
        try:
            return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        finally:
            db.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")
