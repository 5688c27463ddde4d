"""What both ways of capture need to know of MySQL's tables."""

from driftmend.engines.capture import ChangeLog, Problem
from driftmend.engines.catalog import ForeignKey, TableName
from driftmend.engines.mysql.dialect import text_literal


class MySqlLog(ChangeLog):
    def cascades(self) -> list[ForeignKey]:
        """InnoDB acts on a foreign key without logging the rows and without firing their triggers."""
        if not self.tables:
            return []
        schemas = ", ".join(text_literal(schema) for schema in {name.schema for name in self.tables})
        passive = "('RESTRICT', 'NO ACTION')"
        acting = self.database.read(
            "SELECT constraint_schema, table_name, referenced_table_name"
            f" FROM information_schema.referential_constraints WHERE constraint_schema IN ({schemas})"
            f" AND (delete_rule NOT IN {passive} OR update_rule NOT IN {passive})"
        )
        ends = {(TableName(schema, child), parent) for schema, child, parent in acting}
        keys = self.database.foreign_keys(self.tables) if ends else []
        return [key for key in keys if key.child in self.tables and (key.child, key.parent.name) in ends]

    def _cascade_problems(self) -> list[Problem]:
        found = []
        for key in self.cascades():
            cause = f"Changes cascade from {key.parent.name} into {key.child.name} without being logged."
            if key.parent not in self.tables:
                found.append(
                    Problem(cause, f"Select {key.parent.name} too, so that they can be followed.", key.child)
                )
            elif not set(key.parent_columns) <= {column.name for column in self.tables[key.parent].key}:
                found.append(
                    Problem(
                        cause,
                        "They can be followed only if the foreign key refers to the table's key.",
                        key.child,
                    )
                )
        return found
