"""JSON to and from text, with no digit of a number lost."""

import json
import math
from decimal import Decimal
from typing import Any

import msgspec

# Enough to tell any two doubles apart, and what programs print at most for one.
_DOUBLE_DIGITS = 17
_encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def exact_number(text: str) -> float | Decimal:
    """A float where one holds the number, and otherwise a Decimal."""
    number = float(text)
    if len(text) <= 15 and 0 < abs(number) < math.inf:
        return number
    exact = Decimal(text)
    digits = "".join(map(str, exact.as_tuple().digits)).strip("0")
    fits = len(digits) <= _DOUBLE_DIGITS and math.isfinite(number) and (number != 0 or not digits)
    return number if fits else exact


_decode = json.JSONDecoder(parse_float=exact_number).decode


def dump_json(value: object, *, sort: bool = False) -> str:
    return (_encode_sorted if sort else _encode)(value).decode()


def for_display(value: object) -> Any:
    """Ready for any JSON encoder: a number too long for a float becomes a string, so no reader rounds it."""
    return msgspec.to_builtins(value)


def load_json(text: str) -> Any:
    return _decode(text)
