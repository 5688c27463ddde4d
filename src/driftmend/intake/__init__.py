"""Datasets, the pages and event pipelines that write to them, and the faults that they cause."""
