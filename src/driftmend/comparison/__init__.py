"""Finding the rows that differ."""
