"""The command, through real Dagster runs."""

import json
import socket
import subprocess
import sys

import dagster as dg
import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result
from tests.support.aspects import table, urn, used_pair
from tests.support.gms import serve_frontend

T = urn("shop.t")
SWEEP = ("sweep", "--as-of", "2026-03-10T12:00Z")
STAGED = ["custodian.deprecation_candidate"]


def verdicts(printed):
    return {row["urn"]: row["verdict"] for row in printed.json["deadness"]}


def assert_one_message(printed, status, *words):
    assert printed.status == status
    assert printed.stderr.count("Error:") == 1 and "Traceback" not in printed.stderr
    assert [word for word in words if word not in printed.stderr] == []


@pytest.fixture
def through_the_frontend(any_site, monkeypatch):
    with serve_frontend(any_site.gms) as web:
        if any_site.gms:
            monkeypatch.setenv("DATAHUB_GMS_URL", f"{web}/api/gms")
        yield


@pytest.mark.usefixtures("through_the_frontend")
def test_a_dry_run_then_a_write_then_nothing(any_site):
    any_site.add(used_pair(), table(T), table("shop.[bold]x\x1b[2J"))
    dry = any_site.cli(*SWEEP)
    assert (dry.status, any_site.tags(T)) == (0, [])
    assert "add tag custodian.deprecation_candidate" in dry.stdout and "Dry run" in dry.stdout
    assert "shop.[bold]x" in dry.stdout and "\x1b" not in dry.stdout
    assert ("DataHub" if any_site.gms else "the embedded catalogue") in dry.stdout

    written = any_site.cli(*SWEEP, "--write", "--json", "--fail-on", "info")
    assert (written.status, any_site.tags(T)) == (3, STAGED)
    assert written.json["as_of"] == "2026-03-10T12:00:00Z"
    assert written.json["coverage"]["entities"]["dataset"] == {"declared": 4, "read": 4}
    assert written.json["writes"]["planned"] == written.json["writes"]["verified"] > 0

    again = any_site.cli(*SWEEP, "--write", "--json", "--fail-on", "warning")
    assert (again.status, again.json["writes"]["planned"]) == (0, 0)
    with dg.DagsterInstance.from_config(str(any_site.settings.home / "dagster")) as instance:
        assert [run.job_name for run in instance.get_runs()] == ["custodian_daily"] * 3


def test_writes_that_store_nothing_fail_the_check(remote_site):
    remote_site.add(used_pair(), table(T))
    remote_site.gms.faults.drop_tag_writes = True
    printed = remote_site.cli(*SWEEP, "--write", "--json")
    assert_one_message(printed, 1, T, "globalTags", "wanted it present, found it absent")
    assert (printed.json["writes"]["failed"], printed.json["checks"]["readback_verified"]) == (1, False)


def test_a_busy_server_and_a_short_scroll_change_nothing(remote_site):
    remote_site.add(used_pair(), table(T))
    faults = remote_site.gms.faults
    faults.flaky, faults.short_scroll, faults.statuses = 5, True, {"patch": [429, 503]}
    printed = remote_site.cli(*SWEEP, "--write", "--json")
    assert (printed.status, remote_site.tags(T)) == (0, STAGED)
    assert sorted(verdicts(printed).values()) == ["CANDIDATE", "IN_USE", "IN_USE"]


def test_a_scroll_that_cannot_be_repaired_gives_no_all_clear(remote_site):
    remote_site.add(used_pair(), table(T))
    remote_site.gms.faults.unindexed = {"urn:li:dashboard:(looker,sales)"}
    remote_site.gms.faults.failing_list_urns = True
    printed = remote_site.cli(*SWEEP, "--write", "--json")
    assert printed.status == 1 and "census_complete failed. dashboard" in printed.stderr
    assert not printed.json["coverage"]["complete"]
    assert "CANDIDATE" not in verdicts(printed).values() and remote_site.tags(T) == []


def test_an_entity_that_cannot_be_understood_is_a_gap(site):
    site.add(used_pair(), table(T), [Write(urn("shop.odd"), "upstreamLineage", {"upstreams": 7})])
    printed = site.cli(*SWEEP, "--json")
    assert_one_message(printed, 1, "shop.odd")
    assert verdicts(printed)[T] == "UNKNOWN"


