"""The databases that driftmend reads and repairs. Each engine's SQL lives in its own folder."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from driftmend.engines.database import STATEMENT_TIMEOUT, Database
from driftmend.engines.urls import Url, parse_url
from driftmend.errors import InvalidInput


def connect(url: str | Url, *, writable: bool = False, timeout: float = STATEMENT_TIMEOUT) -> Database:
    """Open a database. A file is never created, and is opened read-only unless `writable`."""
    parsed = parse_url(url) if isinstance(url, str) else url
    database: Database = engine_module(parsed).Engine(parsed, writable, timeout)
    return database


def engine_module(url: Url, *part: str) -> ModuleType:
    """Imported by name, so that a command pays only for the drivers that it uses."""
    try:
        return importlib.import_module(".".join(["driftmend.engines", url.engine, *part]))
    except ModuleNotFoundError as error:
        if error.name != "duckdb":
            raise
        raise InvalidInput("DuckDB support is not installed.", "Run: pip install duckdb") from None


@contextmanager
def connect_pair(
    source: str | Url, target: str | Url, *, writable: bool = False, timeout: float = STATEMENT_TIMEOUT
) -> Iterator[tuple[Database, Database]]:
    """Open a source and a target. `writable` applies to the target."""
    first, second = (parse_url(url) if isinstance(url, str) else url for url in (source, target))
    if first.path and first.path == second.path:
        # DuckDB lets a process open a file in one mode only.
        with connect(second, writable=writable, timeout=timeout) as both:
            yield both, both
        return
    with connect(first, timeout=timeout) as one, connect(second, writable=writable, timeout=timeout) as other:
        yield one, other
