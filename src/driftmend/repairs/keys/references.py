"""Our own foreign-key checks. The database's may be off, or may cascade to rows outside the plan."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from driftmend.engines.catalog import ForeignKey, Row, TableName
from driftmend.engines.database import Database
from driftmend.engines.session import Session
from driftmend.repairs.keys.changes import Change, likeness

Problems = dict[Change, str]
_KEYS_A_QUERY = 1000


class References:
    def __init__(self, target: Database, names: Collection[TableName]) -> None:
        self._target = target
        self.foreign_keys = target.foreign_keys(names) if names else []
        self._tables = target.describe(
            {name for key in self.foreign_keys for name in (key.child, key.parent)}
        )

    def with_dependants(self, session: Session, changes: Sequence[Change], *, cascades: bool) -> Problems:
        """Changes that take away a row which rows outside `changes` refer to."""
        problems = {}
        by_table = _by_table(changes)
        for key in self.foreign_keys:
            going = {
                change: values
                for change in by_table[key.parent]
                if (values := _taken_away(change, key, cascades)) and None not in values
            }
            if not going:
                continue
            # Children that the plan deletes or points elsewhere are no obstacle.
            leaving: Counter[object] = Counter(
                likeness(v) for change in by_table[key.child] if (v := change.loses(key.columns))
            )
            held = self._count(session, key.child, key.columns, list(going.values())) - leaving
            named = [change for change, values in going.items() if likeness(values) in held]
            for change in named or (going if held else ()):
                problems[change] = (
                    f"rows of {self._target.label(key.child)} outside the plan refer to it,"
                    " and would be deleted, changed or orphaned with it"
                )
        return problems

    def without_parents(self, session: Session, changes: Sequence[Change]) -> Problems:
        """Changes, once written, whose rows refer to a row that is not there."""
        problems = {}
        by_table = _by_table(changes)
        for key in self.foreign_keys:
            wanted = {
                c: values
                for c in by_table[key.child]
                if (values := c.gains(key.columns)) and None not in values
            }
            found = self._count(session, key.parent, key.parent_columns, list(wanted.values()))
            for change in (change for change, values in wanted.items() if likeness(values) not in found):
                problems[change] = f"the row of {self._target.label(key.parent)} that it refers to is missing"
        return problems

    def _count(
        self, session: Session, name: TableName, columns: Sequence[str], keys: list[Row]
    ) -> Counter[object]:
        counts: Counter[object] = Counter()
        for part in _parts(list(dict.fromkeys(keys))):
            sql, table = self._target.dialect, self._tables[name]
            key = [table.column(column) for column in columns]
            query = (
                f"SELECT {', '.join(map(sql.select, key))}, count(*) FROM {sql.table(table)}"
                f" WHERE {sql.key_in(key, part)} GROUP BY {sql.names(key)}"
            )
            for *values, count in session.execute(query):
                counts[likeness(tuple(values))] += count
        return counts


def _taken_away(change: Change, key: ForeignKey, cascades: bool) -> Row | None:
    if cascades and change.old and any(column.always_identity for column in change.values or ()):
        # Such an update is a delete and an insert.
        return tuple(change.old[name] for name in key.parent_columns)
    return change.loses(key.parent_columns)


def _by_table(changes: Sequence[Change]) -> dict[TableName, list[Change]]:
    grouped = defaultdict(list)
    for change in changes:
        grouped[change.table.table.name].append(change)
    return grouped


def _parts(keys: list[Row]) -> Iterator[list[Row]]:
    return (keys[at : at + _KEYS_A_QUERY] for at in range(0, len(keys), _KEYS_A_QUERY))
