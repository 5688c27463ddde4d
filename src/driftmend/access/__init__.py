"""Workspaces, users, tokens and the audit log."""
