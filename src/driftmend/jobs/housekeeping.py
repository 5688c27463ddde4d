"""Removing what has outlived its use."""

from driftmend.alerts import delivery
from driftmend.repair import old_values, repeats
from driftmend.state import State, leases


def tidy(state: State) -> None:
    leases.clear_dead(state)
    with state.write() as db:
        old_values.erase_expired(db)
        repeats.forget_old(db)
        delivery.drop_stale(db)
