"""driftmend's own database."""

from driftmend.state.database import State, StateUnavailable, data_folder, open_state

__all__ = ["State", "StateUnavailable", "data_folder", "open_state"]
