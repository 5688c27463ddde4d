"""Capture by triggers in PostgreSQL."""

from collections.abc import Sequence
from typing import Any

from driftmend.engines.capture import Captured, Problem, key_reader
from driftmend.engines.catalog import Row, TableName
from driftmend.engines.postgres.captured import PostgresLog
from driftmend.engines.postgres.dialect import text_literal
from driftmend.engines.postgres.session import TEXT_SETTINGS
from driftmend.engines.triggers import CHANGED, WHOLE, TriggerLog


class Log(TriggerLog, PostgresLog):
    def problems(self) -> list[Problem]:
        schema = self.database.dialect.quote(self.own.schema)
        found = self._table_problems()
        if not self.database.read(f"SELECT has_schema_privilege({text_literal(self.own.schema)}, 'CREATE')")[
            0
        ][0]:
            grant = f"GRANT CREATE ON SCHEMA {schema} TO {self._user()};"
            found.append(Problem("The user may not create the change table.", grant))
        return found

    def install(self, position: Any) -> Any:
        if position is None:
            self.remove()
        columns = "id bigserial PRIMARY KEY, tag text, event smallint, key text[]"
        self._define([f"CREATE TABLE IF NOT EXISTS {self.log} ({columns})"])
        lacking = self.uncaptured()
        self._drop_functions(
            keep=[tag for tag, each in self.tagged.items() if each.table.name not in lacking]
        )
        for tag, captured in self.tagged.items():
            if captured.table.name in lacking:
                self._define(self._triggers(tag, captured), self._writers_of([captured.table.name]))
        return position or 0

    def remove(self) -> None:
        self._drop_functions(keep=[])
        self._define([f"DROP TABLE IF EXISTS {self.log}"])

    def uncaptured(self) -> set[TableName]:
        found = self._about(
            "proname",
            "JOIN pg_trigger ON tgrelid = c.oid AND tgenabled = 'A' JOIN pg_proc p ON p.oid = tgfoid",
        )
        return {
            each.table.name
            for tag, each in self.tagged.items()
            if found[each.table.name].count((f"{self.name}_{tag}",)) < 2
        }

    def retained_bytes(self, position: Any) -> int | None:
        if self.database.read(f"SELECT to_regclass({text_literal(self.log)}) IS NULL")[0][0]:
            return None
        size = (
            f"SELECT pg_total_relation_size({text_literal(self.log)}) FROM {self.log} WHERE tag <> '' LIMIT 1"
        )
        return next((row[0] for row in self.database.read(size)), 0)

    def _key(self, captured: Captured, stored: Sequence[Any]) -> Row:
        return tuple(key_reader(c)(text.encode()) for c, text in zip(captured.key, stored[0], strict=False))

    def _drop_functions(self, keep: Sequence[str]) -> None:
        for number, function, name in self.database.read(
            f"SELECT oid, oid::regprocedure::text, proname FROM pg_proc WHERE proname ^@ '{self.name}_'"
        ):
            if name.rpartition("_")[2] not in keep:
                users = f"relation IN (SELECT tgrelid FROM pg_trigger WHERE tgfoid = {number})"
                self._define([f"DROP FUNCTION {function} CASCADE"], users)

    def _triggers(self, tag: str, captured: Captured) -> list[str]:
        sql = self.database.dialect
        function, table = f"{sql.quote(self.own.schema)}.{self.name}_{tag}", sql.name(captured.table)
        old, new = (
            f"ARRAY[{', '.join(f'concat({row}.{sql.quote(column.name)})' for column in captured.key)}]"
            for row in ("OLD", "NEW")
        )
        note = f"INSERT INTO {self.log} (tag, event, key) VALUES ('{tag}'"
        body = f"""
            DECLARE was text[]; becomes text[];
            BEGIN
                IF TG_OP = 'TRUNCATE' THEN {note}, {WHOLE}, NULL); RETURN NULL; END IF;
                BEGIN
                    IF TG_OP <> 'INSERT' THEN was := {old}; END IF;
                    IF TG_OP <> 'DELETE' THEN becomes := {new}; END IF;
                -- A renamed key must not fail the application's writes.
                EXCEPTION WHEN undefined_column THEN {note}, {WHOLE}, NULL);
                END;
                IF was IS NOT NULL THEN {note}, {CHANGED}, was); END IF;
                IF becomes IS NOT NULL AND becomes COLLATE "C" IS DISTINCT FROM was COLLATE "C"
                    THEN {note}, {CHANGED}, becomes); END IF;
                RETURN NULL;
            END"""
        settings = " ".join(f"SET {name} = '{value}'" for name, value in TEXT_SETTINGS.items())
        statements = [
            # It runs as its owner, so that the application's users need no grant on the change table.
            f"CREATE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER"
            f" SET search_path = pg_catalog, pg_temp {settings} AS {text_literal(body)}",
            f"REVOKE ALL ON FUNCTION {function}() FROM PUBLIC",
        ]
        for events, level in (("INSERT OR UPDATE OR DELETE", "ROW"), ("TRUNCATE", "STATEMENT")):
            trigger = f"{self.name}_{level.lower()}"
            statements += [
                f"DROP TRIGGER IF EXISTS {trigger} ON {table}",
                f"CREATE TRIGGER {trigger} AFTER {events} ON {table}"
                f" FOR EACH {level} EXECUTE FUNCTION {function}()",
                # Also for rows that another replicator or a repair writes.
                f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {trigger}",
            ]
        return statements
