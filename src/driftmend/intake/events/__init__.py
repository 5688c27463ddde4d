"""Event pipelines: mappings, signatures and conversations."""
