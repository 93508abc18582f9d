"""PostgreSQL."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from sqlglot import exp

from custodian_dagster.warehouse.connection import Row
from custodian_dagster.warehouse.errors import QueryFailed, RowsHidden
from custodian_dagster.warehouse.personal_views import asking_functions, personal_view
from custodian_dagster.warehouse.servers import Server
from custodian_dagster.warehouse.tables import Table

_OWN_SCHEMA = "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"
_CLASSES = "pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
# information_schema leaves out materialized views, and tables that the account may not read.
_RELATIONS = f"{_CLASSES} AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {_OWN_SCHEMA}"
# A domain stands for the type that it is based on, which may be a domain too.
_ATTRIBUTES = (
    "WITH RECURSIVE typed AS ("
    "SELECT n.nspname, c.relname, c.reltype, a.attnum, a.attname, a.atttypid AS type, a.atttypmod AS modifier "
    f"FROM {_CLASSES} JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped "
    f"WHERE {_OWN_SCHEMA} AND {{condition}} UNION ALL "
    "SELECT nspname, relname, reltype, attnum, attname, t.typbasetype, t.typtypmod "
    "FROM typed JOIN pg_catalog.pg_type t ON t.oid = type AND t.typtype = 'd') "
    "SELECT {owner}, attname, CASE t.typtype WHEN 'e' THEN 'enum' ELSE format_type(type, modifier) END "
    "FROM typed JOIN pg_catalog.pg_type t ON t.oid = type AND t.typtype <> 'd' ORDER BY attnum"
)
# Each view with the SQL of those that it reads, itself included.
_REACHED_VIEWS = (
    f"WITH RECURSIVE reached AS (SELECT n.nspname, c.relname, c.oid FROM {_CLASSES} "
    f"WHERE c.relkind = 'v' AND {_OWN_SCHEMA} AND c.relname IN ({{names}}) UNION "
    "SELECT nspname, reached.relname, v.oid FROM reached JOIN pg_catalog.pg_rewrite r ON r.ev_class = reached.oid "
    "JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid "
    "JOIN pg_catalog.pg_class v ON v.oid = d.refobjid AND v.relkind = 'v') "
    "SELECT reached.nspname, reached.relname, n.nspname, c.relname, pg_get_viewdef(c.oid) "
    f"FROM {_CLASSES} JOIN reached ON reached.oid = c.oid"
)
_FUNCTIONS = (
    "SELECT f.proname, pg_get_functiondef(f.oid) FROM pg_catalog.pg_proc f "
    "JOIN pg_catalog.pg_namespace n ON n.oid = f.pronamespace JOIN pg_catalog.pg_language l ON l.oid = f.prolang "
    f"WHERE f.prokind = 'f' AND l.lanname NOT IN ('c', 'internal') AND {_OWN_SCHEMA}"
)
_QUERY_CANCELED, _INSUFFICIENT_PRIVILEGE = "57014", "42501"


class Postgres(Server):
    def _connect(self) -> None:
        super()._connect()
        if self.settings.sees_all_rows:
            self._connection.exec_driver_sql("SET row_security = on")

    def tables(self) -> list[Table]:
        sql = (
            "SELECT current_database(), n.nspname, c.relname, c.relkind = 'v', pn.nspname || '.' || p.relname, "
            "p.oid IS NOT NULL AND EXISTS (SELECT FROM pg_catalog.pg_attribute a "
            "WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.attinhcount = 0 AND NOT a.attisdropped) "
            f"FROM {_RELATIONS} LEFT JOIN pg_catalog.pg_inherits i ON i.inhrelid = c.oid AND i.inhseqno = 1 "
            "LEFT JOIN pg_catalog.pg_class p ON p.oid = i.inhparent "
            "LEFT JOIN pg_catalog.pg_namespace pn ON pn.oid = p.relnamespace ORDER BY 2, 3"
        )
        return [
            Table(row[0], row[1], row[2], row[3], partition_of=row[4], adds_columns=row[5]) for row in self._fetch(sql)
        ]

    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        condition = f"c.relname IN ({self._texts(table.name for table in tables)})"
        return self._fetch(_ATTRIBUTES.format(condition=condition, owner="nspname, relname"))

    def _members(self, type_name: str) -> Sequence[tuple[str, str]]:
        return self._composite_types.get(type_name, ())

    @cached_property
    def _composite_types(self) -> dict[str, list[tuple[str, str]]]:
        members = defaultdict(list)
        sql = _ATTRIBUTES.format(condition="c.relkind = 'c'", owner="format_type(reltype, NULL)")
        for composite, name, type_name in self._fetch(sql):
            members[composite].append((name, type_name))
        return members

    @cached_property
    def _personal_views(self) -> dict[str, set[str]]:
        """For each name that has been looked up, the schemas in which it is such a view."""
        return {}

    @cached_property
    def _asking_functions(self) -> set[str]:
        return asking_functions(self._fetch(_FUNCTIONS))

    def _check_visible(self, query: exp.Query) -> None:
        tables, known = list(query.find_all(exp.Table)), self._personal_views
        if new := {table.name for table in tables} - known.keys():
            reached = defaultdict(list)
            for row in self._fetch(_REACHED_VIEWS.format(names=self._texts(new))):
                reached[row[:2]].append(row[2:])
            found = [
                top for top, views in reached.items() if personal_view(views, self.dialect, self._asking_functions)
            ]
            known.update({name: {schema for schema, view in found if view == name} for name in new})
        for table in tables:
            if (schemas := known[table.name]) and table.db in ("", *schemas):
                raise RowsHidden.by(f"the view {table.name} filters by who is asking")

    def _failure(self, error: BaseException) -> QueryFailed:
        code = getattr(error, "pgcode", None) or getattr(error, "sqlstate", None)
        # The function's name is the same in every language of the server.
        source = getattr(getattr(error, "diag", None), "source_function", None)
        if (code, source) == (_INSUFFICIENT_PRIVILEGE, "check_enable_rls"):
            return RowsHidden.by("row-level security applies to an account without BYPASSRLS")
        return self._timed_out() if code == _QUERY_CANCELED else super()._failure(error)

    def _estimate_bytes(self, sql: str) -> int:
        """The size of each table that the plan reads whole, and the planner's estimate for other scans."""
        pending = [self._fetch(f"EXPLAIN (VERBOSE, FORMAT JSON) {sql}")[0][0][0]["Plan"]]
        total = 0
        while pending:
            node = pending.pop()
            pending += node.get("Plans", [])
            if node["Node Type"] == "Seq Scan":
                name = Table("", node["Schema"], node["Relation Name"]).expression().sql(self.dialect)
                total += self._fetch(f"SELECT pg_relation_size({exp.Literal.string(name).sql(self.dialect)})")[0][0]
            elif "Relation Name" in node:
                total += node["Plan Rows"] * node["Plan Width"]
        return total
