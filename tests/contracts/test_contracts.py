import json
from importlib.resources import files

import jsonschema_rs
import pytest

from driftmend.contracts.files import load_contract, read_contract
from driftmend.contracts.odcs import to_odcs
from driftmend.errors import InvalidInput

ODCS = """
apiVersion: v3.0.2
kind: DataContract
id: shop
version: 1.0
status: active
schema:
  - name: customers
    properties: [{name: id, logicalType: string}]
  - name: orders
    properties:
      - {name: line, logicalType: integer, primaryKey: true, primaryKeyPosition: 2}
      - {name: id, logicalType: string, primaryKey: true, primaryKeyPosition: 1}
      - {name: placed, logicalType: date, physicalType: timestamptz, required: true}
      - {name: due, logicalType: date, logicalTypeOptions: {format: yyyy-MM-dd}}
      - {name: total, logicalType: number, logicalTypeOptions: {minimum: 0, exclusiveMinimum: true}}
      - {name: tags, logicalType: array, items: {logicalType: string}}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, dataset=None, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_contract(tmp_path / "c.yaml", dataset)

    return load


def test_types_are_found_behind_references_and_nullable_choices(load):
    contract = load("""
    $defs: {Day: {type: string, format: date}, Base: {properties: {id: {type: integer}}, required: [id]}}
    allOf: [{$ref: '#/$defs/Base'}]
    properties:
      day: {anyOf: [{$ref: '#/$defs/Day'}, {type: 'null'}]}
      size: {enum: [1, 2, null]}
      price: {type: [integer, number, 'null']}
      either: {type: [string, boolean]}
      tree: {$ref: '#'}
      no: {enum: [no, yes]}
    """)
    assert {name: field.kind for name, field in contract.fields.items()} == {
        "day": "date",
        "size": "integer",
        "price": "number",
        "either": "json",
        "tree": "json",
        "no": "string",
        "id": "integer",
    }
    assert contract.required == ("id",)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_contract_reads_the_same_as_windows_saves_it(load, encoding):
    text = "properties:\r\n  prénom: {type: string}\r\n"
    assert load(text, encoding=encoding).schema == {"properties": {"prénom": {"type": "string"}}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be a JSON Schema object"),
        ("email: string", "declares no fields"),
        ("properties: {a: {type: text}}", "properties.a.type: 'text'.*The types are"),
        ("properties: {a: {type: string, required: true}}", "List required fields at the top"),
        ("properties: {a: {}}\nrequierd: [a]", "Did you mean 'required'"),
        ("properties: {a: {maxlength: 3}}", "Did you mean 'maxLength'"),
        ("properties: {a: {items: {maxLenght: 3}}}", "a.items.*Did you mean 'maxLength'"),
        ("properties: {a: {properties: {b: {tpye: string}}}}", "Did you mean 'type'"),
        ("properties: {a: {anyOf: [{format: emial}, {type: integer}]}}", "Did you mean 'email'"),
        ("properties: {a: {format: datetime}}", "Did you mean 'date-time'"),
        ("properties: {a: {format: ' ｅｍａｉｌ '}}", "Did you mean 'email'"),
        ("properties: {a: {}}\nrequired: [b]", "requires 'b' but does not declare"),
        ("properties: {a: {}, a: {}}", "given twice"),
        ("properties: {'a ': {}}", "cannot name a field"),
        ("properties: {1: {}}", "not valid JSON Schema"),
        ("properties: {a: {pattern: '('}}", "not valid JSON Schema"),
        ("properties: {a: {$ref: 'other.json'}}", "not valid JSON Schema"),
        ("properties: {a: {type: number}}\nx-key: a", "must be one of"),
        ("properties: {a: {type: integer}}\nx-version: a", "needs x-key"),
        ("properties: {a: {}}\nx-aliases: {p: {b: c}}", "not a field"),
        ("properties: {a: {}, b: {}}\nx-aliases: {p: {b: a}}", "already the name of a field"),
        ("properties: {a: {}}\nx-timezone: Mars", "not a known time zone"),
        ("apiVersion: v2.2.0\nkind: DataContract", "Only v3"),
        (ODCS, "several tables: customers, orders"),
    ],
)
def test_a_contract_that_cannot_be_used_is_refused_with_the_cause(load, text, message):
    with pytest.raises(InvalidInput, match=f"c.yaml.*{message}"):
        load(text)


def test_odcs_is_imported(load):
    contract = load(ODCS, "orders")
    assert [field.kind for field in contract.fields.values()] == [
        "integer",
        "string",
        "date-time",
        "date",
        "number",
        "array",
    ]
    assert (contract.key, contract.required) == (("id", "line"), ("line", "id", "placed"))
    assert contract.fields["total"].schema == {"type": "number", "exclusiveMinimum": 0}


def test_a_misspelt_odcs_name_is_refused(load):
    with pytest.raises(InvalidInput, match="requierd"):
        load(ODCS.replace("required:", "requierd:"), "orders")


@pytest.mark.parametrize("name", ["leads", "orders", "order-items"])
def test_exported_odcs_is_valid_and_comes_back_the_same(request, name):
    contract = load_contract(request.config.rootpath / f"examples/{name}.yaml")
    contract = contract.with_alias("signup", "old", next(iter(contract.fields)))
    exported = to_odcs(contract, name, 2)
    jsonschema_rs.validate(
        json.loads(files("open_data_contract_standard").joinpath("schema.json").read_text()), exported
    )
    back = read_contract(exported)

    def facts(c):
        fields = [(f.name, f.kind, f.required, f.items and f.items.schema["enum"]) for f in c.fields.values()]
        checks = [{k: v for k, v in f.schema.items() if k != "items"} for f in c.fields.values()]
        return fields, checks, c.key, c.version_field, c.aliases

    assert facts(back) == facts(contract)


def odcs_with(text):
    return (
        f"apiVersion: v3.0.2\nschema: [{{name: t, properties: [{{name: a, logicalType: string, {text}}}]}}]"
    )


@pytest.mark.parametrize(
    "text",
    [
        "quality: [{rule: validValues, validValues: [x, y]}]",
        "quality: [{metric: invalidValues, arguments: {validValues: [x, y]}, mustBeLessThan: 1}]",
        "logicalTypeOptions: {validValues: [x, y]}",
        "validValues: [x, y]",
    ],
)
def test_odcs_valid_values_are_read_wherever_they_are_written(load, text):
    assert load(odcs_with(text)).fields["a"].schema["enum"] == ["x", "y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("logicalTypeOptions: {maxLenght: 3}", "Did you mean 'maxLength'"),
        ("logicalTypeOptions: {maximum: 3}", "'maximum'.*type string"),
        ("quality: [{rule: validValues, validValeus: [x]}]", "Did you mean 'validValues'"),
        ("quality: [{arguments: {valid_values: [x]}}]", "Did you mean 'validValues'"),
        ("validValues: x", "must be a list"),
    ],
)
def test_an_odcs_option_that_would_check_nothing_is_refused(load, text, message):
    with pytest.raises(InvalidInput, match=message):
        load(odcs_with(text))
