"""From rows in a warehouse to incidents, tags and assertions in the catalogue."""

from dataclasses import replace
from datetime import timedelta

import dagster as dg
import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.definitions import build_definitions
from custodian_dagster.detection.measured import newest_rows
from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.detectors.freshness.view import cells, failures
from custodian_dagster.model.estate import Coverage, TypeCoverage
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.urns import dataset_urn
from custodian_dagster.render.section import Subject
from tests.support.aspects import NOW, PERSON, STAMP, dashboard, operation, table, tags
from tests.support.warehouses import ScratchWarehouse

RAW, CONTROL = (dataset_urn("sqlite", f"main.{name}") for name in ("raw", "control"))
STAGING, VIEW, MART = (dataset_urn("duckdb", f"main.{name}") for name in ("staging", "joined", "mart"))
NODE = dataset_urn("dbt", "shop.main.mart")
OLD, NEW = "2026-03-09 06:00:00", "2026-03-10 11:00:00"
LATER = NOW + timedelta(hours=1)
STALE, ECHO, UNMEASURED = (["custodian." + tag] for tag in ("stale", "stale_upstream", "unmeasured"))


class Pipeline:
    """raw (SQLite) → staging → an unpromised view → mart (DuckDB), which has a dbt twin and a dashboard."""

    def __init__(self, site):
        self.site = site
        self.lake, self.shop = ScratchWarehouse("sqlite", site.folder), ScratchWarehouse("duckdb", site.folder)
        self.lake.create("raw", {"at": "TIMESTAMP"}, [OLD])
        self.lake.create("control", {"at": "TIMESTAMP"}, [NEW])
        self.shop.execute(
            *(f"CREATE TABLE {name} AS SELECT TIMESTAMP '{OLD}' AS \"at\"" for name in ("staging", "mart"))
        )
        site.add(
            table(RAW, owner="platform", globalTags=tags("pii")),
            table(CONTROL),
            table(STAGING, reads=[RAW]),
            table(VIEW, reads=[STAGING]),
            table(MART, reads=[VIEW]),
            table(NODE, siblings={"siblings": [MART], "primary": True}),
            dashboard("Sales", NODE),
        )
        self.promise("raw", "control", "staging", "mart", "absent")

    def promise(self, *names):
        self.site.configure(
            warehouses=[{"platform": each.engine, "url": each.url} for each in (self.lake, self.shop)],
            freshness=[{"match": f"main.{name}", "column": "at", "every": "24h"} for name in names],
            deployment={"shard_retries": 0},
        )

    def run(self, as_of=NOW, **options):
        result, self.receipts = self.site.detect(detect_freshness, as_of, **options)
        assert not self.receipts.having("failed")
        self.findings = result.judgement.findings
        return {row.urn or row.target: row for row in result.rows}

    def check_failures(self):
        with self.site.open_run(LATER) as run:
            estate = run.census()
            result = detect_freshness(estate, run).result
        return [each.text for each in failures(result, estate)]

    def incidents(self):
        return {info["entities"][0]: info["status"]["state"] for info in self.site.incidents().values()}

    def incident(self, urn):
        return next(item for item in self.site.incidents().items() if item[1]["entities"] == [urn])

    def tags(self):
        return [[tag for tag in self.site.tags(urn) if tag != "pii"] for urn in (RAW, STAGING, MART)]


@pytest.fixture
def pipeline(site):
    return Pipeline(site)


