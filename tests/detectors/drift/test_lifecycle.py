from datetime import timedelta

import pytest

from custodian_dagster.acceptance import accept
from custodian_dagster.detectors.drift.detector import detect_drift
from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.model.acceptance import Acceptance
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.scope import Scope
from tests.support.aspects import NOW, urn
from tests.support.features import DAY, feature_frame, load, since
from tests.support.models import derived, incident_states, model, model_urn, only_incident, schema
from tests.support.warehouses import ScratchWarehouse

TABLE, SOURCE = urn("shop.main.features", "duckdb"), urn("shop.main.events", "duckdb")
RULE = {"match": "main.features", "time_column": "at"}
COLUMNS = {"at": "timestamp", "amount": "double", "visits": "bigint", "channel": "text", "is_new": "boolean"}
HEALTHY = feature_frame(days=49, rows=100, last=DAY + timedelta(days=20))


def broken(until=99):
    """From the first judged day, amounts are in cents for so many days."""
    faulty = since(HEALTHY) & ~since(HEALTHY, DAY + timedelta(days=until))
    return HEALTHY.assign(amount=HEALTHY["amount"].mask(faulty, HEALTHY["amount"] * 100))


class Shop:
    def __init__(self, site):
        self.site, self.scratch = site, ScratchWarehouse("duckdb", site.folder)
        site.add(schema(TABLE, **COLUMNS), model("risk", TABLE, ["amount"]), model("reach", TABLE, ["channel"]))
        self.configure(drift=[RULE])
        self.load(broken())

    def configure(self, **settings):
        self.site.configure(warehouses=[{"platform": "duckdb", "url": self.scratch.url}], **settings)

    def load(self, frame):
        load(self.scratch, "features", frame)

    def run(self, days=0, **options):
        self.result, self.receipts = self.site.detect(detect_drift, NOW + timedelta(days=days), **options)
        assert not self.receipts.having("failed")
        return {row.column: row.reason for row in self.result.rows if row.state != "STABLE"}

    def accept(self, name="features", **options):
        with self.site.open_run() as run:
            return accept(Acceptance(name, "risk-team", **options), run, run.catalog)

    @property
    def status(self):
        return only_incident(self.site)["status"]

    @property
    def results(self):
        urns = self.site.catalog.list_urns("assertion")
        live = [each for each in urns if not (self.site.aspect(each, "status") or {}).get("removed")]
        return [self.site.aspect(each, "assertionRunEvent")["result"]["type"] for each in live]


@pytest.fixture
def shop(site):
    return Shop(site)


def test_drifting_columns_make_one_incident_that_names_the_feature_and_the_model(any_site):
    shop = Shop(any_site)
    frame = broken(until=2)
    shop.load(frame.assign(visits=frame["visits"].mask(since(frame) & ~since(frame, DAY + timedelta(days=2)))))

    assert shop.run() == {"amount": "scale", "visits": "missing"}

    incident = only_incident(any_site)
    assert (incident["entities"], incident["type"]) == ([TABLE], "FIELD")
    assert incident["title"] == "shop.main.features: 2 columns drifted: visits, amount (feeds model risk)"
    for words in ("times larger", "from 0% to 100%", "2026-02-09 to 2026-03-08", "hit:** amount", "custodian accept"):
        assert words in incident["description"]
    assert [any_site.tags(model_urn(name)) for name in ("risk", "reach")] == [["custodian.incident_impacted"], []]
    assert shop.results == ["FAILURE"]
    shop.run()
    assert shop.receipts.rows == ()
    shop.run(1)
    assert [each.aspect for each in shop.receipts.rows] == ["assertionRunEvent"]

    assert shop.run(2) == {}
    assert (shop.status["state"], any_site.tags(model_urn("risk")), shop.results) == ("RESOLVED", [], ["SUCCESS"])


