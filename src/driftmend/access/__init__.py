"""Workspaces, users, their tokens and sign-ins, and the audit log."""
