"""The Open Data Contract Standard, version 3, to and from JSON Schema."""

from collections.abc import Mapping
from typing import Any

import pydantic
from open_data_contract_standard.model import (
    CustomProperty,
    OpenDataContractStandard,
    SchemaObject,
    SchemaProperty,
)

from driftmend.contracts.fields import Field
from driftmend.contracts.model import KEY, Contract, check_spelling
from driftmend.errors import InvalidInput

# What ODCS has no word for travels in a custom property, so that export and import lose nothing.
REMAINDER = "jsonSchema"

_LOGICAL: dict[str, dict[str, Any]] = {
    **{each: {"type": each} for each in ("string", "integer", "number", "boolean", "object", "array")},
    "date": {"type": "string", "format": "date"},
    "timestamp": {"type": "string", "format": "date-time"},
    "time": {"type": "string", "format": "time"},
    "map": {"type": "object"},
    "vector": {"type": "array", "items": {"type": "number"}},
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_OPTIONS = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "integer": _BOUNDS,
    "number": _BOUNDS,
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties", "required"),
}


def from_odcs(document: dict[str, Any], dataset: str | None) -> dict[str, Any]:
    if not str(document.get("apiVersion")).startswith("v3"):
        raise InvalidInput(f"ODCS apiVersion is {document.get('apiVersion')!r}.", "Only v3 is read.")
    try:
        # Only the tables matter here, and YAML reads `version: 1.0` as a number.
        tables = OpenDataContractStandard.model_validate({"schema": document.get("schema")}).schema_ or []
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"ODCS {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    table = _choose(tables, dataset)
    _check_names(document["schema"][tables.index(table)], SchemaObject)
    schema = {"type": "object", **_object(table.properties or [])}
    keyed = [each for each in table.properties or [] if each.primaryKey]
    if keyed:
        schema[KEY] = [each.name for each in sorted(keyed, key=lambda each: each.primaryKeyPosition or 0)]
    if table.description:
        schema["description"] = table.description
    return schema | _remainder(table.customProperties)


def _choose(tables: list[SchemaObject], dataset: str | None) -> SchemaObject:
    named = [each for each in tables if dataset and dataset in (each.name, each.physicalName)]
    if len(fitting := named or tables) == 1:
        return fitting[0]
    if not tables:
        raise InvalidInput("The ODCS document has no `schema`.", "Describe one table there.")
    names = ", ".join(str(each.name) for each in tables)
    raise InvalidInput(f"The ODCS document describes several tables: {names}.", "Name the dataset after one.")


def _check_names(given: dict[str, Any], model: type[pydantic.BaseModel]) -> None:
    """The models ignore what they do not know, so `requierd` would switch a check off in silence."""
    check_spelling(map(str, given), tuple(model.model_fields), f"ODCS {given.get('name')!r} has the key")
    for each in [*(given.get("properties") or ()), *filter(None, [given.get("items")])]:
        _check_names(each, SchemaProperty)


def _object(properties: list[SchemaProperty]) -> dict[str, Any]:
    declared = {}
    for each in properties:
        if not each.name or each.name in declared:
            raise InvalidInput(f"Each ODCS property needs a name of its own; found {each.name!r}.")
        declared[each.name] = _property(each)
    required = [each.name for each in properties if each.required]
    return {"properties": declared, **({"required": required} if required else {})}


def _property(source: SchemaProperty) -> dict[str, Any]:
    logical, options = source.logicalType, source.logicalTypeOptions or {}
    if logical is not None and logical not in _LOGICAL:
        raise InvalidInput(
            f"ODCS property {source.name!r} has logicalType {logical!r}.",
            f"Use one of: {', '.join(_LOGICAL)}.",
        )
    # Version 3.0 calls a timestamp a date, and tells them apart by its physical type or format.
    physical = (source.physicalType or "").lower()
    if logical == "date" and ("time" in physical or "H" in str(options.get("format"))):
        logical = "timestamp"
    schema = dict(_LOGICAL.get(logical or "", {}))
    schema |= {name: options[name] for name in _OPTIONS.get(logical or "", ()) if name in options}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        # Version 3.0 has these as flags on the bound.
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if source.description:
        schema["description"] = source.description
    if values := _valid_values(source):
        schema["enum"] = values
    if source.properties:
        schema |= _object(source.properties)
    if source.items:
        schema["items"] = _property(source.items)
    return schema | _remainder(source.customProperties)


def _valid_values(source: SchemaProperty) -> Any:
    for rule in source.quality or []:
        if rule.mustBe == 0 and (values := (rule.arguments or {}).get("validValues")):
            return values
    return [each.value for each in source.enum or []]


def _remainder(custom: list[CustomProperty] | None) -> dict[str, Any]:
    found = [each.value for each in custom or [] if each.property == REMAINDER]
    return found[0] if found and isinstance(found[0], dict) else {}


def to_odcs(contract: Contract, name: str, version: int) -> dict[str, Any]:
    properties = [{"name": each.name, **_export(each)} for each in contract.fields.values()]
    for each in properties:
        if each["name"] in contract.key:
            each |= {"primaryKey": True, "primaryKeyPosition": contract.key.index(each["name"]) + 1}
    table = {"name": name, "logicalType": "object", "properties": properties}
    return {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "id": name,
        "name": name,
        "version": f"{version}.0.0",
        "status": "active",
        "schema": [_with_remainder(table, contract.schema, {"type", "properties", "required", KEY})],
    }


def _export(field: Field) -> dict[str, Any]:
    exported: dict[str, Any] = {}
    said = set()
    if field.kind != "json":
        exported["logicalType"] = logical = "timestamp" if field.kind == "date-time" else field.kind
        said = {name for name, value in _LOGICAL[logical].items() if field.schema.get(name) == value}
        if options := {
            name: field.schema[name] for name in _OPTIONS.get(logical, ()) if name in field.schema
        }:
            exported["logicalTypeOptions"] = options
            said |= set(options)
    if field.required:
        exported["required"] = True
    if field.items and "items" in field.schema:
        exported["items"] = _export(field.items)
        said.add("items")
    if field.properties:
        exported["properties"] = [{"name": name, **_export(each)} for name, each in field.properties.items()]
        said.add("properties")
    if "enum" in field.schema:
        arguments = {"validValues": field.schema["enum"]}
        exported["quality"] = [{"metric": "invalidValues", "arguments": arguments, "mustBe": 0}]
        said.add("enum")
    return _with_remainder(exported, field.schema, said)


def _with_remainder(exported: dict[str, Any], schema: Mapping[str, Any], said: set[str]) -> dict[str, Any]:
    rest = {name: value for name, value in schema.items() if name not in said}
    if "description" in rest:
        exported["description"] = rest.pop("description")
    if rest:
        exported["customProperties"] = [{"property": REMAINDER, "value": rest}]
    return exported
