import pickle
import subprocess
import sys
from contextlib import closing

import pytest
import sqlglot
from pydantic import ValidationError

from custodian_dagster.model.query_label import QUERY_LABEL, is_own_query
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import OverBudget, QueryFailed, QueryTimedOut, WarehouseDown
from custodian_dagster.warehouse.opening import check_warehouse, open_warehouse
from custodian_dagster.warehouse.servers import Postgres, Server
from custodian_dagster.warehouse.tables import ColumnKind, column_kind
from tests.support.postgres import postgres_server
from tests.support.warehouses import ENGINES, ScratchWarehouse

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 - i FROM n) SELECT COUNT(*) FROM n"


@pytest.fixture(params=ENGINES)
def scratch(request, tmp_path):
    return ScratchWarehouse(request.param, tmp_path)


def test_tables_and_columns_are_listed_as_the_warehouse_spells_them(scratch):
    scratch.create("Odd 100% 'name':x", {"At": "TIMESTAMP", "day": "DATE", "n": "BIGINT", "note": "VARCHAR(9)"})
    scratch.execute("CREATE VIEW v AS SELECT 1 AS one")
    with open_warehouse(scratch.settings()) as warehouse:
        table, view = warehouse.describe(warehouse.tables())
        assert warehouse.run(sqlglot.select("COUNT(*)").from_(table.expression())) == [(0,)]
    assert (table.catalog, table.schema, table.name) == (scratch.database, scratch.schema, "Odd 100% 'name':x")
    assert [column.kind for column in table.columns] == ["timestamp", "date", "integer", "text"]
    assert table.column("at").name == "At"
    assert (table.is_view, view.is_view) == (False, True)
    assert check_warehouse(scratch.settings()) == "2 tables and views"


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


@pytest.mark.parametrize(
    ("type_name", "dialect", "kind"),
    [
        ("timestamp(3) with time zone", "postgres", ColumnKind.TIMESTAMPTZ),
        ("TIMESTAMP_NS", "duckdb", ColumnKind.TIMESTAMP),
        ("TIMESTAMP_LTZ", "snowflake", ColumnKind.TIMESTAMPTZ),
        ("TIMESTAMP", "bigquery", ColumnKind.TIMESTAMPTZ),
        ("DATETIME", "bigquery", ColumnKind.TIMESTAMP),
        ("DECIMAL(18,3)[]", "duckdb", ColumnKind.OTHER),
        ("interval", "postgres", ColumnKind.OTHER),
        ("time without time zone", "postgres", ColumnKind.OTHER),
    ],
)
def test_type_names_have_a_kind(type_name, dialect, kind):
    assert column_kind(type_name, dialect) is kind


def test_the_listing_for_other_engines_agrees_with_postgres_own(tmp_path):
    scratch = ScratchWarehouse("postgres", tmp_path)
    scratch.create("Orders", {"at": "TIMESTAMPTZ", "local": "TIMESTAMP(3)", "n": "NUMERIC(9,2)", "s": "VARCHAR(5)"})
    scratch.execute("CREATE SCHEMA other", "CREATE VIEW other.v AS SELECT CURRENT_DATE AS day")

    def listing(warehouse):
        with closing(warehouse):
            tables = warehouse.describe(warehouse.tables())
        return {(t.catalog, str(t), t.is_view): [(c.name, c.kind) for c in t.columns] for t in tables}

    assert listing(Server(scratch.settings())) == listing(Postgres(scratch.settings())) != {}
