"""Pages and event pipelines that write to datasets."""
