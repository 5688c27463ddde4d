"""The databases that driftmend reads and repairs."""
