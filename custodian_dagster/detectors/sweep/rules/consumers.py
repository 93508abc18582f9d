"""Who reads a table, who may, and what retiring it would free."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from datetime import datetime
from functools import cached_property
from itertools import compress

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.lineage import strongly_connected
from custodian_dagster.model.times import latest

_DBT_CALL = re.compile(r"""\b(?:ref|source)\(\s*(?:['"][^'"]+['"]\s*,\s*)?['"]([^'"]+)['"]""")


class Consumers:
    def __init__(self, estate: Estate, runs_since: datetime, tables: Sequence[str] | None = None) -> None:
        """With `tables`, `groups` has only those and the rest of their cycles."""
        self._estate = estate
        self.only = tables
        self._lineage = estate.lineage
        self._runs_since = runs_since
        self._old_runs = {run.urn for run in estate.live("dataProcessInstance") if not self._is_current(run)}
        self._by_table: dict[str, list[str]] = {}

    def of(self, urn: str) -> list[str]:
        """What reads the table now. Siblings among them are named once."""
        if (readers := self._by_table.get(urn)) is None:
            readers = self._lineage.consuming_tables(urn)
            if self._old_runs:
                readers = [reader for reader in readers if reader not in self._old_runs]
            self._by_table[urn] = readers
        return readers

    def _is_current(self, run: Entity) -> bool:
        # An undated run may be yesterday's, and an old one still counts while the model that it trained is there.
        ran_at = latest(run.ran_at, run.created_at)
        trained = (self._estate.entities[other].type == "mlModel" for other in self._lineage.consumers(run.urn))
        return ran_at is None or ran_at >= self._runs_since or any(trained)

    @cached_property
    def groups(self) -> list[tuple[list[str], bool]]:
        """The tables to judge together, and whether something consumes them. Only an unconsumed cycle has several."""
        tables = self._estate.primaries if self.only is None else self.only
        is_read: dict[str, bool] = {}

        def unseen_readers(urn: str) -> Sequence[str]:
            if urn in is_read or self._estate.entities[urn].type != "dataset":
                return ()
            readers = self.of(urn)
            is_read[urn] = bool(readers)
            return readers

        # The first component that a walk completes feeds nothing, and all else that the walk has met feeds that one.
        ends = (next(strongly_connected([table], unseen_readers)) for table in tables if table not in is_read)
        cycles = [sorted(end) for end in ends if len(end) > 1]
        in_cycle = {table for cycle in cycles for table in cycle}
        asked = in_cycle.intersection(tables)
        return [
            *(([table], is_read[table]) for table in tables if table not in in_cycle),
            *((cycle, False) for cycle in cycles if not asked.isdisjoint(cycle)),
        ]

    @cached_property
    def consumed(self) -> set[str]:
        return {tables[0] for tables, is_consumed in self.groups if is_consumed}

    def former(self, members: Sequence[Entity]) -> list[str]:
        """Soft-deleted consumers."""
        recorded = {other for member in members for other in self._lineage.recorded_consumers(member.urn)}
        if not (gone := {other for other in recorded if not self._lineage.is_live(other)}):
            return []
        return sorted(gone.difference(*(self._lineage.former_siblings(member.urn) for member in members)))

    def case_twins(self, urns: Collection[str]) -> list[str]:
        """The same urns in another letter case. SQL parsers fold names, so edges and usage land on those."""
        if not (twins := self._twins):
            return []
        return sorted({twin for urn in urns for twin in twins.get(urn, ())}.difference(urns))

    @cached_property
    def _twins(self) -> dict[str, list[str]]:
        datasets = [entity.urn for entity in self._estate.rows if entity.type == "dataset"]
        urns = [*{*self._lineage.consumed_urns(), *datasets, *self._queries}]
        # Hashes stand in for the folded urns, which would take as much memory again.
        hashes = [*map(hash, map(str.casefold, urns))]
        shared = {each for each, count in Counter(hashes).items() if count > 1}
        folded = defaultdict(list)
        for urn in compress(urns, map(shared.__contains__, hashes)):
            folded[urn.casefold()].append(urn)
        return {urn: twins for twins in folded.values() for urn in twins}

    def dbt_callers(self, members: Sequence[Entity]) -> list[str]:
        """dbt nodes whose SQL names one of these in a `ref` or `source`, though lineage has no such edge."""
        if not self._dbt_calls:
            return []
        own = {member.urn for member in members}
        names = {name for member in members if member.platform == "dbt" for name in _dbt_names(member)}
        callers = {(name, caller) for name in names for caller in self._dbt_calls.get(name, ()) if caller not in own}
        return sorted({caller for name, caller in callers if not self._has_edge_from(caller, name)})

    def _has_edge_from(self, caller: str, name: str) -> bool:
        """Whether the call is explained by another node of that name."""
        tables = (self._estate.table(urn) for urn in self._lineage.producers(caller))
        return any(name in _dbt_names(member) for table in tables for member in table)

    @cached_property
    def _dbt_calls(self) -> dict[str, list[str]]:
        calls = defaultdict(list)
        for entity in self._estate.datasets:
            if entity.platform == "dbt" and entity.sql:
                for name in _DBT_CALL.findall(entity.sql.text):
                    calls[name.casefold()].append(entity.urn)
        return calls

    def last_query(self, urns: Sequence[str]) -> datetime | None:
        """When a query entity last named one of these, other than to build it."""
        if self._queries.keys().isdisjoint(urns):
            return None
        building = {query for urn in urns for member in self._estate.table(urn) for query in member.related}
        queries = (query for urn in urns for query in self._queries.get(urn, ()))
        return latest(*(query.ran_at for query in queries if query.urn not in building))

    @cached_property
    def _queries(self) -> dict[str, list[Entity]]:
        by_subject = defaultdict(list)
        for query in self._estate.live("query"):
            for subject in query.related:
                by_subject[subject].append(query)
        return by_subject

    def freed_by(self, tables: Sequence[str], needed: Container[str] = ()) -> list[str]:
        """The upstream tables and jobs that would be left with no consumer, nearest first."""
        gone, order = set(tables), list(tables)
        for urn in order:
            for producer in map(self._lineage.primary, self._lineage.producers(urn)):
                is_upkeep = self._estate.entities[producer].type in ("dataset", "dataJob")
                if is_upkeep and producer not in gone and producer not in needed and gone.issuperset(self.of(producer)):
                    gone.add(producer)
                    order.append(producer)
        return order[len(tables) :]


def _dbt_names(node: Entity) -> set[str]:
    spellings = (node.name, node.custom_properties.get("dbt_unique_id", node.name))
    return {spelling.rpartition(".")[2].casefold() for spelling in spellings}
