"""Erasing rows and held rows, together with the submitted events that they came from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from driftmend.access import audit
from driftmend.access.actors import Actor, Role
from driftmend.contracts.jsontext import dump_json, load_json
from driftmend.errors import InvalidInput, NotFound
from driftmend.intake import causes, ledger
from driftmend.intake.datasets.catalog import Dataset, find_dataset
from driftmend.intake.datasets.rows import conditions, typed_values
from driftmend.intake.datasets.versions import in_chunks, review_gaps
from driftmend.intake.deriving import derive, event_of, judge_values
from driftmend.intake.history import load_submissions
from driftmend.intake.submissions import Submission
from driftmend.intake.writers import Family, Writer, find_writer, revision_at, writers_of
from driftmend.state import State
from driftmend.state.paging import as_id
from driftmend.state.tables.intake import held_rows, queued_conversations, submissions

Events = dict[int, set[int]]
"""Indexes of events, by submission."""


def erase(
    state: State,
    actor: Actor,
    name: str,
    *,
    ids: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    everything: bool = False,
    held_only: bool = False,
) -> dict[str, int]:
    """`where` also finds the events that left no row, such as those that an upsert has replaced."""
    actor.require(Role.EDITOR if held_only else Role.ADMIN)
    if bool(ids) + bool(where) + everything != 1:
        raise InvalidInput("Say what to erase in exactly one way.", "Give ids, values to match, or all.")
    events: Events = {}
    with state.read() as db:
        # Reading every submission takes long, so only the latest are read while intake waits.
        searched = ledger.last_id(db)
        if where and not held_only:
            _find_events(db, find_dataset(db, actor.workspace_id, name), where, 0, events)
    with state.write() as db:
        ledger.lock(db)
        dataset = find_dataset(db, actor.workspace_id, name)
        typed, linked = typed_values(dataset, where or {}), writers_of(db, dataset.id)
        chosen = [as_id(each) for each in ids]
        counts = {"rows": 0, "held": _erase_held(db, dataset, linked, chosen, typed, events)}
        if not held_only:
            counts["rows"] = _erase_rows(db, dataset, chosen, typed, events)
            if where:
                _find_events(db, dataset, where, searched, events)
        if len(set(chosen)) > counts["rows"] + counts["held"]:
            raise NotFound(f"Not every id names a row of {name}.", "Nothing was erased.")
        counts["events"] = _erase_events(db, events)
        for writer in linked:
            causes.review(db, writer)
        review_gaps(db, dataset)
        audit.record(db, actor, "dataset.erase", name, **counts)
    return counts


def erase_submission(
    state: State, actor: Actor, family: Family, name: str, submission_id: str
) -> dict[str, int]:
    """What was sent goes, with any conversation still queued from it. Its rows stay."""
    actor.require(Role.ADMIN)
    with state.write() as db:
        ledger.lock(db)
        writer = find_writer(db, actor.workspace, name, family)
        this = (submissions.c.id == as_id(submission_id)) & (submissions.c.writer_id == writer.id)
        if (text := db.scalar(sa.select(submissions.c.events).where(this))) is None:
            raise NotFound(f"The {writer} has no submission {submission_id}.")
        erased = _erase_events(db, {int(submission_id): set(range(len(load_json(text))))})
        audit.record(db, actor, f"{family}.erase", name, submission=submission_id)
    return {"events": erased}


def _matches(row: Mapping[str, Any], typed: Mapping[str, Any]) -> bool:
    return all(row.get(name) == value for name, value in typed.items())


def _erase_rows(
    db: sa.Connection, dataset: Dataset, ids: list[int], typed: dict[str, Any], events: Events
) -> int:
    table = dataset.layout.table
    which = [table.c._row_id.in_(ids)] if ids else conditions(dataset, typed)
    gone = db.execute(table.delete().where(*which).returning(table.c._submission_id, table.c._place)).all()
    for submission_id, place in gone:
        if place:
            events.setdefault(submission_id, set()).add(event_of(place))
    return len(gone)


def _erase_held(
    db: sa.Connection,
    dataset: Dataset,
    linked: list[Writer],
    ids: list[int],
    typed: dict[str, Any],
    events: Events,
) -> int:
    revisions = {writer.id: writer.revision for writer in linked}
    query = sa.select(held_rows).where(
        held_rows.c.dataset_id == dataset.id, *([held_rows.c.id.in_(ids)] if ids else [])
    )
    count = 0
    for rows in in_chunks(db, query, held_rows.c.id):
        gone = [
            row
            for row in rows
            if not typed
            or _matches(
                judge_values(dataset.contract, revisions[row.writer_id], load_json(row.sent), None).row, typed
            )
        ]
        for row in gone:
            events.setdefault(row.submission_id, set()).add(event_of(row.place))
        count += db.execute(held_rows.delete().where(held_rows.c.id.in_(row.id for row in gone))).rowcount
    return count


def _find_events(
    db: sa.Connection, dataset: Dataset, where: Mapping[str, Any], after: int, events: Events
) -> None:
    typed = typed_values(dataset, where)
    for writer in writers_of(db, dataset.id):
        revisions = {writer.revision.number: writer.revision}
        for submission in _submissions_after(db, writer, after):
            if submission.revision not in revisions:
                revisions[submission.revision] = revision_at(db, writer, submission.revision)
            submission.redelivered = frozenset()
            for revision in {revisions[submission.revision], writer.revision}:
                for outcome in derive({dataset.name: dataset.contract}, revision, submission):
                    if _matches(outcome.verdict.row, typed):
                        events.setdefault(submission.id, set()).add(event_of(outcome.place))


def _submissions_after(db: sa.Connection, writer: Writer, after: int) -> Iterator[Submission]:
    query = sa.select(submissions.c.id).where(submissions.c.writer_id == writer.id, submissions.c.id > after)
    for rows in in_chunks(db, query, submissions.c.id):
        yield from load_submissions(db, (row.id for row in rows))


def _erase_events(db: sa.Connection, events: Events) -> int:
    """The other events of a batch stay, and keep their places."""
    count, queue = 0, queued_conversations
    waiting = db.execute(sa.select(queue.c.id, queue.c.submission_id, queue.c.event)).all()
    if gone := [{"entry": row.id} for row in waiting if row.event in events.get(row.submission_id, ())]:
        db.execute(queue.delete().where(queue.c.id == sa.bindparam("entry")), gone)
    update = submissions.update().where(submissions.c.id == sa.bindparam("submission"))
    for submission in load_submissions(db, events):
        for index in events[submission.id]:
            count += submission.events[index] is not None
            submission.events[index] = None
        db.execute(update, {"submission": submission.id, "events": dump_json(submission.events)})
    return count
