"""From a case to edits, where the evidence is clear, and to questions, where it is not."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from typing import Any

from driftmend.contracts.model import split_brackets
from driftmend.intake.pages.markup import Page
from driftmend.repairs.contract.case import Case
from driftmend.repairs.contract.finding.clues import PLAUSIBLE
from driftmend.repairs.contract.finding.matching import Pair, match
from driftmend.repairs.contract.finding.names import page_scenes
from driftmend.repairs.contract.finding.paths import write_scenes
from driftmend.repairs.contract.finding.scene import Candidate, Scene
from driftmend.repairs.contract.finding.vetoes import is_honeypot
from driftmend.repairs.contract.plan import Edit

NONE = "none"
NEW = "new"
_MAX_CHOICES = 5
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", Decimal: "number", str: "string"}


@dataclass(frozen=True)
class Choice:
    """`pair` is the dataset, name and field that it joins. A name joined to itself is a new field."""

    value: str
    text: str
    pair: tuple[str, str, str] | None = None
    clues: list[str] = field(default_factory=list)
    is_vetoed: bool = False


@dataclass(frozen=True)
class Question:
    text: str
    choices: list[Choice]

    def to_json(self) -> dict[str, Any]:
        shown = [{"value": each.value, "text": each.text, "clues": each.clues} for each in self.choices]
        return {"text": self.text, "choices": shown}

    def to_stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Question":
        choices = [
            Choice(**each | {"pair": each["pair"] and tuple(each["pair"])}) for each in stored["choices"]
        ]
        return cls(stored["text"], choices)

    def verdicts(self, chosen: Choice) -> dict[tuple[str, str, str], bool]:
        """A yes to one choice is a no to the others."""
        return {each.pair: each is chosen for each in self.choices if each.pair}


@dataclass
class Proposal:
    edits: list[Edit] = field(default_factory=list)
    evidence: list[dict[str, Any]] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    caution: str | None = None

    def add(self, edit: Edit, clues: list[str]) -> None:
        self.edits.append(edit)
        self.evidence.append({"edit": str(edit), "clues": clues})


def propose(case: Case) -> Proposal:
    proposal = Proposal()
    unsettled = []
    for scene in _scenes(case):
        if case.is_public:
            # What only visitors sent never enters a contract unless the owner has said yes to it.
            confirmed = {name for (_, name, _), yes in case.answers.items() if yes}
            scene.candidates = [each for each in scene.candidates if each.is_owners or each.name in confirmed]
        settled, possible = match(scene, case.answers)
        for pair in settled:
            if case.is_public and not (pair.candidate.is_owners or pair.is_answered):
                continue
            _join(proposal, scene, pair)
        unsettled.append((scene, possible))
    if isinstance(case.revision.content, Page):
        _rename_controls(case, proposal)
    asked: set[str] = set()
    for scene, possible in unsettled:
        _ask_for_missing(case, proposal, scene, possible, asked)
    for scene, possible in unsettled:
        for candidate in scene.candidates:
            _place_unknown(case, proposal, scene, candidate, possible, asked)
    return proposal


def question_about_noise(case: Case, persistent: set[str]) -> Question | None:
    """Ask whether a name that only visitors send is a rename, made in a copy of the form hosted elsewhere."""
    for scene in _scenes(case):
        scene.candidates = [each for each in scene.candidates if not each.is_owners]
        settled, possible = match(scene, case.answers)
        urgent = [pair for pair in settled if pair.vacancy.field.required]
        lasting = [
            pair
            for pair in (*settled, *possible)
            if pair.candidate.name in persistent and pair.score >= PLAUSIBLE and not pair.veto
        ]
        for pair in (*urgent, *lasting):
            if not pair.is_answered:
                name, field_name = pair.candidate.name, pair.vacancy.name
                text = (
                    f"Page {case.writer} receives {name!r}, which no published revision has."
                    f" Did you rename {field_name!r} to that in a copy of the form?"
                )
                yes = _choice("yes", f"Yes, take it as {field_name!r}.", scene, pair)
                return Question(text, [yes, Choice("no", "No, leave it out.")])
    return None


def _scenes(case: Case) -> Iterator[Scene]:
    scenes = page_scenes if isinstance(case.revision.content, Page) else write_scenes
    for dataset in case.contracts:
        if any(claim.dataset == dataset for claim in case.claims):
            yield from scenes(case, dataset)


def _join(proposal: Proposal, scene: Scene, pair: Pair) -> None:
    name, field_name = pair.candidate.name, pair.vacancy.name
    if pair.candidate.is_path:
        proposal.add(Edit("repoint", scene.dataset, field_name, path=name, write=scene.write), pair.reasons)
    elif not any((edit.dataset, edit.name) == (scene.dataset, name) for edit in proposal.edits):
        proposal.add(Edit("alias", scene.dataset, field_name, name), pair.reasons)


def _rename_controls(case: Case, proposal: Proposal) -> None:
    page, aliases = case.revision.page, list(proposal.edits)
    for name, alias in {edit.name: edit for edit in aliases if edit.name}.items():
        # The new name must reach the same datasets as the old one, and mean one field in all of them.
        meant = {edit.dataset: edit.field for edit in aliases if edit.name == name}
        reached = {
            dataset: found.name
            for dataset, contract in case.contracts.items()
            if (found := contract.resolve(alias.field, case.writer))
        }
        if meant == reached and any(each.name == name for each in page.controls) and not page.mentions(name):
            clues = ["no script or style of the page mentions the name"]
            proposal.add(Edit("rename_control", alias.dataset, alias.field, name), clues)


def _ask_for_missing(
    case: Case, proposal: Proposal, scene: Scene, possible: list[Pair], asked: set[str]
) -> None:
    missing = case.fields_claimed(scene.dataset, "missing_required")
    for name in sorted(missing - {edit.field for edit in proposal.edits if edit.dataset == scene.dataset}):
        pairs = [
            pair
            for pair in possible
            if pair.vacancy.name == name
            and (pair.score > 0 if pair.candidate.is_path else pair.score >= 0 or pair.veto)
        ][:_MAX_CHOICES]
        if pairs:
            asked.update(pair.candidate.name for pair in pairs)
            choices = [_choice(p.candidate.name, f"It is {p.candidate.name!r}.", scene, p) for p in pairs]
            text = f"Dataset {scene.dataset} requires {name!r}. Which of what {case.writer} sends is it?"
            proposal.questions.append(Question(text, _distinct([*choices, Choice(NONE, "None of these.")])))


def _place_unknown(
    case: Case, proposal: Proposal, scene: Scene, candidate: Candidate, possible: list[Pair], asked: set[str]
) -> None:
    """A faulty name that is no rename becomes a field."""
    name, is_page = candidate.name, isinstance(case.revision.content, Page)
    placed = any(edit.name == name and (is_page or edit.dataset == scene.dataset) for edit in proposal.edits)
    if candidate.is_path or placed or name in asked:
        return
    if name not in case.fields_claimed(scene.dataset, "unknown_field"):
        return
    if (control := candidate.control) and (is_honeypot(control) or control.type == "file"):
        return
    homes = [
        dataset
        for dataset in (case.contracts if is_page else [scene.dataset])
        if name in case.fields_claimed(dataset, "unknown_field")
        and case.answers.get((dataset, name, name)) is not False
    ]
    pairs = [p for p in possible if p.candidate is candidate and p.score >= PLAUSIBLE and not p.veto]
    if pairs or len(homes) > 1:
        asked.add(name)
        choices = [_choice(p.vacancy.name, f"The field {p.vacancy.name!r}.", scene, p) for p in pairs]
        new = [
            Choice(NEW if len(homes) == 1 else f"{NEW}:{each}", f"A new field of {each}.", (each, name, name))
            for each in homes
        ]
        choices = [*choices[:_MAX_CHOICES], *new, Choice(NONE, "Neither: leave it undeclared.")]
        proposal.questions.append(
            Question(f"What is {name!r}, which {case.writer} sends?", _distinct(choices))
        )
    elif homes == [scene.dataset]:
        _add_field(case, proposal, scene, candidate)


def _add_field(case: Case, proposal: Proposal, scene: Scene, candidate: Candidate) -> None:
    name = candidate.name
    is_list = isinstance(case.revision.content, Page) and name.endswith("[]")
    field_name = split_brackets(name)[0] if is_list else name
    taken = {
        *scene.contract.names(case.writer),
        *(e.field for e in proposal.edits if e.dataset == scene.dataset),
    }
    if field_name in taken or not field_name or field_name != field_name.strip():
        return
    if not candidate.is_owners:
        proposal.caution = f"Only the sender's payload names {name!r}."
    source = (
        "a published control" if candidate.control else "the owner" if candidate.is_owners else "the sender"
    )
    edit = Edit("add_field", scene.dataset, field_name, name, schema=_schema_for(candidate, is_list))
    proposal.add(edit, [f"{source} names it, and it matches no declared field"])


def _schema_for(candidate: Candidate, is_list: bool) -> dict[str, Any]:
    """As wide as will do, since a value that a new field refused would hold its row."""
    control = candidate.control
    if control is None:
        types = {_JSON_TYPES.get(type(value)) for value in candidate.values}
        return {"type": kind} if len(types) == 1 and (kind := types.pop()) else {}
    repeated = len(candidate.controls) > 1 and control.type != "radio"
    if is_list or repeated or (control.type == "select" and "multiple" in control.attributes):
        return {"type": "array", "items": {"type": "string"}}
    if control.type == "date":
        return {"type": "string", "format": "date"}
    return {
        "type": {"checkbox": "boolean", "number": "number", "range": "number"}.get(control.type, "string")
    }


def _choice(value: str, text: str, scene: Scene, pair: Pair) -> Choice:
    joined = (scene.dataset, pair.candidate.name, pair.vacancy.name)
    return Choice(value, text, joined, pair.reasons, pair.veto is not None)


def _distinct(choices: list[Choice]) -> list[Choice]:
    """A control may itself be called `none` or `new`."""
    values = [each.value for each in choices]
    return [
        Choice(**vars(each) | {"value": f"={each.value}"}) if each.value in values[at + 1 :] else each
        for at, each in enumerate(choices)
    ]
