"""Scenes for the writes of an event pipeline: its unknown names, and the paths that it does not use."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from driftmend.contracts.coercion import is_blank
from driftmend.intake.deriving import Outcome, derive, order_of
from driftmend.intake.events.mapping import Write
from driftmend.intake.events.paths import Path, PathFailed
from driftmend.intake.submissions import Submission
from driftmend.repairs.contract.case import Case
from driftmend.repairs.contract.finding.names import from_values, meanings_in
from driftmend.repairs.contract.finding.scene import (
    MAX_CANDIDATES,
    Candidate,
    Scene,
    Vacancy,
    Veto,
    vacancies_of,
)
from driftmend.repairs.contract.finding.steps import PARTY, Steps, has_key, is_common, owners, spelt
from driftmend.repairs.contract.finding.words import likeness, stem

_MAX_ROWS = 50
_MAX_PATHS = 2000
_MAX_DEPTH = 6
_SPOKEN = {"email": "first_email(messages)", "phone": "first_phone(messages)"}

Source = tuple[Outcome, Any, dict[str, Any]]
"""A row, with the item and the event that it was made from."""


def write_scenes(case: Case, dataset: str) -> Iterator[Scene]:
    contract = case.contracts[dataset]
    claimed = {claim[1:] for claim in case.claims if claim.dataset == dataset}
    for index, write in enumerate(case.revision.mapping.writes):
        if write.dataset != dataset:
            continue
        rows = (each for each in _sources(case, write, case.faulty) if _shows(each[0], claimed))
        faulty = list(islice(rows, _MAX_ROWS))
        if not faulty:
            continue
        outcomes = [outcome for outcome, _, _ in faulty]
        names = dict.fromkeys(write.fields or (name for each in outcomes for name in each.verdict.kept))
        unknown = [name for name in names if not contract.resolve(name, case.writer)][:MAX_CANDIDATES]
        candidates = [_from_name(case, dataset, write, name, outcomes) for name in unknown]
        filled = set.intersection(*(set(each.verdict.row) for each in outcomes))
        vacancies = vacancies_of(contract, filled, case.good_rows(dataset))
        if write.fields:
            good = list(islice(_sources(case, write, case.good), _MAX_ROWS))
            candidates += _Paths(case, write, faulty, good).candidates(vacancies)
        neighbours = meanings_in([*names, *(each.name for each in candidates)])
        yield Scene(dataset, contract, case.revision, candidates, vacancies, neighbours, index)


def _shows(outcome: Outcome, claimed: set[tuple[str, str]]) -> bool:
    # A name of the mapping blocks a conversation even where it has no value.
    names = {("unknown_field", name) for name in (outcome.write and outcome.write.fields) or ()}
    return bool(claimed & (names | {fault[:2] for fault in outcome.verdict.faults}))


def _sources(case: Case, write: Write, submissions: Sequence[Submission]) -> Iterator[Source]:
    for submission in reversed(submissions):
        for outcome in derive(case.contracts, case.revision, submission):
            if outcome.write is write and outcome.values:
                index, element = order_of(outcome.place)
                event = submission.events[index]
                yield outcome, write.each.find(event, event)[element] if write.each else event, event


def _from_name(case: Case, dataset: str, write: Write, name: str, outcomes: list[Outcome]) -> Candidate:
    candidate = from_values(case, dataset, name, outcomes)
    candidate.is_owners = write.fields is not None
    if write.fields is None:
        return candidate
    path = write.fields[name]
    candidate.spellings = [path.text if path.steps else re.sub(r"^first_(\w+)\(.*", r"\1", path.text)]
    for revision in case.earlier:
        for other in revision.mapping.writes:
            for former, same in (other.fields or {}).items() if other.slot == write.slot else ():
                field = case.contracts[dataset].resolve(former, case.writer)
                if field and same.text == path.text and former not in write.fields:
                    candidate.add_clue(field.name, 8, f"the same path fed it in revision {revision.number}")
                    return candidate
    return candidate


class _Paths:
    def __init__(self, case: Case, write: Write, faulty: list[Source], good: list[Source]) -> None:
        self.write, self.faulty, self.good = write, faulty, good
        self.is_spoken = case.is_spoken
        contract = case.contracts[write.dataset]
        self.mapped = {
            field.name: path
            for name, path in (write.fields or {}).items()
            if (field := contract.resolve(name, case.writer))
        }
        self.found: dict[str, Steps] = {}
        for _, item, event in faulty:
            for steps in islice(_walk(item), _MAX_PATHS):
                self.found.setdefault(spelt(steps), steps)
            for steps in islice(_walk(event), _MAX_PATHS) if write.each else ():
                self.found.setdefault(spelt(steps) if len(steps) > 1 else f"event().{spelt(steps)}", steps)

    def candidates(self, vacancies: list[Vacancy]) -> list[Candidate]:
        for vacancy in vacancies:
            former = self.mapped.get(vacancy.name)
            vacancy.former = spelt(former.plain) if former and former.plain else ""
            # An optional field counts if it went quiet, or if the whole object that held it has gone.
            has_gone = bool(vacancy.earlier) or self._parent_is_gone(former)
            vacancy.takes_paths = vacancy.field.required or bool(former and has_gone)
        wanting = [each for each in vacancies if each.takes_paths]
        used = {path.text for path in (self.write.fields or {}).values()}
        names = {name for each in wanting for name in (each.name, each.former.rpartition(".")[2])}
        unused = [text for text in self.found if text not in used and len(text) < 200]
        unused.sort(key=lambda text: -max((likeness(self.found[text][-1], n) for n in names), default=0))
        spoken = [_SPOKEN[each.meaning] for each in wanting if self.is_spoken and each.meaning in _SPOKEN]
        texts = [*(text for text in dict.fromkeys(spoken) if text not in used), *unused[:MAX_CANDIDATES]]
        return [each for text in texts if wanting and (each := self._candidate(text, wanting)).values]

    def _candidate(self, text: str, wanting: list[Vacancy]) -> Candidate:
        path = Path(text, "A path")
        values = [value for source in self.faulty if not is_blank(value := _find(path, source), False)]
        candidate = Candidate(text, is_path=True, values=values)
        before = [(source[0].verdict.row, _find(path, source), source) for source in self.good]
        is_new = bool(before) and all(value is None for _, value, _ in before)
        for vacancy in wanting:
            name, former = vacancy.name, self.mapped.get(vacancy.name)
            both = [
                value == _find(former, source)
                for row, value, source in before
                if former and name in row and value is not None
            ]
            if both and all(both):
                candidate.add_clue(name, 4, "in earlier events it had the field's value")
            elif both:
                candidate.vetoes[name] = Veto("in earlier events it had another value than the field", True)
            elif is_new and vacancy.earlier:
                candidate.add_clue(name, 1, "it began to arrive when the field stopped")
            if text not in self.found:
                if _SPOKEN.get(vacancy.meaning or "") == text:
                    candidate.add_clue(name, 2, "the visitor gave one in the conversation")
            elif former and former.plain:
                self._compare(candidate, name, former)
                if not both and (stranger := _other_owner(former.plain, self.found[text], vacancy)):
                    candidate.vetoes[name] = Veto(stranger)
            elif former and not both:
                candidate.vetoes[name] = Veto("the mapping computes the field, and this would not")
            elif is_common(self.found[text][-1]) and stem(text) != stem(name):
                candidate.add_clue(name, -2, "many objects have such a key")
        return candidate

    def _compare(self, candidate: Candidate, name: str, former: Path) -> None:
        """What the mapping's own path for the field says about this one."""
        old, new = former.plain, self.found[candidate.name]
        assert old
        if any(has_key(old, item) or has_key(old, event) for _, item, event in self.faulty):
            candidate.add_clue(name, -6, f"{former.text} is still sent, with no value")
        if stem(old[-1]) != stem(new[-1]):
            if new[:-1] == old[:-1] or new[:-1] == old:
                candidate.add_clue(name, 0.5, f"it stands where {former.text} stood")
            return
        moved_too = [
            path
            for path in self.mapped.values()
            if path.plain
            and path.plain != old
            and path.plain[:-1] == old[:-1]
            and spelt((*new[:-1], path.plain[-1])) in self.found
            and all(_find(path, source) is None for source in self.faulty)
        ]
        same_owner = new[:-1] == old[:-1] or (len(old) > 1 and old[-2] in new)
        if moved_too:
            candidate.add_clue(name, 2.5, f"{moved_too[0].text} moved to the same place")
        if is_common(new[-1]) and not (moved_too or same_owner):
            candidate.add_clue(name, -3, "many objects have such a key")
        else:
            candidate.add_clue(name, 3 + same_owner * 2, f"it ends as {former.text} did")

    def _parent_is_gone(self, former: Path | None) -> bool:
        parent = former.plain[:-1] if former and former.plain else ()
        return bool(parent) and not any(steps[: len(parent)] == parent for steps in self.found.values())


def _other_owner(old: Steps, new: Steps, vacancy: Vacancy) -> str | None:
    """An event of another type, or a nested object, has keys of the same names."""
    was, now = owners(old), owners(new)
    # A value may have grown into an object, as `total` into `total.amount`.
    if now and stem(now[-1]) == stem(old[-1]):
        now.pop()
    if not (was and now) or stem(was[-1]) == stem(now[-1]):
        return None
    is_personal = vacancy.meaning and (now[-1] == PARTY or (was[-1] == PARTY and now[-1] in was))
    if is_personal and not is_common(new[-1]):
        return None
    return f"it belongs to another object than {spelt(old)} did"


def _find(path: Path, source: Source) -> Any:
    try:
        return path.find(*source[1:])
    except PathFailed:
        return None


def _walk(value: Any, steps: Steps = ()) -> Iterator[Steps]:
    """The paths to all but objects. A list counts as one value."""
    if isinstance(value, dict):
        for key, inner in value.items() if len(steps) < _MAX_DEPTH else ():
            yield from _walk(inner, (*steps, key)) if key else ()
    elif steps:
        yield steps
