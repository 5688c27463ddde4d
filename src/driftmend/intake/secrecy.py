"""What is never stored: passwords, card numbers, CSRF tokens and captcha answers."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Matched against a name's words joined by spaces, so that `passport` and `password_changed_at` stay.
_SECRET_NAME = re.compile(
    r"""
    ( pass\ ?(word|wd|phrase|code|wort) | \b(pwd|passw|psw|pw) | ^((user|new|old|confirm|re)\ ?)?pass
    | \b(cvv|cvc|ccv) | \bcard\ ?(security|verification)\ ?(code|value) | \bcc\ csc
    | (^|\b(credit|debit|payment|billing|bank|txt)\ ?)(card|cc)\ ?(number|num|no|nr)
    | ^(credit|debit)\ ?card
    ) (\ ?(confirm|confirmation|conf|again|repeat|retype|verify|verification|check|field|input|new|old))?$
    | csrf | xsrf | captcha(?!\ (score|passed|verified)) | turnstile\ response
    | authenticity\ token | request\ verification\ token | wpnonce
    """,
    re.VERBOSE,
)
_CARD = re.compile(
    r"(?<![\w.+/=-])[2-6]\d{3}([ -]?)(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})(?![\w/-])", re.ASCII
)
_ISSUER = re.compile(r"(4|5[1-5]|2[2-7]|6[0245]|35)(?=\d*$)|3[47](?=\d{13}$)|3[068](?=\d{12}$)")


@lru_cache(maxsize=8192)
def is_secret_name(name: str) -> bool:
    # Laravel calls its CSRF token `_token`.
    return name == "_token" or bool(_SECRET_NAME.search(" ".join(_WORD.findall(name)).lower()))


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


def without_secrets(value: Any, is_secret: Callable[[str], bool], *, prose: bool = False) -> Any:
    """A copy without secrets at any depth. With `prose`, card numbers inside longer text are masked too."""
    if isinstance(value, dict):
        return {
            name: without_secrets(each, is_secret, prose=prose)
            for name, each in value.items()
            if isinstance(each, bool) or not is_secret(name)
        }
    if isinstance(value, list):
        return [without_secrets(each, is_secret, prose=prose) for each in value]
    if prose and isinstance(value, str) and len(value) > 14 and not is_card_number(value):
        return mask_cards(value)
    return value
