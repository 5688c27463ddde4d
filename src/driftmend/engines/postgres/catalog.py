"""Reading PostgreSQL's catalog."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from driftmend.engines.catalog import Column, ForeignKey, Kind, Table, TableName
from driftmend.engines.database import Database
from driftmend.engines.postgres.dialect import text_literal

# Up to here a table whose rows are not stored in key order is read in storage order, by one statement.
# Above it, short queries matter more than speed.
_ONE_PASS_ROWS = 25_000_000

_KINDS = {
    "boolean": Kind.BOOL,
    **dict.fromkeys(["smallint", "integer", "bigint"], Kind.INT),
    **dict.fromkeys(["numeric", "money"], Kind.DECIMAL),
    **dict.fromkeys(["real", "double precision"], Kind.FLOAT),
    **dict.fromkeys(["text", "character varying", "bpchar", "name", "citext"], Kind.TEXT),
    "bytea": Kind.BYTES,
    **dict.fromkeys(['"bit"', "bit varying"], Kind.BITS),
    "uuid": Kind.UUID,
    **dict.fromkeys(["json", "jsonb"], Kind.JSON),
    "date": Kind.DATE,
    "time without time zone": Kind.TIME,
    **dict.fromkeys(["timestamp without time zone", "timestamp with time zone"], Kind.TIMESTAMP),
}

_NAMES = r"""
SELECT n.nspname, c.relname, c.relkind IN ('r', 'p') AND NOT c.relispartition AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
"""

_TABLES = """
SELECT c.oid, n.nspname, c.relname, c.relkind::text, c.relhassubclass,
    (SELECT sum(CASE WHEN p.reltuples > 0 AND p.relpages > 0
            THEN p.reltuples / p.relpages * (pg_relation_size(p.oid) / 8192)
            ELSE pg_relation_size(p.oid) / 100 END)::bigint
        FROM pg_class p WHERE p.relkind <> 'p'
            AND p.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)) || c.oid))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND (n.nspname::text, c.relname::text) IN (VALUES {names})
"""

# A domain stands for the type at the bottom of it.
_COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attrelid, attnum, atttypid AS base, atttypmod AS modifier
    FROM pg_attribute WHERE attrelid IN ({oids}) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attrelid, attnum, t.typbasetype, greatest(modifier, t.typtypmod)
    FROM typed JOIN pg_type t ON t.oid = base AND t.typtype = 'd')
SELECT a.attrelid, a.attname, format_type(a.atttypid, a.atttypmod), format_type(base, -1), modifier,
    NOT a.attnotnull, a.attgenerated <> '', a.attidentity = 'a',
    CASE WHEN a.attidentity <> '' OR a.atthasdef THEN coalesce(
        (SELECT d.objid::regclass::text FROM pg_depend d WHERE d.refclassid = 'pg_class'::regclass
            AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum AND d.deptype = 'i'
            AND d.classid = 'pg_class'::regclass LIMIT 1),
        (SELECT substring(pg_get_expr(adbin, adrelid) FROM '^nextval[(]''(.*)''::regclass[)]$')
            FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum)) END,
    (SELECT CASE WHEN collname = 'default' THEN {default}
        ELSE collname || coalesce(' ' || collversion, '') END
        FROM pg_collation WHERE oid = a.attcollation)
FROM typed JOIN pg_attribute a USING (attrelid, attnum) JOIN pg_type t ON t.oid = base AND t.typtype <> 'd'
ORDER BY a.attrelid, a.attnum
"""

_UNIQUE = """
SELECT i.indrelid, i.indisprimary, i.indpred IS NULL AND i.indexprs IS NULL AND i.indisvalid,
    ARRAY(SELECT attname::text FROM unnest(i.indkey[:i.indnkeyatts - 1]) WITH ORDINALITY AS k (number, place)
        JOIN pg_attribute ON attrelid = i.indrelid AND attnum = number ORDER BY place),
    ARRAY(SELECT attname::text FROM pg_depend
        JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE classid = 'pg_class'::regclass AND objid = i.indexrelid AND refobjid = i.indrelid),
    0 = ALL (i.indoption::int2[]) AND NOT EXISTS (
        SELECT FROM unnest(i.indkey::int2[], i.indclass::oid[], i.indcollation::oid[])
            AS k (number, class, coll)
        JOIN pg_opclass o ON o.oid = class JOIN pg_attribute ON attrelid = i.indrelid AND attnum = number
        WHERE NOT o.opcdefault OR coll <> attcollation)
FROM pg_index i WHERE i.indisunique AND i.indrelid IN ({oids}) ORDER BY i.indnkeyatts, i.indexrelid
"""

_FOREIGN_KEYS = """
SELECT cn.nspname, c.relname, {child_columns}, pn.nspname, p.relname, {parent_columns}
FROM pg_constraint k
JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
WHERE k.contype = 'f' AND (
    (cn.nspname::text, c.relname::text) IN (VALUES {names})
        AND (k.conparentid = 0 OR NOT p.relispartition)
    OR (pn.nspname::text, p.relname::text) IN (VALUES {names})
        AND (k.conparentid = 0 OR NOT c.relispartition))
"""
_KEY_COLUMNS = (
    "ARRAY(SELECT attname::text FROM unnest(k.{numbers}) WITH ORDINALITY AS u (number, place)"
    " JOIN pg_attribute ON attrelid = k.{table} AND attnum = number ORDER BY place)"
)


