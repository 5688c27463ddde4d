"""What is never stored: passwords, card numbers, CSRF tokens and captcha answers."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_AGAIN = (
    r"( ?(confirm|confirmation|conf|again|repeat|retype|verify|verification|check|field|input|new|old))?$"
)
# These are matched against a name's words joined by spaces, so `passport` and `password_changed_at` stay.
_SURELY_SECRET = re.compile(
    rf"(pass ?(word|wd|phrase|wort)|\b(cvv|cc csc|card ?(security|verification) ?(code|value))){_AGAIN}"
    r"|csrf|xsrf|captcha(?! (score|passed|verified))|turnstile response"
    r"|authenticity token|request verification token|wpnonce"
)
_LIKELY_SECRET = re.compile(
    r"(pass ?code|\b(pwd|passw|psw|pw|cvc|ccv)|^((user|new|old|confirm|re) ?)?pass|^(credit|debit) ?card"
    rf"|(^|\b(credit|debit|payment|billing|bank|txt) ?)(card|cc) ?(number|num|no|nr)){_AGAIN}"
)
_MAY_HOLD_A_CARD = ("number", "pan", "card", "cc")
_CARD = re.compile(
    r"(?<![\w.+/=-])[2-6]\d{3}([ -]?)(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})(?![\w/-])", re.ASCII
)
_ISSUER = re.compile(r"(4|5[1-5]|2[2-7]|6[0245]|35)(?=\d*$)|3[47](?=\d{13}$)|3[068](?=\d{12}$)")


@lru_cache(maxsize=8192)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


@lru_cache(maxsize=8192)
def is_secret_name(name: str, declared: bool = False) -> bool:
    """A name such as `pass` or `card_number` has other meanings too, and an owner who declares it says so."""
    # Laravel calls its CSRF token `_token`.
    if name == "_token" or _SURELY_SECRET.search(_words(name)):
        return True
    return not declared and bool(_LIKELY_SECRET.search(_words(name)))


def is_suspect(name: str) -> bool:
    return is_secret_name(name) or name in _MAY_HOLD_A_CARD


def is_secret(name: str, value: Any, declared: Callable[[str], bool]) -> bool:
    if not is_suspect(name) or isinstance(value, bool):
        return False
    return is_secret_name(name, declared(name)) or is_card_number(str(value) if type(value) is int else value)


def is_card_number(value: object) -> bool:
    found = _CARD.fullmatch(value.strip()) if isinstance(value, str) else None
    return bool(found and _issued(found.group()))


def _issued(text: str) -> bool:
    digits = re.sub(r"\D", "", text)
    if not _ISSUER.match(digits) or (len(digits) != 16 and digits[:2] not in ("34", "37", "30", "36", "38")):
        return False
    doubled = [sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2]]
    return (sum(doubled) + sum(map(int, digits[::-2]))) % 10 == 0


def mask_cards(text: str) -> str:
    """Hide card numbers that somebody wrote into a sentence, all but the last four digits."""
    return _CARD.sub(lambda found: f"[card {found[0][-4:]}]" if _issued(found[0]) else found[0], text)


def without_secrets(value: Any, declared: Callable[[str], bool], *, prose: bool = False) -> Any:
    """A copy without secrets at any depth. With `prose`, card numbers inside longer text are masked too."""
    if isinstance(value, dict):
        return {
            name: without_secrets(each, declared, prose=prose)
            for name, each in value.items()
            if not is_secret(name, each, declared)
        }
    if isinstance(value, list):
        return [without_secrets(each, declared, prose=prose) for each in value]
    if prose and isinstance(value, str) and len(value) > 14 and not is_card_number(value):
        return mask_cards(value)
    return value


def without_spoken_cards(conversation: dict[str, Any]) -> dict[str, Any]:
    """A message that is nothing but a card number is no order number, as a field's value might be."""
    messages = [
        each | {"content": mask_cards(each["content"])}
        if isinstance(each, dict) and isinstance(each.get("content"), str)
        else each
        for each in conversation["messages"]
    ]
    return conversation | {"messages": messages}
