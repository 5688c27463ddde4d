"""All the scenes of a case, whatever kind of writer it has."""

from collections.abc import Iterator

from driftmend.repairs.contract.case import Case
from driftmend.repairs.contract.finding.names import page_scenes
from driftmend.repairs.contract.finding.paths import write_scenes
from driftmend.repairs.contract.finding.scene import Scene


def scenes_of(case: Case) -> Iterator[Scene]:
    scenes = page_scenes if case.is_page else write_scenes
    for dataset in case.contracts:
        if any(claim.dataset == dataset for claim in case.claims):
            yield from scenes(case, dataset)
