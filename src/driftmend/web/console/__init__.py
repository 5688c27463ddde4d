"""The web console: server-rendered screens over the operations that the CLI and the API call."""
