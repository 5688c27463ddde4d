"""What both ways of capture need to know of PostgreSQL's tables."""

from collections import defaultdict
from collections.abc import Sequence

from driftmend.engines.capture import ChangeLog, Problem
from driftmend.engines.catalog import TableName
from driftmend.engines.postgres.dialect import text_literal
from driftmend.engines.session import Rows


class PostgresLog(ChangeLog):
    def _about(self, facts: str, rest: str = "") -> dict[TableName, Rows]:
        """Rows of facts of each captured table, which is `c`."""
        found: dict[TableName, Rows] = defaultdict(list)
        if not self.tables:
            return found
        names = ", ".join(f"({text_literal(schema)}, {text_literal(name)})" for schema, name in self.tables)
        for schema, name, *row in self.database.read(
            f"SELECT n.nspname, c.relname, {facts} FROM pg_class c"
            " JOIN pg_namespace n ON n.oid = c.relnamespace"
            f" AND (n.nspname::text, c.relname::text) IN (VALUES {names}) {rest}"
        ):
            found[TableName(schema, name)].append(tuple(row))
        return found

    def _table_problems(self) -> list[Problem]:
        found = []
        if self.database.read("SELECT pg_is_in_recovery()")[0][0]:
            found.append(Problem("The source is a standby.", "Capture from its primary."))
        for name, [(owner, owned)] in self._about(
            "c.relowner::regrole::text, pg_has_role(c.relowner, 'USAGE')"
        ).items():
            if not owned:
                grant = f"GRANT {owner} TO {self._user()};"
                found.append(Problem(f"Only the owner of {name} can have its changes captured.", grant, name))
            if any(column.base == "money" for column in self.tables[name].key):
                found.append(Problem(f"The key of {name} is of type money.", "Leave the table out.", name))
        return found

    def _user(self) -> str:
        return self.database.dialect.quote(self.database.read("SELECT current_user::text")[0][0])

    def _define(self, statements: Sequence[str]) -> None:
        """The application's statements queue behind a lock that we wait for, so we do not wait long."""
        self.database.write(["SET LOCAL lock_timeout = '3s'", *statements])

    def storage(self) -> dict[TableName, list[str]]:
        """A rewritten table, a column that came back, and a partition that came or went are not logged."""
        pieces = self._about(
            "ARRAY(SELECT leaf || ' ' || pg_relation_filenode(leaf) FROM unnest(ARRAY(SELECT relid::oid"
            " FROM pg_partition_tree(c.oid)) || c.oid) AS leaf), '0 ' || c.oid || ' ' || c.relnatts"
        )
        return {name: sorted({*filter(None, leaves), own}) for name, [(leaves, own)] in pieces.items()}

    def keys_in(self, name: TableName, piece: str) -> str | None:
        sql, (table, key) = self.database.dialect, self.tables[name]
        number = int(piece.split()[0])
        leaf = self.database.read(f"SELECT oid::regclass::text FROM pg_class WHERE oid = {number}")
        return f"SELECT {', '.join(map(sql.select, key))} FROM {leaf[0][0] if leaf else sql.table(table)}"