def test_the_pinned_reference_outlives_local_state(shop):
    shop.run()
    shop.site.forget_local_state()
    assert shop.run(15) == {"amount": "scale"}
    references = {row.column: row.reference for row in shop.result.rows}
    assert (references["amount"], references["visits"]) == ("2026-02-09 to 2026-03-08", "2026-02-24 to 2026-03-23")
    assert shop.status["state"] == "ACTIVE"


def test_without_its_record_a_quiet_day_resolves_nothing(remote_site):
    remote_site.gms.version = "v1.3.0"
    shop = Shop(remote_site)
    shop.run()
    remote_site.forget_local_state()
    assert "scale" not in shop.run(15).values()
    assert shop.status["state"] == "ACTIVE"


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        (lambda shop: shop.load(broken()[~since(HEALTHY, DAY + timedelta(days=1))]), "no_rows"),
        (lambda shop: shop.load(HEALTHY.drop(columns="amount")), "column_not_found"),
        (lambda shop: shop.load(HEALTHY[since(HEALTHY)]), "short_history"),
        (lambda shop: shop.scratch.execute("DROP TABLE features"), "not_found"),
        (lambda shop: shop.scratch.file.unlink(), "warehouse_down"),
    ],
)
def test_what_cannot_be_measured_has_not_recovered(shop, trouble, reason):
    shop.run()
    trouble(shop)
    assert reason in shop.run(1).values()
    assert (shop.status["state"], shop.site.tags(model_urn("risk"))) == ("ACTIVE", ["custodian.incident_impacted"])
    assert "HEALTHY" not in [each.drift for each in shop.result.models if each.name == "risk"]


@pytest.mark.parametrize(("rules", "results"), [([], []), ([{**RULE, "exclude": "amount"}], ["SUCCESS"])])
def test_removing_the_rule_closes_the_incident(shop, rules, results):
    shop.run()
    shop.configure(drift=rules)
    shop.run(1)
    assert "rule was removed" in shop.status["message"]
    assert shop.results == results


def test_leaving_the_classic_rule_closes_its_alarm_on_a_volatile_column(shop):
    shop.load(HEALTHY[["at"]].assign(serial=range(len(HEALTHY))))
    shop.configure(drift=[{**RULE, "rule": "classic", "watch_features": False}])
    assert shop.run() == {"serial": "psi"}
    shop.configure(drift=[{**RULE, "watch_features": False}])
    assert (shop.run(1), shop.status["state"]) == ({"serial": "too_volatile"}, "RESOLVED")


def test_dry_runs_and_backfills_pin_nothing(shop):
    assert shop.run(write=False) == {"amount": "scale"}
    shop.run(15)
    assert shop.run() == {"amount": "scale"}
    assert shop.site.incidents() == {}


def test_accept_takes_a_new_baseline(shop):
    shop.run()

    assert shop.accept().sentences == (
        "shop.main.features: the distribution of amount from 2026-03-09 on is its baseline.",
    )

    assert "risk-team accepted" in shop.status["message"]
    assert (shop.site.tags(model_urn("risk")), shop.results) == ([], ["FAILURE"])
    shop.site.forget_local_state()
    assert [shop.run(days) for days in (0, 13, 14)] == [{"amount": "short_history"}] * 2 + [{}]
    assert shop.status["state"] == "RESOLVED"
    with pytest.raises(Refused):
        shop.accept()
    shop.load(broken(until=16))
    assert shop.run(16) == {"amount": "scale"}


def test_features_are_watched_once_their_table_has_a_time_column(shop):
    shop.configure()
    assert (shop.run(), shop.result.rows) == ({}, ())
    assert any("time_column" in gap for gap in shop.result.models[0].gaps)

    shop.configure(freshness=[{"match": "features", "column": "at", "every": "24h"}])
    assert shop.run() == {"amount": "scale"}
    assert [row.column for row in shop.result.rows] == ["amount", "channel"]
    assert [(each.name, each.drift) for each in shop.result.models] == [("risk", "FAILING"), ("reach", "HEALTHY")]


