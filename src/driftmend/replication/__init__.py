"""Built-in replication."""
