"""Compare, repair and undo many cases at once, and hold each step against what the drivers read."""

from collections import Counter

from tests.cases import tables
from tests.cases.pairs import ALL_PAIRS, DRIFT, MATCH, NOTHING_TO_DO, VERIFIED, outcome, verdict, written


def round_trip(pair, cases):
    """What went wrong, as a list of sentences for each case's name. Empty if all is well."""
    named = {f"case_{number}": case for number, case in enumerate(cases)}
    faults = {}

    def expect(step, found, wanted, case=None):
        # Counter's own comparison is slow.
        if found.items() != wanted.items() if isinstance(found, Counter) else found != wanted:
            if isinstance(found, Counter):
                found, wanted = list(found - wanted), list(wanted - found)
            for each in [case] if case else cases:
                faults.setdefault(each.name, []).append(f"{step}: {found!s:.600}, not {wanted!s:.600}")

    def expect_stored(step, side, rows_of):
        stored = tables.read(getattr(pair, side), side, named)
        for table, case in named.items():
            expect(f"the {side} {step}", stored[table], case.comparable(side, rows_of(case)), case)

    tables.create(pair.source, "source", named)
    tables.create(pair.target, "target", named)
    differences = {table: case.differences() for table, case in named.items()}
    total = Counter(kind for found in differences.values() for kind, _, _ in found)

    compared = pair.compare()
    reports = {report["table"]: report for report in compared.json["tables"]}
    for table, case in named.items():
        expect("compare", _summary(reports[table]), _wanted_summary(case, differences[table]), case)
        expect("listed", _listed(case, reports[table]), _wanted_list(case, differences[table]), case)
    if not faults:
        expect("compare", verdict(compared), DRIFT if total else MATCH)

    repaired = pair.repair("--max-keys", total.total() + 1)
    expect_stored("after repair", "target", lambda case: case.target if case.equal else case.source)
    expect_stored("after repair", "source", lambda case: case.source)
    for left in repaired.json["left"]:
        expect("repair left", left, None, named[left["table"]])
    if not faults:
        expect(f"repair ({repaired.json['reason']})", outcome(repaired), VERIFIED if total else NOTHING_TO_DO)
        expect("repair wrote", written(repaired), (total["missing"], total["changed"], total["extra"]))

    if any(written(repaired)):
        undone = pair.undo(repaired)
        expect_stored("after undo", "target", lambda case: case.target)
        if not faults:
            expect("undo", outcome(undone), (0, "undone"))
    return faults


def _summary(report):
    names = ("verdict", "reason", "sourceRows", "targetRows", "missing", "extra", "changed", "inFlight")
    return tuple(report[name] for name in names)


def _wanted_summary(case, differences):
    counts = Counter(kind for kind, _, _ in differences)
    sizes = (len(case.source), len(case.target), counts["missing"], counts["extra"], counts["changed"], 0)
    return ("drift" if differences else "match", None, *sizes)


def _listed(case, report):
    return Counter(
        (row["kind"], _key(case, row["key"].values()), *sorted(row["columns"])) for row in report["rows"]
    )


def _wanted_list(case, differences):
    return Counter((kind, _key(case, key), *sorted(columns)) for kind, key, columns in differences)


def _key(case, values):
    # How a binary key is spelled as a string is the product's choice.
    kinds = case.kinds("source")
    return tuple("" if kind.read is bytes else kind.read(v) for kind, v in zip(kinds, values, strict=False))


def on_every_pair(make_pair, cases):
    """The faults of each case's name, for each pair of engines on which it has any."""
    faults = {case.name: {} for case in cases}
    for engines in ALL_PAIRS:
        if here := [case for case in cases if case.occurs_on(*engines)]:
            try:
                found = round_trip(make_pair(*engines), here)
            except Exception as error:
                found = {case.name: [f"the whole run ended in {error!r:.600}"] for case in here}
            for name, sentences in found.items():
                faults[name]["-".join(engines)] = sentences
    return faults
