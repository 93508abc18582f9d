"""PostgreSQL's counters as evidence of use, on a real server."""

import os
import time

import pytest
import sqlglot

from custodian_dagster.detectors.freshness.detector import DETECTOR as FRESHNESS
from custodian_dagster.retirement.approval import approve
from custodian_dagster.warehouse.errors import QueryFailed
from custodian_dagster.warehouse.opening import open_warehouse
from tests.support.postgres import Server, find_binaries, postgres_server
from tests.support.retirement import CANDIDATE_TAG, decide, now
from tests.support.stored_tables import Database, execute

TABLES = [
    f"CREATE TABLE {name} AS SELECT n AS id, timestamptz '2020-01-01Z' AS at FROM generate_series(1, 2000) n"
    for name in ("old", "other")
]


@pytest.fixture
def shop(site):
    database = Database(site, *TABLES)
    database.ingest()
    return database


def measure(shop, sql="SELECT max(id) FROM public.old"):
    with open_warehouse(shop.site.settings.warehouses[0]) as warehouse:
        return warehouse.run(sqlglot.parse_one(sql, dialect="postgres"))


@pytest.mark.parametrize(
    ("rights", "days"), [("select-only", range(1, 11)), ("superuser", [10]), ("may-set-track-counts", [10])]
)
def test_ten_runs_of_custodians_own_are_no_read_and_one_of_anothers_is(shop, rights, days):
    shop.execute(
        "CREATE INDEX ON old (at)",
        # Building it was a scan, which newer servers date.
        "SELECT pg_stat_force_next_flush()",
        "SELECT pg_stat_reset()",
        # Every scan is parallel, if it is allowed to be.
        *(
            f"ALTER ROLE {shop.account} SET {name} = 0"
            for name in ("parallel_setup_cost", "min_parallel_table_scan_size")
        ),
        {
            "select-only": "SELECT 1",
            "superuser": f"ALTER ROLE {shop.account} SUPERUSER",
            "may-set-track-counts": f"GRANT SET ON PARAMETER track_counts TO {shop.account}",
        }[rights],
    )
    shop.configure({"max_bytes": "1GB"}, freshness=[{"match": "old", "column": "at", "every": "1d"}])
    shop.sweep()
    for day in days:
        measured, _ = shop.site.detect(FRESHNESS.run, now(day), now=now(day))
        assert [row.state for row in measured.rows if row.promise] == ["STALE"]
        old = shop.sweep(day)["old"]
        assert (old.verdict, old.last_read) == ("CANDIDATE", None)
    assert (old.unread.end - old.unread.start).days == 10
    assert old.signals["no_queries"] is True
    assert len(list(shop.site.folder.glob(".custodian/*/own_reads/*/*"))) <= 1

    measure(shop)
    shop.execute("SELECT * FROM old LIMIT 1")
    rows = shop.sweep(11)
    assert (rows["old"].verdict, rows["old"].reasons) == ("SPARED", ("recently_read",))
    assert (rows["other"].verdict, shop.site.tags(shop.urn("other"))) == ("CANDIDATE", [CANDIDATE_TAG])
    assert CANDIDATE_TAG not in shop.site.tags(shop.urn("old"))
    shop.site.forget_local_state()
    assert shop.sweep(12)["old"].verdict == "SPARED"


def test_our_failed_queries_and_our_reads_through_a_view_are_ours_too(shop):
    shop.execute("CREATE VIEW recent AS SELECT * FROM other")
    shop.sweep()
    with pytest.raises(QueryFailed, match="division by zero"):
        measure(shop, "SELECT sum(1 / (id - 1000)) FROM public.old")
    assert measure(shop, "SELECT count(*) FROM public.recent") == [(2000,)]
    rows = shop.sweep(1)
    assert [(rows[name].last_read, bool(rows[name].unread)) for name in ("old", "other")] == [(None, True)] * 2


