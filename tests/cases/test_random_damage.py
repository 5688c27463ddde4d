"""Seeded random schemas, rows and damage, and tables long enough to take many key ranges."""

import random
import uuid
from dataclasses import replace
from datetime import date, timedelta

from tests.cases.kinds import KINDS
from tests.cases.pairs import every_pair
from tests.cases.round_trip import round_trip
from tests.cases.tables import Case, each_case

LETTERS = "abcXYZ019-_ éß😀"


def _word(rng, n):
    # The number keeps words apart under any collation.
    return "".join(rng.choices(LETTERS, k=rng.randint(0, 6))) + f"{n:05}"


def _uuid(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=rng.choice([1, 4])))


# Each key: its columns on the source, those that differ on the target, and the key of row n.
KEYS = {
    "integer": ({"id": "int"}, {}, lambda rng, n: (n - 100,)),
    "gapped": ({"id": "bigint"}, {}, lambda rng, n: (n + (n % 5 - 2) * 2**61,)),
    "text": ({"id": "byte order"}, {"id": "dictionary order"}, lambda rng, n: (_word(rng, n),)),
    "like text": ({"id": "dictionary order"}, {}, lambda rng, n: (_word(rng, n),)),
    "uuid": ({"id": "uuid"}, {}, lambda rng, n: (_uuid(rng),)),
    "binary": ({"id": "short bytes"}, {}, lambda rng, n: (rng.randbytes(rng.randint(0, 3)) + n.to_bytes(2),)),
    "composite": ({"a": "varchar", "b": "int"}, {}, lambda rng, n: (rng.choice(["eu", "US", "a-p", "é"]), n)),
    "dated": (
        {"a": "date", "b": "smallint"},
        {},
        lambda rng, n: (str(date(2024, 1, 1) + timedelta(n // 700)), n % 700),
    ),
}


def random_case(rng, name, key, kinds, size, damage):
    key_columns, target_kinds, make_key = KEYS[key]
    pools = [[None, *(v for v in KINDS[kind].values if len(str(v)) < 200)] for kind in kinds]
    every = [(*make_key(rng, n), *map(rng.choice, pools)) for n in range(size)]
    source, target = dict(enumerate(every)), dict(enumerate(every))
    # The ends of the key order are where ranges go wrong.
    order = sorted(source, key=lambda n: every[n][: len(key_columns)])
    for n in {*order[:1], *order[-1:], *rng.sample(order, min(damage, size))} if damage else ():
        harm = rng.choice([source, target, None, None])
        if harm is not None:
            del harm[n]
            continue
        row, at = list(every[n]), rng.randrange(len(pools))
        row[len(key_columns) + at] = rng.choice(pools[at])
        target[n] = tuple(row)
    columns = key_columns | {f"c{at}": kind for at, kind in enumerate(kinds)}
    sides = (rng.sample(list(side.values()), len(side)) for side in (source, target))
    return Case(name, columns, *sides, target_kinds, len(key_columns))


@every_pair()
def test_random_damage_is_found_exactly_removed_and_brought_back(pair):
    engines = (pair.source.engine, pair.target.engine)
    rng = random.Random("-".join(engines))
    usable = [
        name
        for name, kind in KINDS.items()
        if kind.values and Case("", {"v": name}, [], []).occurs_on(*engines)
    ]
    cases = [
        random_case(
            rng,
            f"table {number} with a {key} key",
            key,
            kinds=rng.choices(usable, k=rng.randint(1, 8)),
            size=rng.choice([1, 5, 40, 200]),
            damage=rng.choice([0, 1, 5, 30]),
        )
        for number, key in enumerate(KEYS)
    ]
    assert any(case.differences() for case in cases)
    assert round_trip(pair, cases) == {}


def long_case(name, key, size=3200, damage=6):
    return replace(random_case(random.Random(name), name, key, ["varchar"], size, damage), one_way=True)


@each_case(
    [
        *(long_case(f"{key} keys", key) for key in KEYS),
        long_case("damage in every range", "integer", damage=40),
    ]
)
def test_damage_in_a_long_table_is_found_exactly_removed_and_brought_back(faults):
    assert not faults, faults
