"""Which tables are watched for drift: those that a rule names, and those that hold a model's features."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from custodian_dagster.detection.features import FEATURE_TYPES, ColumnLineage
from custodian_dagster.detection.names import NameIndex
from custodian_dagster.detectors.drift.settings import DriftOptions, DriftRule
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Declaration
from custodian_dagster.model.column_patterns import column_fits
from custodian_dagster.model.estate import Estate


@dataclass(frozen=True, slots=True)
class Monitor:
    table: str | None
    """The urn that stands for the table, or None if the rule matches no dataset."""
    name: str
    label: str
    """Tells a table's monitors apart: `table`, `query`, `adapter`, `adapter 2`…"""
    rule: DriftRule
    features: Mapping[str, str]
    """The column of each model feature that is read from here."""

    @property
    def owner(self) -> str:
        """What its findings and baselines are kept under."""
        return self.table or self.name

    def covers(self, column: str) -> bool:
        listed = self.rule.columns and (*self.rule.columns, *self.features.values())
        return not column_fits(column, self.rule.exclude) and (not listed or column_fits(column, listed))


def find_monitors(
    estate: Estate,
    rules: Sequence[DriftRule],
    options: DriftOptions,
    declarations: Callable[[], Mapping[str, Declaration]],
) -> list[Monitor]:
    """For a table itself the first rule wins. Every rule with a source of its own applies as well."""
    lineage, columns = estate.lineage, ColumnLineage(estate)
    names = NameIndex(estate) if rules else None
    monitors, seen = [], Counter[tuple[str, str]]()

    def features(table: str) -> dict[str, str]:
        return {feature: column for feature, column in columns.features_of(table).items() if column}

    for rule in (rule.over(options) for rule in rules):
        kind = next((name for name in ("query", "path", "adapter") if getattr(rule, name)), "table")
        tables = dict.fromkeys(lineage.primary(entity.urn) for entity in names.matching(rule.match)) if names else {}
        for table in tuple(tables) or (None,):
            seen[key := (table or rule.match, kind)] += 1
            if seen[key] == 1 or kind != "table":
                label = kind if seen[key] == 1 else f"{kind} {seen[key]}"
                read = features(table) if table and kind == "table" and rule.watch_features else {}
                monitors.append(Monitor(table, estate.name(table) if table else rule.match, label, rule, read))

    sources = (
        lineage.primary(urn) for feature in estate.live(*FEATURE_TYPES) for urn in lineage.producers(feature.urn)
    )
    ruled = {table for table, _ in seen}
    unruled = [table for table in dict.fromkeys(sources) if table not in ruled and options.watch_features]
    declared = declarations() if unruled else {}
    for table in unruled:
        clock = declared[table].clock if table in declared else None
        if isinstance(clock, ColumnClock) and (read := features(table)):
            time = {"timezone": clock.spec.timezone, "unit": clock.spec.unit, "format": clock.spec.format}
            given = {"match": table, "time_column": clock.column, "columns": sorted(set(read.values())), **time}
            rule = DriftRule.model_validate({**given, "where": clock.where}).over(options)
            monitors.append(Monitor(table, estate.name(table), "table", rule, read))
    return monitors
