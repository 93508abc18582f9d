"""The cloud warehouses cannot run here. Their SQL is translated by sqlglot, and run on look-alike tables in DuckDB."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from custodian_dagster.detectors.sweep.rules.use import extend_log
from custodian_dagster.model.warehouse_statistics import Access, AccessLog
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import QueryFailed
from custodian_dagster.warehouse.statistics.engines import statistics_of
from custodian_dagster.warehouse.tables import Table

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
EVENTS = """
CREATE TABLE happened AS
SELECT id, name, timestamp '2026-03-10 12:00' - to_days(ago) AS at_, who, label, is_write, place
FROM (VALUES
    (1, 'orders', 5, 'app', '', false, 'memory'), (2, 'orders', 3, 'app', '', true, 'memory'),
    (3, 'orders', 1, 'app', 'custodian-dagster', false, 'memory'),
    (4, 'old', 1, 'app', 'custodian-dagster', false, 'memory'),
    (5, 'old', 2, 'Backup@example.com', '', false, 'memory'), (6, 'old', 2, 'app', '', false, 'elsewhere'),
    (7, 'old', 500, 'app', '', false, 'memory')
) AS each (id, name, ago, who, label, is_write, place);
"""
LOOK_ALIKES = {
    "snowflake": """
        CREATE VIEW query_history AS SELECT id AS query_id, at_ AS start_time, label AS query_tag FROM happened;
        CREATE VIEW access_history AS SELECT id AS query_id, at_ AS query_start_time, who AS user_name,
            if(is_write, [], objects) AS direct_objects_accessed, if(is_write, NULL, objects) AS base_objects_accessed,
            if(is_write, objects, []) AS objects_modified
        FROM (SELECT *, [json_object('objectName', place || '.sales."' || name || '"')] AS objects FROM happened)""",
    "bigquery": """
        CREATE VIEW jobs AS SELECT at_ AS creation_time, who AS user_email, 'memory' AS project_id,
            [{key: 'application', value: label}] AS labels, if(is_write, [], [named]) AS referenced_tables,
            if(is_write, named, {project_id: 'memory', dataset_id: '_cache', table_id: 'anon'}) AS destination_table
        FROM (SELECT *, {project_id: place, dataset_id: 'sales', table_id: name} AS named FROM happened)""",
    "redshift": """
        CREATE VIEW svv_user_info AS SELECT id + 100 AS user_id, who AS user_name, false AS superuser,
            'UNRESTRICTED' AS syslog_access FROM happened;
        CREATE MACRO current_user_id() AS 101;
        CREATE VIEW svv_table_info AS SELECT DISTINCT 'sales' AS "schema", name AS "table", 'memory' || name AS table_id
            FROM happened;
        CREATE VIEW sys_query_history AS SELECT id AS query_id, label AS query_label FROM happened;
        CREATE VIEW sys_query_detail AS SELECT id AS query_id, id + 100 AS user_id, place || name AS table_id,
            at_ AS start_time, if(is_write, 'insert  ', 'scan  ') AS step_name FROM happened""",
    "databricks": """
        CREATE VIEW history AS SELECT id::text AS statement_id, at_ AS start_time,
            '/* ' || label || ' */ SELECT' AS statement_text FROM happened;
        CREATE VIEW table_lineage AS SELECT id::text AS statement_id, at_ AS event_time, at_::date AS event_date,
            who AS created_by, if(is_write, NULL, place) AS source_table_catalog, 'sales' AS source_table_schema,
            name AS source_table_name, if(is_write, place, NULL) AS target_table_catalog,
            'sales' AS target_table_schema, name AS target_table_name FROM happened""",
}


def statistics(dialect, answer):
    settings = WarehouseSettings(platform=dialect, url=f"{dialect}://somewhere?location=EU")
    return statistics_of(SimpleNamespace(dialect=dialect, settings=settings, metadata=answer))


def on_duckdb(dialect, *changes):
    connection = duckdb.connect()
    connection.execute(f"SET TimeZone = 'UTC'; {EVENTS} {LOOK_ALIKES[dialect]}; {'; '.join(changes)}")

    def answer(sql):
        query = sqlglot.parse_one(sql, dialect=dialect)
        for table in query.find_all(exp.Table):
            table.set("this", exp.to_identifier(table.name.rpartition(".")[2].lower()))
            table.set("db", None)
            table.set("catalog", None)
        for field in list(query.find_all(exp.JSONExtract)):
            field.replace(exp.JSONExtractScalar(this=field.this, expression=field.expression))
        if flatten := query.find(exp.Lateral):
            items = flatten.find(exp.Kwarg).expression.sql("duckdb")
            rows = f"(SELECT unnest({items}) AS value, generate_subscripts({items}, 1) - 1 AS index) AS o"
            flatten.replace(exp.Var(this=rows))
        return connection.execute(query.sql("duckdb")).fetchall()

    return statistics(dialect, answer)


def ago(days):
    return NOW - timedelta(days=days)


@pytest.mark.parametrize("dialect", LOOK_ALIKES)
def test_a_log_gives_other_peoples_last_read_and_write_in_this_database(dialect):
    log = on_duckdb(dialect).access_log(ago(100), NOW, ["backup", "it's"])
    assert log.tables == {"sales.orders": (ago(5), ago(3)), "sales.old": (None, None)}
    assert log.kept_from < log.first_entry == ago(5)
    assert ago(1) < log.whole_until < NOW


@pytest.mark.parametrize("dialect", LOOK_ALIKES)
def test_a_log_that_shows_only_us_shows_nothing(dialect):
    assert (
        on_duckdb(
            dialect, "DELETE FROM happened WHERE label = '' AND id > 1", "UPDATE happened SET place = 'x' WHERE id = 1"
        ).access_log(ago(100), NOW, [])
        is None
    )


def test_a_redshift_account_that_sees_only_itself_is_refused():
    with pytest.raises(QueryFailed, match="only its own queries"):
        statistics("redshift", lambda sql: [(False,)]).access_log(ago(100), NOW, [])


@pytest.mark.parametrize("dialect", LOOK_ALIKES)
def test_the_other_questions_parse_in_their_dialect(dialect):
    asked = []
    engine = statistics(dialect, lambda sql: asked.append(sql) or [])
    engine.sizes([]), engine.foreign_keys(), engine.views([])
    assert asked
    assert all(isinstance(sqlglot.parse_one(sql, dialect=dialect), exp.Select) for sql in asked)


def test_databricks_gives_the_size_and_not_the_number_of_files():
    detail = ("delta", "id", "t", None, "s3://", NOW, NOW, [], 12, 4096, {}, 1, 2)
    assert statistics("databricks", lambda sql: [detail]).sizes([Table("c", "s", "t")]) == {"s.t": 4096}


def test_a_view_that_cannot_be_parsed_keeps_every_table_that_it_names():
    tables = [Table("c", "s", name) for name in ("orders", "people")]
    engine = statistics("redshift", lambda sql: [("s", "v", "SELECT FROM FROM s.orders ((")])
    assert [each.table for each in engine.views(tables)] == ["s.orders"]


def test_a_short_log_adds_up_over_runs_until_a_part_of_it_is_missed():
    def piece(day, **tables):
        return AccessLog(ago(day + 6), ago(day + 7), ago(day), tables)

    logged = extend_log(None, piece(30, read=Access(ago(33), None)), ["read", "old"])
    logged = extend_log(logged, piece(24), ["read", "old"])
    assert [logged.use(name, True).quiet for name in ("old", "read")] == [(ago(36), ago(24)), (ago(33), ago(24))]
    assert logged.use("view", False).quiet is None
    logged = extend_log(logged, piece(0), ["read", "old"])
    assert logged.use("read", True)[:3] == ((ago(33), ago(33)), None, (ago(6), ago(0)))


def test_a_wildcard_reads_each_of_its_shards_in_a_log_and_in_a_view():
    tables = [Table("p", "s", name) for name in ("events_20260308", "events_20260309", "eventless")]
    log = AccessLog(ago(9), ago(10), NOW, {"s.events_*": Access(ago(2), None)})
    shards = ["s.events_20260308", "s.events_20260309"]
    assert extend_log(None, log, list(map(str, tables))).tables == dict.fromkeys(shards, (ago(2), None))
    engine = statistics("bigquery", lambda sql: [("s", "v", "CREATE VIEW `p.s.v` AS SELECT * FROM `p.s.events_*`")])
    assert [each.table for each in engine.views(tables)] == shards
