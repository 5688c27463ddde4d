"""All that the repairer gets to see of a writer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from driftmend.contracts.model import Contract
from driftmend.intake.deriving import Outcome, derive
from driftmend.intake.revisions import Revision
from driftmend.intake.submissions import Submission


class Claim(NamedTuple):
    """A fault that a repair takes on."""

    dataset: str
    kind: str
    field: str


@dataclass(frozen=True, eq=False)
class Case:
    contracts: Mapping[str, Contract]
    revision: Revision
    claims: Sequence[Claim]
    earlier: Sequence[Revision] = ()
    """Newest first."""
    faulty: Sequence[Submission] = ()
    good: Sequence[Submission] = ()
    is_public: bool = False
    answers: Mapping[tuple[str, str, str], bool] = field(default_factory=dict)

    @property
    def writer(self) -> str:
        return self.revision.writer

    @cached_property
    def faulty_outcomes(self) -> list[Outcome]:
        return self.outcomes(self.faulty)

    @cached_property
    def good_outcomes(self) -> list[Outcome]:
        return self.outcomes(self.good)

    def outcomes(self, submissions: Sequence[Submission]) -> list[Outcome]:
        return [outcome for each in submissions for outcome in derive(self.contracts, self.revision, each)]

    def good_rows(self, dataset: str) -> list[dict[str, Any]]:
        return [each.verdict.row for each in self.good_outcomes if each.dataset == dataset]

    def fields_claimed(self, dataset: str, kind: str) -> set[str]:
        return {claim.field for claim in self.claims if claim[:2] == (dataset, kind)}

    def declares(self, name: str) -> bool:
        """A page's name is known once any of its datasets has it."""
        return any(contract.resolve(name, self.writer) for contract in self.contracts.values())