def table_names(database: Database) -> dict[TableName, bool]:
    return {TableName(schema, name): base for schema, name, base in database.read(_NAMES)}


def describe(
    database: Database, names: Collection[TableName], default_collation: str
) -> dict[TableName, Table]:
    found = database.read(_TABLES.format(names=_listed(names))) if names else []
    if not found:
        return {}
    oids = ", ".join(str(row[0]) for row in found)
    columns = defaultdict(list)
    for oid, *facts in database.read(_COLUMNS.format(oids=oids, default=text_literal(default_collation))):
        columns[oid].append(_column(*facts))
    indexes = defaultdict(list)
    for oid, *facts in database.read(_UNIQUE.format(oids=oids)):
        indexes[oid].append(facts)
    correlations = _correlations(
        database, [TableName(row[1], row[2]) for row in found if (row[5] or 0) > 10_000]
    )
    tables = {}
    for oid, schema, name, kind, has_children, estimate in found:
        table = TableName(schema, name)
        by_name = {column.name: column for column in columns[oid]}
        sorted_keys = [tuple(key) for _, whole, key, _, plain in indexes[oid] if whole and plain]
        range_keys = tuple(
            key
            for key in sorted_keys
            if not any(by_name[part].nullable for part in key)
            and (
                not 10_000 < (estimate or 0) <= _ONE_PASS_ROWS
                or _stored_in_order(by_name[key[0]], correlations.get((table, key[0])))
            )
        )
        walks = range_keys and estimate > _ONE_PASS_ROWS
        tables[table] = Table(
            table,
            tuple(columns[oid]),
            primary_key=next((tuple(key) for primary, _, key, _, _ in indexes[oid] if primary), ()),
            unique_keys=tuple(tuple(key) for _, whole, key, _, _ in indexes[oid] if whole),
            partly_unique=tuple(tuple(used) for _, whole, _, used, _ in indexes[oid] if not whole),
            estimate=estimate or 0,
            range_keys=range_keys,
            walk=tuple(by_name[part] for part in range_keys[0]) if walks else (),
            view=kind in "vf",
            inherited=has_children and kind == "r",
            unwritable=None if kind in "rp" else "it is a view or a foreign table",
        )
    return tables


def foreign_keys(database: Database, names: Collection[TableName]) -> list[ForeignKey]:
    query = _FOREIGN_KEYS.format(
        names=_listed(names),
        child_columns=_KEY_COLUMNS.format(numbers="conkey", table="conrelid"),
        parent_columns=_KEY_COLUMNS.format(numbers="confkey", table="confrelid"),
    )
    return [
        ForeignKey(TableName(*row[:2]), tuple(row[2]), TableName(*row[3:5]), tuple(row[5]))
        for row in database.read(query)
    ]


def _listed(names: Collection[TableName]) -> str:
    return ", ".join(f"({text_literal(schema)}, {text_literal(name)})" for schema, name in names)


def _correlations(database: Database, names: list[TableName]) -> dict[tuple[TableName, str], float | None]:
    if not names:
        return {}
    found = database.read(
        "SELECT schemaname, tablename, attname, correlation FROM pg_stats"
        f" WHERE tablename IN ({', '.join(text_literal(name.name) for name in names)}) AND NOT inherited"
    )
    return {(TableName(schema, table), column): value for schema, table, column, value in found}


def _stored_in_order(column: Column, correlation: float | None) -> bool:
    if correlation is None:
        return column.kind in (Kind.INT, Kind.DATE, Kind.TIMESTAMP)
    return abs(correlation) > 0.9


def _column(name: str, declared: str, base: str, modifier: int, *facts: Any) -> Column:
    nullable, generated, always_identity, sequence, collation = facts
    kind = _KINDS.get(base, Kind.OTHER)
    digits = length = None
    if kind in (Kind.BOOL, Kind.INT):
        digits = 0
    elif kind in (Kind.TIME, Kind.TIMESTAMP):
        digits = modifier if modifier >= 0 else 6
    elif base == "numeric" and modifier >= 0:
        scale = (modifier - 4) & 0x7FF
        digits = scale if scale <= 1000 else 0  # above that it is a negative scale
    elif kind in (Kind.TEXT, Kind.BITS) and modifier >= 0:
        length = modifier - 4 if kind is Kind.TEXT else modifier
    # Other types, such as enums, may share a name and still sort differently.
    order = "integer" if kind is Kind.INT else f"postgres {base} {collation}"
    return Column(
        name,
        kind,
        declared,
        base,
        nullable,
        digits,
        length,
        collation=collation,
        single=base == "real",
        padded=base == "bpchar",
        zoned=base == "timestamp with time zone",
        generated=generated,
        always_identity=always_identity,
        sequence=sequence and sequence.replace("''", "'"),
        orders=frozenset() if kind in (Kind.OTHER, Kind.JSON, Kind.FLOAT) else frozenset({order}),
    )
