"""Which promise holds for each table: a rule in the settings, else a catalogue property, else dbt. Never a guess."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from custodian_dagster.detection.names import NameIndex
from custodian_dagster.detectors.freshness.model.promises import Deadline, MaxAge, Promise
from custodian_dagster.detectors.freshness.model.verdicts import CatalogueClock, ColumnClock, Declaration
from custodian_dagster.detectors.freshness.settings import FreshnessOptions, FreshnessRule
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.scope import domain_names
from custodian_dagster.model.settings_base import parse_duration
from custodian_dagster.model.text import shorten
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.model.urns import short_name

_NO_PROMISE_WORDS = ("", "none", "n/a", "na", "never", "static", "adhoc", "ad hoc", "ad-hoc", "on demand", "on-demand")


@dataclass(frozen=True, slots=True)
class DbtSource:
    unique_id: str
    relation: str
    """`database.schema.table`, without quotes."""
    platform: str
    declaration: Declaration


@dataclass(frozen=True, slots=True)
class Declared:
    tables: dict[str, Declaration]
    """By the urn that stands for each table."""
    unmatched: list[tuple[str, Declaration]]
    """Targets that fit nothing in the catalogue."""
    promised_by_rule: frozenset[str]


def declare(
    estate: Estate, rules: Sequence[FreshnessRule], options: FreshnessOptions, dbt: Sequence[DbtSource] = ()
) -> Declared:
    names = NameIndex(estate)
    by_rule: dict[str, FreshnessRule] = {}
    sources: dict[str, list[Declaration]] = defaultdict(list)
    unmatched = []
    for rule in rules:
        declaration = _of_rule(rule, options)
        selected = _selected(rule, estate, names)
        if not selected:
            unmatched.append((rule.target, declaration))
        for urn in selected - by_rule.keys():
            by_rule[urn] = rule
            sources[urn].append(declaration)
    if options.promise_property or options.column_property:
        for urn in estate.primaries:
            if found := _of_properties(estate, estate.table(urn), options):
                sources[urn].append(found)
    for source in dbt:
        tables = names.of_dbt_source(source)
        if not tables and source.declaration.promise:
            unmatched.append((source.relation, source.declaration))
        for urn in tables:
            sources[urn].append(source.declaration)
    merged = {urn: _merged(found, by_rule.get(urn), options) for urn, found in sources.items()}
    return Declared(merged, unmatched, frozenset(urn for urn, rule in by_rule.items() if rule.every or rule.due))


def _merged(found: list[Declaration], rule: FreshnessRule | None, options: FreshnessOptions) -> Declaration:
    """The first promise and the first clock. A rule that gives neither exempts its tables."""
    if rule and rule.exempts:
        return found[0]
    promised = next((source for source in found if source.promise or source.fault), found[0])
    clocked = next((source for source in found if source.clock), promised)
    clock = clocked.clock
    if isinstance(clock, ColumnClock):
        clock = _tuned(clock, rule, options)
    source = promised.source if clocked is promised else f"{promised.source}, with the clock of {clocked.source}"
    return replace(promised, source=source, clock=clock)


def _tuned(clock: ColumnClock, rule: FreshnessRule | None, options: FreshnessOptions) -> ColumnClock:
    """A rule says how to read the column, wherever the column was named."""
    if rule is None:
        return replace(clock, spec=TimeSpec(options.timezone))
    spec = TimeSpec(rule.column_timezone or rule.timezone or options.timezone, rule.unit, rule.format)
    where = rule.where or clock.where
    return replace(clock, spec=spec, lookback=rule.lookback, partition_column=rule.partition_column, where=where)


def _of_rule(rule: FreshnessRule, options: FreshnessOptions) -> Declaration:
    promise: Promise | None = MaxAge(rule.every) if rule.every else None
    if rule.due:
        promise = Deadline(rule.due, rule.timezone or options.timezone or "UTC", rule.holidays, rule.within)
    clock: ColumnClock | CatalogueClock | None = ColumnClock(rule.column) if rule.column else None
    if rule.clock != "column":
        clock = CatalogueClock[rule.clock.upper()]
    return Declaration(f"the settings rule for {rule.target}", promise, clock)


def _selected(rule: FreshnessRule, estate: Estate, names: NameIndex) -> set[str]:
    candidates = names.matching(rule.match) if rule.match else estate.datasets
    urns = {estate.lineage.primary(entity.urn) for entity in candidates}
    if rule.upstream_of_model:
        pattern = "*" if rule.upstream_of_model is True else rule.upstream_of_model
        models = [model.urn for model in estate.live("mlModel", "mlModelGroup") if name_matches(pattern, model)]
        urns &= estate.lineage.upstream(*models).keys()
    if not (rule.tag or rule.domain or rule.platform):
        return urns
    return {urn for urn in urns if _has_labels(rule, estate, estate.table(urn))}


def _has_labels(rule: FreshnessRule, estate: Estate, table: list[Entity]) -> bool:
    tags = (name for member in table for urn in member.tags for name in _label_names(estate, urn))
    return (
        _among(rule.platform, (member.platform for member in table))
        # DataHub's dbt connector puts a prefix before the tags of a project.
        and _among(rule.tag, (spelling for name in tags for spelling in (name, name.removeprefix("dbt:"))))
        and _among(rule.domain, domain_names(estate, table) if rule.domain else ())
    )


def _label_names(estate: Estate, urn: str) -> tuple[str, ...]:
    return urn, short_name(urn), estate.name(urn)


def _among(wanted: str | None, names: Iterable[str | None]) -> bool:
    return wanted is None or any(name and name.casefold() == wanted.casefold() for name in names)


def _of_properties(estate: Estate, table: list[Entity], options: FreshnessOptions) -> Declaration | None:
    column = next(_property_values(estate, table, options.column_property), None)
    clock = ColumnClock(column[1]) if column and column[1] else None
    for name, text in _property_values(estate, table, options.promise_property):
        source = f"the property {name}"
        words = {word.casefold(): length for word, length in options.promise_words.items()}
        if text.casefold() in _NO_PROMISE_WORDS and text.casefold() not in words:
            continue
        try:
            return Declaration(source, MaxAge(words.get(text.casefold()) or parse_duration(text)), clock)
        except ValueError:
            return Declaration(source, None, clock, f"{source} holds {shorten(text, 60)!r}, which is no length of time")
    return Declaration(f"the property {column[0]}", None, clock) if column else None


def _property_values(estate: Estate, table: list[Entity], wanted: Sequence[str]) -> Iterator[tuple[str, str]]:
    for name in wanted:
        for member in table:
            for urn, values in member.properties.items():
                if values and _among(name, _label_names(estate, urn)):
                    yield name, _with_unit(name, f"{values[0]:g}" if isinstance(values[0], float) else str(values[0]))
            for key, value in member.custom_properties.items():
                if key.casefold() == name.casefold():
                    yield name, _with_unit(name, value)


def _with_unit(name: str, value: str) -> str:
    """A bare number takes the unit that its property's name ends in, as in `sla_hours`."""
    unit = re.search("(minutes|hours|days)$", name, re.IGNORECASE)
    return f"{value.strip()} {unit[1]}" if unit and re.fullmatch(r"[\d.]+", value.strip()) else value.strip()
