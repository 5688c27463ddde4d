"""Capture by triggers in MySQL and MariaDB."""

from collections.abc import Sequence
from typing import Any

from driftmend.engines.capture import Captured, Problem, key_reader
from driftmend.engines.catalog import Column, Kind, Row, TableName
from driftmend.engines.mysql.binlog_rows import timestamp_text
from driftmend.engines.mysql.bulk import Loader
from driftmend.engines.mysql.captured import MySqlLog
from driftmend.engines.mysql.dialect import text_literal
from driftmend.engines.mysql.grants import Grants
from driftmend.engines.session import Locked
from driftmend.engines.triggers import CHANGED, MOVED, WHOLE, TriggerLog

_EVENTS = ("INSERT", "UPDATE", "DELETE")
_UNKNOWN_COLUMN = 1054


class Log(TriggerLog, MySqlLog):
    def problems(self) -> list[Problem]:
        grants, quote = Grants(self.database), self.database.dialect.quote
        found = self._cascade_problems()
        needed = ("TRIGGER", "CREATE", "DROP", "SELECT", "INSERT", "UPDATE", "DELETE")
        for schema in sorted({self.own.schema, *(name.schema for name in self.tables)}):
            if lacking := [privilege for privilege in needed if not grants.on_schema(schema, privilege)]:
                grant = f"GRANT {', '.join(lacking)} ON {quote(schema)}.* TO {grants.user};"
                found.append(Problem("The user may not keep triggers and a change table.", grant))
        if not grants.on_server("PROCESS"):
            cause = "TRUNCATE fires no trigger, and the user may not see its traces."
            found.append(Problem(cause, f"GRANT PROCESS ON *.* TO {grants.user};"))
        distrusts = self.database.read("SELECT @@log_bin AND NOT @@log_bin_trust_function_creators")[0][0]
        if distrusts and not grants.on_server("SUPER"):
            fix = "SET GLOBAL log_bin_trust_function_creators = 1;"
            found.append(Problem("With a binary log, only a superuser may create triggers.", fix))
        for name, (table, key) in self.tables.items():
            if table.unwritable:
                found.append(
                    Problem(f"{name.name} is not an InnoDB table.", "Convert it, or leave it out.", name)
                )
            if any(column.kind is Kind.BITS for column in key):
                found.append(Problem(f"The key of {name.name} is of type BIT.", "Leave the table out.", name))
        return found

    def install(self, position: Any) -> Any:
        if position is None:
            self.remove()
        wanted = {
            name: sql for tag, each in self.tagged.items() for name, sql in self._triggers(tag, each).items()
        }
        installed = self._installed()
        # A trigger goes with its table when that is renamed.
        kept = {name for name, *table in installed if self._table_of(name) == tuple(table)}
        columns = "id bigint AUTO_INCREMENT PRIMARY KEY, tag varchar(16), event tinyint, changed mediumblob"
        self._define(
            f"CREATE TABLE IF NOT EXISTS {self.log} ({columns}) ENGINE = InnoDB",
            *(self._drop(schema, name) for name, schema, _ in installed if name not in kept),
            *(sql for name, sql in wanted.items() if name not in kept),
        )
        return position or 0

    def remove(self) -> None:
        drops = [self._drop(schema, name) for name, schema, _ in self._installed()]
        self._define(*drops, f"DROP TABLE IF EXISTS {self.log}")

    def uncaptured(self) -> set[TableName]:
        tables = [tuple(table) for name, *table in self._installed() if self._table_of(name) == tuple(table)]
        return {name for name in self.tables if tables.count(name) < len(_EVENTS)}

    def storage(self) -> dict[TableName, list[str]]:
        """TRUNCATE fires no trigger, but InnoDB gives the table a new number. ALTER gives it a new date."""
        mariadb = self.database.version.startswith("MariaDB")
        view, spelling = ("innodb_sys_tables", "filename") if mariadb else ("innodb_tables", "utf8mb4")
        numbers: dict[bytes, list[str]] = {}
        for name, number in self.database.read(f"SELECT name, table_id FROM information_schema.{view}"):
            numbers.setdefault(name.replace("#p#", "#P#").partition("#P#")[0].encode(), []).append(
                str(number)
            )
        parts = [
            f"CAST(CONVERT({text_literal(part)} USING {spelling}) AS BINARY)"
            for name in self.tables
            for part in name
        ]
        spelled = self.database.read(f"SELECT {', '.join([*parts, '0'])}")[0]
        dates = {
            TableName(schema, name): str(date)
            for schema, name, date in self.database.read(
                "SELECT table_schema, table_name, create_time FROM information_schema.tables"
                f" WHERE table_schema IN ({self._schemas()})"
            )
        }
        return {
            name: [*numbers.get(b"/".join(spelled[2 * at : 2 * at + 2]), []), dates.get(name, "")]
            for at, name in enumerate(self.tables)
        }

    def _key(self, captured: Captured, stored: Sequence[Any]) -> Row:
        texts = [bytes.fromhex(part) for part in stored[0].decode().split(",")]
        return tuple(
            text
            if column.kind is Kind.BYTES
            else self._instant(text)
            if column.zoned
            else key_reader(column)(text)
            for column, text in zip(captured.key, texts, strict=False)
        )

    def _table_of(self, trigger: str) -> TableName | None:
        captured = self.tagged.get(trigger.split("_")[-2])
        return captured.table.name if captured else None

    def _instant(self, seconds: bytes) -> str:
        whole, _, fraction = seconds.decode().partition(".")
        return timestamp_text(int(whole)) + (f".{fraction}" if fraction else "")

    def _schemas(self) -> str:
        return ", ".join(map(text_literal, {self.own.schema, *(name.schema for name in self.tables)}))

    def _installed(self) -> list[tuple[Any, ...]]:
        return self.database.read(
            "SELECT trigger_name, trigger_schema, event_object_table FROM information_schema.triggers"
            f" WHERE event_object_schema IN ({self._schemas()}) AND trigger_name LIKE '{self.name}%'"
        )

    def _drop(self, schema: str, name: str) -> str:
        return f"DROP TRIGGER {self.database.dialect.quote(schema)}.{name}"

    def _define(self, *statements: str) -> None:
        # The application's statements queue behind a lock that we wait for, so we do not wait long.
        try:
            Loader(self.database).define(["SET lock_wait_timeout = 1", *statements])
        except Locked:
            raise Locked("An open transaction keeps the triggers from being changed.") from None

    def _triggers(self, tag: str, captured: Captured) -> dict[str, str]:
        sql = self.database.dialect

        def text(row: str, column: Column) -> str:
            value = f"{row}.{sql.quote(column.name)}"
            if column.zoned:
                # Its text would be in the writer's time zone.
                value = f"UNIX_TIMESTAMP({value})"
            elif column.single:
                # It would be printed with fewer digits than it holds.
                value = f"({value} + 0e0)"
            return (
                f"HEX({value})"
                if column.kind is Kind.BYTES
                else f"HEX(CAST({value} AS CHAR CHARACTER SET utf8mb4))"
            )

        old, new = (
            f"CONCAT_WS(',', {', '.join(text(row, c) for c in captured.key)})" for row in ("OLD", "NEW")
        )
        note = f"INSERT INTO {self.log} (tag, event, changed) VALUES"
        bodies = {
            "INSERT": f"{note} ('{tag}', {MOVED}, {new})",
            "UPDATE": f"IF {old} = {new} THEN {note} ('{tag}', {CHANGED}, {new});"
            f" ELSE {note} ('{tag}', {MOVED}, {old}), ('{tag}', {MOVED}, {new}); END IF",
            "DELETE": f"{note} ('{tag}', {MOVED}, {old})",
        }
        # A renamed key must not fail the application's writes.
        handler = f"DECLARE EXIT HANDLER FOR {_UNKNOWN_COLUMN} {note} ('{tag}', {WHOLE}, NULL)"
        schema, table = sql.quote(captured.table.name.schema), sql.name(captured.table)
        return {
            (name := f"{self.name}_{tag}_{event.lower()}"): (
                f"CREATE TRIGGER {schema}.{name} AFTER {event} ON {table}"
                f" FOR EACH ROW BEGIN {handler}; {bodies[event]}; END"
            )
            for event in _EVENTS
        }
