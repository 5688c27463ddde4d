"""Confirmation by heartbeat and by timer, for replicators that offer no position."""

import math

import pytest

from tests.cases.pairs import (
    DRIFT,
    INCONCLUSIVE,
    Pair,
    listed,
    rows,
    table_report,
    verdict,
    written,
)
from tests.scenarios.replicator import HEARTBEAT, Replicator
from tests.scenarios.storm import Storm
from tests.servers.users import READ, add_user

# No settle time, so that only the heartbeat can tell what is late.
BEAT = ("--heartbeat", HEARTBEAT, "--settle", 0)
LATE = ["UPDATE t SET v = 10 WHERE id = 1", "DELETE FROM t WHERE id = 2", "INSERT INTO t VALUES (4, 4)"]


@pytest.fixture
def pair(request, make_db, cli):
    """Key 3 has drifted."""
    pair = Pair(*map(make_db, getattr(request, "param", ("postgres", "mysql"))), cli)
    pair.both(
        "CREATE TABLE t (id int PRIMARY KEY, v bigint)",
        "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
        f"CREATE TABLE {HEARTBEAT} (id int PRIMARY KEY, beat bigint NOT NULL)",
    )
    pair.target.run("UPDATE t SET v = 0 WHERE id = 3")
    return pair


def replicating(pair, table, heartbeat):
    return Replicator(pair.source, pair.target, {"t": table, HEARTBEAT: heartbeat})


# Each way to confirm: the lag of the table and of the heartbeat, the options, and the report's name for it.
WAYS = {
    "heartbeat": (0.4, 0.4, BEAT, "heartbeat"),
    "timer": (0.3, 0.3, ("--settle", 1.5), "timer"),
    "table_behind_the_heartbeat": (0.4, 0, ("--heartbeat", HEARTBEAT, "--settle", 1.5), "heartbeat"),
}


@pytest.mark.parametrize("way", WAYS)
def test_late_rows_are_told_from_drift_and_only_drift_is_written(pair, way):
    table, heartbeat, options, name = WAYS[way]
    with replicating(pair, table, heartbeat):
        pair.source.run(*LATE)
        compared = pair.compare(*options)
        assert (verdict(compared), compared.json["confirmation"]) == (DRIFT, name)
        assert (listed(compared), table_report(compared)["inFlight"]) == ([("changed", "3")], 0)
        pair.source.run("INSERT INTO t VALUES (5, 5)", "DELETE FROM t WHERE id = 4")
        repaired = pair.repair(*options)
    assert (repaired.code, written(repaired)) == (0, (0, 1, 0))
    assert rows(pair.target) == [(1, 10), (3, 3), (5, 5)]


@pytest.mark.parametrize("pair", [("mysql", "postgres"), ("sqlite", "postgres")], indirect=True, ids="-".join)
def test_a_heartbeat_holds_under_a_storm_of_deletes_and_inserts(pair):
    def come_and_go(_rng, number):
        key = 100 + number % 40
        adding = (number - 1) // 40 % 2 == 0
        return [f"INSERT INTO t VALUES ({key}, {number})" if adding else f"DELETE FROM t WHERE id = {key}"]

    if pair.source.engine == "sqlite":
        # With the default journal, the storm would keep every reader waiting.
        pair.source.run("PRAGMA journal_mode = WAL")
    with replicating(pair, 0.1, 0.1), Storm(pair.source, come_and_go, rate=100):
        assert listed(pair.compare(*BEAT)) == [("changed", "3")]
        assert written(pair.repair(*BEAT)) == (0, 1, 0)
    assert rows(pair.target) == rows(pair.source)


def test_a_heartbeat_that_never_arrives_confirms_nothing_and_nothing_is_written(pair):
    options = (*BEAT, "--fence-timeout", 0.3)
    with replicating(pair, math.inf, math.inf):
        pair.source.run(*LATE)
        compared = pair.compare(*options)
        assert (verdict(compared), table_report(compared)["inFlight"]) == (INCONCLUSIVE, 4)
        assert pair.repair(*options).code == 3
        assert rows(pair.target) == [(1, 1), (2, 2), (3, 0)]
        assert rows(pair.target, HEARTBEAT) == []


def test_with_no_link_the_report_says_reread_and_the_prompt_warns(pair):
    assert pair.compare("-t", "t").json["confirmation"] == "reread"
    asked = pair.cli("repair", pair.source.url, pair.target.url, input="n\n")
    assert "link" in (asked.out + asked.err).lower()


def test_a_heartbeat_needs_only_the_right_to_write_its_own_table(pair):
    with replicating(pair, 0, 0):
        reader = add_user(pair.source)
        denied = pair.cli("compare", reader, pair.target.url, *BEAT)
        assert (denied.code, HEARTBEAT in denied.err) == (2, True)
        beater = add_user(pair.source, READ, f"INSERT, UPDATE ON {HEARTBEAT}")
        assert listed(pair.cli("compare", beater, add_user(pair.target), "--json", *BEAT)) == [
            ("changed", "3")
        ]


def test_a_table_of_real_data_is_not_overwritten_as_a_heartbeat(pair):
    pair.both(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint)", "INSERT INTO accounts VALUES (1, 5)"
    )
    for table in ("accounts", "absent"):
        ran = pair.compare("--heartbeat", table)
        assert (ran.code, table in ran.err) == (2, True)
    assert rows(pair.source, "accounts") == [(1, 5)]
