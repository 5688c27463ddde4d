"""Deciding which pairs of a scene have a clear lead."""

from collections.abc import Mapping
from typing import NamedTuple

from driftmend.repairs.contract.finding.clues import ENOUGH, weigh
from driftmend.repairs.contract.finding.scene import Candidate, Clue, Scene, Vacancy, Veto
from driftmend.repairs.contract.finding.vetoes import veto

LEAD = 2.0

Answers = Mapping[tuple[str, str, str], bool]
"""By dataset, name or path, and field: whether a person said that they are the same."""


class Pair(NamedTuple):
    candidate: Candidate
    vacancy: Vacancy
    score: float
    clues: list[Clue]
    veto: Veto | None
    is_answered: bool = False

    @property
    def reasons(self) -> list[str]:
        texts = [clue.text if clue.weight > 0 else f"but {clue.text}" for clue in self.clues]
        return [*texts, f"but {self.veto.text}"] if self.veto else texts

    def competes_with(self, other: "Pair") -> bool:
        return (self.candidate is other.candidate) != (self.vacancy is other.vacancy)


def match(scene: Scene, answers: Answers) -> tuple[list[Pair], list[Pair]]:
    """The settled pairs, and those that are still possible for the rest, the likeliest first."""
    pairs = [
        pair
        for candidate in scene.candidates
        for vacancy in scene.vacancies
        if (vacancy.takes_paths or not candidate.is_path)
        and (pair := _pair(scene, candidate, vacancy, answers))
    ]
    pairs.sort(key=lambda pair: (not pair.is_answered, pair.veto is not None, -pair.score))
    contenders = [
        pair for pair in pairs if not pair.veto and (pair.is_answered or pair.score > ENOUGH - LEAD)
    ]
    settled: list[Pair] = []
    taken: set[Candidate | Vacancy] = set()

    def is_free(pair: Pair) -> bool:
        return pair.candidate not in taken and pair.vacancy not in taken

    for pair in contenders:
        rivals = (other for other in contenders if pair.competes_with(other) and is_free(other))
        if is_free(pair) and (
            pair.is_answered
            or (pair.score >= ENOUGH and all(pair.score - other.score >= LEAD for other in rivals))
        ):
            settled.append(pair)
            taken |= {pair.candidate, pair.vacancy}
    return settled, list(filter(is_free, pairs))


def _pair(scene: Scene, candidate: Candidate, vacancy: Vacancy, answers: Answers) -> Pair | None:
    answer = answers.get((scene.dataset, candidate.name, vacancy.name))
    against = veto(scene, candidate, vacancy)
    if answer is False or (against and against.final):
        return None
    clues = weigh(scene, candidate, vacancy)
    if answer:
        clues, against = [Clue(10, "it was the answer to a question"), *clues], None
    return Pair(candidate, vacancy, sum(clue.weight for clue in clues), clues, against, bool(answer))
