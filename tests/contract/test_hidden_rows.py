"""Rows that Custodian's account is not shown make no table empty, stale, short or stable."""

import re
from datetime import timedelta

import pytest

from custodian_dagster.detectors.drift.measure.counting import count_shard
from custodian_dagster.detectors.freshness.model.verdicts import Sighting
from custodian_dagster.detectors.volume.model.monitors import Query
from custodian_dagster.warehouse.servers import Server
from tests.support.features import shard_for, table_source
from tests.support.freshness import NOW, judged, measure_tables
from tests.support.volume import count

ROWS = [("2026-03-01 12:00:00", "ann"), ("2026-03-10 11:00:00", "bob")]
SECURE = "ALTER TABLE base ENABLE ROW LEVEL SECURITY"
VOUCHED = {"sees_all_rows": True}
POLICY = "row-level security"
HIDDEN = {
    "no-policy": ("base", [SECURE], POLICY),
    "only-old-rows": ("base", [SECURE, "CREATE POLICY old ON base USING (owner = 'ann')"], POLICY),
    "behind-a-view": ("v", [SECURE, "CREATE VIEW v WITH (security_invoker) AS SELECT * FROM base"], POLICY),
    "own-rows": ("v", ["CREATE VIEW v AS SELECT * FROM base WHERE owner = current_user"], "who is asking"),
    "in-a-function": (
        "v",
        [
            "CREATE FUNCTION uid() RETURNS text LANGUAGE sql AS $$ select current_setting('jwt.sub', true) $$",
            "CREATE VIEW v AS SELECT * FROM base WHERE owner = uid()",
        ],
        "who is asking",
    ),
    "from-a-function": (
        "v",
        [
            "CREATE FUNCTION own() RETURNS SETOF base LANGUAGE sql AS 'select * from base where owner = session_user'",
            "CREATE VIEW v AS SELECT * FROM own()",
        ],
        "who is asking",
    ),
    "by-another-name": (
        "v",
        ["CREATE VIEW v AS WITH me AS (SELECT user AS login) SELECT base.* FROM base JOIN me ON login = owner"],
        "who is asking",
    ),
    "in-a-function-behind-another": (
        "v",
        [
            "CREATE FUNCTION uid() RETURNS text LANGUAGE sql AS $$ select current_setting('jwt.sub', true) $$",
            "CREATE FUNCTION tenant() RETURNS text LANGUAGE plpgsql AS $$ begin return public.UID (); end $$",
            "CREATE VIEW v AS SELECT * FROM base WHERE owner = tenant()",
        ],
        "who is asking",
    ),
    "joined-to-another-view": (
        "v",
        [
            "CREATE VIEW me AS SELECT current_user::text AS login",
            "CREATE VIEW v AS SELECT base.* FROM base JOIN me ON login = owner",
        ],
        "who is asking",
    ),
    "flagged-by-another-view": (
        "v",
        [
            "CREATE VIEW flagged AS SELECT *, owner = current_user AS mine FROM base",
            "CREATE VIEW renamed AS SELECT at, mine AS visible FROM flagged",
            "CREATE VIEW v AS SELECT * FROM renamed WHERE visible",
        ],
        "who is asking",
    ),
    "joined-by-name": (
        "v",
        [
            "CREATE VIEW me AS SELECT current_user::text AS owner",
            "CREATE VIEW v AS SELECT base.at, 1 AS one FROM base JOIN me USING (owner)",
        ],
        "who is asking",
    ),
    "in-a-subquery": (
        "v",
        ["CREATE VIEW v AS SELECT * FROM base WHERE owner IN (SELECT current_user)"],
        "who is asking",
    ),
    "tenant": (
        "v",
        [
            "CREATE VIEW mine AS SELECT * FROM base WHERE owner = current_setting('app.tenant', true)",
            "CREATE VIEW v AS SELECT * FROM mine",
        ],
        "who is asking",
    ),
}


def create(scratch, *tables):
    for table in tables:
        scratch.create(table, {"at": "TIMESTAMP", "owner": "TEXT"}, ROWS)


def assert_every_detector_names_the_cause(scratch, name, cause):
    create(scratch, "open")
    verdict, _ = judged(scratch, name, last_seen=Sighting(NOW - timedelta(days=1), 2))
    assert (verdict.state, verdict.reason) == ("UNMEASURED", "rows_hidden")
    volume = count(scratch, {name: Query("at"), "open": Query("at")})
    drift = count_shard(shard_for(table_source(scratch, name))).problem
    assert (volume[name].reason, drift.reason) == ("rows_hidden", "rows_hidden")
    assert all(cause in text for text in (verdict.evidence, volume[name].detail, drift.detail))
    assert (volume["open"].later_rows, measure_tables(scratch, [name, "open"])[1]["open"].rows) == (1, 2)


@pytest.fixture
def unity_catalog(scratch):
    """Spark has no information schema, so on Databricks a test fills look-alikes of its two listings."""

    def add(listing, *cells):
        if scratch.engine == "databricks":
            scratch.execute(f"INSERT INTO information_schema.{listing} VALUES {scratch.values([('sales', *cells)])}")

    if scratch.engine == "databricks":
        scratch.execute(
            "CREATE SCHEMA information_schema",
            "CREATE TABLE information_schema.views (table_schema STRING, table_name STRING, view_definition STRING)",
            "CREATE TABLE information_schema.row_filters (table_schema STRING, table_name STRING)",
        )
    yield add
    if scratch.engine == "databricks":
        scratch.execute("DROP SCHEMA information_schema CASCADE")


@pytest.mark.on("postgres")
@pytest.mark.parametrize(("name", "statements", "cause"), HIDDEN.values(), ids=HIDDEN)
def test_postgres_hides_rows_in_several_ways(scratch, name, statements, cause):
    create(scratch, "base")
    scratch.execute(*statements)
    assert_every_detector_names_the_cause(scratch, name, cause)


