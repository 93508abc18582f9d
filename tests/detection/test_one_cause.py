"""One fault that several real detectors find, together and apart: raw → stg → mart, in DuckDB."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from custodian_dagster.acceptance import accept
from custodian_dagster.alerts.digests import build_digests
from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.investigation.inquiry import investigate
from custodian_dagster.investigation.post_mortem import post_mortem
from custodian_dagster.model.acceptance import Acceptance
from tests.support.aspects import STAMP, removed, table, urn
from tests.support.warehouses import ScratchWarehouse
from tests.support.watch import DbtFiles, Watch, error

ALL = ("freshness", "schema", "pipelines")
FAILED, STALE, LOST = "main.stg failed to build", "main.mart is stale", "main.raw lost column tax"


def named(name):
    return urn(f"main.{name}", "duckdb")


class Shop(Watch):
    def __init__(self, site):
        super().__init__(site)
        self.warehouse = ScratchWarehouse("duckdb", site.folder)
        for name, parents in {"raw": [], "stg": ["raw"], "mart": ["stg"]}.items():
            self.warehouse.create(name, {"at": "TIMESTAMPTZ", "tax": "INT"})
            custom = {"dbt_unique_id": f"model.shop.{name}"}
            site.add(table(named(name), reads=map(named, parents), owner=f"{name}-team", custom=custom))
        self.configure()
        self.dbt = DbtFiles(self, stg=[], mart=["stg"])
        self.build()
        assert self.run(*ALL) == []

    def configure(self, promised=("mart",), **more):
        self.site.configure(
            warehouses=[{"platform": "duckdb", "url": self.warehouse.url}],
            freshness=[{"match": name, "column": "at", "every": "24h"} for name in promised],
            dbt={"manifest": "target"},
            **more,
        )

    def build(self):
        self.warehouse.insert("mart", [(self.time, 1)])
        self.dbt.ran(stg="success", mart="success")

    def fail(self, message="syntax error"):
        self.wait(hours=25)
        self.dbt.ran(stg=error(message), mart="skipped")

    def drop_column(self):
        self.warehouse.execute("ALTER TABLE raw DROP COLUMN tax")
        self.fail('column "tax" does not exist')


@pytest.fixture
def shop(site):
    return Shop(site)


def test_a_dropped_column_that_fails_a_model_and_stalls_a_mart_is_told_once_and_resolved_once(shop):
    shop.drop_column()
    assert (shop.run(*ALL), shop.open_incidents) == ([LOST], [LOST])
    assert shop.facts["Symptoms"] == f"{STALE}; {FAILED}"
    for alone in ALL:
        assert (shop.run(alone), shop.open_incidents) == ([], [LOST])
        assert [row.aspect for row in shop.receipts.rows if row.aspect != "assertionRunEvent"] == []
    shop.warehouse.execute("ALTER TABLE raw ADD COLUMN tax INT")
    shop.build()
    assert (shop.run(*ALL), shop.open_incidents) == ([f"Resolved: {LOST}"], [])
    assert len(shop.site.incidents()) == 1


@pytest.mark.parametrize("records_are_lost", [False, True])
def test_tables_that_dbt_has_stopped_building_are_one_fault(shop, records_are_lost):
    shop.warehouse.create("side", {"at": "TIMESTAMPTZ", "tax": "INT"}, [(shop.time, 1)])
    shop.site.add(table(named("side"), reads=[named("raw")], custom={"dbt_unique_id": "model.shop.side"}))
    shop.dbt.add("model.shop.side", [])
    shop.configure(promised=("mart", "side"))
    shop.dbt.ran(stg="success", mart="success", side="success")
    if records_are_lost:
        shop.wait(hours=23.5)
        for name in ("mart", "side"):
            shop.warehouse.insert(name, [(shop.time, 1)])
    shop.wait(hours=25)
    assert shop.run("pipelines") == []
    if records_are_lost:
        assert sorted(shop.run("freshness")) == [STALE, "main.side is stale"]
    else:
        [told] = shop.run("freshness")
        assert {told, shop.facts["Symptoms"]} == {STALE, "main.side is stale"}
        assert "no later dbt run of it is on record" in shop.facts["Last built"]
        shop.warehouse.insert("side", [(shop.time, 1)])
        shop.build()
        assert (shop.run(*ALL), shop.open_incidents) == ([f"Resolved: {told}"], [])


def test_a_table_whose_model_was_removed_is_told_as_such(shop):
    del shop.dbt.nodes["model.shop.mart"]
    shop.dbt.save()
    shop.wait(hours=25)
    shop.dbt.ran(stg="success")
    assert (shop.run("pipelines"), shop.run("freshness")) == ([], [STALE])
    [incident] = shop.site.incidents().values()
    assert "Its model has left the dbt project" in incident["description"]


def test_two_unrelated_faults_on_one_path_stay_two(shop):
    shop.warehouse.execute("ALTER TABLE raw DROP COLUMN tax")
    shop.fail()
    assert sorted(shop.run(*ALL)) == shop.open_incidents == [LOST, FAILED]


@pytest.mark.parametrize("write", [True, False])
def test_a_symptom_that_a_later_run_finds_joins_its_cause(shop, write):
    shop.fail()
    assert shop.run("pipelines", write=write) == [FAILED]
    assert shop.run("freshness", write=write) == []
    assert [STALE in each["description"] for each in shop.site.incidents().values()] == [True] * write


def test_it_joins_also_after_local_state_was_lost(shop):
    shop.fail()
    shop.run("pipelines")
    shop.site.forget_local_state()
    assert (shop.run("freshness"), shop.open_incidents) == ([], [FAILED])


def test_a_cause_that_only_a_dry_run_saw_silences_nothing(shop):
    shop.fail()
    shop.run("pipelines", write=False, silent=True)
    assert (shop.run("freshness"), shop.open_incidents) == ([FAILED], [FAILED])


def test_a_cause_that_is_found_late_takes_over_the_incident_without_a_second_alert(shop):
    shop.fail()
    assert shop.run("freshness") == [STALE]
    assert (shop.run("pipelines"), shop.open_incidents) == ([], [FAILED])
    [joined] = [each["status"]["message"] for each in shop.site.incidents().values() if each["title"] == STALE]
    assert joined == f"Closed by Custodian: it is a symptom of the incident “{FAILED}”."
    assert shop.run("freshness") == []
    shop.build()
    assert shop.run(*ALL) == [f"Resolved: {FAILED} (first told as: {STALE})"]


def test_but_its_own_team_is_told_if_only_another_has_heard(shop):
    routes = [{"owner": "stg-team", "channel": "#stg"}]
    shop.configure(slack={"bot_token": "xoxb-1", "channel": "#all", "routes": routes})
    shop.fail()
    shop.run("freshness")
    assert shop.run("pipelines") == [f"Joined another incident: {STALE}", FAILED]
    assert len({alert.destination for alert in shop.ledger.outbox}) == 2


def test_a_symptom_that_outlasts_its_cause_is_a_fault_of_its_own(shop):
    shop.fail()
    shop.run(*ALL)
    shop.dbt.ran(stg="success", mart="success")
    assert (shop.run(*ALL), shop.open_incidents) == ([STALE, f"Resolved: {FAILED}"], [STALE])


@pytest.mark.parametrize("then", ["it-fails-again", "it-never-runs"])
def test_a_failed_build_waits_for_its_next_run_once_its_cause_is_mended(shop, then):
    shop.drop_column()
    shop.run(*ALL)
    shop.warehouse.execute("ALTER TABLE raw ADD COLUMN tax INT")
    assert shop.run(*ALL) == [f"Resolved: {LOST}"]
    assert shop.run("pipelines") == []
    if then == "it-fails-again":
        shop.dbt.ran(stg=error("syntax error"), mart="skipped")
    else:
        shop.wait(hours=27)
    assert shop.run("pipelines") == [FAILED]


def test_an_accepted_change_no_longer_covers_the_model_that_it_fails(shop):
    shop.drop_column()
    shop.run(*ALL)
    with shop.site.open_run(shop.time) as run:
        accept(Acceptance("raw", "ann", schema=True), run, run.catalog)
    shop.dbt.ran(stg=error('column "tax" does not exist'), mart="skipped")
    assert (shop.run("pipelines"), shop.open_incidents) == ([FAILED], [FAILED])


def test_a_backfill_is_not_explained_by_todays_faults_and_forgets_none(shop):
    shop.fail()
    shop.run(*ALL)
    shop.wait(minutes=-30)
    shop.run("freshness", write=False, silent=True)
    assert [each.title for each in shop.findings.rows] == [STALE]
    shop.wait(hours=1)
    assert shop.run("freshness") == []


@pytest.mark.parametrize("delete", [lambda each: [Deletion(each)], removed], ids=["hard", "soft"])
def test_symptoms_keep_a_cause_whose_table_a_collapse_has_taken(shop, delete):
    shop.configure(census={"collapse_at_least": 1})
    shop.drop_column()
    shop.run(*ALL)
    shop.site.add(delete(named("raw")))
    for _ in range(2):
        shop.wait(days=2)
        shop.run(*ALL)
        assert ([each.title for each in shop.findings.rows], shop.open_incidents) == ([LOST], [LOST])


def test_a_persons_resolution_of_a_failure_that_goes_on_outlives_the_local_state(shop):
    shop.fail()
    shop.run("pipelines")
    [(incident, info)] = shop.site.incidents().items()
    status = {"state": "RESOLVED", "message": "Known.", "lastUpdated": STAMP}
    shop.site.add([Write(incident, "incidentInfo", {**info, "status": status})])
    shop.site.forget_local_state()
    shop.fail()
    assert (shop.run("pipelines"), shop.open_incidents) == ([], [])
    shop.build()
    shop.run("pipelines")
    shop.fail()
    assert (shop.run("pipelines"), shop.open_incidents) == ([FAILED], [FAILED])


def test_a_cause_that_a_wrong_clock_saw_first_still_explains(shop):
    shop.warehouse.execute("ALTER TABLE raw DROP COLUMN tax")
    true_time, shop.time = shop.time, datetime.now(UTC) + timedelta(days=365)
    with time_machine.travel(shop.time):
        shop.run("freshness", write=False, silent=True)
        shop.run("schema", write=False, silent=True)
    shop.time = true_time
    shop.fail('column "tax" does not exist')
    assert shop.run(*ALL) == [LOST]


def test_the_digests_have_one_item_for_the_fault(shop):
    shop.drop_column()
    shop.run(*ALL)
    with shop.site.open_run(shop.time) as run:
        digests, _ = build_digests([each.judgement for each in shop.results.values()], run.census(), run)
    assert [(each.name, [item.title for item in each.items]) for each in digests] == [("raw-team", [LOST])]


def test_an_investigation_quotes_the_error_and_the_changed_sql_and_lists_the_symptoms(shop):
    view = {"materialized": False, "viewLanguage": "SQL", "viewLogic": "select\n  at,\n  tax\nfrom raw"}
    shop.site.add([Write(named("stg"), "viewProperties", view)])
    shop.dbt.add("model.shop.stg", [], raw_code="SELECT\n    at,\n\n    txa\nFROM raw")
    shop.fail('column "txa" does not exist')
    shop.run(*ALL)
    with shop.site.open_run(datetime.now(UTC)) as run:
        found, _ = investigate(run.census(), run, named("mart"))
    assert (found.cause.urn, found.cause.quote) == (named("stg"), 'column "txa" does not exist')
    assert [each.title for each in found.symptoms] == [STALE]
    assert "```diff\n@@ line 2 @@\n      at,\n-   tax\n+     txa\n  FROM raw\n```" in post_mortem(found)


@pytest.mark.parametrize("model", ["mart", "stg"], ids=["a table", "a view"])
def test_new_rows_end_a_failure_whose_success_dbt_test_has_overwritten(shop, model):
    shop.site.add(table(named("stg"), reads=[named("raw")], subTypes={"typeNames": ["View"]}))
    shop.wait(hours=1)
    shop.dbt.ran(**{"mart": "skipped", model: error("syntax error")})
    failed = f"main.{model} failed to build"
    assert shop.run(*ALL) == [failed]
    for hours, told in ((20, []), (20, [f"Resolved: {failed}"])):
        shop.wait(hours=hours)
        shop.build()
        shop.dbt.ran(which="test")
        assert shop.run(*ALL) == told
    assert "has been built since" in shop.ledger.outbox[0].text
