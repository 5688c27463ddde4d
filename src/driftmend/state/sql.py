"""The few statements that SQLite and PostgreSQL state spell differently."""

import zlib
from typing import Any

import sqlalchemy as sa


def upsert(db: sa.Connection, table: sa.Table) -> Any:
    """An INSERT that offers `on_conflict_do_nothing` and `on_conflict_do_update`."""
    if db.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def serialize(db: sa.Connection, name: str) -> None:
    """Wait for other write transactions that gave the same name. SQLite has one writer anyway."""
    if db.dialect.name != "sqlite":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))
