"""The HTTP edge: API, intake and console."""