def test_one_cause_is_one_incident_from_the_stall_to_the_recovery(any_site):
    pipeline, site = Pipeline(any_site), any_site
    rows = pipeline.run()
    assert {key: (row.state, row.root) for key, row in rows.items()} == {
        RAW: ("STALE", None),
        STAGING: ("STALE", RAW),
        MART: ("STALE", RAW),
        NODE: ("STALE", RAW),
        CONTROL: ("FRESH", None),
        VIEW: ("UNMEASURED", None),
        "main.absent": ("UNCOVERED", None),
    }
    assert pipeline.incidents() == {RAW: "ACTIVE"}
    text = pipeline.incident(RAW)[1]["description"]
    for fact in ("at most 24 h old", "2026-03-09 06:00Z", "column at", "main.mart, main.staging", "Sales", "platform"):
        assert fact in text
    assert "no lineage" in text
    assert (pipeline.tags(), site.tags(NODE)) == ([STALE, ECHO, ECHO], ECHO)
    assert len(list(site.catalog.list_urns("assertion"))) == 4
    assert VIEW not in {write.urn for write in pipeline.receipts.rows}

    pipeline.lake.insert("control", ["2026-03-10 12:30:00"])
    pipeline.run(LATER)
    assert pipeline.receipts.rows == ()

    pipeline.lake.insert("raw", [NEW])
    pipeline.run(LATER)
    assert pipeline.incidents() == {RAW: "RESOLVED", STAGING: "ACTIVE"}
    assert pipeline.tags() == [[], STALE, ECHO]

    pipeline.shop.execute(*(f"INSERT INTO {name} VALUES ('{NEW}')" for name in ("staging", "mart")))
    pipeline.run(LATER)
    assert pipeline.incidents() == {RAW: "RESOLVED", STAGING: "RESOLVED"}
    assert (pipeline.tags(), site.tags(RAW)) == ([[], [], []], ["pii"])
    assert site.properties(RAW)["custodian.freshness_evidence"].startswith("FRESH")

    site.forget_local_state()
    pipeline.run(NOW + timedelta(days=3))
    assert pipeline.incidents() == {RAW: "ACTIVE", STAGING: "RESOLVED", CONTROL: "ACTIVE"}
    assert "opened again" in pipeline.incident(RAW)[1]["description"]


@pytest.mark.parametrize("lose_state", [False, True])
@pytest.mark.parametrize("down", ["lake", "shop"])
def test_an_outage_is_one_finding_and_changes_nothing(pipeline, down, lose_state):
    pipeline.run()
    getattr(pipeline, down).file.unlink()
    if lose_state:
        pipeline.site.forget_local_state()
    rows = pipeline.run(LATER)
    assert rows[RAW if down == "lake" else MART].reason == "warehouse_down"
    assert len([found for found in pipeline.findings if "cannot be reached" in found.title]) == 1
    assert pipeline.receipts.rows == ()
    assert (pipeline.incidents(), pipeline.tags()) == ({RAW: "ACTIVE"}, [STALE, ECHO, ECHO])


@pytest.mark.parametrize(
    ("change", "state", "reason"),
    [("DROP TABLE raw", "UNCOVERED", "not_in_warehouse"), ("UPDATE raw SET at = NULL", "UNMEASURED", "no_timestamps")],
)
def test_a_table_that_can_no_longer_be_measured_keeps_its_incident(pipeline, change, state, reason):
    pipeline.promise("raw", "control")
    pipeline.run()
    pipeline.lake.execute(change)
    row = pipeline.run(LATER)[RAW]
    assert (row.state, row.reason, row.age_hours) == (state, reason, None)
    assert (pipeline.incidents(), pipeline.tags()[0]) == ({RAW: "ACTIVE"}, UNMEASURED)
    assert pipeline.check_failures() == [f"main.raw was stale, and cannot be measured now: {row.evidence}"]


def test_the_check_gives_no_all_clear_when_no_promise_could_be_checked(pipeline):
    pipeline.promise("control", "absent")
    assert pipeline.check_failures() == []
    pipeline.site.configure(freshness=[{"match": "control", "column": "at", "every": "24h"}])
    [failure] = pipeline.check_failures()
    assert failure == "No promise could be checked. main.control: no sqlite warehouse is configured for it"


def test_a_root_that_a_partial_census_missed_turns_no_echo_into_a_cause(pipeline):
    def without_raw(estate, run):
        rows = tuple(entity for entity in estate.rows if entity.urn != RAW)
        gap = Coverage({"dataset": TypeCoverage(6, 5, "a page failed")})
        return detect_freshness(replace(estate, rows=rows, coverage=gap), run)

    pipeline.run()
    pipeline.site.detect(without_raw, LATER)
    assert (pipeline.incidents(), pipeline.tags()) == ({RAW: "ACTIVE"}, [STALE, ECHO, ECHO])


