"""JSON Schema and ODCS ignore what they do not know, so a typing slip would switch a check off in silence."""

import difflib
import unicodedata
from collections.abc import Iterable
from typing import Any

from driftmend.errors import InvalidInput

_OF_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_OF_SCHEMAS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *(
        "additionalProperties",
        "unevaluatedProperties",
        "allOf",
        "anyOf",
        "oneOf",
        "not",
        "if",
        "then",
        "else",
    ),
)
_KEYWORDS = (
    *(*_OF_SCHEMAS_BY_NAME, *_OF_SCHEMAS, "type", "required", "dependentRequired", "enum", "const", "$ref"),
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)
_FORMATS = ("date", "date-time", "time", "email", "idn-email", "uri", "iri", "uuid")


def check_keywords(schema: Any, extensions: tuple[str, ...], path: tuple[str, ...] = ()) -> None:
    """At every depth of a JSON Schema."""
    if isinstance(schema, list):
        for each in schema:
            check_keywords(each, extensions, path)
    if not isinstance(schema, dict):
        return
    where = f"At {'.'.join(path)}, the contract" if path else "The contract"
    check_spelling(schema, (*_KEYWORDS, *extensions), f"{where} has the keyword")
    check_spelling([schema.get("format", "")], _FORMATS, f"{where} has the format")
    for keyword, value in schema.items():
        if keyword in _OF_SCHEMAS:
            check_keywords(value, extensions, (*path, keyword))
        elif keyword in _OF_SCHEMAS_BY_NAME and isinstance(value, dict):
            for name, each in value.items():
                check_keywords(each, extensions, (*path, keyword, name))


def check_spelling(words: Iterable[object], known: tuple[str, ...], where: str) -> None:
    lowered = {each.lower(): each for each in known}
    for word in map(str, words):
        plain = unicodedata.normalize("NFKC", word).strip().lower()
        # Generators write formats such as uuid4 on purpose.
        if not word or word in known or plain[-1:].isdigit():
            continue
        swapped = [each for each in lowered if sorted(each) == sorted(plain)]
        if near := difflib.get_close_matches(plain, lowered, 1, 0.85) or swapped:
            meant = lowered[near[0]]
            if word.startswith("x-") == meant.startswith("x-"):
                raise InvalidInput(
                    f"{where} {word!r}, which checks nothing.", f"Did you mean {meant!r}?", field="contract"
                )
