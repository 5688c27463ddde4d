"""How often a password may be tried. The count is in the state, so it holds across servers and restarts."""

import math
from datetime import timedelta

import sqlalchemy as sa

from driftmend import clock
from driftmend.access.tokens import hash_secret
from driftmend.errors import DriftmendError
from driftmend.state import State
from driftmend.state.sql import serialize
from driftmend.state.tables.access import password_attempts as attempts

WINDOW = timedelta(minutes=15)
# The lowest limit binds one address only, so that a stranger's guesses do not lock the user out.
FOR_A_USER_FROM_AN_ADDRESS = 5
FROM_AN_ADDRESS = 30
FOR_A_USER = 50


class TooManyAttempts(DriftmendError):
    def __init__(self, wait: timedelta) -> None:
        minutes = math.ceil(wait.total_seconds() / 60)
        super().__init__("Too many wrong passwords.", f"Try again in {minutes} minute{'s' * (minutes > 1)}.")


def charge(state: State, workspace: str, user: str, address: str) -> None:
    """Count a try before it is judged, so that tries sent together cannot pass the limit."""
    account = _account(workspace, user)
    # A refusal must not cost a write.
    with state.read() as db:
        _require_room(db, account, address)
    with state.write() as db:
        serialize(db, "password attempts")
        _require_room(db, account, address)
        db.execute(attempts.delete().where(attempts.c.at <= clock.now() - WINDOW))
        db.execute(attempts.insert().values(account=account, address=address, at=clock.now()))


def forgive(db: sa.Connection, workspace: str, user: str, address: str | None = None) -> None:
    own = attempts.delete().filter_by(account=_account(workspace, user))
    db.execute(own if address is None else own.filter_by(address=address))


def _require_room(db: sa.Connection, account: str, address: str) -> None:
    now = clock.now()
    recent = sa.select(attempts.c.at).where(attempts.c.at > now - WINDOW).order_by(attempts.c.at.desc())
    limits = (
        (recent.filter_by(account=account, address=address), FOR_A_USER_FROM_AN_ADDRESS),
        (recent.filter_by(address=address), FROM_AN_ADDRESS),
        (recent.filter_by(account=account), FOR_A_USER),
    )
    if reached := [at for query, limit in limits if (at := db.scalar(query.offset(limit - 1).limit(1)))]:
        raise TooManyAttempts(max(reached) + WINDOW - now)


def _account(workspace: str, user: str) -> str:
    return hash_secret(f"{workspace}/{user}")
