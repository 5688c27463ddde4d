"""Trying a plan on stored submissions before anybody is offered it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from driftmend.errors import DriftmendError
from driftmend.intake.deriving import Outcome, event_of
from driftmend.intake.submissions import Submission
from driftmend.repairs.contract.case import Case, Claim
from driftmend.repairs.contract.plan import Edit, edited


def addressed(case: Case, edits: Sequence[Edit]) -> list[Claim]:
    """The faults that the edits set out to end."""
    claims = []
    for edit in edits:
        if edit.name:
            claims.append(Claim(edit.dataset, "unknown_field", edit.name))
        if edit.field in case.contracts[edit.dataset].required:
            claims.append(Claim(edit.dataset, "missing_required", edit.field))
    return list(dict.fromkeys(claims))


def objection(case: Case, edits: Sequence[Edit]) -> str | None:
    """Why the edits must not be offered, or None."""
    try:
        contracts, revision = edited(case.contracts, case.revision, edits)
    except DriftmendError as refusal:
        return refusal.cause
    after = replace(case, contracts=contracts, revision=revision)
    faulty = [(old, new) for old, new in _paired(case, after, case.faulty) if old and new]
    for claim in addressed(case, edits):
        had = [new for old, new in faulty if _shows(old, claim)]
        still = [new for new in had if _shows(new, claim)]
        # A visitor may have left the box blank under either name.
        if still and (claim.kind == "unknown_field" or len(still) == len(had)):
            return f"The faulty submissions would still show the fault in {claim.field!r}."
    for edit in edits:
        invalid = Claim(edit.dataset, "invalid_value", edit.field)
        refused = sum(_shows(new, invalid) and not _shows(old, invalid) for old, new in faulty)
        if refused > sum(new.dataset == edit.dataset and edit.field in new.verdict.row for _, new in faulty):
            return f"{edit.field!r} would refuse the values that were sent."
    added = {(edit.dataset, edit.field) for edit in edits if edit.op != "repoint"}
    for old, new in _paired(case, after, case.good):
        if not (old and (old.verdict.faults or (new and _is_same_row(old, new, added)))):
            return "Earlier good submissions would give other rows."
    return None


def _paired(
    before: Case, after: Case, submissions: Sequence[Submission]
) -> Iterator[tuple[Outcome | None, Outcome | None]]:
    """Each row before and after. An event that was held whole goes with each row that it gives now."""
    for submission in submissions:
        groups: dict[tuple[str, int, str], tuple[list[Outcome], list[Outcome]]] = {}
        for side, case in enumerate((before, after)):
            for each in case.outcomes([submission]):
                origin = (each.dataset, event_of(each.place), each.write.slot if each.write else "")
                groups.setdefault(origin, ([], []))[side].append(each)
        for old, new in groups.values():
            is_held_whole = len(old) == 1 and old[0].verdict.held and not old[0].values
            yield from zip_longest(old, new, fillvalue=old[0] if is_held_whole else None)


def _is_same_row(old: Outcome, new: Outcome, added: set[tuple[str, str]]) -> bool:
    # An unticked box was kept as an empty list, and gives its field a no.
    row = {
        name: value
        for name, value in new.verdict.row.items()
        if name in old.verdict.row or (old.dataset, name) not in added or value not in (False, [])
    }
    return not new.verdict.faults and row == old.verdict.row


def _shows(outcome: Outcome, claim: Claim) -> bool:
    return outcome.dataset == claim.dataset and any(
        fault[:2] == claim[1:] for fault in outcome.verdict.faults
    )
