"""Why an automatic repair may not go ahead. Each function returns the reason, or None."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftmend.pipelines.policy import Policy, Scope

MASS_CHANGE_ROWS = 100


@dataclass(frozen=True)
class TableFacts:
    """What one compare found in one table."""

    name: str
    verdict: str
    reason: str | None = None
    target_rows: int = 0
    missing: int = 0
    extra: int = 0
    changed: int = 0
    in_flight: int = 0
    truncated: bool = False
    confirmation: str = "position"

    @property
    def drift(self) -> int:
        return self.missing + self.extra + self.changed


def incomplete_compare(tables: Sequence[TableFacts]) -> str | None:
    """One table that was not settled stops them all: its rows may be what the others' rows depend on."""
    for table in tables:
        if table.verdict == "refused":
            return f"Table {table.name} is in the way: it could not be compared. {table.reason}"
        if table.in_flight:
            return f"Table {table.name} is in the way: {_count(table.in_flight, 'row')} still in flight."
        if table.verdict == "inconclusive":
            return f"Table {table.name} is in the way: {table.reason or 'its compare was inconclusive.'}"
    return None


def unconfirmed_lag(confirmation: str, *, has_settle: bool, both_are_files: bool) -> str | None:
    if confirmation == "position" or has_settle or both_are_files:
        return None
    return (
        "Lag cannot be confirmed by position, and the pipeline has no settle time of its own."
        " Choose one with `driftmend pipeline edit NAME --settle SECONDS`."
    )


def table_limit(table: TableFacts, policy: Policy) -> str | None:
    if table.truncated:
        return f"The list of differing rows of {table.name} was cut short, so it needs a manual resync."
    if policy.scope == Scope.ONE_TABLE and table.drift > policy.maximum_keys:
        return f"{table.drift} keys of {table.name} differ, more than the limit of {policy.maximum_keys}."
    check = "Check that the source and the settings are right, then repair or resync it by hand."
    if table.extra and table.extra >= table.target_rows:
        return f"Repair would delete every row of {table.name}. {check}"
    lost = table.extra + table.changed
    if lost > MASS_CHANGE_ROWS and lost * 2 > table.target_rows:
        return (
            f"Repair would delete or overwrite {lost} of the {table.target_rows} rows of {table.name},"
            f" which is more than half. {check}"
        )
    return None


def cycle_limit(keys: int, already_planned: int, policy: Policy) -> str | None:
    total, limit = keys + already_planned, policy.maximum_cycle_keys
    if limit is None or total <= limit:
        return None
    return f"The cycle would repair {total} keys, which is more than its limit of {limit}."


def _count(number: int, noun: str) -> str:
    return f"1 {noun} is" if number == 1 else f"{number} {noun}s are"
