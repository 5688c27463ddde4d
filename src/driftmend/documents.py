"""Reading the YAML and JSON files that users write."""

import re
from pathlib import Path
from typing import Any

import yaml

from driftmend.errors import InvalidInput

MAX_BYTES = 5_000_000
MAX_DEPTH = 64


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    return data


class _Loader(yaml.CSafeLoader):
    """Refuses a repeated key, which YAML would settle silently in favour of the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads `no`, `on`, 010 and 2024-01-01 as other types. Here they are names, so they stay text.
_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"(~|null|Null|NULL|)$",
    "bool": r"(true|True|TRUE|false|False|FALSE)$",
    "int": r"-?(0|[1-9][0-9]*)$",
    "float": r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)$",
    "merge": r"<<$",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), None)


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


def dump_document(document: Any) -> str:
    """YAML that `parse_document` reads back as the same value."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_document(data: bytes | str, name: str) -> Any:
    """Parse YAML, and so JSON. `name` stands for the document in messages."""
    try:
        _check_size(data, name)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InvalidInput(f"{name}{place}: {error.problem}", "Correct the YAML.") from None
    except (yaml.YAMLError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InvalidInput(f"{name} is not readable: {reason}", "Save it as UTF-8 text.") from None


def _check_size(data: bytes | str, name: str) -> None:
    """Refuse deep nesting, and aliases that multiply a small file into a huge value."""
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, MAX_BYTES if event.anchor in dict(open_nodes) else 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = total - start
        total += 1
        if len(open_nodes) > MAX_DEPTH:
            raise InvalidInput(f"{name} is nested more than {MAX_DEPTH} levels deep.")
        if total > MAX_BYTES:
            raise InvalidInput(f"{name} expands to more than {MAX_BYTES:,} values.", "Use fewer aliases.")
