"""PostgreSQL's system catalogues and cumulative statistics, which every account may read."""

from collections.abc import Sequence
from datetime import datetime

from custodian_dagster.model.warehouse_statistics import Count, Counters, Dependency, Tie
from custodian_dagster.warehouse.errors import QueryFailed
from custodian_dagster.warehouse.statistics.source import (
    Statistics,
    dependencies,
    named_in,
    sizes_by_name,
    tables_in_code,
)
from custodian_dagster.warehouse.tables import Table

_BOTH_NAMES = (
    "JOIN pg_catalog.pg_class a ON a.oid = {} JOIN pg_catalog.pg_namespace an ON an.oid = a.relnamespace "
    "JOIN pg_catalog.pg_class b ON b.oid = {} JOIN pg_catalog.pg_namespace bn ON bn.oid = b.relnamespace"
)
FOREIGN_KEYS = (
    "SELECT an.nspname, a.relname, bn.nspname, b.relname FROM pg_catalog.pg_constraint k "
    f"{_BOTH_NAMES.format('k.conrelid', 'k.confrelid')} WHERE k.contype = 'f'"
)
_VIEWS = (
    "SELECT DISTINCT an.nspname, a.relname, bn.nspname, b.relname FROM pg_catalog.pg_rewrite r "
    "JOIN pg_catalog.pg_depend d ON d.objid = r.oid AND d.classid = 'pg_catalog.pg_rewrite'::regclass "
    f"AND d.refclassid = 'pg_catalog.pg_class'::regclass {_BOTH_NAMES.format('r.ev_class', 'd.refobjid')} "
    "WHERE a.oid <> b.oid AND an.nspname !~ '^pg_' AND an.nspname <> 'information_schema'"
)
# A BEGIN ATOMIC body is kept as its dependencies, and any other as text. An extension's own routines are left out.
_ROUTINES = (
    "SELECT n.nspname, p.proname || '()', concat_ws(', ', p.prosrc, (SELECT string_agg("
    "(pg_identify_object(d.refclassid, d.refobjid, 0)).identity, ', ') FROM pg_catalog.pg_depend d "
    "WHERE d.classid = p.tableoid AND d.objid = p.oid AND d.refclassid = 'pg_catalog.pg_class'::regclass)) "
    "FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace "
    "WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' AND NOT EXISTS "
    "(SELECT FROM pg_catalog.pg_depend d WHERE d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e')"
)
_PUBLICATIONS = (
    "SELECT p.pubname, n.nspname, c.relname FROM pg_catalog.pg_publication p "
    "JOIN pg_catalog.pg_publication_rel r ON r.prpubid = p.oid JOIN pg_catalog.pg_class c ON c.oid = r.prrelid "
    "JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
)
# Measuring a table waits for whoever is rebuilding it, so such a table gets the planner's estimate.
_SIZES = (
    "SELECT n.nspname, c.relname, CASE WHEN c.oid IN "
    "(SELECT relation FROM pg_catalog.pg_locks WHERE mode = 'AccessExclusiveLock') "
    "THEN c.relpages::bigint * current_setting('block_size')::int ELSE pg_total_relation_size(c.oid) END "
    "FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace "
    "WHERE c.relkind IN ('r', 'p', 'm') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"
)
# The archiver's statistics start again after a crash or a restore, differ on each server, and outlast a clean restart.
_SERVER = (
    "SELECT concat_ws(' ', d.datid, a.stats_reset, pg_is_in_recovery()), coalesce(d.stats_reset::text, ''), "
    "pg_is_in_recovery()::int + (SELECT count(*) FROM pg_catalog.pg_stat_replication WHERE pid NOT IN "
    "(SELECT active_pid FROM pg_catalog.pg_replication_slots WHERE slot_type = 'logical' AND active) "
    "AND application_name NOT IN ('pg_basebackup', 'pg_receivewal')), current_setting('track_counts')::bool "
    "FROM pg_catalog.pg_stat_database d, pg_catalog.pg_stat_archiver a WHERE d.datname = current_database()"
)
# The times of the last scans exist from version 16.
_COUNTERS = (
    "SELECT schemaname, relname, relid, seq_scan + coalesce(idx_scan, 0), n_tup_ins + n_tup_upd + n_tup_del, "
    "greatest((to_jsonb(s) ->> 'last_seq_scan')::timestamptz, (to_jsonb(s) ->> 'last_idx_scan')::timestamptz) "
    "FROM pg_catalog.pg_stat_user_tables s"
)


class PostgresStatistics(Statistics):
    grant = "Turn on `track_counts`, and let Custodian's account select from the pg_stat views."

    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        return sizes_by_name(self._ask(_SIZES))

    def foreign_keys(self) -> list[Dependency]:
        return dependencies(Tie.FOREIGN_KEY, self._ask(FOREIGN_KEYS))

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        return dependencies(Tie.VIEW, self._ask(_VIEWS))

    def routines(self, tables: Sequence[Table]) -> list[Dependency]:
        return named_in(Tie.ROUTINE, self._ask(_ROUTINES), tables, tables_in_code)

    def publications(self) -> list[Dependency]:
        return [Dependency(Tie.PUBLICATION, row[0], f"{row[1]}.{row[2]}") for row in self._ask(_PUBLICATIONS)]

    def counters(self) -> Counters:
        rows: list[tuple[str, str, int, int, int, datetime | None]] = self._ask(_COUNTERS)
        # Asked second, so that a reset between the two is seen in this run.
        server, reset, other_servers, is_counting = self._ask(_SERVER)[0]
        if not is_counting:
            raise QueryFailed("track_counts is off")
        tables = {f"{row[0]}.{row[1]}": Count(str(row[2]), *row[3:]) for row in rows}
        return Counters(server, reset, tables, other_servers)