def test_a_sweep_beside_a_running_measurement_waits_for_the_next_run_to_judge_that_table(shop):
    shop.sweep()
    with open_warehouse(shop.site.settings.warehouses[0]) as warehouse:
        warehouse.run(sqlglot.parse_one("SELECT count(*) FROM old"))
        warehouse.metadata("SELECT pg_stat_force_next_flush()")
        shop.execute("SELECT count(*) FROM other")
        rows = shop.sweep(1)
    assert (rows["old"].last_read, rows["old"].unread, rows["other"].verdict) == (None, None, "SPARED")
    old = shop.sweep(2)["old"]
    assert (old.last_read, (old.unread.end - old.unread.start).days) == (None, 2)


def test_the_reads_of_a_session_that_died_are_neither_use_nor_disuse(shop):
    shop.sweep()
    assert shop.sweep(1)["old"].unread
    with open_warehouse(shop.site.settings.warehouses[0]) as warehouse:
        warehouse.run(sqlglot.parse_one("SELECT count(*) FROM old"))
        warehouse.metadata("SELECT pg_stat_force_next_flush()")
        [note] = shop.site.folder.glob(".custodian/*/own_reads/*/*")
        os.utime(note, (time.time() - 86400,) * 2)
        rows = shop.sweep(2)
    assert (rows["old"].last_read, rows["old"].unread, bool(rows["other"].unread)) == (None, None, True)


def test_undated_counters_and_minutes_of_quiet_change_no_verdict_and_write_nothing(site):
    shop = Database(site, *TABLES, "SELECT * FROM old")
    shop.ingest(other={"description": "Orders by day."})
    if shop.execute("SHOW server_version_num") >= [("160000",)]:
        assert shop.sweep()["old"].reasons == ("recently_read",)
        return
    first = shop.sweep()
    assert (first["old"].verdict, first["other"].verdict) == ("CANDIDATE", "ORPHAN")
    assert "The warehouse has counted earlier reads, and cannot say when." in first["old"].evidence
    before = list(site.catalog.dump())
    assert shop.sweep()["other"].verdict == "ORPHAN"
    assert list(site.catalog.dump()) == before
    assert shop.sweep(8)["other"].verdict == "CANDIDATE"


def test_an_owned_and_described_table_is_found_after_a_whole_window_with_no_read_or_write(site):
    shop = Database(site, *TABLES)
    shop.ingest(old={"description": "Orders by day.", "owner": "finance"})
    assert [shop.sweep(day)["old"].verdict for day in (0, 99, 101)] == ["ORPHAN", "ORPHAN", "CANDIDATE"]
    assert "measured_disuse" in shop.rows(shop.scores)["old"].reasons


def test_a_table_that_is_only_written_is_spared_until_it_is_unread_for_a_whole_window(shop):
    shop.sweep()
    verdicts = []
    for day in (1, 20, 101):
        shop.execute("INSERT INTO old VALUES (0, now())")
        old = shop.sweep(day)["old"]
        verdicts.append((old.verdict, "recently_written" in old.reasons))
    assert verdicts == [("SPARED", True), ("SPARED", True), ("CANDIDATE", False)]


@pytest.mark.parametrize("reset", ["pg_stat_reset()", "pg_stat_reset_single_table_counters('old'::regclass)"])
def test_a_reset_gives_no_table_any_measured_disuse(site, reset):
    shop = Database(site, *TABLES)
    shop.ingest(other={"description": "Orders by day."})
    shop.sweep()
    assert all(row.unread for row in shop.sweep(6).values())
    shop.execute("SELECT * FROM old", "SELECT pg_stat_force_next_flush()", f"SELECT {reset}")
    rows = shop.sweep(8)
    assert [(row.unread, row.signals["no_queries"]) for row in rows.values()] == [(None, None)] * 2
    assert rows["other"].verdict == "ORPHAN"
    assert [(row.unread.end - row.unread.start).days for row in shop.sweep(9).values()] == [1, 1]


