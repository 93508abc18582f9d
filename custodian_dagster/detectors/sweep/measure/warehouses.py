"""What the warehouses know of the catalogue's tables, and the tables that only they know."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.measure.dbt import Project
from custodian_dagster.detectors.sweep.measure.survey import Survey, survey_warehouse
from custodian_dagster.detectors.sweep.model.evidence import Family, Stored, Uncovered, Use, WarehouseFacts
from custodian_dagster.detectors.sweep.rules.obsolete import name_is_obsolete
from custodian_dagster.detectors.sweep.rules.use import shared_use
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.times import day
from custodian_dagster.model.warehouse_statistics import Dependency
from custodian_dagster.warehouse.locate import Located, Problem, may_hold, place_tables
from custodian_dagster.warehouse.names import Fit, TableIndex
from custodian_dagster.warehouse.statistics.mysql import SYSTEM_SCHEMAS
from custodian_dagster.warehouse.tables import Table

_WAREHOUSES_AT_ONCE = 8


def ask_warehouses(
    estate: Estate, run: Run, urns: Collection[str], consumed: Collection[str], project: Project
) -> WarehouseFacts:
    """Asks those that may hold one of `urns`. Where each size costs a query, a `consumed` table goes without."""
    is_whole = len(urns) == len(estate.datasets)
    members = [member for urn in urns for member in estate.table(urn)]
    asked = [each for each in run.settings.warehouses if is_whole or any(may_hold(each, one) for one in members)]
    in_use = {_last_part(estate, urn) for urn in consumed}
    in_use.difference_update(_last_part(estate, urn) for urn in estate.primaries if urn not in consumed)
    # One database may be listed twice, for two sets of datasets. Its counters can be compared only once.
    once = {(each.address, each.account): each for each in asked}
    run.progress("Reading the warehouses' statistics", 0, None)
    with ThreadPoolExecutor(_WAREHOUSES_AT_ONCE) as pool:
        done = pool.map(
            lambda each: survey_warehouse(each, run, lambda t: t.name.casefold() not in in_use), once.values()
        )
        by_address = dict(zip(once, done, strict=True))
    surveys = {each: replace(by_address[each.address, each.account], warehouse=each) for each in asked}
    places = place_tables(estate, {each: survey.down or survey.tables for each, survey in surveys.items()})
    facts = WarehouseFacts(
        notices=[notice for survey in by_address.values() for notice in survey.notices],
        keep={key: value for survey in by_address.values() for key, value in survey.keep.items()},
    )
    located: dict[object, dict[str, Table]] = defaultdict(dict)
    for urn, place in places.items():
        if isinstance(place, Located):
            located[place.warehouse][urn] = place.table
        elif place.problem is Problem.WAREHOUSE_DOWN:
            facts.tables[urn] = Stored(problem=place.warehouse.label if place.warehouse else "Its warehouse")
    for warehouse, survey in surveys.items():
        reader = _Reader(survey, located[warehouse])
        reader.add_to(facts)
        if is_whole and estate.coverage.complete:
            facts.uncovered += reader.uncovered(estate, project)
    facts.uncovered = sorted(
        set(facts.uncovered), key=lambda each: (-(each.size_bytes or 0), each.warehouse, each.name)
    )
    return facts


def _last_part(estate: Estate, urn: str) -> str:
    return estate.name(urn).rpartition(".")[2].casefold()


class _Reader:
    def __init__(self, survey: Survey, located: Mapping[str, Table]) -> None:
        self._survey, self._located = survey, located
        self._urns = {str(table): urn for urn, table in located.items()}
        self._partitions = defaultdict(list)
        for name, root in survey.roots.items():
            self._partitions[str(root)].append(name)

    def add_to(self, facts: WarehouseFacts) -> None:
        facts.tables.update((urn, self._stored(str(table))) for urn, table in self._located.items())
        for root, names in self._partitions.items():
            facts.families.append(
                Family([self._urns[each] for each in names if each in self._urns], self._urns.get(root))
            )
        for tie, dependant, table in self._survey.dependencies:
            # PostgreSQL repeats a foreign key on every partition, at both of its ends.
            top = str(self._survey.roots.get(dependant, dependant))
            if table in self._urns and top != str(self._survey.roots.get(table, table)):
                facts.dependencies.append(Dependency(tie, self._urns.get(top, top), self._urns[table]))

    def _stored(self, name: str) -> Stored:
        survey, parts = self._survey, self._partitions.get(name, [])
        sizes = [survey.sizes[each] for each in (name, *parts) if each in survey.sizes]
        # A table that only holds partitions has no counters before PostgreSQL 14.
        uses = [survey.use[each] for each in (name, *parts) if each in survey.use] or [Use()]
        root = survey.roots.get(name)
        return Stored(sum(sizes) if sizes else None, shared_use(uses), survey.blind_spot, str(root) if root else None)

    def uncovered(self, estate: Estate, project: Project) -> Iterator[Uncovered]:
        survey, warehouse = self._survey, self._survey.warehouse
        index, covered = TableIndex(survey.tables), set(self._urns)
        # A table that fits several datasets is not located, and yet the catalogue has it.
        for entity in estate.datasets:
            is_unplaced = estate.lineage.primary(entity.urn) not in self._located and may_hold(warehouse, entity)
            if is_unplaced and (match := index.find(entity.local_name)) and match.fit > Fit.OTHER_DATABASE:
                covered.update(map(str, match.tables))
        needed = {each.table for each in survey.dependencies if each.dependant != each.table}
        names = {table.name.casefold() for table in survey.tables}
        for table in survey.tables:
            full_name = f"{table.catalog}.{table}".lstrip(".")
            is_system = warehouse.sql_dialect == "mysql" and table.schema in SYSTEM_SCHEMAS
            if str(table) in covered or table.partition_of or is_system:
                continue
            if warehouse.match and not any(
                name_matches(each, Entity("", "dataset", full_name)) for each in warehouse.match
            ):
                continue
            stored = self._stored(str(table))
            notes = {
                "A foreign key, a view, a routine or a publication needs it.": str(table) in needed,
                "No dbt model builds it.": project.is_stray(warehouse.platform, full_name),
                "Its name calls it obsolete.": name_is_obsolete(table.name, names),
            }
            read, written = stored.use.last_read, stored.use.last_write
            used = [f"Read by {day(read.end)}." if read else "", f"Written by {day(written)}." if written else ""]
            said = filter(None, [*(note for note, is_true in notes.items() if is_true), *used])
            yield Uncovered(warehouse.label, str(table), stored.size_bytes, tuple(said))
