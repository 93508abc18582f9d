"""The check on a team's own assets, in real Dagster runs."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import dagster as dg
import pytest

from custodian_dagster.definitions import build_table_checks
from custodian_dagster.defs.team_runs import TeamRuns
from custodian_dagster.retirement.snoozing import end_snooze, snooze
from tests.status.test_verdicts import decide

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Team:
    def __init__(self, shop, instance):
        self.shop, self.instance, self.fails = shop, instance, False

        @dg.asset(key=["in-gest", "raw"])
        def raw():
            assert not self.fails

        @dg.asset(deps=[raw])
        def stg(): ...

        @dg.asset(deps=[stg], metadata={"dagster/table_name": '"shop"."mart"'})
        def sales(): ...

        self.assets = raw, stg, sales

    def run(self, tables, **options):
        checks = build_table_checks(self.shop.site.settings, tables, **options)
        result = dg.materialize([*self.assets, *checks], instance=self.instance, run_config=QUIET, raise_on_error=False)
        self.checks = {each.asset_key.path[-1]: each for each in result.get_asset_check_evaluations()}
        assert {each.check_name for each in self.checks.values()} <= {"custodian_status"}
        return [each.asset_key.path[-1] for each in result.get_asset_materialization_events()]

    @property
    def outcomes(self):
        return {name: "passed" if each.passed else each.severity.value for name, each in self.checks.items()}

    def read_runs(self):
        self.shop.time = datetime.now(UTC)
        self.shop.run("pipelines", read_orchestrator=TeamRuns(self.instance, self.shop.site.settings, set()))


@pytest.fixture
def team(shop):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Team(shop, instance)


ALL, RAW = ["raw", "stg", "sales"], dg.AssetKey(["in-gest", "raw"])


def test_a_broken_table_stops_the_run_until_it_is_snoozed_or_recovers(shop, team):
    tables = {RAW: "shop.raw", dg.AssetKey("stg"): "shop.stg"}
    shop.stall().run()
    assert team.run(tables, blocking=True) == ["raw"]
    assert team.checks["raw"].description == "BROKEN: shop.raw is stale."
    assert "platform" in team.checks["raw"].metadata["problems"].value
    team.read_runs()
    assert len(shop.site.incidents()) == 1

    assert (team.run(tables), team.outcomes) == (ALL, {"raw": "ERROR", "stg": "WARN"})
    decide(shop, snooze, ["raw"], "ann", "Known", length="1d")
    assert (team.run(tables, blocking=True), team.outcomes) == (ALL, {"raw": "WARN", "stg": "WARN"})
    decide(shop, end_snooze, ["raw"])
    shop.mend().run()
    assert (team.run(tables, blocking=True), team.outcomes) == (ALL, {"raw": "passed", "stg": "passed"})


def test_what_is_unknown_or_at_risk_only_warns(shop, team):
    shop.stall().run()
    assert team.run({"in-gest/raw": "loose", "stg": "absent", team.assets[2]: None}, blocking=True) == ALL
    assert [each.metadata["status"].value for each in team.checks.values()].count("UNKNOWN") == 2
    assert set(team.outcomes.values()) == {"WARN"} and team.checks["sales"].description.startswith("AT_RISK: 3 hops")
    assert team.run([team.assets[1]], blocking=True, at_risk_blocks=True) == ["raw", "stg"]


def test_the_run_that_mends_a_failed_load_is_not_stopped_by_it(shop, team):
    team.fails = True
    team.run({})
    team.read_runs()
    assert shop.problems("raw") == [("shop.raw", "pipelines", 0)]
    team.fails = False
    assert (team.run({RAW: "raw"}, blocking=True), team.outcomes) == (ALL, {"raw": "WARN"})


LOCATION = """
import json, dagster as dg
from dagster_dbt import dbt_assets
from custodian_dagster.definitions import build_definitions, build_table_checks
from custodian_dagster.settings import load_settings

def orders(definitions):
    keys = definitions.resolve_asset_graph().get_all_asset_keys()
    return sorted(key.to_user_string() for key in keys if key.path[-1] == "stg_orders")

alone = orders(ours := build_definitions())

@dbt_assets(manifest="dbt_project/target/manifest.json")
def shop(context):
    for key in dg.Definitions(assets=[shop]).resolve_asset_graph().toposorted_asset_keys:
        if key in context.selected_asset_keys:
            built.append(key.path[-1])
            yield dg.MaterializeResult(asset_key=key)

@dg.asset(deps=["marketing_revenue"])
def export():
    built.append("export")

found = {"alone": alone}
for blocking in (False, True):
    built = []
    theirs = dg.Definitions(assets=[shop, export], asset_checks=build_table_checks(load_settings(), shop, blocking))
    merged = dg.Definitions.merge(theirs, build_definitions())
    dg.Definitions.validate_loadable(merged)
    selection = dg.AssetSelection.assets("stg_orders", "fct_revenue", "marketing_revenue", "export")
    selection -= dg.AssetSelection.all_asset_checks() - dg.AssetSelection.checks(*theirs.asset_checks)
    result = dg.materialize([*theirs.assets, *theirs.asset_checks], selection=selection, raise_on_error=False)
    checks = {each.asset_key.path[-1]: each.metadata["status"].value for each in result.get_asset_check_evaluations()}
    found[str(blocking)] = [orders(merged), checks, sorted(built)]
print(json.dumps(found))
"""


def test_a_dbt_projects_tables_are_found_and_its_models_are_not_doubled(demo_site):
    done = subprocess.run([sys.executable, "-c", LOCATION], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    names = ("fct_revenue", "marketing_revenue", "stg_orders")
    rows = demo_site.cli("status", *names, "--json").json["tables"]
    verdicts = {name: row["status"] for name, row in zip(names, rows, strict=True)}
    assert verdicts["marketing_revenue"] == "BROKEN"
    assert found == {
        "alone": ["dbt/stg_orders"],
        "False": [["stg_orders"], verdicts, ["export", *names]],
        "True": [["stg_orders"], verdicts, [*names]],
    }
