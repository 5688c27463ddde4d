"""The plain-script peer: read both sides into dictionaries with their drivers, and count what differs."""

import sys
from datetime import datetime
from decimal import Decimal

source, target, table = sys.argv[1:]


def read(url):
    scheme, _, rest = url.partition("://")
    query = f"SELECT * FROM {table}"
    if scheme == "postgresql":
        import psycopg

        rows = psycopg.connect(url).execute(query, binary=True).fetchall()
    elif scheme == "duckdb":
        import duckdb

        rows = duckdb.connect(rest[1:], read_only=True).execute(query).fetchall()
    else:
        import sqlite3

        rows = sqlite3.connect(rest[1:]).execute(query)
        if not (source.startswith("sqlite") and target.startswith("sqlite")):
            rows = ((*row[:6], Decimal(str(row[6])), datetime.fromisoformat(row[7])) for row in rows)
    return {row[0]: row for row in rows}


left, right = read(source), read(target)
print(sum(right.pop(key, None) != row for key, row in left.items()) + len(right))
