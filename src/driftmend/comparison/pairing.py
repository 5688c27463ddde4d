"""Turning the options into pairs of tables: their columns, key, filters and link."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from driftmend.comparison.equality import NO_CONVERSION, SOURCE, TARGET, Rule
from driftmend.comparison.links import Links
from driftmend.comparison.names import TableFinder, find_name, is_glob, pair_names, suggest
from driftmend.comparison.options import Conversion, Options
from driftmend.comparison.pair import Pair
from driftmend.comparison.selection import Choice, Selection
from driftmend.engines.catalog import Table, TableName
from driftmend.engines.database import Database
from driftmend.engines.link import Link
from driftmend.errors import DriftmendError, InvalidInput


class Refusal(DriftmendError):
    """One table cannot be compared. The others go on."""


@dataclass(frozen=True)
class Refused:
    label: str
    source: TableName
    target: TableName | None
    reason: str


@dataclass
class Pairing:
    tables: list[Pair | Refused]
    links: Links
    notes: list[str]

    @property
    def pairs(self) -> list[Pair]:
        return [each for each in self.tables if isinstance(each, Pair)]


def pair_tables(source: Database, target: Database, options: Options, link: Link | None = None) -> Pairing:
    """`link` stands in for discovery, where the caller is the replicator."""
    selection = Selection(source, options)
    choices = selection.pair_with(target)
    sources = source.describe([choice.source for choice in choices])
    targets = target.describe({choice.target for choice in choices if choice.target})
    builder = _Builder(
        (source, target), options, selection.finder, Links(source, target, options, link), len(choices)
    )
    tables: list[Pair | Refused] = []
    for choice in choices:
        try:
            if choice.source not in sources:
                raise Refusal("The table was dropped.")
            settings = builder.settings(
                choice, sources[choice.source], targets.get(choice.target or choice.source)
            )
            if choice.refusal or choice.target not in targets:
                raise Refusal(choice.refusal or "The target table was dropped.")
            tables.append(builder.pair(sources[choice.source], targets[choice.target], settings))
        except Refusal as refusal:
            tables.append(Refused(source.label(choice.source), choice.source, choice.target, str(refusal)))
    builder.check_all_used(sources.values())
    return Pairing(tables, builder.links, selection.notes)


@dataclass
class _Settings:
    """The options as they apply to one table, under its columns' real names."""

    key: list[str] = field(default_factory=list)
    fallback_key: list[str] = field(default_factory=list)
    exclude: set[str] = field(default_factory=set)
    map: dict[str, str] = field(default_factory=dict)
    convert: dict[str, Conversion] = field(default_factory=dict)
    filters: tuple[str | None, str | None] = (None, None)


class _Builder:
    def __init__(
        self,
        databases: tuple[Database, Database],
        options: Options,
        finder: TableFinder,
        links: Links,
        count: int,
    ) -> None:
        self.databases = databases
        self.options = options
        self.finder = finder
        self.links = links
        self._single = count == 1
        self._unused = {*options.key, *options.exclude, *options.map, *options.convert}

    def settings(self, choice: Choice, table: Table, target: Table | None) -> _Settings:
        options, names = self.options, [column.name for column in table.columns]
        found = _Settings(filters=(options.where, options.target_where or options.where))
        plain_key = []
        for wanted in options.key:
            columns = self._columns(wanted, table, names)
            if find_name(wanted, names) or "." not in wanted:
                plain_key.append(columns)
            else:
                found.key += columns
        if all(plain_key):
            # Among many tables, a bare name is a key only for those that have none.
            (found.key if self._single else found.fallback_key).extend(c for each in plain_key for c in each)
        for wanted in options.exclude:
            found.exclude.update(self._columns(wanted, table, names))
            if target:
                self._columns(wanted, table, [column.name for column in target.columns])
        found.map = {c: new for old, new in options.map.items() for c in self._columns(old, table, names)}
        found.convert = {
            c: how for old, how in options.convert.items() for c in self._columns(old, table, names)
        }
        for own in choice.settings:
            # A glob's settings may name columns that only some of its tables have.
            strict = not any(is_glob(pattern) and each is own for pattern, each in options.tables.items())

            def columns_of(wanted: str, strict: bool = strict) -> list[str]:
                if not (columns := _matching(wanted, names)) and strict:
                    cause = f"The options name {wanted}, which is not a column of {table.name}."
                    raise InvalidInput(cause, suggest(wanted, names))
                return columns

            key = [columns_of(wanted) for wanted in own.key]
            if key and all(key):
                found.key = found.key or [column for each in key for column in each]
            found.exclude.update(column for wanted in own.exclude for column in columns_of(wanted))
            found.map = {c: new for old, new in own.map.items() for c in columns_of(old)} | found.map
            found.convert |= {c: how for old, how in own.convert.items() for c in columns_of(old)}
            found.filters = (
                _both(found.filters[SOURCE], own.where),
                _both(found.filters[TARGET], own.target_where or own.where),
            )
        return found

    def _columns(self, wanted: str, table: Table, names: Collection[str]) -> list[str]:
        """The table's columns that COLUMN or TABLE.COLUMN names."""
        found = _matching(wanted, names)
        for at in (at for at, character in enumerate(wanted) if character == "."):
            if not found and table.name in self.finder.matching(wanted[:at]):
                found = _matching(wanted[at + 1 :], names)
        if found:
            self._unused.discard(wanted)
        return found

    def check_all_used(self, tables: Iterable[Table]) -> None:
        """A mistyped exclusion would let a repair overwrite the column."""
        for wanted in sorted(self._unused):
            names = {column.name for table in tables for column in table.columns}
            hint = suggest(wanted.rpartition(".")[2], names) or "Check the name."
            raise InvalidInput(f"None of the compared tables has a column {wanted}.", hint)

    def pair(self, source: Table, target: Table, settings: _Settings) -> Pair:
        first, second = self.databases
        if (first.identity, source.name) == (second.identity, target.name):
            raise InvalidInput(
                f"The source and the target are the same table, {source.name}.", "Check the two URLs."
            )
        link, coverage = self.links.for_tables(source, target)
        notes = []
        names = [column.name for column in source.columns if column.name not in settings.exclude]
        if coverage.columns is not None:
            # Generated columns are never published, yet the target computes them too.
            unsent = [n for n in names if n not in coverage.columns and not source.column(n).generated]
            names = [name for name in names if name not in unsent]
            notes += [
                f"Columns that the publication leaves out were not compared: {', '.join(unsent)}."
            ] * bool(unsent)
        if coverage.row_filter:
            notes.append(f"Only the rows that the publication carries were compared: {coverage.row_filter}.")
        paired = _pair_columns(source, target, names, settings.map)
        if lacking := [name for name in names if name not in paired]:
            raise Refusal(
                f"The target has no column {', '.join(lacking)}.",
                "Add it, map it with --map, or leave it out with -x.",
            )
        if not names:
            raise Refusal("No column is left to compare.")
        if ignored := [column.name for column in target.columns if column.name not in paired.values()]:
            notes.append(f"Columns that only the target has were ignored: {', '.join(ignored)}.")
        key = _choose_key(source, target, {name: paired[name] for name in names}, settings)
        rules = [
            Rule(source.column(name), target.column(paired[name]), settings.convert.get(name, NO_CONVERSION))
            for name in [*key, *(name for name in names if name not in key)]
        ]
        notes += _remarks(rules, len(key))
        unrepairable = None
        if not key:
            notes.append("The table has no key, so its rows were compared as a multiset.")
            unrepairable = "it has no key. Name one with -k"
        elif coverage.doubt:
            unrepairable = f"its link cannot be proved: {coverage.doubt}"
        elif target.unwritable:
            unrepairable = target.unwritable
        if coverage.doubt:
            notes.append(f"Lag could not be confirmed by position: {coverage.doubt}")
        filters = (_both(settings.filters[SOURCE], coverage.row_filter), settings.filters[TARGET])
        return Pair(
            first.label(source.name),
            self.databases,
            (source, target),
            rules,
            len(key),
            filters,
            link,
            unrepairable,
            notes,
        )