def test_rules_outside_the_catalogue(shop):
    broken().to_parquet(shop.site.folder / "scores.parquet")
    (shop.site.folder / "own_features.py").write_text(
        f"import pandas\ndef load(): return pandas.read_parquet({str(shop.site.folder / 'scores.parquet')!r})"
    )
    sources = {"a": {"path": "scores.parquet"}, "b": {"adapter": "own_features:load"}, "c": {"query": "FROM features"}}
    shop.configure(drift=[{**RULE, "match": name, **source} for name, source in {**sources, "typo": {}}.items()])

    shop.run()

    assert [(row.urn, row.target, row.reason) for row in shop.result.rows if row.reason] == [
        *((None, name, "scale") for name in sources),
        (None, "typo", "not_in_catalogue"),
    ]
    assert shop.site.incidents() == {}
    assert len(shop.accept("a").sentences) == 1
    assert shop.run(scope=Scope(models=("risk",))) == {}


def test_a_training_table_is_the_reference(shop):
    load(shop.scratch, "training", feature_frame(seed=3).drop(columns="at"))
    shop.site.add(schema(urn("shop.main.training", "duckdb"), amount="double"))
    shop.configure(drift=[{**RULE, "reference": {"table": "training"}}])
    assert shop.run() == {"amount": "scale"}
    assert "**Reference:** training" in only_incident(shop.site)["description"]


def test_a_run_of_one_models_inputs_links_drift_to_its_stale_source(shop):
    other = urn("shop.main.other", "duckdb")
    load(shop.scratch, "events", HEALTHY[~since(HEALTHY, DAY - timedelta(days=3))])
    load(shop.scratch, "other", broken())
    shop.site.add(schema(SOURCE, **COLUMNS), schema(other, **COLUMNS), derived(TABLE, SOURCE))
    shop.configure(
        drift=[RULE, {**RULE, "match": "other"}], freshness=[{"match": "events", "column": "at", "every": "24h"}]
    )

    printed = shop.site.cli("run", "--model", model_urn("risk"), "--as-of", NOW.isoformat(), "--write", "--json")

    document = printed.json
    assert (printed.status, document["checks"]["features_stable"]) == (0, False)
    assert {row["urn"] for row in document["drift"]} == {TABLE}
    row = document["drift"][0]
    assert [row[key] for key in ("column", "state", "cause", "ks_statistic")] == ["amount", "DRIFTED", SOURCE, 1]
    assert incident_states(shop.site) == {(SOURCE, "FRESHNESS"): "ACTIVE"}
    [stale] = document["findings"]
    [drifted] = [each for each in stale["symptoms"] if each["detector"] == "drift"]
    assert (stale["urn"], drifted["urn"]) == (SOURCE, TABLE)
    assert "main.features" in shop.site.incidents()[document["incidents"][0]["urn"]]["description"]
    assert [[each[key] for key in ("name", "freshness", "schema", "drift")] for each in document["models"]] == [
        ["risk", "FAILING", "HEALTHY", "FAILING"]
    ]

    alone = shop.site.cli("run", "--only", "drift", "--model", "risk", "--as-of", NOW.isoformat(), "--write", "--json")
    assert alone.json["drift"][0]["cause"] == SOURCE
    assert "incidentInfo" not in [each["aspect"] for each in alone.json["writes"]["changes"]]


def test_a_warehouse_that_freshness_could_not_reach_either_is_reported_once(shop):
    shop.configure(drift=[RULE], freshness=[{"match": "main.features", "column": "at", "every": "24h"}])
    shop.scratch.file.unlink()
    freshness, _ = shop.site.detect(detect_freshness)

    def outages(**earlier):
        shop.run(earlier=earlier)
        return [each.title for each in shop.result.judgement.findings if each.evidence == "warehouse_down"]

    assert outages() == ["A warehouse cannot be reached, so drift in 1 table is unknown"]
    assert outages(freshness=freshness) == []
