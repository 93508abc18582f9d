"""A detector is one package and one line of the registry. The commands run on a copy of the source that has both."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import dagster as dg
import pytest

import custodian_dagster
from custodian_dagster.defs.assembly import pipeline_definitions
from custodian_dagster.defs.detector_steps import DetectorSteps
from custodian_dagster.defs.instance import open_instance
from custodian_dagster.defs.wiring import CENSUS, DAILY_JOB, Wiring
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.findings import Assertion, Judgement, Mark
from custodian_dagster.shipped import shipped_file
from custodian_dagster.storage.state import StateStore
from tests.support.aspects import NOW, table, urn
from tests.support.slack import serve_slack

BARE = urn("shop.bare")


@pytest.fixture
def python(tmp_path):
    package = shutil.copytree(Path(custodian_dagster.__file__).parent, tmp_path / "source" / "custodian_dagster")
    shutil.copy(shipped_file("dagster.yaml"), package)
    shutil.copytree(Path(__file__).with_name("toy"), package / "detectors" / "toy")
    registry = package / "detectors" / "registry.py"
    registry.write_text(registry.read_text().replace("DETECTORS = (\n", 'DETECTORS = (\n    "toy",\n'))

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(package.parent), "COLUMNS": "200"}
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_new_detector_appears_everywhere(site, python):
    def custodian(*arguments):
        return python("-m", "custodian_dagster", *arguments)

    site.add(table("shop.bare"), table("shop.told", description="Orders."))
    assert "toy" in custodian("run", "--help")
    with serve_slack() as slack:
        site.configure(slack={"webhook_url": slack.webhook()})
        run = json.loads(custodian("run", "--only", "toy", "--write", "--json"))
        assert [title for title in slack.titles if "shop.bare has no description" in title] == slack.titles != []
    assert (run["toy"], run["deadness"]) == ([{"urn": BARE, "name": "shop.bare"}], [])
    assert run["checks"] == {"census_complete": True, "all_described": False, "readback_verified": True}
    assert site.tags(BARE) == ["custodian.undescribed"]
    assert site.aspect("urn:li:tag:custodian.undescribed", "tagProperties")["description"] == "Nobody has described it."
    assert StateStore(site.settings.storage_url).read("toy/last_count") == 1

    report = Path(run["report"])
    assert "1 table without a description." in report.read_text()
    assert "shop.bare" in report.with_name("toy.csv").read_text()
    with open_instance(site.settings) as instance:
        page = instance.get_latest_materialization_event(dg.AssetKey("undescribed_tables")).asset_materialization
    assert page.metadata["undescribed"].value == 1
    assert "shop.bare" in page.metadata["summary"].value.replace("\\", "")
    shown = custodian("run", "--only", "toy")
    assert "shop.bare" in shown.partition("1 table without a description.")[2].partition("Incidents")[0]
    woken = "from custodian_dagster.changes.effects import *; print(*effects_of('dataset', 'datasetProperties'))"
    assert sorted(python("-c", woken).split()) == ["sweep", "toy"]

    custodian("purge", "--yes")
    assert site.tags(BARE) == []
    assert [info["status"]["state"] for info in site.incidents().values()] == ["RESOLVED"]


@pytest.mark.parametrize(
    ("undeclared", "named"),
    [
        ({"marks": (Mark(BARE, ("urn:li:tag:custodian.other",)),)}, "urn:li:tag:custodian.other"),
        ({"marks": (Mark(BARE, properties={"urn:li:structuredProperty:custodian.other": 1}),)}, "Property:custodian"),
        ({"marks": (Mark(BARE, terms=("urn:li:glossaryTerm:custodian.metric.1",)),)}, "terms"),
        ({"assertions": (Assertion("key", BARE, "Kind", "Holds", "SUCCESS"),)}, "assertions"),
    ],
)
def test_what_a_detector_does_not_declare_is_an_error(site, undeclared, named):
    site.add(table("shop.bare"))
    with pytest.raises(ValueError, match=f"sweep writes .*{named}.* `owns`"):
        site.detect(lambda estate, run: Judgement("sweep", NOW, frozenset([BARE]), **undeclared))


def test_a_sharded_detector_needs_no_check(site, monkeypatch):
    monkeypatch.setitem(all_detectors(), "freshness", replace(all_detectors()["freshness"], check=None))
    site.add(table("shop.bare"))
    wiring = Wiring(site.settings, by_command=True)
    job = pipeline_definitions(wiring).resolve_job_def(DAILY_JOB)
    result = job.execute_in_process(partition_key="2026-03-10", asset_selection=wiring.pipeline(["freshness"]))
    assert [row.urn for row in result.asset_value("freshness_measurements").rows] == [BARE]
    assert "data_fresh" not in {check.check_name for check in result.get_asset_check_evaluations()}


@pytest.mark.parametrize("unwrap", [lambda detected: detected, lambda detected: detected.result])
def test_an_asset_written_for_the_first_release_still_judges(site, unwrap):
    site.add(table("shop.bare"))
    wiring, sweep = Wiring(site.settings, by_command=True), all_detectors()["sweep"]
    steps = DetectorSteps(wiring, sweep)

    @wiring.asset(
        sweep.asset, "detectors", description="Ours.", kinds={"python"}, ins={"estate": steps.inputs["estate"]}
    )
    def ours(context: dg.AssetExecutionContext, estate, **earlier):
        run = steps.begin(context, earlier)
        return steps.judge(lambda: unwrap(sweep.detect(estate, run)), estate, run).result

    definitions = pipeline_definitions(wiring)
    census = next(each for each in definitions.assets if wiring.key(CENSUS) in each.keys)
    result = dg.materialize([census, ours], resources=definitions.resources, partition_key="2026-03-10")
    assert [row.urn for row in result.asset_value(sweep.asset).rows] == [BARE]
