"""Keeping Custodian's queries out of counters that cannot tell who read. Every query on data passes through here."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from sqlglot import exp

from custodian_dagster.warehouse.connection import QueryWatch, Warehouse
from custodian_dagster.warehouse.errors import QueryFailed, WarehouseDown
from custodian_dagster.warehouse.statistics.mysql import MysqlStatistics
from custodian_dagster.warehouse.statistics.sessions import Session, Sessions

# Before version 15 a collector takes in a session's counts, and publishes them twice a second.
_COLLECTOR_SECONDS = 0.6
_UNPUBLISHED_SCANS = (
    "SELECT n.nspname || '.' || t.relname, sum(pg_stat_get_xact_numscans(c.oid)) FROM pg_catalog.pg_class c "
    "LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = c.oid "
    "JOIN pg_catalog.pg_class t ON t.oid = coalesce(i.indrelid, c.oid) "
    "JOIN pg_catalog.pg_namespace n ON n.oid = t.relnamespace "
    "WHERE pg_stat_get_xact_numscans(c.oid) > 0 AND n.nspname !~ '^pg_' GROUP BY 1"
)


def own_reads_watch(warehouse: Warehouse) -> QueryWatch:
    watch = {"postgres": _PostgresReads, "mysql": _MysqlReads}.get(warehouse.dialect)
    return watch(warehouse) if watch and warehouse.settings.notes_url else QueryWatch()


class _CountedReads(QueryWatch):
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, self._ask = warehouse, warehouse.metadata
        self._session = Session()
        self._reads: Counter[str] = Counter()
        self._write = Sessions(warehouse.settings).writer()

    def _announce(self, names: set[str]) -> None:
        """Before the query, so that a sweep in another process does not take it for a reader."""
        if not names <= self._session.touched:
            self._session.touched |= names
            self._write(self._session)

    @contextmanager
    def _or_give_up(self) -> Iterator[None]:
        """Bookkeeping never fails a measurement."""
        try:
            yield
        except (QueryFailed, WarehouseDown):
            self._session.failed = True

    def finish(self) -> None:
        if self._session.touched:
            self._session.reads = None if self._session.failed else dict(self._reads)
            self._write(self._session)


def _names(query: exp.Query) -> set[str]:
    return {table.name.lower() for table in query.find_all(exp.Table)}


class _PostgresReads(_CountedReads):
    """Exact: a transaction can see its own scans before they are published."""

    @cached_property
    def _version(self) -> int:
        return int(self._ask("SHOW server_version_num")[0][0])

    @cached_property
    def _may_stop_counting(self) -> bool:
        granted = "has_parameter_privilege('track_counts', 'SET')" if self._version >= 150000 else "false"
        return bool(self._ask(f"SELECT current_setting('is_superuser')::bool OR {granted}")[0][0])

    @contextmanager
    def around(self, query: exp.Query) -> Iterator[None]:
        before = None
        try:
            with self._or_give_up():
                if self._may_stop_counting:
                    self._ask("BEGIN; SET LOCAL track_counts = off; SELECT 1")
                else:
                    self._announce(_names(query))
                    # The scans of parallel workers are published by them, and never shown to us.
                    before = self._scans("BEGIN; SET LOCAL max_parallel_workers_per_gather = 0; SAVEPOINT reading")
            yield
        finally:
            if before is not None:
                with self._or_give_up():
                    # A query that failed has scanned too.
                    self._reads += self._scans("ROLLBACK TO SAVEPOINT reading") - before
            with self._or_give_up():
                self._ask("ROLLBACK; SELECT 1")

    def _scans(self, first: str) -> Counter[str]:
        return Counter({name: int(scans) for name, scans in self._ask(f"{first}; {_UNPUBLISHED_SCANS}")})

    def finish(self) -> None:
        if self._session.touched:
            with self._or_give_up():
                if self._version >= 150000:
                    self._ask("SELECT pg_stat_force_next_flush()")
                else:
                    self._warehouse.close()
                    time.sleep(_COLLECTOR_SECONDS)
        super().finish()


class _MysqlReads(_CountedReads):
    """What the counters of a query's own tables gain while it runs is taken to be ours."""

    @cached_property
    def _statistics(self) -> MysqlStatistics | None:
        """None where nothing is counted, or the counts cannot be read anyway."""
        statistics = MysqlStatistics(self._warehouse)
        with suppress(QueryFailed):
            statistics.totals({""})
            return statistics if self._ask("SELECT @@performance_schema")[0][0] else None
        return None

    @contextmanager
    def around(self, query: exp.Query) -> Iterator[None]:
        names, before = _names(query), None
        if names and self._statistics:
            self._announce(names)
            with self._or_give_up():
                names = self._statistics.behind_views(names)
                before = self._totals(self._statistics, names)
        try:
            yield
        finally:
            if self._statistics and before is not None:
                with self._or_give_up():
                    self._reads += self._totals(self._statistics, names) - before

    def _totals(self, statistics: MysqlStatistics, names: set[str]) -> Counter[str]:
        return Counter({name: reads for name, (reads, _) in statistics.totals(names).items()})
