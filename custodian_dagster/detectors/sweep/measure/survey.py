"""Asking one warehouse about its tables. What it will not tell is unknown, and is reported with the reason."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep.model.evidence import Use
from custodian_dagster.detectors.sweep.rules.use import Logged, Reading, compare_counters, extend_log, shared_use
from custodian_dagster.model.text import counted
from custodian_dagster.model.urns import digest
from custodian_dagster.model.warehouse_statistics import Dependency, Tie
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.statistics.engines import statistics_of
from custodian_dagster.warehouse.statistics.sessions import Sessions
from custodian_dagster.warehouse.statistics.source import Statistics
from custodian_dagster.warehouse.tables import Table, partition_roots

_Answer = TypeVar("_Answer")


@dataclass
class Survey:
    """Tables are named as the warehouse spells them. Sizes and use are each table's own, without its partitions."""

    warehouse: WarehouseSettings
    tables: Sequence[Table] = ()
    roots: dict[str, Table] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    dependencies: list[Dependency] = field(default_factory=list)
    use: dict[str, Use] = field(default_factory=dict)
    blind_spot: str = ""
    down: str | None = None
    notices: list[str] = field(default_factory=list)
    keep: dict[str, object] = field(default_factory=dict)


def survey_warehouse(warehouse: WarehouseSettings, run: Run, needs_size: Callable[[Table], bool]) -> Survey:
    survey = Survey(warehouse)
    try:
        with open_warehouse(warehouse) as connection:
            survey.tables = connection.tables()
            survey.roots = partition_roots(survey.tables)
            _Surveyor(survey, statistics_of(connection), run).ask(needs_size)
    except (WarehouseDown, QueryFailed) as error:
        down = str(error) if isinstance(error, WarehouseDown) else f"Cannot list {warehouse.label}: {error}."
        return Survey(warehouse, down=down, notices=[f"{down} None of its tables is proposed until it answers."])
    return survey


class _Surveyor:
    def __init__(self, survey: Survey, statistics: Statistics, run: Run) -> None:
        self._survey, self._statistics, self._run = survey, statistics, run
        self._label = survey.warehouse.label

    def ask(self, needs_size: Callable[[Table], bool]) -> None:
        survey, statistics = self._survey, self._statistics
        wanted = [table for table in survey.tables if not table.is_view and needs_size(table)]
        survey.sizes = self._answer("the sizes of its tables", lambda: statistics.sizes(wanted)) or {}
        survey.sizes |= {str(table): 0 for table in survey.tables if table.is_view and str(table) not in survey.sizes}
        survey.dependencies = [
            *(self._answer("its foreign keys", statistics.foreign_keys) or ()),
            *(self._answer("what its views read", lambda: statistics.views(survey.tables)) or ()),
            *(self._answer("what its routines name", lambda: statistics.routines(survey.tables)) or ()),
            *(self._answer("which tables it publishes", statistics.publications) or ()),
        ]
        if survey.warehouse.usage:
            survey.blind_spot = statistics.blind_spot
            fix = f"{statistics.grant} Or set `usage: false` on it."
            survey.use = self._answer("which tables are read", lambda: self._counted() or self._logged(), fix) or {}

    def _answer(self, what: str, ask: Callable[[], _Answer], fix: str = "") -> _Answer | None:
        try:
            return ask()
        except QueryFailed as error:
            self._survey.notices.append(f"{self._label} does not tell {what}: {error}. {fix}".strip())
            return None

    def _counted(self) -> dict[str, Use]:
        warehouse = self._survey.warehouse
        use, others = self._compare(warehouse, self._statistics)
        if not use:
            return use
        servers = [use]
        for url in warehouse.replicas or ():
            replica = warehouse.model_copy(update={"url": url, "name": None, "replicas": None})
            try:
                with open_warehouse(replica) as connection:
                    servers.append(self._compare(replica, statistics_of(connection))[0])
            except (WarehouseDown, QueryFailed) as error:
                cause = str(error).rstrip(".")
                self._survey.notices.append(f"A replica of {self._label} does not tell which tables are read. {cause}.")
                servers.append({})
        if warehouse.replicas is None and others:
            self._survey.notices.append(
                f"{self._label} replicates with {counted(others, 'other server')}, whose reads it does not count, so "
                "no table there is measured as unread. List them under its `replicas`, or write `replicas: []` if "
                "nobody reads from them."
            )
            servers.append({})
        return {name: shared_use([server.get(name, Use()) for server in servers]) for name in use}

    def _compare(self, server: WarehouseSettings, statistics: Statistics) -> tuple[dict[str, Use], int]:
        key = f"counters/{digest(server.address)}"
        before: Reading | None = self._run.state.read(key, Reading)
        counters, own = Sessions(server).around(statistics.counters, before.sessions if before else ())
        if counters is None:
            return {}, 0
        own = replace(own, busy=self._reached_from(own.busy), lost=self._reached_from(own.lost))
        reading = self._survey.keep[key] = compare_counters(before, counters, own, self._run.now)
        return {name: each.use for name, each in reading.tables.items()}, counters.other_servers

    def _reached_from(self, bare_names: Collection[str]) -> frozenset[str]:
        """The tables that a query on these may scan, through views and partitions."""
        if not bare_names:
            return frozenset()
        below: dict[str, list[str]] = defaultdict(list)
        for each in self._survey.dependencies:
            below[each.dependant] += [each.table] * (each.tie is Tie.VIEW)
        for table in self._survey.tables:
            below[table.partition_of or ""].append(str(table))
        pending, reached = [str(table) for table in self._survey.tables if table.name.lower() in bare_names], set()
        while pending:
            if (name := pending.pop()) not in reached:
                reached.add(name)
                pending += below[name]
        return frozenset(reached)

    def _logged(self) -> dict[str, Use]:
        run, tables = self._run, self._survey.tables
        key = f"access_logs/{digest(self._survey.warehouse.address)}"
        logged: Logged | None = run.state.read(key, Logged)
        if logged and logged.whole.end > run.now:
            logged = None
        since = logged.whole.end if logged else run.now - run.settings.sweep.read_window
        if log := self._statistics.access_log(since, run.now, run.ignored_users):
            logged = self._survey.keep[key] = extend_log(logged, log, [str(table) for table in tables])
        return {str(table): logged.use(str(table), self._statistics.logs(table)) for table in tables} if logged else {}
