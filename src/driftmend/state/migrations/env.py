"""Alembic's entry point. The caller supplies the connection and commits."""

from alembic import context

from driftmend.state.migrations import version_table

context.configure(connection=context.config.attributes["connection"], version_table=version_table.name)
context.run_migrations()
