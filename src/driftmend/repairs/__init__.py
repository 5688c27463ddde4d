"""The life cycle that every repair goes through."""
