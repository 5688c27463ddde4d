"""Evidence and questions as lines for a person."""

from collections.abc import Mapping, Sequence
from typing import Any


def evidence_lines(evidence: Sequence[Mapping[str, Any]]) -> list[str]:
    return [line for each in evidence for line in (each["edit"], *(f"  - {clue}" for clue in each["clues"]))]


def question_lines(question: Mapping[str, Any]) -> list[str]:
    lines = [question["text"]]
    for choice in question["choices"]:
        lines += [f"  {choice['value']}: {choice['text']}", *(f"    - {clue}" for clue in choice["clues"])]
    return lines
