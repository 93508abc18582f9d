import pickle
import subprocess
import sys
from contextlib import closing

import pytest
import sqlglot
from pydantic import ValidationError
from sqlalchemy.engine.default import DefaultDialect

from custodian_dagster.model.query_label import QUERY_LABEL, is_own_query
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.engines.postgres import Postgres
from custodian_dagster.warehouse.errors import OverBudget, QueryFailed, QueryTimedOut, RowsHidden, WarehouseDown
from custodian_dagster.warehouse.opening import check_warehouse, open_warehouse
from custodian_dagster.warehouse.servers import Server
from tests.support.postgres import postgres_server
from tests.support.warehouses import ENGINES, ScratchWarehouse

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 - i FROM n) SELECT COUNT(*) FROM n"


@pytest.fixture(params=ENGINES)
def scratch(request, tmp_path):
    return ScratchWarehouse(request.param, tmp_path)


def test_the_connection_itself_refuses_writes(scratch):
    scratch.create("t", {"x": "INT"}, [1])
    with open_warehouse(scratch.settings()) as warehouse:
        with pytest.raises(TypeError):
            warehouse.run(sqlglot.parse_one("DELETE FROM t"))
        for _ in range(2):
            with pytest.raises(QueryFailed, match=r"read.?only"):
                warehouse._fetch("DELETE FROM t")
    assert scratch.execute("SELECT x FROM t") == [(1,)]


def test_a_slow_query_is_stopped_and_the_next_one_runs(scratch):
    with open_warehouse(scratch.settings(timeout="0.3s")) as warehouse:
        with pytest.raises(QueryTimedOut):
            warehouse.run(sqlglot.parse_one(ENDLESS))
        assert warehouse.run(sqlglot.select("1")) == [(1,)]


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
def test_a_missing_file_is_not_created(engine, tmp_path):
    with pytest.raises(WarehouseDown, match="there is no file"):
        check_warehouse(WarehouseSettings(platform=engine, url=f"{engine}:///{tmp_path}/absent.db"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
def test_a_file_of_another_kind_is_down(engine, tmp_path):
    (tmp_path / "notes.db").write_text("not a database " * 1000)
    with pytest.raises(WarehouseDown, match=r"notes\.db"):
        check_warehouse(WarehouseSettings(platform=engine, url=f"{engine}:///{tmp_path}/notes.db"))


def test_a_locked_duckdb_file_is_waited_for(tmp_path):
    scratch = ScratchWarehouse("duckdb", tmp_path)
    hold = "import duckdb, sys, time; c = duckdb.connect(sys.argv[1]); print(flush=True); input(); time.sleep(0.5)"
    command = [sys.executable, "-c", hold, scratch.file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(WarehouseDown, match="locked"):
            check_warehouse(scratch.settings(timeout="0.1s"))
        writer.stdin.write(b"\n")
        writer.stdin.flush()
        assert check_warehouse(scratch.settings()) == "0 tables and views"


def test_postgres_sees_the_label(tmp_path):
    query = sqlglot.parse_one("SELECT application_name, query FROM pg_stat_activity WHERE pid = pg_backend_pid()")
    with open_warehouse(ScratchWarehouse("postgres", tmp_path).settings()) as warehouse:
        [(application, text)] = warehouse.run(query)
    assert application == QUERY_LABEL
    assert is_own_query(text)


def test_a_lost_postgres_session_comes_back_read_only(tmp_path):
    with open_warehouse(ScratchWarehouse("postgres", tmp_path).settings()) as warehouse:
        with pytest.raises(QueryFailed):
            warehouse.run(sqlglot.select("pg_terminate_backend(pg_backend_pid())"))
        assert warehouse.run(sqlglot.select("current_setting('transaction_read_only')")) == [("on",)]


def test_a_query_over_the_byte_budget_is_not_run(tmp_path):
    scratch = ScratchWarehouse("postgres", tmp_path)
    scratch.execute("CREATE TABLE big AS SELECT generate_series(1, 10000) AS n", "CREATE TABLE small AS SELECT 1 AS n")
    with open_warehouse(scratch.settings(max_bytes="100kB")) as warehouse:
        assert warehouse.run(sqlglot.parse_one("SELECT MAX(n) FROM small")) == [(1,)]
        with pytest.raises(OverBudget, match="over the budget of 100 kB"):
            warehouse.run(sqlglot.parse_one("SELECT MAX(n) FROM big"))


@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "h?n@ter2"])
def test_a_password_stays_out_of_errors(password):
    url = postgres_server().url("absent", user=f"custodian:{password}")
    settings = WarehouseSettings(platform="postgres", url=url)
    with pytest.raises(WarehouseDown) as raised:
        check_warehouse(settings)
    assert "ter2" not in f"{raised.value} {settings!r} {settings.label}"
    assert settings.account == "custodian"


def test_a_missing_driver_is_named():
    with pytest.raises(WarehouseDown, match="Install snowflake-sqlalchemy"):
        check_warehouse(WarehouseSettings(platform="snowflake", url="snowflake+absent://reader@127.0.0.1/db"))


def test_a_relative_file_starts_at_the_settings_folder(tmp_path):
    given = {"platform": "sqlite", "url": "sqlite:///data/shop.db"}
    settings = WarehouseSettings.model_validate(given, context={"folder": tmp_path})
    assert pickle.loads(pickle.dumps(settings)).file == tmp_path / "data/shop.db"


@pytest.mark.parametrize("url", ["shop.db", "sqlite://shop.db", "duckdb:///:memory:", "oracle://u:hunter2@host/db"])
def test_an_unusable_url_is_refused_without_showing_it(url):
    with pytest.raises(ValidationError) as raised:
        WarehouseSettings(platform="shop", url=url)
    assert "hunter2" not in str(raised.value)


def test_the_listing_for_other_engines_agrees_with_postgres_own(tmp_path):
    scratch = ScratchWarehouse("postgres", tmp_path)
    scratch.create("Orders", {"at": "TIMESTAMPTZ", "local": "TIMESTAMP(3)", "n": "NUMERIC(9,2)", "s": "VARCHAR(5)"})
    scratch.execute("CREATE SCHEMA other", "CREATE VIEW other.v AS SELECT CURRENT_DATE AS day")

    def listing(warehouse):
        with closing(warehouse):
            tables = warehouse.describe(warehouse.tables())
        return {(t.catalog, str(t), t.is_view): [(c.name, c.kind) for c in t.columns] for t in tables}

    assert listing(Server(scratch.settings())) == listing(Postgres(scratch.settings())) != {}


def test_connect_args_reach_the_driver_with_their_types_and_stay_secret(tmp_path):
    scratch = ScratchWarehouse("postgres", tmp_path)
    given = {"options": "-c work_mem=7MB", "connect_timeout": 3, "user": "custodian"}
    settings = scratch.settings(url=scratch.url.replace("custodian@", ""), connect_args=given)
    with open_warehouse(settings) as warehouse:
        assert warehouse.metadata("SHOW work_mem") == [("7MB",)]
    assert (settings.driver_arguments(), settings.account) == (given, "custodian")
    assert {settings: 1}[pickle.loads(pickle.dumps(settings))]

    wrong = scratch.settings(
        connect_args={"dbname": "hunter2", "ssl": {"keys": 1, "key": "hunter3"}, "tags": ["hunter4"]}
    )
    assert wrong.driver_arguments()["ssl"] == {"keys": 1, "key": "hunter3"}
    assert (wrong.secret_arguments(), wrong == settings) == (["hunter2", "hunter3", "hunter4"], False)
    assert "hunter" not in f"{wrong!r} {wrong.model_dump_json()} {wrong.label}"
    with pytest.raises(WarehouseDown, match=r'database "\*\*\*" does not exist'):
        check_warehouse(scratch.settings(connect_args={"dbname": "hunter2"}))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"url": "trino://reader@127.0.0.1:8080"}, "trino://user@host:8080/catalog"),
        ({"url": "trino://reader@127.0.0.1:8080/?source=x"}, "needs its catalog"),
        ({"url": "clickhouse://reader@127.0.0.1/shop"}, "clickhouse:// databases are not supported"),
        ({"url": "mssql+pyodbc://reader@127.0.0.1/shop"}, "mssql:// databases are not supported"),
        ({"url": "duckdb:///shop.duckdb", "connect_args": {"threads": 1}}, "takes no connect_args"),
    ],
)
def test_settings_that_cannot_connect_are_refused(given, words):
    with pytest.raises(ValidationError, match=words):
        WarehouseSettings(platform="shop", **given)


