import sqlite3
import stat
import threading
import zipfile
from contextlib import closing

import pytest

from driftmend.state import open_state
from tests.intake.site import Site
from tests.maintenance.used_state import command
from tests.servers.process import wait_until
from tests.servers.service import Service


@pytest.fixture
def file(state, tmp_path):
    command("channel add ops json://127.0.0.1/hook")
    command("backup", tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    def go():
        monkeypatch.setenv("DRIFTMEND_HOME", str(tmp_path / "elsewhere"))
        return tmp_path / "elsewhere"

    return go


def refusal(cli, *arguments):
    ran = cli(*arguments)
    assert ran.code == 2, ran.out
    return ran.err


def test_a_backup_under_writes_holds_one_instant_with_all_that_was_acknowledged(state, tmp_path, elsewhere):
    site, sent, done = Site(state), [], threading.Event()
    site.dataset("d", n="integer")
    site.pipeline("in", {"dataset": "d"})

    def send():
        while not done.is_set():
            sent.append(site.send("in", {"n": len(sent)}))

    sender = threading.Thread(target=send)
    sender.start()
    wait_until(lambda: len(sent) > 5)
    acknowledged = len(sent)
    made = command("backup", tmp_path / "b.zip")
    done.set()
    sender.join()
    assert made["hasKey"] and stat.S_IMODE((tmp_path / "b.zip").stat().st_mode) == 0o600
    home = elsewhere()
    assert command("restore", made["file"])["formerState"] is None
    assert [path for path in (home, *home.rglob("*")) if path.stat().st_mode & 0o077] == []
    restored = Site(open_state())
    assert len(restored.rows("d")) == len(restored.submissions("in")) >= acknowledged


def test_a_restore_asks_first_and_keeps_the_state_that_it_replaces(file, state, cli):
    command("user add later --role viewer")
    state.close()
    assert "--yes" in refusal(cli, "restore", file)
    former = command("restore --yes", file)["formerState"]
    assert [user["name"] for user in command("user list")] == ["admin"]
    assert command("audit")[0]["action"] == "state.restore"
    with closing(sqlite3.connect(former)) as kept:
        assert kept.execute("SELECT count(*) FROM users").fetchone() == (2,)


def test_a_state_in_use_is_neither_replaced_nor_moved(file, cli, make_db):
    with Service("serve", "--no-worker", "--port", 0) as service:
        service.logged("listening")
        for arguments in (["restore", file, "--yes"], ["move-state", make_db("postgres").url]):
            assert f"process {service.process.pid}" in refusal(cli, *arguments)


def test_a_damaged_state_fails_its_backup_and_can_be_restored(file, state, home, cli):
    state.close()
    whole = (home / "state.db").read_bytes()
    (home / "state.db").write_bytes(whole[:-40_000] + b"\xff" * 40_000)
    good = file.read_bytes()
    assert "must be intact" in refusal(cli, "backup", file, "--overwrite")
    assert file.read_bytes() == good
    state.close()
    command("restore --yes", file)
    assert [channel["name"] for channel in command("channel list")] == ["ops"]


def test_a_damaged_or_foreign_file_changes_nothing(file, home, cli, tmp_path):
    good, before = file.read_bytes(), sorted(home.iterdir())
    middle = len(good) // 2
    zipfile.ZipFile(tmp_path / "other.zip", "w").close()
    flipped = good[:middle] + bytes([good[middle] ^ 0xFF]) + good[middle + 1 :]
    for content in (b"", good[:middle], flipped, (tmp_path / "other.zip").read_bytes()):
        file.write_bytes(content)
        assert "damaged, or is not" in refusal(cli, "restore", file, "--yes")
    assert "no readable file" in refusal(cli, "restore", tmp_path / "absent", "--yes")
    assert sorted(home.iterdir()) == before


def test_a_backup_without_its_key_needs_it_back(file, home, elsewhere, cli, monkeypatch):
    assert not command("backup --no-key --overwrite", file)["hasKey"]
    assert "secret.key" not in zipfile.ZipFile(file).namelist()
    other = elsewhere()
    assert "DRIFTMEND_SECRET_KEY" in refusal(cli, "restore", file)
    assert list(other.iterdir()) == []
    monkeypatch.setenv("DRIFTMEND_SECRET_KEY", (home / "secret.key").read_text())
    command("restore", file)
    open_state().vault.check_key()
    assert not command("backup --overwrite", file)["hasKey"]


def test_a_backup_that_would_mislead_is_refused(file, home, tmp_path, cli, elsewhere, make_db, monkeypatch):
    assert "--overwrite" in refusal(cli, "backup", file)
    assert "lost with it" in refusal(cli, "backup", home / "state.db", "--overwrite")
    assert "is a folder" in refusal(cli, "backup", tmp_path)
    assert "Cannot write" in refusal(cli, "backup", tmp_path / "absent" / "b.zip")
    assert "Cannot write" in refusal(cli, "backup", "~nobody-has-this-name/b.zip")
    elsewhere()
    assert "no embedded state" in refusal(cli, "backup", tmp_path / "b.zip")
    monkeypatch.setenv("DRIFTMEND_STATE_URL", make_db("postgres").url)
    assert "pg_dump" in refusal(cli, "backup", tmp_path / "b.zip")
    assert "Unset it" in refusal(cli, "restore", file)


def test_after_a_restore_no_repair_deletes_the_only_copy_of_newer_rows(state, tmp_path, make_db, cli, travel):
    site, copy = Site(state), make_db("sqlite")
    table = site.dataset("d", n="integer")["table"]
    site.pipeline("in", {"dataset": "d"})
    with state.read() as db:
        copy.run(db.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).scalar())
    command(f"pipeline create p --source {state.path} --target t={copy.url} -t {table}")
    command("pipeline compare-schedule p --every 15 --repair all-selected --max-keys 9")
    site.send("in", {"n": 1})
    command("backup", tmp_path / "b.zip")
    site.send("in", {"n": 2})
    command(f"pipeline repair p -t {table} --yes")
    state.close()
    [paused] = command("restore --yes", tmp_path / "b.zip")["paused"]
    travel(minutes=15)
    assert cli("work", "--once").code == 0
    assert (paused["pipeline"], copy.run(f"SELECT n FROM {table}")) == ("p", [(1,), (2,)])
