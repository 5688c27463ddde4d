"""driftmend's own database."""

from driftmend.state.database import State, data_folder, open_state

__all__ = ["State", "data_folder", "open_state"]