def test_a_comment_makes_no_table_fresh_and_a_missing_table_stays_in_the_coverage(site, scratch):
    scratch.create("t", {"at": "TIMESTAMP"}, ["2026-03-02 12:00:00"])
    scratch.execute("ALTER TABLE t ADD COLUMN note TEXT" if scratch.engine == "sqlite" else "COMMENT ON TABLE t IS 'x'")
    altered, missing = (dataset_urn(scratch.engine, f"{scratch.schema}.{name}") for name in ("t", "dropped"))
    site.add(table(altered, modified=1 / 24), operation(altered, 1 / 24, "ALTER"), table(missing))
    site.configure(
        warehouses=[{"platform": scratch.engine, "url": scratch.url}],
        freshness=[{"match": "*", "column": "at", "every": "24h"}],
    )
    result, _ = site.detect(detect_freshness, write=False)
    assert {row.urn: (row.state, row.reason, row.age_hours) for row in result.rows} == {
        altered: ("STALE", "too_old", 192),
        missing: ("UNCOVERED", "not_in_warehouse", None),
    }


@pytest.mark.parametrize("lose_state", [False, True])
def test_an_emptied_table_is_an_incident(pipeline, lose_state):
    pipeline.promise("control")
    pipeline.run()
    pipeline.lake.execute("DELETE FROM control")
    for _ in range(2):
        if lose_state:
            pipeline.site.forget_local_state()
        assert pipeline.run(LATER)[CONTROL].reason == "emptied"
        assert pipeline.incidents() == {CONTROL: "ACTIVE"}
    assert pipeline.receipts.rows == ()


def test_an_incident_closes_with_the_reason(pipeline):
    pipeline.promise("staging", "mart")
    pipeline.run()
    pipeline.promise("raw", "staging", "mart")
    pipeline.run()
    assert pipeline.incidents() == {STAGING: "RESOLVED", RAW: "ACTIVE"}
    assert "echo of main.raw" in pipeline.incident(STAGING)[1]["status"]["message"]

    pipeline.promise()
    pipeline.run()
    assert "rule was removed" in pipeline.incident(RAW)[1]["status"]["message"]
    assert (pipeline.tags(), pipeline.site.properties(RAW)) == ([[], [], []], {})


def test_a_retired_root_does_not_hide_its_echoes(pipeline):
    pipeline.run()
    pipeline.site.add([Write(RAW, "deprecation", {"deprecated": True, "note": "", "actor": PERSON})])
    pipeline.run()
    assert pipeline.incidents() == {RAW: "RESOLVED", STAGING: "ACTIVE"}


def test_a_persons_resolution_stands_as_the_table_turns_critical(pipeline):
    pipeline.promise("raw")
    pipeline.run()
    urn, info = pipeline.incident(RAW)
    pipeline.site.add([Write(urn, "incidentInfo", {**info, "status": {"state": "RESOLVED", "lastUpdated": STAMP}})])
    assert pipeline.run(NOW + timedelta(days=2))[RAW].severity == "critical"
    assert pipeline.incidents() == {RAW: "RESOLVED"}


def test_a_scoped_run_still_knows_an_echo_from_a_root(pipeline):
    rows = pipeline.run(scope=Scope(names=("main.staging",)))
    assert rows[STAGING].root == RAW
    assert RAW not in rows
    assert (pipeline.incidents(), pipeline.tags()) == ({}, [[], ECHO, []])


def test_an_unreadable_manifest_does_not_look_like_removed_rules(pipeline):
    pipeline.run()
    pipeline.site.configure(dbt={"manifest": "target/manifest.json"})
    pipeline.run()
    assert pipeline.incidents() == {RAW: "ACTIVE"}
    assert "manifest.json" in " ".join(pipeline.receipts.notices)


