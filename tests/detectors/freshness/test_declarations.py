import json
from datetime import timedelta

import pytest

from custodian_dagster.detectors.freshness.measure.dbt_sources import read_dbt_sources
from custodian_dagster.detectors.freshness.model.promises import MaxAge
from custodian_dagster.detectors.freshness.model.verdicts import CatalogueClock, ColumnClock
from custodian_dagster.detectors.freshness.rules.declarations import declare
from custodian_dagster.detectors.freshness.settings import FreshnessOptions, FreshnessRule
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.time_spec import TimeSpec
from tests.support.freshness import dataset, estate_of

SLA = "urn:li:structuredProperty:acme.sla"
ORDERS = dataset("shop.main.orders", tags=("urn:li:tag:Gold",), properties={SLA: ("Weekly",)})
LEDGER = dataset("shop.finance.ledger", domains=("urn:li:domain:7",))
FEATURES = dataset("shop.main.features", upstreams=(LEDGER.urn,))
MODEL = Entity("urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)", "mlModel", "churn", upstreams=(FEATURES.urn,))
ESTATE = estate_of(
    ORDERS,
    LEDGER,
    FEATURES,
    MODEL,
    Entity("urn:li:domain:7", "domain", "Accounts", parent="urn:li:domain:8"),
    Entity("urn:li:domain:8", "domain", "Finance"),
    dataset("shop.main.gone", removed=True),
)


def declared(*rules, estate=ESTATE, dbt=(), **options):
    return declare(estate, [FreshnessRule(**rule) for rule in rules], FreshnessOptions(**options), dbt)


def hours(count):
    return MaxAge(timedelta(hours=count))


@pytest.fixture
def manifest(tmp_path):
    def write(**source):
        node = {"database": "shop", "schema": "main", "source_name": "app", "name": "orders", **source}
        path = tmp_path / "manifest.json"
        path.write_text(json.dumps({"metadata": {"adapter_type": "duckdb"}, "sources": {"source.p.app.o": node}}))
        return read_dbt_sources(path)

    return write


def after(count, period="hour"):
    return {"count": count, "period": period}


@pytest.mark.parametrize(
    ("selector", "tables"),
    [
        ({"match": "MAIN.ORDERS"}, [ORDERS]),
        ({"match": "finance.*"}, [LEDGER]),
        ({"match": ORDERS.urn}, [ORDERS]),
        ({"tag": "gold"}, [ORDERS]),
        ({"domain": "Finance"}, [LEDGER]),
        ({"upstream_of_model": True}, [LEDGER, FEATURES]),
        ({"upstream_of_model": "churn", "match": "main.*"}, [FEATURES]),
        ({"upstream_of_model": "fraud"}, []),
        ({"match": "main.gone"}, []),
    ],
)
def test_selectors(selector, tables):
    found = declared({**selector, "every": "1h"})
    assert set(found.tables) == {table.urn for table in tables}
    assert len(found.unmatched) == (not tables)


def test_the_first_match_wins_and_is_named(manifest):
    sources = manifest(freshness={"warn_after": after(3)}, loaded_at_field="loaded_at")
    rules = [{"match": "orders", "every": "1h"}, {"tag": "gold", "every": "2h", "column": "other"}]
    by_rule = declared(*rules, promise_property="acme.sla", dbt=sources)
    by_property = declared(promise_property="acme.sla", dbt=sources).tables[ORDERS.urn]
    by_dbt = declared(dbt=sources).tables[ORDERS.urn]
    assert by_rule.unmatched == []
    assert by_rule.tables[ORDERS.urn].promise == hours(1)
    assert (
        by_rule.tables[ORDERS.urn].source == "the settings rule for orders, with the clock of the dbt source app.orders"
    )
    assert (by_property.promise, by_property.clock.column) == (hours(168), "loaded_at")
    assert (by_dbt.promise, by_dbt.source) == (hours(3), "the dbt source app.orders")


def test_no_promise_is_invented():
    assert declared().tables == {}
    assert declared({"match": "*", "column": "at"}).tables[LEDGER.urn].promise is None


def test_a_rule_can_give_the_clock_for_a_property_or_exempt_a_table():
    clocked = declared({"match": "*", "clock": "lastModified"}, promise_property=SLA).tables[ORDERS.urn]
    assert (clocked.promise, clocked.clock) == (hours(168), CatalogueClock.LAST_MODIFIED)
    assert declared({"match": "orders"}, promise_property=SLA).tables[ORDERS.urn].promise is None


@pytest.mark.parametrize(
    ("name", "text", "promise"),
    [
        ("sla", "Hourly", 1),
        ("sla", " daily ", 24),
        ("sla", "every 6 hours", 6),
        ("sla_hours", "12", 12),
        ("sla", "live", 0.25),
    ],
)
def test_words_in_a_custom_property(name, text, promise):
    table = dataset("t", custom_properties={name.upper(): text, "clock": "at"})
    options = {"promise_words": {"Live": "15m"}, "column_property": "clock", "timezone": "Asia/Tokyo"}
    found = declared(estate=estate_of(table), promise_property=name, **options).tables[table.urn]
    assert (found.promise, found.clock) == (hours(promise), ColumnClock("at", TimeSpec("Asia/Tokyo")))


@pytest.mark.parametrize("text", ["Real-time", "24"])
def test_a_word_with_no_length_is_reported_not_guessed(text):
    table = dataset("t", custom_properties={"sla": text})
    found = declared(estate=estate_of(table), promise_property="sla").tables[table.urn]
    assert found.promise is None
    assert text in found.fault


def test_a_rule_on_one_sibling_holds_for_the_table():
    node = dataset("project.stg_orders", "dbt", siblings=(ORDERS.urn,), tags=("urn:li:tag:dbt:hourly",))
    assert list(declared({"tag": "hourly", "every": "1h"}, estate=estate_of(ORDERS, node)).tables) == [ORDERS.urn]


def test_dbt_thresholds(manifest):
    unset = {"count": None, "period": None}
    [both] = manifest(config={"freshness": {"warn_after": after(30, "minute"), "error_after": after(2, "day")}})
    [error_only] = manifest(freshness={"warn_after": unset, "error_after": after(6)})
    assert both.declaration.promise == MaxAge(timedelta(minutes=30), timedelta(days=2))
    assert error_only.declaration.promise == hours(6)
    assert manifest(freshness={"warn_after": unset, "error_after": unset}) == []


def test_a_dbt_source_that_is_not_in_the_catalogue_stays_visible(manifest):
    found = declared(dbt=manifest(identifier="refunds", freshness={"warn_after": after(1)}))
    assert [target for target, _ in found.unmatched] == ["shop.main.refunds"]


@pytest.mark.parametrize(
    ("content", "fault"),
    [("", "is not valid JSON"), ("[]", "does not hold a JSON object"), ('{"sources": {"a": 1}}', "is not a manifest")],
)
def test_a_broken_manifest_is_named(tmp_path, content, fault):
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(SettingsError, match=rf"manifest\.json {fault}"):
        read_dbt_sources(tmp_path / "manifest.json")
