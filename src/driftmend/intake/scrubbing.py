"""Clearing the embedded state's write-ahead log, which holds earlier copies of whatever was deleted."""

from driftmend.state import State

# Submissions wait as long.
WAIT_MILLISECONDS = 2000


def scrub(state: State) -> bool:
    """After the commit that deleted. False if a long reader is in the way, and then expiry tries again."""
    if not state.is_embedded:
        return True
    with state.read() as db:
        usual = db.exec_driver_sql("PRAGMA busy_timeout").scalar()
        db.exec_driver_sql(f"PRAGMA busy_timeout = {WAIT_MILLISECONDS}")
        try:
            return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        finally:
            db.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")
