"""Datasets: ordinary SQL tables, each under a versioned contract."""
