"""Tables on which other tools have crashed. Awkward values are in the type matrix."""

from tests.cases.pairs import MATCH, VERIFIED, every_pair, listed, outcome, rows, table_report, verdict
from tests.cases.tables import Case, each_case

PLAIN = {"id": "bigint", "v": "varchar"}
SOME = [(1, "a"), (2, None)]
WIDE = {"id": "int"} | {f"c{n}": ("int", "date", "decimal")[n % 3] for n in range(299)}
WIDE_ROW = [(7, "2024-01-01", "1.50")[n % 3] for n in range(299)]
EXTREMES = [-(2**63), -1, 0, 2**63 - 1]

CASES = [
    Case("both sides empty", PLAIN, [], []),
    Case("an empty source", PLAIN, [], SOME),
    Case("an empty target", PLAIN, SOME, []),
    Case("one row", PLAIN, [(1, "a")], [(1, "a")]),
    Case("two keys far apart", PLAIN, [(1, "a"), (2**62, "b")], [(1, "a"), (2**62, "c")]),
    Case("the smallest and largest keys", PLAIN, [(n, "a") for n in EXTREMES], [(n, "b") for n in EXTREMES]),
    Case("only a key", {"id": "int"}, [(1,), (2,)], [(2,), (3,)]),
    Case(
        "300 columns",
        WIDE,
        [(1, *WIDE_ROW), (2, *WIDE_ROW), (3, *WIDE_ROW)],
        [(1, *WIDE_ROW), (2, *WIDE_ROW[:-1], None)],
    ),
    Case(
        "columns with awkward names",
        dict.fromkeys(["Order Id", "select", 'a"b', "50%", "%s", "a`b", "a'b", "x.y", "?", ":é"], "int"),
        [(1, *[1] * 9), (2, *[2] * 9)],
        [(1, *[0] * 9), (3, *[3] * 9)],
    ),
    Case(
        "a composite key with text",
        {"a": "byte order", "b": "int", "c": "byte order", "v": "int"},
        [("a", 1, "1b", 1), ("a1", 1, "b", 2), ("a", 11, "b", 3), ("", 0, "", 4), ("it's", -1, "é\\%", 5)],
        [("a", 1, "1b", 2), ("a1", 1, "b", 1), ("A", 11, "b", 3), ("", 0, " ", 4), ("it's", -1, "é\\%", 6)],
        key_width=3,
    ),
    Case(
        "a key of a time and a decimal",
        {"a": "timestamp", "b": "decimal", "v": "int"},
        [("2024-01-01 00:00:00", "1.50", 1), ("2024-01-01 00:00:00.500000", "1.50", 2)],
        [("2024-01-01 00:00:00", "1.50", 0), ("2024-01-01 00:00:00.500000", "2.00", 2)],
        key_width=2,
    ),
]


@each_case(CASES)
def test_an_awkward_table_is_compared_repaired_and_restored(faults):
    assert not faults, faults


@every_pair()
def test_dropped_columns_column_order_and_awkward_table_names_do_not_matter(pair):
    table = '"Order ""50%"" Lines"'
    pair.source.run(
        f"CREATE TABLE {table} (id int PRIMARY KEY, gone int, a int, b int)",
        f"INSERT INTO {table} VALUES (1, 0, 10, 20), (2, 0, 11, 21)",
        f"ALTER TABLE {table} DROP COLUMN gone",
    )
    pair.target.run(
        f"CREATE TABLE {table} (b int, id int PRIMARY KEY, a int)", f"INSERT INTO {table} VALUES (20, 1, 10)"
    )
    assert listed(pair.compare(), 'Order "50%" Lines') == [("missing", "2")]
    assert outcome(pair.repair()) == VERIFIED
    assert rows(pair.target, table) == [(20, 1, 10), (21, 2, 11)]


PARTITIONED = {
    "postgres": [
        "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)",
        "CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE t_high PARTITION OF t DEFAULT",
    ],
    "mysql": ["CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY HASH (id) PARTITIONS 3"],
}


@every_pair(source=list(PARTITIONED))
def test_each_row_of_a_partitioned_table_counts_once(pair):
    for db in (pair.source, pair.target):
        create = PARTITIONED.get(db.engine, ["CREATE TABLE t (id int PRIMARY KEY, v int)"])
        db.run(*create, "INSERT INTO t VALUES (1, 1), (2, 2), (11, 11), (12, 12)")
    compared = pair.compare()
    assert verdict(compared) == MATCH
    assert [(table["table"], table["sourceRows"]) for table in compared.json["tables"]] == [("t", 4)]
    pair.target.run("UPDATE t SET v = 0 WHERE id = 11", "DELETE FROM t WHERE id = 2")
    assert outcome(pair.repair()) == VERIFIED
    assert rows(pair.target) == rows(pair.source)


@every_pair(source=["postgres", "mysql", "duckdb"], target=["sqlite"])
def test_a_sqlite_value_is_read_as_the_other_sides_type(pair):
    pair.source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v int)",
        "INSERT INTO t VALUES (1, 7), (2, 7), (3, 7), (4, 7), (5, 0), (6, NULL)",
    )
    pair.target.run(
        "CREATE TABLE t (id int PRIMARY KEY, v)",
        "INSERT INTO t VALUES (1, 7), (2, '7'), (3, 7.0), (4, 7.5), (5, 'seven'), (6, x'ff')",
    )
    compared = pair.compare()
    assert listed(compared) == [("changed", "4"), ("changed", "5"), ("changed", "6")]
    assert table_report(compared)["targetRows"] == 6
    repaired = pair.repair()
    assert rows(pair.target, columns="id, v")[3:] == [(4, 7), (5, 0), (6, None)]
    pair.undo(repaired)
    assert rows(pair.target, columns="id, v")[3:] == [(4, 7.5), (5, "seven"), (6, b"\xff")]
