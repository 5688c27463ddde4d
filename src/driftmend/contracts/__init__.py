"""Datasets and their contracts."""
