import stat
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from driftmend.errors import Conflict, DriftmendError, InvalidInput, Unavailable
from driftmend.state import State, migrations
from driftmend.state.tables import declared_schema
from driftmend.state.tables.access import users, workspaces
from tests.servers.process import free_port


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_migrations_build_the_declared_schema(engine, make_db):
    database = make_db(engine)
    if engine == "sqlite":
        database.run("VACUUM")
    connections = sa.create_engine(database.url.replace("postgresql:", "postgresql+psycopg:"))
    with connections.begin() as db:
        migrations.upgrade(db)
        context = MigrationContext.configure(db, opts={"version_table": migrations.version_table.name})
        assert context.get_current_revision() == migrations.revisions()[-1]
        assert compare_metadata(context, declared_schema()) == []
    connections.dispose()


def test_first_use_creates_the_default_workspace_and_admin(any_state):
    with any_state.read() as db:
        assert db.execute(sa.select(workspaces.c.name, users.c.name).join(users)).all() == [
            ("default", "admin")
        ]


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_processes_can_race_to_create_the_state(engine, make_db, monkeypatch):
    if engine == "postgres":
        monkeypatch.setenv("DRIFTMEND_STATE_URL", make_db("postgres").url)
    script = (
        "import sys; from driftmend.state import open_state; print(flush=True); sys.stdin.read();"
        "print(open_state().vault.seal('x').hex())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    sealed = [bytes.fromhex(racer.stdout.read()) for racer in racers]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    from driftmend.state import open_state

    assert [open_state().vault.unseal(each) for each in sealed] == ["x"] * 3


def test_recording_a_repair_imports_nothing_heavy():
    script = (
        "import sys, driftmend.repairs.operations, driftmend.state; driftmend.state.open_state();"
        "print([m for m in ('alembic', 'dbos', 'fastapi', 'apprise', 'psycopg') if m in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_state_files_are_private(state, home):
    state.presence.process_id()
    paths = [home, *home.rglob("*")]
    assert {"state.db", "state.db-wal", "secret.key"} <= {path.name for path in paths}
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_failed_transaction_leaves_nothing(any_state):
    with pytest.raises(ZeroDivisionError), any_state.write() as db:
        migrations.add_workspace(db, "half")
        raise ZeroDivisionError
    with any_state.read() as db:
        assert db.scalars(sa.select(workspaces.c.name)).all() == ["default"]


def test_a_wrong_or_missing_key_seals_nothing(state, home, monkeypatch):
    sealed = state.vault.seal({"password": "hunter2"})
    assert b"hunter2" not in sealed
    key = (home / "secret.key").read_text()
    (home / "secret.key").unlink()
    with pytest.raises(DriftmendError, match="does not have the key"):
        State(home).vault.seal("x")
    monkeypatch.setenv("DRIFTMEND_SECRET_KEY", "another key, long enough")
    with pytest.raises(DriftmendError, match="does not have the key"):
        State(home).vault.seal("x")
    monkeypatch.setenv("DRIFTMEND_SECRET_KEY", key)
    assert State(home).vault.unseal(sealed) == {"password": "hunter2"}


def test_a_state_from_a_newer_version_is_refused(state, home):
    with state.write() as db:
        db.execute(migrations.version_table.update().values(version_num="9999"))
    with pytest.raises(Conflict, match="newer driftmend"):
        State(home)


def test_an_unusable_state_says_why(tmp_path, make_db):
    (tmp_path / "state.db").write_text("not a database, but long enough to be read as one" * 9)
    with pytest.raises(Unavailable, match="not a database"):
        State(tmp_path)
    with pytest.raises(InvalidInput, match="not a PostgreSQL URL"):
        State(tmp_path, "mysql://localhost/state")
    with pytest.raises(Unavailable) as refused:
        State(tmp_path, f"postgresql://me:hunter2@127.0.0.1:{free_port()}/state")
    assert "hunter2" not in str(refused.value)
    taken = make_db("postgres")
    taken.run("CREATE TABLE users (id int)")
    with pytest.raises(Conflict, match="table named users"):
        State(tmp_path, taken.url)


def test_an_older_state_is_upgraded_when_opened(tmp_path):
    older = sa.create_engine(f"sqlite:///{tmp_path}/state.db")
    with older.begin() as db:
        migrations.upgrade(db, "0001")
        migrations.add_workspace(db, "kept")
        db.exec_driver_sql("INSERT INTO installation VALUES ('fingerprint', '2030-01-01 00:00:00')")
    older.dispose()
    with State(tmp_path).read() as db:
        assert db.scalars(sa.select(workspaces.c.name)).all() == ["kept"]
        assert set(declared_schema().tables) <= set(sa.inspect(db).get_table_names())