def _matching(wanted: str, names: Collection[str]) -> list[str]:
    if name := find_name(wanted, names):
        return [name]
    return [name for name in names if is_glob(wanted) and fnmatchcase(name.casefold(), wanted.casefold())]


def _both(one: str | None, other: str | None) -> str | None:
    return f"({one}\n) AND ({other}\n)" if one and other else one or other


def _pair_columns(
    source: Table, target: Table, compared: Sequence[str], mapping: dict[str, str]
) -> dict[str, str]:
    """Excluded columns are paired too, so that their counterparts are not taken for the target's own."""
    free = [column.name for column in target.columns]
    paired = {}
    for name, wanted in mapping.items():
        if name in compared:
            if not (found := find_name(wanted, free)):
                raise Refusal(f"The target has no column {wanted} for {name}.", suggest(wanted, free))
            paired[name] = found
            free.remove(found)
    return paired | pair_names([column.name for column in source.columns if column.name not in paired], free)


def _own_keys(table: Table) -> Iterator[tuple[str, ...]]:
    if table.primary_key:
        yield table.primary_key
    yield from (key for key in table.unique_keys if not any(table.column(name).nullable for name in key))


def _choose_key(source: Table, target: Table, paired: dict[str, str], settings: _Settings) -> list[str]:
    if settings.key:
        if excluded := [name for name in settings.key if name not in paired]:
            raise Refusal(f"The key column {excluded[0]} is left out.", "Compare it, or choose another key.")
        return list(dict.fromkeys(settings.key))
    back = {theirs: ours for ours, theirs in paired.items()}
    candidates: list[Sequence[str | None]] = [*_own_keys(source), settings.fallback_key]
    candidates += [[back.get(name) for name in key] for key in _own_keys(target)]
    for key in candidates:
        if key and all(name in paired for name in key):
            return [name for name in dict.fromkeys(key) if name]
    return []


def _remarks(rules: Sequence[Rule], key_size: int) -> Iterator[str]:
    for at, rule in enumerate(rules):
        name, declared = rule.columns[SOURCE].name, rule.conversion
        if problem := rule.conversion_problem():
            raise Refusal(f"The conversion of {name} cannot apply: {problem}.", "Correct the options file.")
        if (
            at < key_size
            and Conversion(time_zone=declared.time_zone, target_time_zone=declared.target_time_zone)
            != declared
        ):
            raise Refusal(f"The key column {name} has a conversion.", "Only a time zone can apply to a key.")
        if rule.kept_digits is not None and not (rule.columns[SOURCE].loose and rule.kept_digits >= 6):
            yield (
                f"The target keeps {rule.kept_digits} digits of a second in {name}, so the rounded or the cut"
                " value counts as equal."
            )
