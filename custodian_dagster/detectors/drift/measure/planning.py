"""Settles what each drift monitor must count, before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.drift.measure.counting import DriftShard
from custodian_dagster.detectors.drift.measure.sources import AdapterSource, FileSource, QuerySource, Source
from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline, TableBaselines
from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable
from custodian_dagster.detectors.drift.rules.baselines import choose_reference
from custodian_dagster.detectors.drift.rules.monitors import Monitor
from custodian_dagster.model.estate import Estate, NoSuchEntity
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.locate import Located, locate_tables


@dataclass(frozen=True, slots=True)
class Task:
    """Its shard can be counted anywhere."""

    monitor: Monitor
    day: date
    shard: DriftShard | None
    problem: NotMeasurable | None = None
    """Why there is no shard."""


def plan_tasks(
    monitors: Sequence[Monitor], baselines: Mapping[str, TableBaselines], estate: Estate, run: Run
) -> list[Task]:
    sources = _Sources(monitors, estate, run.settings.warehouses)
    tasks = []
    for monitor in monitors:
        rule = monitor.rule
        day = run.as_of.astimezone(ZoneInfo(rule.timezone)).date() - timedelta(days=1)
        columns = baselines.get(monitor.owner, TableBaselines()).monitors.get(monitor.label, {})
        own = {column: choose_reference(rule, baseline, day) for column, baseline in columns.items()}
        pinned = [column for column, baseline in columns.items() if baseline.pin and monitor.covers(column)]
        required = tuple(dict.fromkeys([*monitor.features.values(), *pinned]))
        try:
            usual = choose_reference(rule, ColumnBaseline(), day)
            shard = DriftShard(sources.own(monitor), rule, day, usual, own, sources.reference(monitor), required)
            tasks.append(Task(monitor, day, shard))
        except NotMeasurable as problem:
            tasks.append(Task(monitor, day, None, problem))
    return tasks


class _Sources:
    def __init__(self, monitors: Sequence[Monitor], estate: Estate, warehouses: Sequence[WarehouseSettings]) -> None:
        self._estate, self._warehouses = estate, warehouses
        self._references: dict[str, str | NoSuchEntity] = {}
        for name in {each.rule.reference.table for each in monitors if each.rule.reference}:
            try:
                self._references.update({name: estate.resolve(name).urn} if name else {})
            except NoSuchEntity as error:
                self._references[name or ""] = error
        needed = [each.table for each in monitors if not (each.rule.path or each.rule.adapter) or each.rule.reference]
        urns = dict.fromkeys(urn for urn in (*needed, *self._references.values()) if isinstance(urn, str))
        self._places = locate_tables([estate.entities[urn] for urn in urns], estate, warehouses) if urns else {}

    def own(self, monitor: Monitor) -> Source:
        rule = monitor.rule
        if rule.path:
            return FileSource(rule.path)
        if rule.adapter:
            return AdapterSource(rule.adapter, rule.adapter_folder)
        if rule.query:
            return QuerySource(self._warehouse(monitor), rule.query)
        if monitor.table is None:
            raise NotMeasurable("not_in_catalogue", "no dataset in the catalogue matches the rule. Correct its `match`")
        return self._table(monitor.table)

    def reference(self, monitor: Monitor) -> Source | None:
        given = monitor.rule.reference
        if given and given.path:
            return FileSource(given.path)
        if given and given.query:
            return QuerySource(self._warehouse(monitor), given.query)
        if given and given.table:
            if isinstance(found := self._references[given.table], NoSuchEntity):
                raise NotMeasurable("not_in_catalogue", f"the reference table is unclear: {found}")
            return self._table(found)
        return None

    def _table(self, urn: str) -> Located:
        place = self._places[urn]
        if not isinstance(place, Located):
            raise NotMeasurable(place.problem.value, place.detail)
        return place

    def _warehouse(self, monitor: Monitor) -> WarehouseSettings:
        """The one that the rule names, else the one that holds its table, else the only one."""
        wanted = (monitor.rule.platform or "").casefold()
        if not wanted and isinstance(place := self._places.get(monitor.table or ""), Located):
            return place.warehouse
        fitting = [each for each in self._warehouses if not wanted or wanted in (each.platform, each.label.casefold())]
        if len(fitting) != 1:
            problem = f"{len(fitting)} warehouses could run the rule's query"
            raise NotMeasurable("no_warehouse", f"{problem}. Set its `platform` to the platform or name of one")
        return fitting[0]
