import sqlite3
from contextlib import closing

import pytest


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_target_file_that_create_would_make_is_ready_and_is_not_made(cli, tmp_path, engine):
    source, target = tmp_path / "shop.db", tmp_path / "copies" / "new"
    with closing(sqlite3.connect(source)) as db:
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)")
    command = ("doctor", str(source), f"{engine}:///{target}", "--capture", "trigger")
    assert cli(*command).code == 2

    target.parent.mkdir()
    found = cli(*command)
    assert found.code == 0
    assert "does not exist yet" in found.out
    assert "Replication of 1 table by trigger: ready" in found.out
    assert cli(*command, "--json").json["target"]["url"] == command[2]
    assert list(target.parent.iterdir()) == []
