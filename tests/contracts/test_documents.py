"""Files as people save and paste them read as meant, or are refused with the cause."""

import json

import pytest

from driftmend.contracts.model import Contract
from driftmend.documents import MAX_DEPTH, dump_document, parse_document
from driftmend.errors import InvalidInput


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("escaped", [True, False])
def test_json_keeps_every_character(encoding, escaped):
    document = {"enum": ["\U0001f600", "a\x85b", "a\u2028 b"], "maximum": 1.5}
    assert parse_document(json.dumps(document, ensure_ascii=escaped).encode(encoding), "f") == document


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a: {maximum: 1,000}", "column 16: '000' is a key with no value"),
        ("a: {minimum: 0,5}", "a comma ends"),
        ("a: {type:integer}", "a colon needs a space"),
        ("a: {type:\xa0integer}", "no-break space"),
        ("properties:\n  a: {}\n\xa0\xa0b: {}", "line 3, column 1: '\\xa0\\xa0b' has a no-break space"),
        ("exclude: [a,\xa0b]", "no-break space"),
        ("kind:\xa0events\ndedupe: id", "no-break space"),
        ("enum: [\u201cx\u201d]", "curly quote"),
        ("where: \u2018a > 1\u2019", "curly quote"),
        ("a:\n\tb: 1", "not tabs"),
        ("```yaml\na: 1\n```", "backticks"),
        ('// Leads\n{\n"a": 1}', "Remove the comment"),
        ('{"a": 1,\n"a": 2}', "line 2, column 1: 'a' is given twice"),
        ('{"a": "\\ud83d"}', "escape"),
        ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "levels deep"),
    ],
)
def test_a_slip_is_refused_with_its_cause(text, said):
    with pytest.raises(InvalidInput) as refused:
        parse_document(text.encode(), "f")
    assert said in f"{refused.value.cause} {refused.value.hint}"


def test_prose_and_quoted_text_may_have_any_mark():
    document = {"description": "\u201cA\u201d\xa0", "a": "\xa0b", "c": None}
    assert parse_document("description: \u201cA\u201d\xa0\na: '\xa0b'\nc:", "f") == document


def test_text_that_looks_pasted_is_written_so_that_it_reads_back():
    document = {"\u201ca\u201d": ["\xa0b", "c:\xa0d", 1, None]}
    assert parse_document(dump_document(document), "f") == document


def test_a_required_name_with_its_accent_encoded_otherwise_is_explained():
    with pytest.raises(InvalidInput) as refused:
        Contract({"properties": {"caf\xe9": {}}, "required": ["cafe\u0301"]})
    assert "encoded in two ways" in refused.value.hint
