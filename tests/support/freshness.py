"""Small estates and direct measurements for the freshness tests."""

from datetime import UTC, datetime, timedelta

from custodian_dagster.detectors.freshness.measure.newest_rows import Probe, measure_shards, plan_shards
from custodian_dagster.detectors.freshness.measure.sql import Window
from custodian_dagster.detectors.freshness.rules.declarations import declare
from custodian_dagster.detectors.freshness.rules.staleness import judge_freshness, lookback_bound
from custodian_dagster.detectors.freshness.settings import FreshnessOptions, FreshnessRule
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.urns import dataset_urn
from custodian_dagster.warehouse.locate import locate_tables

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
SKEW = timedelta(minutes=5)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def dataset(name, platform="duckdb", env="PROD", **facts):
    return Entity(dataset_urn(platform, name, env), "dataset", name, platform=platform, **facts)


def estate_of(*entities, **facts):
    return Estate(tuple(entities), NOW, **facts)


def measure_tables(scratch, names, *, as_of=NOW, now=None, declaration=None, warehouse=None, **rule):
    """The declaration and the outcome for each table, by name."""
    entities = {name: dataset(f"{scratch.schema}.{name}", scratch.engine) for name in names}
    estate = estate_of(*entities.values())
    rule = {"match": "*", "column": "at", **({} if "due" in rule else {"every": "24h"}), **rule}
    declaration = declaration or next(
        iter(declare(estate, [FreshnessRule(**rule)], FreshnessOptions()).tables.values())
    )
    places = locate_tables(entities.values(), estate, [scratch.settings(**warehouse or {})])
    since = lookback_bound(declaration, as_of)
    probes = [
        (places[entity.urn].warehouse, Probe(name, places[entity.urn].table, declaration.clock, since))
        for name, entity in entities.items()
    ]
    return declaration, measure_shards(plan_shards(probes, Window(as_of, as_of + SKEW, (now or as_of) + SKEW)))


def judged(scratch, table="t", *, as_of=NOW, last_seen=None, **options):
    """The verdict on one table, and the measurement behind it."""
    declaration, outcomes = measure_tables(scratch, [table], as_of=as_of, **options)
    return judge_freshness(declaration, outcomes[table], as_of, last_seen), outcomes[table]
