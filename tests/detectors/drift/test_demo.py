import base64
import re
from datetime import UTC, datetime

import dagster as dg
import duckdb

from custodian_dagster.defs.instance import open_instance
from custodian_dagster.demo.scenes import risk_model
from custodian_dagster.demo.sentiment import sentiment
from custodian_dagster.demo.stage import Stage


def on_the_models_inputs(document):
    found = [each for each in document["incidents"] if "shop.risk." in each["entity"]]
    return sorted((each["entity"].split(",")[1], each["type"], each["state"]) for each in found)


def three_incidents(state):
    return [
        ("shop.risk.applications", "DATA_SCHEMA", state),
        ("shop.risk.credit_reports", "FRESHNESS", state),
        ("shop.risk.support_messages", "FIELD", state),
    ]


def test_the_risk_model_has_three_incidents_and_each_resolves_when_repaired(built_demo, demo_site):
    assert on_the_models_inputs(built_demo.json) == three_incidents("ACTIVE")
    drifted = [(row["column"], row["reason"]) for row in built_demo.json["drift"] if row["state"] == "DRIFTED"]
    assert drifted == [("sentiment", "sign")]
    assert demo_site.tags(risk_model.MODEL) == ["custodian.incident_impacted"]

    stage = Stage(demo_site.folder, datetime.now(UTC))
    with duckdb.connect(stage.warehouse) as connection:
        risk_model.load_tables(connection, risk_model.healthy_rows(stage))
    demo_site.add(risk_model.schemas(stage))
    repaired = demo_site.cli("run", "--only", "freshness,schema,drift", "--model", "credit_risk", "--json").json

    assert on_the_models_inputs(repaired) == three_incidents("RESOLVED")
    assert [(each["state"], each["gaps"]) for each in repaired["models"]] == [("HEALTHY", [])]
    assert demo_site.tags(risk_model.MODEL) == []


def test_the_asset_has_a_picture_and_a_psi_for_each_day(demo_site):
    with open_instance(demo_site.settings) as instance:
        records = instance.fetch_materializations(dg.AssetKey("drift_statistics"), limit=10).records
    today, *earlier = (record.asset_materialization.metadata for record in records)

    (picture,) = re.findall(r"base64,([\w+/=]+)", today["distributions"].value)
    assert b"shop.risk.support_messages.sentiment" in base64.b64decode(picture)
    key = "PSI of shop / risk / support_messages / sentiment"
    assert max(day[key].value for day in earlier) < 0.1 < 1 < today[key].value


def test_sentiment():
    assert [sentiment(text) for text in ("Great, thanks!", "not helpful", "hello")] == [2 / 3, -0.5, 0]