def test_a_read_after_a_reset_still_counts(shop):
    shop.sweep()
    shop.execute("SELECT pg_stat_reset()", "SELECT * FROM old")
    assert {name: row.verdict for name, row in shop.sweep(1).items()} == {"old": "SPARED", "other": "CANDIDATE"}


def test_a_renamed_table_keeps_its_history_and_a_rebuilt_one_was_written(shop):
    shop.sweep()
    shop.execute("ALTER TABLE old RENAME TO kept", TABLES[0])
    shop.ingest()
    rows = shop.sweep(10)
    assert (rows["kept"].signals["no_queries"], rows["old"].reasons) == (True, ("recently_written",))


@pytest.mark.parametrize(
    ("meanwhile", "state", "detail"),
    [
        pytest.param("SELECT 1", "CLEAR", "observed and zero", id="quiet"),
        pytest.param("SELECT * FROM old LIMIT 1", "DISTURBED", "after the approval", id="read"),
        pytest.param("CREATE VIEW late AS TABLE old", "DISTURBED", "the view public.late", id="new-view"),
        pytest.param("SELECT pg_stat_reset()", "UNOBSERVED", "without a break only from", id="reset"),
    ],
)
def test_the_counters_watch_the_notice_period(shop, meanwhile, state, detail):
    shop.sweep()
    decide(shop.site, approve, ["old"], "steward")
    measure(shop)
    shop.execute(meanwhile)
    shop.sweep(10)
    shop.sweep(31)
    [notice] = shop.scores.retirements
    drop = f'DROP TABLE "{shop.name}"."public"."old";' if state == "CLEAR" else None
    assert (notice.state, notice.drop_statement) == (state, drop)
    assert detail in notice.detail


def test_a_missing_privilege_is_unknown_and_is_named(shop):
    shop.execute(
        "REVOKE SELECT ON pg_stat_user_tables FROM PUBLIC",
        f"REVOKE pg_read_all_data FROM {shop.account}",
    )
    shop.sweep()
    old = shop.sweep(20)["old"]
    assert (old.unread, old.signals["no_queries"], old.size_bytes > 0) == (None, None, True)
    [notice] = shop.scores.judgement.notices
    assert "does not tell which tables are read: permission denied for view pg_stat_user_tables" in notice
    shop.configure({"usage": False})
    shop.sweep(21)
    assert shop.scores.judgement.notices == ()


def test_a_warehouse_that_is_away_stages_nothing_and_unstages_nothing(shop):
    shop.sweep()
    shop.execute("CREATE TABLE later (id int)", f"ALTER ROLE {shop.account} NOLOGIN")
    shop.ingest()
    rows = shop.sweep(1)
    assert {(row.verdict, row.reasons) for row in rows.values()} == {("UNKNOWN", ("warehouse_unread",))}
    assert [shop.site.tags(shop.urn(name)) for name in ("old", "later")] == [[CANDIDATE_TAG], []]


@pytest.mark.services
def test_a_primary_says_nothing_of_its_replica_and_a_crash_starts_the_quiet_time_again(site):
    postgres_server()
    primary = Server(find_binaries())
    try:
        shop = Database(site, *TABLES, server=primary)
        shop.ingest()
        standby = Server(find_binaries(), replica_of=primary)
        try:
            replica_url = standby.url(shop.name, shop.account)
            shop.sweep()
            assert shop.sweep(10)["old"].unread is None
            assert "replicates with 1 other server" in shop.scores.judgement.notices[0]

            shop.configure({"replicas": [replica_url]})
            shop.sweep(11)
            execute(replica_url, "SELECT * FROM old")
            rows = shop.sweep(20)
            assert (rows["old"].reasons, rows["other"].signals["no_queries"]) == (("recently_read",), True)
        finally:
            standby.stop()
        shop.configure({"replicas": []})
        assert shop.sweep(21)["other"].unread
        primary.restart("fast")
        assert shop.sweep(22)["other"].signals["no_queries"] is True
        primary.restart("immediate")
        assert shop.sweep(23)["other"].unread is None
    finally:
        primary.stop()