def test_only_a_rule_that_asks_takes_the_catalogues_word(pipeline):
    site = pipeline.site
    site.add(table(RAW, modified=1 / 24), operation(RAW, 1 / 24, "ALTER"), operation(RAW, 8, reported=0.5))
    site.add(operation(RAW, 9, reported=0.1), *(operation(RAW, -day) for day in range(1, 60)))
    row = pipeline.run(write=False)[RAW]
    assert (row.state, row.age_hours, row.clock) == ("STALE", 30, "column at")
    for clock, state, hours in (("operation", "STALE", 192), ("lastModified", "FRESH", 1)):
        site.configure(freshness=[{"match": "*", "every": "24h", "clock": clock}])
        rows = pipeline.run(write=False)
        assert (rows[RAW].state, rows[RAW].age_hours, rows[CONTROL].reason) == (state, hours, "no_clock")
        assert rows[RAW].clock == f"catalogue {clock} (the weaker clock)"
    with site.open_run() as run:
        assert newest_rows(run.state, NOW)[RAW] == NOW - timedelta(hours=30)


def test_the_command_and_the_hourly_job(pipeline):
    site = pipeline.site
    definitions = build_definitions(site.settings)
    schedule = definitions.resolve_schedule_def("custodian_freshness_schedule")

    def tick():
        repository = definitions.get_repository_def()
        return schedule.evaluate_tick(
            dg.build_schedule_context(scheduled_execution_time=LATER, repository_def=repository)
        )

    assert schedule.cron_schedule == "0 * * * *"
    assert "no census" in tick().skip_message

    printed = site.cli(
        "run", "--only", "freshness", "--as-of", NOW.isoformat(), "--write", "--json", "--fail-on", "warning"
    )
    row = next(row for row in printed.json["freshness"] if row["urn"] == MART)
    assert (printed.status, printed.json["checks"]["data_fresh"]) == (3, False)
    assert [row[key] for key in ("state", "reason", "clock", "age_hours", "root")] == [
        "STALE",
        "too_old",
        "column at",
        30,
        RAW,
    ]

    pipeline.lake.insert("raw", [NEW])
    pipeline.shop.execute(*(f"INSERT INTO {name} VALUES ('{NEW}')" for name in ("staging", "mart")))
    [request] = tick().run_requests
    config = {"resources": {"custodian": {"config": {"write": True, "as_of": LATER.isoformat()}}}}
    result = definitions.resolve_job_def(schedule.job_name).execute_in_process(
        config, partition_key=request.partition_key
    )
    built = [event.asset_key.path[-1] for event in result.get_asset_materialization_events()]
    assert built == ["freshness_measurements", "findings", "catalog_writeback"]
    assert all(check.passed for check in result.get_asset_check_evaluations())
    assert pipeline.incidents() == {RAW: "RESOLVED"}


def test_a_model_with_a_stalled_input_is_named_and_tagged_until_it_recovers(pipeline):
    feature, model = "urn:li:mlFeature:(shop,basket)", "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
    pipeline.site.add(
        [Write(feature, "mlFeatureProperties", {"sources": [MART]})],
        [Write(model, "mlModelProperties", {"mlFeatures": [feature]})],
    )
    pipeline.promise("raw")
    pipeline.run()
    assert all(name in pipeline.incident(RAW)[1]["description"] for name in ("basket", "churn"))
    assert pipeline.site.tags(model) == ["custodian.incident_impacted"]
    pipeline.lake.insert("raw", [NEW])
    pipeline.run()
    assert pipeline.site.tags(model) == []


def test_a_fresh_tables_evidence_follows_its_promise(pipeline):
    site = pipeline.site
    pipeline.run()
    settings = site.folder / "custodian.yaml"
    settings.write_text(settings.read_text().replace("24h", "6h"))
    pipeline.run()
    assert "at most 6 h old" in site.properties(CONTROL)["custodian.freshness_evidence"]
    pipeline.lake.insert("control", ["2026-03-10 12:30:00"])
    pipeline.run(LATER)
    assert pipeline.receipts.rows == ()


def test_a_caveat_is_shown_as_a_sentence(pipeline):
    row = pipeline.run()[CONTROL]
    with pipeline.site.open_run(NOW) as run:
        assert "No zone is declared, so UTC is assumed." in repr(cells(Subject(None, run.census()), row)[-1])
