"""driftmend's own database."""
