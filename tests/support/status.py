"""A small estate whose detectors run without Dagster and record what `custodian status` reads."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detection.causes.folding import fold_run
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detection.snoozes import with_snoozes
from custodian_dagster.detectors.registry import all_detectors, ownership
from custodian_dagster.model.times import to_millis
from custodian_dagster.status.asking import Statuses
from custodian_dagster.status.recording import record_causes, record_result
from custodian_dagster.writeback.apply import write_findings
from tests.support.aspects import dashboard, table, urn
from tests.support.models import model, schema

PROMISED = ("raw", "stg", "mart", "control")
NODE = urn("wh.shop.mart", "dbt")


def named(name):
    return urn(f"shop.{name}")


class Shop:
    """raw → stg → view → mart, which has a dbt twin, a dashboard and a model. `view` and `loose` have no promise."""

    def __init__(self, site):
        self.site, self.time = site, datetime.now(UTC) - timedelta(hours=1)
        site.add(
            table("shop.raw", owner="platform"),
            schema("shop.raw", id="int", tax="int"),
            table("shop.stg", reads=["shop.raw"], custom={"dbt_unique_id": "model.shop.stg"}),
            table("shop.view", reads=["shop.stg"], custom={"dbt_unique_id": "model.shop.view"}),
            table("shop.mart", reads=["shop.view"]),
            table(NODE, siblings={"siblings": [named("mart")], "primary": True}),
            table("shop.control"),
            table("shop.loose"),
            schema("shop.loose", id="int"),
            dashboard("Sales", NODE, "shop.control"),
            model("churn", "shop.mart", ["id"]),
        )
        self.configure()
        self.load("control")

    def configure(self, promised=PROMISED, **more):
        rules = [{"match": f"shop.{name}", "clock": "operation", "every": "24h"} for name in promised]
        self.site.configure(freshness=rules, **more)

    def wait(self, **length):
        self.time += timedelta(**length)

    def load(self, *names, hours_ago=0):
        self.wait(seconds=1)
        row = {
            "timestampMillis": to_millis(self.time),
            "lastUpdatedTimestamp": to_millis(self.time - timedelta(hours=hours_ago)),
            "operationType": "INSERT",
        }
        self.site.add([Write(named(name), "operation", row) for name in names])
        return self

    def stall(self):
        return self.load("raw", "stg", "mart", hours_ago=30)

    def mend(self):
        return self.load("raw", "stg", "mart")

    def run(self, *names, write=True, as_of=None, census=lambda estate: estate, **options):
        self.wait(minutes=1)
        with self.site.open_run(as_of or self.time, write=write, **options) as run:
            estate, judgements = census(run.census_to_judge()), []
            for detector in (all_detectors()[name] for name in names or ["freshness"]):
                result = detector.run(estate, run)
                judgements.append(replace(with_snoozes(result.judgement, estate, run), started_at=run.now))
                record_result(detector, replace(result, judgement=judgements[-1]), estate, run)
            findings = collect_findings(fold_run(judgements, estate, run), estate, run.now, ownership())
            record_causes(estate, run)
            if write:
                write_findings(findings, run.catalog, run.state, run.settings)
        return self

    def ask(self, name, **later):
        settings = self.site.settings
        now = datetime.now(UTC) + timedelta(**later)
        with closing(open_catalog(settings)) as catalog, closing(Statuses(settings, catalog, now)) as statuses:
            return statuses.of(name)

    def verdicts(self, *names, **later):
        return [self.ask(name, **later).status for name in names]

    def problems(self, name):
        return [(each.name, each.detector, each.hops) for each in self.ask(name).problems]
