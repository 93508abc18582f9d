"""Which tables are counted, and how: by a rule, or because their time column is known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from custodian_dagster.detection.names import NameIndex
from custodian_dagster.detectors.freshness.model.promises import Deadline
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Declaration
from custodian_dagster.detectors.volume.model.monitors import Monitor, Query
from custodian_dagster.detectors.volume.settings import VolumeOptions, VolumeRule
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.time_spec import TimeSpec

_NO_RULE = VolumeRule(match="*")


def find_monitors(
    estate: Estate,
    rules: Sequence[VolumeRule],
    options: VolumeOptions,
    declarations: Mapping[str, Declaration],
    other_clocks: Sequence[tuple[str, ColumnClock]] = (),
) -> tuple[dict[str, Monitor], list[str]]:
    """The monitors by table, and the rules that fit none. `other_clocks` are time columns by the pattern of a name."""
    names = NameIndex(estate) if rules or other_clocks else None

    def tables(pattern: str) -> list[str]:
        return [estate.lineage.primary(entity.urn) for entity in names.matching(pattern)] if names else []

    clocks = {urn: clock for pattern, clock in reversed(other_clocks) for urn in tables(pattern)}
    clocks |= {urn: found.clock for urn, found in declarations.items() if isinstance(found.clock, ColumnClock)}
    matched = [(rule, tables(rule.match)) for rule in rules]
    ruled = {urn: rule for rule, urns in reversed(matched) for urn in urns}
    monitors = {
        urn: _monitor(urn, rule, options, clocks.get(urn), declarations.get(urn))
        for urn in sorted({*ruled, *(clocks if options.by_default else ())})
        if (rule := ruled.get(urn, _NO_RULE)).enabled and not any(member.deprecation for member in estate.table(urn))
    }
    return monitors, list(dict.fromkeys(rule.match for rule, urns in matched if rule.enabled and not urns))


def _monitor(
    urn: str, rule: VolumeRule, options: VolumeOptions, clock: ColumnClock | None, declaration: Declaration | None
) -> Monitor:
    promise = declaration.promise if declaration else None
    deadline = promise if isinstance(promise, Deadline) else None
    column = rule.time_column or (clock.column if clock else None)
    known_zone = clock.spec.timezone if clock else None
    if clock is None or clock.column.casefold() != (column or "").casefold():
        clock = ColumnClock(column or "")
    timezone = rule.timezone or known_zone or (deadline.timezone if deadline else "UTC")
    spec = TimeSpec(
        rule.column_timezone or clock.spec.timezone or timezone,
        rule.unit or clock.spec.unit,
        rule.format or clock.spec.format,
    )
    return Monitor(
        urn,
        Query(column, spec, timezone, rule.partition_column or clock.partition_column, rule.key or (), rule.by),
        has_rule=rule is not _NO_RULE,
        takes_known_key=rule.key is None,
        holidays=(*rule.holidays, *options.holidays, *(deadline.holidays if deadline else ())),
        delay=rule.delay,
        promise=promise,
        promise_is_on_column=declaration is not None and declaration.clock is clock,
    )


def with_known_key(monitor: Monitor, estate: Estate, tested: Mapping[str, Sequence[tuple[str, ...]]]) -> Monitor:
    """The shortest key that a dbt test declares, else the primary key."""
    if not monitor.takes_known_key:
        return monitor
    members = estate.table(monitor.table)
    keys = sorted((key for member in members for key in tested.get(member.urn, ())), key=len)
    keys += [member.primary_key for member in members if member.primary_key]
    keys += filter(None, (tuple(each.name for each in member.columns or () if each.is_key) for member in members))
    return replace(monitor, query=replace(monitor.query, key=keys[0])) if keys else monitor
