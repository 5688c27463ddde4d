"""Trying a plan on stored submissions before anybody is offered it."""

from collections.abc import Sequence
from dataclasses import replace

from driftmend.errors import DriftmendError
from driftmend.intake.deriving import Outcome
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
    faulty = list(zip(case.faulty_outcomes, after.faulty_outcomes, strict=True))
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
    for old, new in zip(case.good_outcomes, after.good_outcomes, strict=True):
        # An unticked box was kept as an empty list, and gives its field a no.
        row = {
            name: value
            for name, value in new.verdict.row.items()
            if name in old.verdict.row or (old.dataset, name) not in added or value not in (False, [])
        }
        if not old.verdict.faults and (new.verdict.faults or row != old.verdict.row):
            return f"Earlier good submissions would give other rows in {old.dataset}."
    return None


def _shows(outcome: Outcome, claim: Claim) -> bool:
    return outcome.dataset == claim.dataset and any(
        fault[:2] == claim[1:] for fault in outcome.verdict.faults
    )
