"""What `custodian status` says after real detectors have run, in part, out of order, and around people's decisions."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from custodian_dagster.acceptance import accept
from custodian_dagster.api import CustodianError, NoSuchEntity, table_status
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.acceptance import Acceptance
from custodian_dagster.model.estate import Coverage, TypeCoverage
from custodian_dagster.model.scope import Scope
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.snoozing import end_snooze, snooze
from custodian_dagster.status.asking import open_statuses
from tests.release.test_stored_formats import FIXTURE
from tests.support.aspects import PERSON, STAMP, dashboard, removed, table, urn, usage
from tests.support.models import schema
from tests.support.retirement import persons_deprecation
from tests.support.s3 import new_bucket
from tests.support.status import NODE, Shop, named
from tests.support.watch import DbtFiles, error

STALLED = [("shop.raw", "freshness", 3)]


def decide(shop, decision, *arguments, **options):
    with shop.site.open_run(datetime.now(UTC), write=True) as run:
        return decision(run, run.catalog, *arguments, **options)


def partial(*lost):
    def cut(estate):
        rows = tuple(each for each in estate.rows if each.urn not in map(named, lost))
        return replace(estate, rows=rows, coverage=Coverage({"dataset": TypeCoverage(9, 8, "a page was refused")}))

    return cut


def test_a_table_whose_name_is_an_id_goes_by_its_title(shop):
    opaque = urn("site.f8fb6a0b-7be6-690b-cc45-3c6e0fd2bcde", "tableau")
    shop.site.add([Write(opaque, "datasetProperties", {"name": "Orders By Day"})])
    shop.run("schema")
    assert table_status(opaque).name == "Orders By Day"


@pytest.mark.parametrize("write", [True, False], ids=["written", "dry"])
def test_a_stalled_source_and_its_recovery(shop, write):
    shop.stall().run("freshness", "schema", write=write)
    names = ("raw", "stg", "view", "mart", "Sales", "churn", "control", "loose")
    assert shop.verdicts(*names) == ["BROKEN", *["AT_RISK"] * 5, "OK", "UNKNOWN"]
    answer = shop.ask("mart")
    [problem] = answer.problems
    assert (problem.urn, problem.hops, problem.owners) == (named("raw"), 3, ("platform",))
    assert (problem.title, len(problem.symptoms)) == ("shop.raw is stale", 2)
    assert abs(shop.time - timedelta(hours=6) - problem.since) < timedelta(minutes=2)
    assert (answer.judged_at, answer.never_checked) == (shop.time, ("volume", "schema", "drift", "pipelines"))
    assert shop.ask("loose").judged_at is None
    with open_statuses(shop.site.settings, ask_catalogue=False) as statuses:
        answers = [shop.ask(name) for name in names]
        assert [statuses.verdict_of(each.urn) for each in answers] == [(each.status, each.reason) for each in answers]

    shop.mend().run("freshness", "schema", write=write)
    assert shop.verdicts(*names) == ["OK", "OK", "UNKNOWN", "OK", "OK", "OK", "OK", "UNKNOWN"]


def test_an_all_clear_expires_and_a_problem_does_not(shop):
    shop.stall().run()
    assert shop.verdicts("control", "raw", hours=34) == ["OK", "BROKEN"]
    assert shop.verdicts("control", "raw", hours=36) == ["UNKNOWN", "BROKEN"]
    assert "too long ago" in shop.ask("control", hours=36).reason
    assert shop.verdicts("control", hours=-3) == ["UNKNOWN"]
    shop.configure(status={"max_age": "7d"})
    assert shop.verdicts("control", days=6) == ["OK"]


def test_a_promise_that_cannot_be_measured_or_is_gone_gives_no_all_clear(shop):
    shop.configure(["control", "loose"])
    shop.run()
    assert shop.ask("loose").reason.startswith("Its freshness could not be measured")
    shop.configure([])
    assert shop.run().verdicts("control") == ["UNKNOWN"]


def test_a_dashboard_is_as_well_known_as_its_least_known_input(shop):
    shop.site.add(dashboard("Mixed", "shop.control", "shop.loose"), dashboard("Empty"))
    shop.mend().run()
    assert shop.verdicts("Sales", "Mixed", "Empty") == ["OK", "UNKNOWN", "UNKNOWN"]
    assert shop.ask("Mixed").reason.endswith("shop.loose.")


def test_scoped_runs_and_other_detectors_change_only_what_they_judged(shop):
    shop.stall().run()
    shop.mend().run("schema", "sweep").run(scope=Scope(names=("control",)))
    assert shop.problems("mart") == STALLED

    shop.run(scope=Scope(names=("raw",)))
    assert shop.verdicts("raw", "mart", "control") == ["OK", "AT_RISK", "OK"]
    assert [(each.hops, each.echo_of) for each in shop.ask("mart").problems] == [(0, named("raw")), (2, named("raw"))]


def test_an_echo_names_a_root_that_was_out_of_scope(shop):
    shop.stall().run(scope=Scope(names=("mart",)))
    assert shop.verdicts("mart", "control") == ["AT_RISK", "UNKNOWN"]
    assert "shop.raw" in shop.ask("mart").problems[0].next_step


@pytest.mark.parametrize("scope", [Scope(), Scope(names=("raw",))], ids=["whole", "scoped"])
def test_a_past_day_replaces_nothing(shop, scope):
    shop.stall().run(scope=scope)
    shop.run(as_of=shop.time - timedelta(hours=20), write=False)
    assert shop.verdicts("raw") == ["BROKEN"]


def test_a_partial_census_gives_no_all_clear_and_loses_no_lineage(shop):
    shop.stall().run().run(census=partial("raw", "view"))
    assert shop.problems("mart") == STALLED
    assert shop.verdicts("raw", "control") == ["BROKEN", "UNKNOWN"]
    assert "a page was refused" in shop.ask("control").notes[0]
    assert shop.run().verdicts("control") == ["OK"]


def test_a_deleted_table_is_unknown_at_once_and_forgotten_by_the_next_run(shop):
    shop.stall().run()
    shop.site.add(removed("shop.control"), removed("shop.raw"))
    assert shop.ask("control").reason == "It is no longer in the catalogue."
    assert shop.run().problems("mart") == [("shop.stg", "freshness", 2)]
    with pytest.raises(NoSuchEntity):
        shop.ask("raw")


def test_a_snooze_shows_at_once_and_still_counts(shop):
    shop.stall().run()
    decide(shop, snooze, ["raw"], "ann", "Known", length="2d")
    assert shop.verdicts("raw", "mart") == ["BROKEN", "AT_RISK"]
    assert shop.ask("mart").problems[0].snoozed_until > datetime.now(UTC) + timedelta(days=1)
    assert shop.ask("mart", days=3).problems[0].snoozed_until is None
    levels = ("broken", "warning")
    assert [shop.site.cli("status", "raw", "--fail-on", level).status for level in levels] == [3, 0]
    decide(shop.run(), end_snooze, ["raw"])
    assert shop.ask("mart").problems[0].snoozed_until is None


@pytest.mark.parametrize("write", [True, False], ids=["written", "dry"])
def test_a_schema_break_ends_when_it_is_undone_or_accepted(shop, write):
    shop.site.add(schema("shop.stg", id="int", tax="int"))
    shop.mend().run("freshness", "schema", write=write)

    def columns(**types):
        shop.site.add(schema("shop.raw", **types), schema("shop.stg", **types), schema("shop.loose", **types))
        return shop.run("schema", write=write).verdicts("raw", "stg", "loose")

    assert columns(tax="int") == ["BROKEN", "AT_RISK", "BROKEN"]
    assert columns(id="int", tax="int") == ["OK", "OK", "UNKNOWN"]
    assert columns(id="int")[:2] == ["BROKEN", "AT_RISK"]
    with shop.site.open_run(datetime.now(UTC)) as run:
        accept(Acceptance("raw", "ann"), run, run.catalog)
    assert shop.verdicts("raw", "stg", "mart") == ["OK"] * 3


def test_an_incident_that_was_resolved_by_hand_is_still_a_problem(shop):
    shop.stall().run()
    [(incident, info)] = shop.site.incidents().items()
    status = {"state": "RESOLVED", "lastUpdated": STAMP}
    shop.site.add([Write(incident, "incidentInfo", {**info, "status": status})])
    answer = shop.ask("raw")
    assert (answer.status, answer.problems[0].resolved_by) == ("BROKEN", PERSON.rpartition(":")[2])


def test_a_symptom_is_at_risk_whichever_run_found_its_cause(shop):
    shop.configure(["mart"], dbt={"manifest": "target"})
    dbt = DbtFiles(shop, "shop", stg=[], view=["stg"])
    dbt.ran(stg="success", view="success")
    shop.load("mart").run("freshness", "schema", "pipelines")
    assert shop.verdicts("stg", "view") == ["OK", "OK"]
    assert shop.ask("stg").checked[0].detail == "1 model succeeded"

    dbt.ran(stg=error('column "tax" does not exist'), view="skipped")
    assert shop.run("pipelines").verdicts("stg", "view") == ["BROKEN", "AT_RISK"]
    shop.site.add(schema("shop.raw", id="int"))
    assert shop.run("schema").verdicts("raw", "stg") == ["BROKEN", "AT_RISK"]
    assert shop.problems("stg") == [("shop.raw", "schema", 1)]
    assert shop.ask("stg").problems[0].symptoms == ("shop.stg failed to build",)
    assert shop.problems("mart") == [("shop.raw", "schema", 3)]


def test_a_build_is_as_old_as_its_run(shop):
    shop.configure([], dbt={"manifest": "target"})
    shop.wait(days=-3)
    DbtFiles(shop, "shop", stg=[]).ran(stg="success")
    shop.wait(days=3)
    assert shop.run("pipelines").verdicts("stg") == ["UNKNOWN"]


def test_problems_come_nearest_first_through_a_cycle(shop):
    shop.site.add(table("shop.raw", reads=["shop.mart"]), table("shop.view", reads=["shop.stg", "shop.loose"]))
    shop.mend().run("schema")
    shop.site.add(schema("shop.raw", id="int"), schema("shop.loose", other="text"))
    shop.run("schema")
    assert shop.problems("mart") == [("shop.loose", "schema", 2), ("shop.raw", "schema", 3)]
    assert shop.problems("raw") == [("shop.raw", "schema", 0), ("shop.loose", "schema", 3)]


def test_names(shop):
    shop.site.add(table(urn("shop.loose", "mysql")), dashboard("loose"), dashboard("Control", "shop.raw"))
    shop.stall().run()
    assert {shop.ask(name).urn for name in ("mart", " SHOP.Mart ", "postgres:mart", named("mart"))} == {named("mart")}
    assert (shop.ask(NODE).urn, shop.problems(NODE)) == (NODE, STALLED)
    assert shop.ask("Control").urn == named("control")
    with pytest.raises(NoSuchEntity, match="ambiguous: 2 match"):
        shop.ask("loose")
    with pytest.raises(NoSuchEntity, match="Did you mean mart"):
        shop.ask("marts")
    for name in (named("absent"), "urn:li:", "", "\udc80"):
        with pytest.raises(NoSuchEntity):
            shop.ask(name)
    shop.site.add(table("shop.new"))
    assert shop.ask(named("new")).reason == "No run has seen it."


def test_staged_and_retired_tables_say_so(shop):
    midnight = shop.time.replace(hour=0, minute=0, second=0, microsecond=0)
    shop.site.add(table("shop.old", created=400, modified=400), usage("shop.old", range(1, 100), midnight=midnight))
    assert shop.stall().run("sweep", write=False).ask("old").retirement == "proposed"
    assert shop.run("sweep", "freshness").ask("old").retirement == "staged"
    shop.site.add([Write(named("old"), "globalTags", {"tags": []})])
    assert shop.ask("old").retirement == "staged"
    decide(shop.run("sweep"), approve, ["old"], "ann")
    answer = shop.ask("old")
    assert (answer.retirement, answer.status) == ("retired", "UNKNOWN")
    assert "It may be removed from" in answer.notes[0]

    shop.site.add(persons_deprecation(named("raw")), persons_deprecation(named("control")))
    assert shop.verdicts("raw", "control") == ["UNKNOWN", "UNKNOWN"]


def test_lost_state_makes_no_verdict_less_safe(any_site):
    shop = Shop(any_site)
    assert shop.verdicts("control", "mart", "Sales") == ["UNKNOWN"] * 3
    shop.mend().run("freshness", "schema")
    shop.site.add(schema("shop.raw", id="int"))
    shop.run("schema").site.forget_local_state()
    assert shop.verdicts("raw", "control") == ["BROKEN", "UNKNOWN"]
    assert not Path(shop.site.settings.storage_url).exists()

    assert shop.run("freshness").verdicts("raw", "mart", "control") == ["BROKEN", "AT_RISK", "OK"]
    shop.site.add(schema("shop.raw", id="int", tax="int"))
    assert shop.run("schema").verdicts("raw", "mart") == ["OK", "OK"]


def test_a_server_is_asked_little_and_may_be_down(remote_site, monkeypatch):
    shop = Shop(remote_site).stall().run()
    remote_site.gms.requests.clear()
    assert shop.problems("mart") == STALLED
    assert 0 < len(remote_site.gms.requests) <= 8
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "revoked")
    answer = table_status("mart")
    assert answer.status == "AT_RISK" and answer.notes[0].startswith("The catalogue was not read")


def test_object_storage(shop):
    shop.configure(storage=new_bucket())
    assert shop.stall().run().problems("mart") == STALLED
    assert not list(shop.site.folder.rglob("standings.db"))


def test_what_the_first_release_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIXTURE, tmp_path / ".custodian")
    source, mart = table_status("source"), table_status("mart")
    assert (source.status, mart.status, [each.hops for each in mart.problems]) == ("BROKEN", "AT_RISK", [1])
    assert [table_status(name).retirement for name in ("staged", "retired", "kept")] == ["staged", "retired", None]


def test_a_damaged_board_names_its_file(shop):
    shop.stall().run()
    [path] = shop.site.folder.rglob("standings.db")
    path.write_bytes(b"not a database, but long enough to be taken for one" * 9)
    with pytest.raises(CustodianError, match=r"standings\.db is damaged"):
        shop.ask("raw")
    assert shop.run("schema").verdicts("raw") == ["BROKEN"]


def test_the_command(shop):
    shop.site.add(table("shop.[red]x\x1b[2J"))
    shop.stall().run()
    rows = shop.site.cli("status", "mart", "loose", "--json").json["tables"]
    assert [(row["urn"], row["status"], bool(row["judged_at"])) for row in rows] == [
        (named("mart"), "AT_RISK", True),
        (named("loose"), "UNKNOWN", False),
    ]
    wanted = {"urn": named("raw"), "detector": "freshness", "title": "shop.raw is stale", "hops": 3}
    assert rows[0]["problems"][0].items() >= wanted.items()

    def exits(level):
        return [
            shop.site.cli("status", name, "--fail-on", level).status for name in ("raw", "mart", "loose", "control")
        ]

    assert [exits(level) for level in ("BROKEN", "at-risk", "unknown", "warning")] == [
        [3, 0, 0, 0],
        [3, 3, 0, 0],
        [3, 3, 3, 0],
        [3, 3, 0, 0],
    ]
    assert shop.site.cli("status", "raw", "--fail-on", "bad").status == 2
    text = shop.site.cli("status", "mart", named("[red]x\x1b[2J")).stdout
    assert "3 hops up" in text and "Owner: platform" in text and "[red]x" in text and "\x1b" not in text
    missing = shop.site.cli("status", "mart", "absent", "--json")
    assert missing.status == 1 and "absent" in missing.json["error"]
