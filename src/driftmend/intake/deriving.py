"""From a submission to rows and faults. Pure, so that a dry run gives just what intake would."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from driftmend.contracts.coercion import HandTyped, Reading, Ticked
from driftmend.contracts.judging import Fault, Verdict, judge
from driftmend.contracts.model import Contract, find_zone
from driftmend.intake.bodies import TooLarge
from driftmend.intake.events.mapping import EventMapping, Write
from driftmend.intake.events.paths import PathFailed
from driftmend.intake.revisions import Revision
from driftmend.intake.submissions import Submission

MAX_ROWS = 200_000


class Outcome(msgspec.Struct, gc=False):
    """One row for one dataset. `values` are what the writer produced, under its own names."""

    dataset: str
    place: str
    """Where in the submission it came from: `event`, `event:slot` or `event:slot:element`."""
    values: dict[str, Any]
    verdict: Verdict
    write: Write | None = None


def event_of(place: str) -> int:
    return int(place.partition(":")[0])


def order_of(place: str) -> tuple[int, int]:
    parts = place.split(":")
    return int(parts[0]), int(parts[2]) if len(parts) > 2 else 0


def derive(
    contracts: Mapping[str, Contract],
    revision: Revision,
    submission: Submission,
    only: Iterable[int] | None = None,
) -> list[Outcome]:
    """`contracts` has each linked dataset by name. `only` picks events by their index."""
    events = [
        (index, submission.events[index])
        for index in (range(len(submission.events)) if only is None else only)
        if submission.events[index] is not None and index not in submission.redelivered
    ]
    content = revision.content
    if isinstance(content, EventMapping):
        found = _from_events(contracts, revision.writer, content, events)
    else:
        found = _from_page(contracts, revision, submission, events)
    outcomes = list(islice(found, MAX_ROWS + 1))
    if len(outcomes) > MAX_ROWS:
        raise TooLarge(f"The submission makes more than the limit of {MAX_ROWS:,} rows.", "Split it.")
    return outcomes


def judge_values(contract: Contract, revision: Revision, values: dict[str, Any], zone: str | None) -> Verdict:
    """Judge values that this writer produced earlier."""
    if isinstance(revision.content, EventMapping):
        return judge(contract, values, revision.writer, Reading(False, contract.time_zone))
    reading = Reading(True, contract.time_zone or find_zone(zone))
    return judge(contract, _with_markup(contract, revision, values), revision.writer, reading)


def _from_page(
    contracts: Mapping[str, Contract],
    revision: Revision,
    submission: Submission,
    events: list[tuple[int, Any]],
) -> Iterator[Outcome]:
    addressed = {name: each for name, each in contracts.items() if submission.dataset in (None, name)}
    for index, event in events:
        for dataset, contract in addressed.items():
            values = {
                name: value
                for name, value in event.items()
                if contract.resolve(name, revision.writer)
                or not (
                    name in revision.button_names
                    or any(other.resolve(name, revision.writer) for other in addressed.values())
                )
            }
            yield Outcome(
                dataset, str(index), values, judge_values(contract, revision, values, submission.zone)
            )


def _with_markup(contract: Contract, revision: Revision, values: dict[str, Any]) -> dict[str, Any]:
    """Tell coercion what the page knows about a value: that it was ticked, or typed freely."""
    ticks, typed = _markup_by_field(contract, revision)
    if not (ticks or typed):
        return values

    def mark(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [mark(name, each) for each in value]
        if isinstance(value, str) and (field := contract.resolve(name, revision.writer)):
            if (field.name, value) in ticks:
                return Ticked(value)
            if field.name in typed:
                return HandTyped(value)
        return value

    return {name: mark(name, value) for name, value in values.items()}


@lru_cache(maxsize=256)
def _markup_by_field(contract: Contract, revision: Revision) -> tuple[set[tuple[str, str]], set[str]]:
    ticks, typed = set(), set()
    for control in revision.page.controls:
        if field := contract.resolve(control.name, revision.writer):
            if control.type == "checkbox" and field.kind == "boolean":
                ticks.add((field.name, control.attributes.get("value", "on")))
            elif control.type in ("text", "textarea", "tel") and field.kind == "number":
                typed.add(field.name)
    return ticks, typed


def _from_events(
    contracts: Mapping[str, Contract], writer: str, mapping: EventMapping, events: list[tuple[int, Any]]
) -> Iterator[Outcome]:
    plans = [
        (write, contract, Reading(False, contract.time_zone))
        for write in mapping.writes
        if (contract := contracts.get(write.dataset))
    ]
    for index, event in events:
        for write, contract, reading in plans:
            try:
                if write.when and not write.when.holds(event):
                    continue
                items = _items(write, event) if write.each else None
            except PathFailed as failure:
                # Passing the event by would lose it in silence, so it waits for a better mapping.
                path = write.each or write.when
                assert path
                verdict = Verdict({}, {}, [Fault("invalid_value", path.text[:200], str(failure))], True)
                yield Outcome(write.dataset, f"{index}:{write.slot}", {}, verdict, write)
                continue
            if items is None:
                yield _map(write, contract, writer, reading, f"{index}:{write.slot}", event, event)
                continue
            for number, item in enumerate(items):
                yield _map(
                    write, contract, writer, reading, f"{index}:{write.element_slot}:{number}", item, event
                )


def _items(write: Write, event: dict[str, Any]) -> list[Any]:
    assert write.each
    items = write.each.find(event, event)
    if not isinstance(items, list):
        raise PathFailed(f"the event has no list at {write.each.text}")
    return items


def _map(
    write: Write,
    contract: Contract,
    writer: str,
    reading: Reading,
    place: str,
    item: Any,
    event: dict[str, Any],
) -> Outcome:
    if write.fields is None and isinstance(item, dict):
        return Outcome(write.dataset, place, item, judge(contract, item, writer, reading), write)
    values, failed = {}, {}
    if write.fields is None and write.each:
        failed[write.each.text[:200]] = "an element of the list is not an object"
    for name, path in (write.fields or {}).items():
        try:
            values[name] = path.find(item, event)
        except PathFailed as failure:
            failed[name] = str(failure)
    verdict = judge(contract, values, writer, reading)
    if failed:
        verdict.faults = [fault for fault in verdict.faults if fault.field not in failed]
        verdict.faults += [Fault("invalid_value", name, reason) for name, reason in failed.items()]
        verdict.held = True
    return Outcome(write.dataset, place, values, verdict, write)