def test_redshift_is_not_asked_for_what_only_postgres_has(tmp_path, monkeypatch):
    """On PostgreSQL, with look-alikes of Redshift's views."""
    pytest.importorskip("sqlalchemy_redshift")
    scratch = ScratchWarehouse("postgres", tmp_path)
    scratch.create("orders", {"at": "TIMESTAMPTZ"})
    for view in ("tables", "columns"):
        scratch.execute(
            f"CREATE VIEW svv_{view} AS SELECT * FROM information_schema.{view} WHERE table_name = 'orders'"
        )
    monkeypatch.setattr("custodian_dagster.warehouse.servers.session_setup", lambda *_: [])
    asked, execute = [], DefaultDialect.do_execute
    monkeypatch.setattr(DefaultDialect, "do_execute", lambda *given: asked.append(given[2]) or execute(*given))
    with open_warehouse(scratch.settings(platform="redshift", connect_args={"sslmode": "disable"})) as warehouse:
        [table] = warehouse.describe(warehouse.tables())
    assert (str(table), table.column("at").kind) == ("public.orders", "timestamptz")
    assert asked and not any("standard_conforming_strings" in sql for sql in asked)


def test_a_row_policy_shows_in_redshifts_plan(tmp_path, monkeypatch):
    """On PostgreSQL, with the plan's node named as in Redshift's manual."""
    pytest.importorskip("sqlalchemy_redshift")
    scratch, execute = ScratchWarehouse("postgres", tmp_path), Server._execute
    for name in ("guarded", "orders"):
        scratch.create(name, {"x": "INT"}, [1])

    def as_redshift(self, sql):
        return [
            (str(row[0]).replace("Seq Scan on guarded", "XN RLS SecureScan guarded"),) for row in execute(self, sql)
        ]

    monkeypatch.setattr("custodian_dagster.warehouse.servers.session_setup", lambda *_: [])
    monkeypatch.setattr(Server, "_execute", as_redshift)
    with open_warehouse(scratch.settings(platform="redshift", connect_args={"sslmode": "disable"})) as warehouse:
        assert warehouse.run(sqlglot.parse_one("SELECT COUNT(*) FROM orders")) == [("1",)]
        with pytest.raises(RowsHidden, match="a row policy applies"):
            warehouse.run(sqlglot.parse_one("SELECT COUNT(*) FROM guarded"))