@pytest.mark.on("trino", "bigquery", "databricks", "snowflake")
def test_a_row_policy_is_found(scratch, unity_catalog, monkeypatch):
    create(scratch, "guarded")
    unity_catalog("row_filters", "guarded")
    if scratch.engine == "snowflake":
        # The emulator has no policies, so the plan is written as in Snowflake's manual.
        plan, execute = [('{"Operations": [[{"objects": ["guarded (+ RowAccessPolicy)"]}]]}',)], Server._execute
        monkeypatch.setattr(
            Server, "_execute", lambda self, sql: plan if re.search("EXPLAIN.*guarded", sql) else execute(self, sql)
        )
    assert_every_detector_names_the_cause(scratch, "guarded", "a row policy applies")
    assert judged(scratch, "guarded", warehouse=VOUCHED)[0].state == ("STALE" if scratch.engine == "trino" else "FRESH")
    if scratch.engine == "trino":
        scratch.create_as("VIEW", "t", "SELECT * FROM guarded")
        assert judged(scratch)[0].state == "FRESH", "its owner sees every row"
        scratch.execute("CREATE OR REPLACE VIEW t SECURITY INVOKER AS SELECT * FROM guarded")
        assert judged(scratch)[0].reason == "rows_hidden"


@pytest.mark.on("mysql", "trino", "bigquery", "databricks", "snowflake")
def test_a_view_that_filters_by_who_is_asking_is_found_behind_another(scratch, unity_catalog):
    create(scratch, "base")
    who = {"mysql": "USER()", "bigquery": "SESSION_USER()", "trino": "current_user"}
    who = who.get(scratch.engine, "CURRENT_USER()")
    at, owner, base, mine = map(scratch.quoted, ("at", "owner", "base", "mine"))
    views = {
        "mine": f"SELECT * FROM {base} WHERE {owner} IN ('ann', {who})",
        "v": f"SELECT * FROM {mine}",
        "t": f"SELECT {at}, {owner} = {who} AS own FROM {base} WHERE {owner} <> 'current_user()'",
    }
    for name, query in views.items():
        scratch.create_as("VIEW", name, query)
        unity_catalog("views", name, query)
    if scratch.engine == "mysql":
        scratch.execute(f"GRANT SHOW VIEW ON {scratch.schema}.* TO {scratch.schema}@'127.0.0.1'")
    try:
        assert_every_detector_names_the_cause(scratch, "v", "the view mine filters by who is asking")
        assert (judged(scratch)[0].state, judged(scratch, "v", warehouse=VOUCHED)[0].state) == ("FRESH", "STALE")
    finally:
        if scratch.engine == "mysql":
            scratch.execute(f"REVOKE SHOW VIEW ON {scratch.schema}.* FROM {scratch.schema}@'127.0.0.1'")


@pytest.mark.on("postgres")
def test_a_view_that_hides_no_row_and_an_account_that_sees_all_are_measured(scratch):
    create(scratch, "base")
    scratch.execute(
        SECURE,
        "CREATE VIEW t AS SELECT at, owner = current_user AS own FROM base "
        "WHERE current_setting('TimeZone') <> '' AND owner <> 'END USER'",
    )
    assert judged(scratch)[0].state == "FRESH"
    scratch.execute(f"ALTER ROLE {scratch.account} BYPASSRLS")
    verdict, _ = judged(scratch, "base")
    scratch.execute(f"ALTER ROLE {scratch.account} NOBYPASSRLS")
    assert verdict.state == "FRESH"
    scratch.execute(f"CREATE POLICY every_row ON base TO {scratch.account} USING (true)")
    assert judged(scratch, "base", warehouse=VOUCHED)[0].state == "FRESH"


@pytest.mark.on("postgres")
@pytest.mark.parametrize(
    "query",
    [
        "SELECT at, CASE WHEN EXISTS (SELECT 1 FROM base WHERE owner = current_user) THEN owner END AS who FROM base",
        "SELECT at, COUNT(*) FILTER (WHERE owner = current_user) AS own FROM base GROUP BY at",
        "SELECT at, CASE WHEN current_user = 'hr' THEN owner END AS owner FROM base WHERE owner IS NOT NULL",
        "WITH a AS (SELECT * FROM base WHERE owner > '') SELECT at, NULLIF(owner, current_user) AS owner FROM a",
        "SELECT at, NULLIF(owner, current_user) AS owner FROM owned",
    ],
)
def test_a_view_that_only_masks_a_column_is_measured(scratch, query):
    create(scratch, "base")
    scratch.execute("CREATE VIEW owned AS SELECT * FROM base WHERE owner IS NOT NULL")
    scratch.execute(f"CREATE VIEW masked AS {query}", "CREATE VIEW t AS SELECT * FROM masked WHERE at IS NOT NULL")
    assert judged(scratch)[0].state == "FRESH"


@pytest.mark.on("duckdb")
@pytest.mark.parametrize("tenant", ["getvariable('tenant')", "tenant()"])
def test_a_duckdb_view_may_filter_by_a_variable_of_the_session(scratch, tenant):
    create(scratch, "base")
    scratch.execute(
        "CREATE MACRO tenant() AS getvariable('tenant')",
        f"CREATE VIEW mine AS SELECT * FROM base WHERE owner = {tenant}",
        "CREATE VIEW v AS FROM mine",
        f"CREATE VIEW t AS SELECT *, {tenant} AS reader FROM base",
    )
    assert_every_detector_names_the_cause(scratch, "v", "the view mine filters by who is asking")
    assert judged(scratch)[0].state == "FRESH"
