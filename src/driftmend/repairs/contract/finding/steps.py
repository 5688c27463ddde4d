"""Plain paths into an event, and whose value one leads to."""

import json
import re
from typing import Any

from driftmend.repairs.contract.finding.words import spaced, stem

Steps = tuple[str, ...]

# Every object has one of these, so the last step alone says nothing of whose it is.
_COMMON = ("id", "name", "type", "value", "code", "statu", "amount", "date", "number", "key", "title")
# Objects that only wrap or group what another object has.
_WRAPPER = re.compile(
    r"data|payload|body|object|resource|record|result|event|attributes|properties|traits|fields|values"
    r"|details?|info|profile|address|location|name|amounts|totals|v|\d+"
)
PARTY = "customer"
_PARTY = re.compile(r"customer|buyer|payer|client|user|contact|lead|person|visitor|member|subscriber")


def is_common(step: str) -> bool:
    return stem(step) in _COMMON


def owners(steps: Steps) -> list[str]:
    """The objects that a path passes through, outermost first. All the words for a customer give `PARTY`."""
    found = []
    for step in steps[:-1]:
        if words := " ".join(word for word in spaced(step).split() if not _WRAPPER.fullmatch(word)):
            found.append(PARTY if _PARTY.fullmatch(words) else words)
    return found


def has_key(steps: Steps, value: Any) -> bool:
    for step in steps:
        if not (isinstance(value, dict) and step in value):
            return False
        value = value[step]
    return True


def spelt(steps: Steps) -> str:
    return ".".join(
        step if re.fullmatch(r"[A-Za-z_]\w*", step, re.ASCII) else json.dumps(step) for step in steps
    )
