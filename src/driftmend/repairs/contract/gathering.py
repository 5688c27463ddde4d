"""Reading from the state all that the repairer gets to see."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import sqlalchemy as sa

from driftmend.intake.history import load_submissions, recent_submissions
from driftmend.intake.submissions import Submission
from driftmend.intake.writers import Writer, revision_at
from driftmend.repairs.contract import answers
from driftmend.repairs.contract.attempts import Taken
from driftmend.repairs.contract.case import Case

_EARLIER_REVISIONS = 10
_FAULTY_SUBMISSIONS = 100
_GOOD_SUBMISSIONS = 20
_EVENTS_A_CAUSE = 10


def gather(db: sa.Connection, writer: Writer, taken: Sequence[Taken]) -> Case:
    """A batch is cut down to a few telling events, so that the work does not grow with it."""
    linked = [each for each in taken if each.claim.dataset in writer.datasets]
    claims = list(dict.fromkeys(each.claim for each in linked))
    number = writer.revision.number
    bare = Case(
        writer.contracts,
        writer.revision,
        claims,
        [revision_at(db, writer, each) for each in range(number - 1, 0, -1)[:_EARLIER_REVISIONS]],
        is_public=writer.is_public,
        answers=answers.of_writer(db, writer.id),
    )
    share = max(1, _FAULTY_SUBMISSIONS // max(len(linked), 1))
    samples = {sample for each in linked for sample in each.samples[-share:]}
    # The latest good ones may all be of the new shape, so those from before the fault count too.
    good = {
        each.id: each
        for before in (min(samples, default=None), None)
        for each in _cut(
            recent_submissions(db, writer.id, _GOOD_SUBMISSIONS, before=before, faultless=True),
            lambda submission: _good_events(bare, submission),
        )
    }
    faulty = _cut(load_submissions(db, samples), lambda submission: _faulty_events(bare, submission))
    return replace(bare, faulty=list(faulty), good=list(good.values()))


def _cut(found: Iterable[Submission], choose: Callable[[Submission], Iterable[int]]) -> Iterator[Submission]:
    for submission in found:
        if events := [submission.events[index] for index in choose(submission)]:
            yield replace(submission, events=events, redelivered=frozenset())


def _faulty_events(case: Case, submission: Submission) -> Iterator[int]:
    wanted = dict.fromkeys(case.claims, _EVENTS_A_CAUSE)
    for index in range(len(submission.events)):
        shown = [claim for claim in case.faults_in(submission, index) if wanted.get(claim)]
        for claim in shown:
            wanted[claim] -= 1
        if shown:
            yield index
        if not any(wanted.values()):
            return


def _good_events(case: Case, submission: Submission) -> list[int]:
    """An event that was good for one dataset may have been faulty for another."""
    present = (index for index, event in enumerate(submission.events) if event is not None)
    first = islice(present, _EVENTS_A_CAUSE)
    return [index for index in first if case.faults_in(submission, index).isdisjoint(case.claims)]
