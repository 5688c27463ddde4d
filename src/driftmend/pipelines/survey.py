"""Looking at a pipeline's databases without comparing them."""

from collections.abc import Mapping
from dataclasses import dataclass

from driftmend.comparison.options import Options
from driftmend.comparison.pairing import pair_tables
from driftmend.comparison.selection import Selection
from driftmend.engines import connect, connect_pair
from driftmend.engines.link import STRONGEST_FIRST
from driftmend.errors import InvalidInput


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
            identity = target.identity
        if urls.writing:
            with connect(urls.writing) as writing:
                if writing.identity != identity:
                    raise InvalidInput(
                        f"The repair URL of target {name} leads to another database.", field="targets"
                    )
    return Survey(inventory, confirmations)
