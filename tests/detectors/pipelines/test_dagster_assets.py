"""Real runs of a team's own assets."""

from datetime import UTC, datetime

import dagster as dg
import pytest

from custodian_dagster.defs.instance import open_instance
from custodian_dagster.defs.team_runs import TeamRuns
from tests.support.aspects import table, urn
from tests.support.watch import Watch

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def assets(*, broken=(), nulls=0):
    def attempt(name):
        if name in broken:
            raise ConnectionError(f"no {name} at sftp://etl:hunter22@files/")

    @dg.asset(key_prefix="ingest")
    def orders():
        attempt("orders")

    @dg.asset(deps=[orders])
    def revenue_step():
        return dg.MaterializeResult(metadata={"dagster/table_name": "shop.sales"})

    @dg.asset
    def stores():
        attempt("stores")

    @dg.asset_check(asset=orders, blocking=True)
    def no_nulls():
        return dg.AssetCheckResult(passed=not nulls, description=f"{nulls} ids are missing")

    return [orders, revenue_step, stores, no_nulls]


class Team:
    def __init__(self, site, instance):
        self.watch, self._instance = Watch(site), instance

    def run(self, definitions, **options):
        dg.materialize(definitions, instance=self._instance, run_config=QUIET, raise_on_error=False, **options)
        self.watch.time = datetime.now(UTC)
        reader = TeamRuns(self._instance, self.watch.site.settings, {dg.AssetKey("findings")})
        return sorted(self.watch.run("pipelines", read_orchestrator=reader))


@pytest.fixture
def team(site):
    site.add(table("shop.orders"), table("shop.sales", reads=["shop.orders"]), table("shop.stores"))
    with dg.DagsterInstance.ephemeral() as instance:
        yield Team(site, instance)


def test_each_failed_step_is_an_alert_with_what_it_held_up(team):
    orders, stores = "shop.orders was not loaded: ingest/orders failed", "shop.stores was not loaded: stores failed"
    assert team.run(assets()) == []
    assert team.run(assets(broken=["orders", "stores"])) == [orders, stores]
    facts = dict(next(alert for alert in team.watch.ledger.outbox if alert.title == orders).facts)
    assert (facts["Error"], facts["Skipped"]) == ("ConnectionError: no orders at sftp://etl:***@files/", "revenue_step")
    assert facts["Run"].startswith("http://127.0.0.1:3000/runs/")
    [skipped] = [row for row in team.watch.results["pipelines"].rows if row.state == "SKIPPED"]
    assert (skipped.kind, skipped.urn, skipped.root) == ("job", urn("shop.sales"), urn("shop.orders"))
    assert team.run(assets(), selection=["stores"]) == [f"Resolved: {stores}"]
    assert team.run(assets()) == [f"Resolved: {orders}"]


def test_a_blocking_check_is_the_cause_of_what_it_stopped(team):
    assert team.run(assets(nulls=3)) == ["shop.orders: the test no_nulls failed"]
    assert (team.watch.facts["Error"], team.watch.facts["Skipped"]) == ("3 ids are missing", "revenue_step")


def test_a_failed_partition_stands_until_that_partition_is_made(team):
    missing = {"east"}

    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["east", "west"]))
    def stores(context):
        assert context.partition_key not in missing

    assert team.run([stores], partition_key="east") == ["shop.stores was not loaded: stores failed"]
    assert team.watch.facts["Partitions"] == "east"
    assert team.run([stores], partition_key="west") == []
    missing.clear()
    assert team.run([stores], partition_key="east") == ["Resolved: shop.stores was not loaded: stores failed"]


def test_the_command_reads_the_shared_instance_and_never_its_own_runs(site):
    site.add(table("shop.stores"))
    with open_instance(site.settings) as instance:
        for name in ("stores", "findings"):
            failing = dg.asset(name=name)(lambda: 1 / 0)
            dg.materialize([failing], instance=instance, run_config=QUIET, raise_on_error=False)
    printed = site.cli("run", "--only", "pipelines", "--json")
    [row] = printed.json["pipelines"]
    assert (row["urn"], row["kind"], row["name"], row["state"]) == (urn("shop.stores"), "job", "stores", "FAILED")
    assert (row["error"], row["root"]) == ("ZeroDivisionError: division by zero", None)
    assert printed.json["checks"]["pipelines_succeeded"] is False