def test_an_empty_catalogue_fails(site):
    printed = site.cli("sweep")
    assert_one_message(printed, 1, "the catalogue is empty", "custodian catalog load")
    assert "nothing was judged" in printed.stdout and "Write-back" not in printed.stdout


def test_a_wrong_token(remote_site, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "not-the-t0ken")
    printed = remote_site.cli("sweep", "--json")
    assert_one_message(printed, 1, "DATAHUB_GMS_TOKEN")
    assert not printed.json["coverage"]["complete"] and "not-the-t0ken" not in printed.stdout + printed.stderr


def test_a_server_that_is_down(site, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DATAHUB_GMS_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert_one_message(site.cli("sweep"), 1, "127.0.0.1", "DATAHUB_GMS_URL")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sweep", "--as-of", "2999-01-01"], "in the future"),
        (["sweep", "--as-of", "01/02/2026"], "is not a time"),
        (["run", "--only", "sweep,swep"], "no detector 'swep'"),
        (["sweep", "--platform", "postgers"], "the platforms are postgres"),
        (["sweep", "--env", "PRD"], "the environments PROD"),
        (["--demo", "sweep"], "custodian demo"),
    ],
)
def test_bad_usage(site, arguments, words):
    site.add(used_pair())
    assert_one_message(site.cli(*arguments), 2, words)


def test_a_misspelt_setting(site):
    site.configure(sweep={"treshold": 0.7})
    assert_one_message(site.cli("sweep"), 2, "custodian.yaml", "'treshold'", "'threshold'")


def test_a_scoped_run_never_replaces_the_days_result(site):
    site.add(used_pair(), table(T))
    site.cli(*SWEEP)
    assert list(verdicts(site.cli(*SWEEP, "--name", "t", "--json"))) == [T]
    stored = load_result(Results(site.settings.storage_url).of_day("deadness_scores", "2026-03-10"))
    assert len(stored.rows) == 3


def test_a_day_before_the_first_partition(site):
    site.add(used_pair())
    assert site.cli("sweep", "--as-of", "2022-02-03", "--json").json["as_of"] == "2022-02-03T00:00:00Z"


def test_load_export_and_show(site):
    proposals = [
        {"entityUrn": each.urn, "aspectName": each.aspect, "aspect": {"json": each.value}}
        for each in [*used_pair(), *table("other.mart", owner="finance")]
    ]
    (site.folder / "good.json").write_text(json.dumps(proposals))
    (site.folder / "cut.json").write_text(json.dumps(proposals)[:-40])
    assert_one_message(site.cli("catalog", "load", "good.json", "cut.json"), 1, "cut.json")
    assert site.cli("catalog", "export").json == []

    assert site.cli("catalog", "load", "good.json").status == 0
    assert {each["entityUrn"] for each in site.cli("catalog", "export").json} == {
        each["entityUrn"] for each in proposals
    }
    assert "sales (dashboard)" in site.cli("catalog", "show", "SHOP.mart").stdout
    assert_one_message(site.cli("catalog", "show", "mart"), 1, "ambiguous", urn("shop.mart"), urn("other.mart"))
    assert_one_message(site.cli("catalog", "show", "sorce"), 1, "Did you mean source?")


def test_drift_on_files_needs_no_catalogue(site):
    (site.folder / "scores.csv").write_text("at,score\n2026-03-09,1\n")
    site.configure(drift=[{"match": "scores", "time_column": "at", "path": "scores.csv"}])
    printed = site.cli("run", "--only", "drift", "--as-of", "2026-03-10", "--json")
    assert (printed.status, [row["column"] for row in printed.json["drift"]]) == (0, ["score"])
    assert site.cli("run", "--only", "drift,sweep").status == 1


def test_help_names_what_an_option_takes_and_nothing_beside_a_flag(site):
    words = " ".join(site.cli("run", "--help").stdout.split())
    assert "--platform PLATFORM Only tables" in words and "--json Print one" in words


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "custodian_dagster", "--help"]
    loaded = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "typer" in loaded
    assert not loaded & {"pydantic", "dagster", "pyarrow", "sqlglot", "numpy"}
