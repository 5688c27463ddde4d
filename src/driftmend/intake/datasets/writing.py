"""Writing judged rows to a dataset's table. With a key, a late row never overwrites a newer one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from driftmend.contracts.jsontext import dump_json
from driftmend.intake.datasets.catalog import Dataset
from driftmend.intake.datasets.updating import update_rows
from driftmend.intake.deriving import order_of
from driftmend.intake.ledger import insert_rows, stored_instant

_KEYS_A_QUERY = 500


class NewRow(msgspec.Struct, gc=False):
    id: int
    values: dict[str, Any]
    kept: dict[str, Any]
    writer: str
    received_at: datetime
    submission_id: int
    place: str
    late: bool = False
    """Set by `write_rows` where a newer row already had this key."""


def write_rows(db: sa.Connection, dataset: Dataset, rows: Sequence[NewRow]) -> None:
    if not dataset.contract.key:
        _insert(db, dataset, rows)
        return
    layout, contract = dataset.layout, dataset.contract
    keys = [tuple(layout.to_sql(name, row.values[name]) for name in contract.key) for row in rows]
    stored = _stored_ages(db, dataset, list(set(keys)))
    ages = {key: age for key, (_, age) in stored.items()}
    winners: dict[tuple[Any, ...], NewRow] = {}
    for key, row in zip(keys, rows, strict=True):
        version = contract.version_field and layout.to_sql(
            contract.version_field, row.values[contract.version_field]
        )
        age = _age(version, row.submission_id, row.place)
        row.late = key in ages and age < ages[key]
        if not row.late:
            ages[key], winners[key] = age, row
    _insert(db, dataset, [row for key, row in winners.items() if key not in stored])
    _replace(db, dataset, [(stored[key][0], row) for key, row in winners.items() if key in stored])


def _age(version: Any, submission_id: int | None, place: str | None) -> tuple[Any, ...]:
    """The version decides, and between equal versions the order of arrival."""
    return (() if version is None else (version,), submission_id or 0, order_of(place or "0"))


def _stored_ages(
    db: sa.Connection, dataset: Dataset, keys: list[tuple[Any, ...]]
) -> dict[tuple[Any, ...], tuple[int, tuple[Any, ...]]]:
    layout, contract = dataset.layout, dataset.contract
    table = layout.table
    columns = [layout.columns[name] for name in contract.key]
    version = layout.columns[contract.version_field] if contract.version_field else sa.null()
    query = sa.select(table.c._row_id, version.label("age"), table.c._submission_id, table.c._place, *columns)
    found = {}
    for start in range(0, len(keys), _KEYS_A_QUERY):
        some = keys[start : start + _KEYS_A_QUERY]
        # SQLite uses no index for a list of row values, so the first column is also asked for alone.
        wanted: sa.ColumnElement[bool] = columns[0].in_({key[0] for key in some})
        if len(columns) > 1:
            wanted &= sa.tuple_(*columns).in_(some)
        for row in db.execute(query.where(wanted)):
            found[tuple(row[4:])] = (row[0], _age(*row[1:4]))
    return found


def _insert(db: sa.Connection, dataset: Dataset, rows: Sequence[NewRow]) -> None:
    layout = dataset.layout
    instants = {moment: stored_instant(db, moment) for moment in {row.received_at for row in rows}}
    columns: dict[str, list[Any]] = {
        "_row_id": [row.id for row in rows],
        "_writer": [row.writer for row in rows],
        "_received_at": [instants[row.received_at] for row in rows],
        "_submission_id": [row.submission_id for row in rows],
        "_place": [row.place for row in rows],
    }
    if any(row.kept for row in rows):
        columns["_kept"] = [dump_json(row.kept) if row.kept else None for row in rows]
    for name in dataset.contract.fields:
        values = [row.values.get(name) for row in rows]
        if convert := layout.to_driver(name):
            values = [None if value is None else convert(value) for value in values]
        columns[layout.columns[name].name] = values
    insert_rows(db, layout.table, list(zip(*columns.values(), strict=True)), list(columns))


def _replace(db: sa.Connection, dataset: Dataset, rows: list[tuple[int, NewRow]]) -> None:
    layout = dataset.layout

    def replacing(row: NewRow) -> dict[str, Any]:
        # Former fields are cleared too, or they would show the replaced row's values.
        fields = {
            column.key: layout.to_sql(name, row.values.get(name)) for name, column in layout.columns.items()
        }
        return fields | {
            "_kept": dump_json(row.kept) if row.kept else None,
            "_writer": row.writer,
            "_received_at": row.received_at,
            "_submission_id": row.submission_id,
            "_place": row.place,
        }

    update_rows(db, layout.table, ((row_id, replacing(row)) for row_id, row in rows))
