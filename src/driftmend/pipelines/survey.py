"""Looking at a pipeline's databases without comparing them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from driftmend.comparison.options import Options
from driftmend.comparison.pairing import pair_tables
from driftmend.comparison.selection import Selection
from driftmend.engines import connect, connect_pair
from driftmend.engines.bulk import create_file
from driftmend.engines.capture import Problem
from driftmend.engines.catalog import TableName
from driftmend.engines.database import Database
from driftmend.engines.link import STRONGEST_FIRST
from driftmend.engines.urls import parse_url
from driftmend.errors import InvalidInput
from driftmend.replication.checks import source_problems, target_problems
from driftmend.replication.layout import Layout

_PROBLEMS_NAMED = 20


@dataclass(frozen=True, repr=False)
class TargetUrls:
    reading: str
    writing: str | None = None


@dataclass(frozen=True)
class Survey:
    inventory: list[tuple[str, str, str]]
    """Each selected table's schema, name and label."""
    confirmations: dict[str, str]


def survey(source_url: str, targets: Mapping[str, TargetUrls], options: Options) -> Survey:
    """Raises what a compare with these settings would raise. A source may still be without tables."""
    with connect(source_url) as source:
        is_empty = not options.select and not any(source.table_names(options.schemas).values())
        names = [] if is_empty else Selection(source, options).choices
        inventory = [(*name, source.label(name)) for name in names]
    confirmations: dict[str, str] = {}
    for name, urls in targets.items():
        with connect_pair(source_url, urls.reading) as (source, target):
            pairs = pair_tables(source, target, options).pairs if inventory else []
            used = [pair.link.confirmation for pair in pairs]
            confirmations[name] = max(used, key=STRONGEST_FIRST.index, default="reread")
            _check_same_database(name, urls.writing, target)
    return Survey(inventory, confirmations)


def survey_for_capture(
    source_url: str,
    targets: Mapping[str, TargetUrls],
    options: Options,
    capture: str,
    stream_name: str = "driftmend_",
    filled: Mapping[str, Collection[TableName]] | None = None,
) -> Survey:
    """Raises unless the tables can be replicated. `filled` are those that may have rows: None allows all."""
    with connect(source_url, timeout=options.statement_timeout) as source:
        layout = Layout(source, options, strict=True)
        _refuse("source", source, source_problems(source, layout, capture, stream_name))
        for name, urls in targets.items():
            create_file(parse_url(urls.reading))
            with connect(urls.reading) as target:
                _check_same_database(name, urls.writing, target)
            with connect(urls.writing or urls.reading) as target:
                may_have_rows = layout.tables if filled is None else filled.get(name, ())
                _refuse(f"target {name}", target, target_problems(target, layout, may_have_rows))
    inventory = [(*name, each.label) for name, each in layout.tables.items()]
    return Survey(inventory, dict.fromkeys(targets, "position"))


def _check_same_database(name: str, writing_url: str | None, reading: Database) -> None:
    if writing_url:
        with connect(writing_url) as writing:
            # On MySQL the identity is the whole server's.
            if (writing.identity, writing.default_schema) != (reading.identity, reading.default_schema):
                raise InvalidInput(
                    f"The repair URL of target {name} leads to another database.", field="targets"
                )


def _refuse(place: str, database: Database, problems: list[Problem]) -> None:
    if problems:
        lines = [f"{each.cause} {each.fix}".strip() for each in problems[:_PROBLEMS_NAMED]]
        lines += [f"And {len(problems) - _PROBLEMS_NAMED} more."] * (len(problems) > _PROBLEMS_NAMED)
        raise InvalidInput(
            f"The {place} at {database.url} is not ready for replication.",
            "\n".join(lines),
            field="source" if place == "source" else "targets",
        )
