"""The e-mail address and phone number that a visitor gave in a conversation."""

import re
from collections.abc import Iterator
from typing import Any

_VISITOR_ROLES = ("user", "visitor", "customer", "human", "contact")
# The look-behind and the bounds keep the search linear in a long run of letters.
_EMAIL = re.compile(r"(?<![\w.%+-])[\w%+-][\w.%+'-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}\b")
_PHONE = re.compile(
    r"(?<![\w@#$€£/.,:+-])\+?(?:\(\+?\d{1,4}\)|\d)(?:[ .-]?(?:\(\d{1,4}\)|\d)){5,18}(?![\w@/]|[-,:]\d)"
)
_NOT_A_PHONE = re.compile(
    r"\d{4}[-.]\d\d?[-.]\d\d?\b|\d\d?[-.]\d\d?[-.]\d{4}\b|\d{1,3}(\.\d{1,3}){3}$|\d+\.\d\d?$"
)
_ANOTHER_NUMBER = re.compile(
    r"\b(order|invoice|ticket|account|tracking|reference|ref|case|serial|card|customer|booking|budget|zip|id)\b"
    r"(\W+(number|no|nr|id|is|was|of|code))*\W*$",
    re.IGNORECASE,
)
_PHONE_WORDS = re.compile(
    r"\b(phone|call|mobile|cell|tel|telephone|whatsapp|text|reach|number)\b", re.IGNORECASE
)


def first_email(conversation: Any) -> str | None:
    for _, text in _visitor_turns(conversation):
        if "@" in text and (found := _EMAIL.search(text)):
            return found.group()
    return None


def first_phone(conversation: Any) -> str | None:
    for asked, text in _visitor_turns(conversation):
        for found in _PHONE.finditer(text):
            number = found.group()
            digits = sum(map(str.isdigit, number))
            before = text[max(0, found.start() - 60) : found.start()]
            context = before if before.strip() else asked[-60:]
            if not 7 <= digits <= 15 or _NOT_A_PHONE.match(number) or _ANOTHER_NUMBER.search(context):
                continue
            # A short run of digits could be anything, unless the talk is of phones.
            if number[0] in "+(" or digits >= 10 or _PHONE_WORDS.search(f"{asked[-200:]} {before}"):
                return number
    return None


def transcript(conversation: Any) -> str:
    return "\n".join(f"{role}: {text}" for role, text in _turns(conversation))


def _visitor_turns(conversation: Any) -> Iterator[tuple[str, str]]:
    """Each thing that the visitor said, after what was last said to them."""
    asked = ""
    for role, text in _turns(conversation):
        if role.lower() in _VISITOR_ROLES:
            yield asked, text
        else:
            asked = text


def _turns(conversation: Any) -> Iterator[tuple[str, str]]:
    messages = conversation.get("messages") if isinstance(conversation, dict) else conversation
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, dict):
            content = message.get("content")
            parts = content if isinstance(content, list) else [content]
            texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
            yield str(message.get("role")), " ".join(each for each in texts if isinstance(each, str))
