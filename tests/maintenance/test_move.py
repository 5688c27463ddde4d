import pytest

from driftmend.state import State
from tests.intake.site import Site
from tests.maintenance.used_state import command, fill, views


def test_all_moves_to_postgresql_and_the_old_state_is_retired(
    state, target, make_db, cli, monkeypatch, assert_still_works
):
    token = fill(target)
    command("channel add gone json://127.0.0.1/")
    command("channel remove gone")
    before, new = views(), make_db("postgres")
    state.close()
    moved = command("move-state", new.url)
    assert (moved["tablesLeft"], moved["paused"]) == ([], [])
    with pytest.raises(Exception, match="moved to PostgreSQL"):
        State(state.home)
    monkeypatch.setenv("DRIFTMEND_STATE_URL", new.url)
    after = views()
    for dataset in after["dataset list"]:
        dataset["table"] = dataset["table"].removeprefix("datasets.")
    assert after == before
    assert new.value("SELECT nextval('channels_id_seq')") == 3
    assert_still_works(token)


def test_a_move_that_cannot_be_whole_changes_nothing(state, make_db, cli, tmp_path):
    site, new = Site(state), make_db("postgres")
    table = site.dataset("d", n="integer")["table"]

    def refusal(url, *statements):
        with state.write() as db:
            for statement in statements:
                db.exec_driver_sql(statement)
        ran = cli("move-state", url)
        assert ran.code == 2 and state.path.exists()
        return ran.err

    assert "not a PostgreSQL URL" in refusal("mysql://db/state")
    assert "does not fit" in refusal(new.url, f"INSERT INTO {table} (_row_id, n) VALUES (1, 'seven')")
    assert "column mine" in refusal(new.url, f"DELETE FROM {table}", f"ALTER TABLE {table} ADD mine int")
    assert new.run("SELECT * FROM datasets") == []
    other = make_db("postgres")
    State(tmp_path / "other", other.url).close()
    assert "already holds" in refusal(other.url, f"ALTER TABLE {table} DROP mine", "CREATE TABLE mine (n)")
    assert command("move-state", new.url)["tablesLeft"] == ["mine"]
    assert "no embedded state" in cli("move-state", new.url).err
