"""What the connected user may do. SHOW GRANTS is the one source that includes active roles."""

import re

from driftmend.engines.catalog import TableName
from driftmend.engines.database import Database

_NAME = r"`(?:[^`]|``)*`|\*"
_GRANT = re.compile(rf"GRANT (.+?) ON ({_NAME})\.({_NAME}) TO ")
_WILDCARDS = {"%": ".*", "_": "."}


class Grants:
    def __init__(self, database: Database) -> None:
        user, _, host = database.read("SELECT CURRENT_USER()")[0][0].rpartition("@")
        self.user = f"{database.dialect.quote(user)}@{database.dialect.quote(host)}"
        found = (_GRANT.match(line) for (line,) in database.read("SHOW GRANTS"))
        self._grants = [(set(re.split(r", ?", grant[1])), grant[2], grant[3]) for grant in found if grant]

    def on_server(self, *any_of: str) -> bool:
        return any(schema == "*" and _includes(held, any_of) for held, schema, _ in self._grants)

    def on_schema(self, name: str, *any_of: str) -> bool:
        return self.on_server(*any_of) or any(
            table == "*" and _includes(held, any_of) and like(_bare(schema), name)
            for held, schema, table in self._grants
        )

    def on_table(self, name: TableName, privilege: str) -> bool:
        return self.on_schema(name.schema, privilege) or any(
            (_bare(schema), _bare(table)) == name and _includes(held, (privilege,))
            for held, schema, table in self._grants
        )


def _includes(held: set[str], any_of: tuple[str, ...]) -> bool:
    return not held.isdisjoint({"ALL PRIVILEGES", *any_of})


def _bare(quoted: str) -> str:
    return quoted[1:-1].replace("``", "`")


def like(pattern: str, name: str) -> bool:
    """LIKE, as grants and replication filters use it for names."""
    expression = re.sub(r"\\?.", lambda found: _WILDCARDS.get(found[0]) or re.escape(found[0][-1]), pattern)
    return bool(re.fullmatch(expression, name))
