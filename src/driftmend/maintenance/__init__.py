"""Backing the embedded state up, restoring it, and moving it to PostgreSQL."""
