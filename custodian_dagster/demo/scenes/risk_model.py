"""A credit risk model that keeps serving while one input stalls, one column is dropped and one feature flips sign."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.demo.sentiment import sentiment
from custodian_dagster.demo.stage import Stage

MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,credit_risk,PROD)"
DROPPED = "years_employed"
TRAINING = "urn:li:dataJob:(urn:li:dataFlow:(dagster,risk,prod),train_credit_risk)"
_CHART = "urn:li:chart:(superset,applicants_by_tenure)"
_DAYS, _ROWS_A_DAY, _STALLED_DAYS = 45, 400, 3
_TYPES = {"DOUBLE": "Number", "BIGINT": "Number", "VARCHAR": "String", "BOOLEAN": "Boolean", "TIMESTAMPTZ": "Time"}
_COLUMNS = {
    "applications": {"amount": "DOUBLE", "channel": "VARCHAR", "is_returning": "BOOLEAN", DROPPED: "BIGINT"},
    "applicant_profiles": {"channel": "VARCHAR", DROPPED: "BIGINT"},
    "credit_reports": {"bureau_score": "DOUBLE", "open_accounts": "BIGINT"},
    "support_messages": {"body": "VARCHAR", "sentiment": "DOUBLE"},
    "loan_outcomes": {"defaulted": "BOOLEAN"},
}
_FEATURES = {
    "applications": ("amount", "channel", "is_returning", DROPPED),
    "credit_reports": ("bureau_score", "open_accounts"),
    "support_messages": ("sentiment",),
}
_PHRASES = {
    "thanks for the quick answer": 0.25,
    "the form was easy and clear": 0.2,
    "great service": 0.2,
    "happy with the rate": 0.15,
    "where is my statement": 0.1,
    "the payout was late": 0.06,
    "the letter was not clear": 0.04,
}


def _urn(stage: Stage, table: str) -> str:
    return stage.table(table, schema="risk")


def settings(stage: Stage) -> dict[str, Any]:
    time = {"time_column": "recorded_at"}
    adapter = {
        "adapter": "custodian_dagster.demo.sentiment:score_messages",
        "arguments": {"database": str(stage.warehouse)},
    }
    return {
        # The features of credit_reports have no drift rule: this declaration of their time column is enough.
        "freshness": [{"match": "shop.risk.*", "column": "recorded_at", "every": "24h"}],
        "drift": [
            {"match": "risk.applications", **time},
            {"match": "risk.loan_outcomes", **time},
            {"match": "risk.support_messages", **time, "exclude": ["body"]},
            # Scoring the texts again shows that the customers are as pleased as ever, and the pipeline is at fault.
            {"match": "risk.support_messages", **time, **adapter},
        ],
    }


def healthy_rows(stage: Stage) -> pd.DataFrame:
    """Every column of every table, up to now. Each past day gets the same rows whenever the demo is run."""
    random, size = np.random.default_rng(7), (_DAYS + 1) * _ROWS_A_DAY
    first = stage.now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=_DAYS)
    bodies = [", ".join(parts) for parts in random.choice(list(_PHRASES), (size, 2), p=list(_PHRASES.values()))]
    rows = pd.DataFrame(
        {
            "recorded_at": pd.date_range(first, periods=size, freq=timedelta(days=1) / _ROWS_A_DAY),
            "amount": random.lognormal(8.5, 0.6, size).round(2),
            "channel": random.choice(["web", "app", "branch"], size, p=[0.55, 0.35, 0.1]),
            "is_returning": random.random(size) < 0.3,
            DROPPED: random.poisson(6, size),
            "bureau_score": random.normal(680, 55, size).round(),
            "open_accounts": random.poisson(3, size),
            "body": bodies,
            "sentiment": [sentiment(body) for body in bodies],
            "defaulted": random.random(size) < 0.06,
        }
    )
    return rows[rows["recorded_at"] <= stage.now]


def load_tables(connection: duckdb.DuckDBPyConnection, rows: pd.DataFrame) -> None:
    connection.register("scene_rows", rows)
    connection.execute("CREATE SCHEMA IF NOT EXISTS risk")
    for table, columns in _COLUMNS.items():
        connection.execute(
            f"CREATE OR REPLACE TABLE risk.{table} AS SELECT recorded_at, {', '.join(columns)} FROM scene_rows"
        )
    connection.unregister("scene_rows")


def warehouse(stage: Stage, connection: duckdb.DuckDBPyConnection) -> None:
    load_tables(connection, healthy_rows(stage))
    yesterday = stage.now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    connection.execute(
        "DELETE FROM risk.credit_reports WHERE recorded_at > ?", [stage.now - timedelta(days=_STALLED_DAYS)]
    )
    connection.execute("UPDATE risk.support_messages SET sentiment = -sentiment WHERE recorded_at >= ?", [yesterday])
    for table in ("applications", "applicant_profiles"):
        connection.execute(f"ALTER TABLE risk.{table} DROP COLUMN {DROPPED}")


def schemas(stage: Stage, without: str = "") -> Iterator[Write]:
    for table, columns in _COLUMNS.items():
        fields = [
            {
                "fieldPath": name,
                "nativeDataType": native,
                "type": {"type": {f"com.linkedin.schema.{_TYPES[native]}Type": {}}},
            }
            for name, native in {"recorded_at": "TIMESTAMPTZ", **columns}.items()
            if name != without
        ]
        about = {"schemaName": table, "platform": "urn:li:dataPlatform:duckdb", "version": 0, "hash": ""}
        raw = {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}}
        yield Write(_urn(stage, table), "schemaMetadata", {**about, "platformSchema": raw, "fields": fields})


def catalog(stage: Stage) -> Iterator[Write]:
    for table in _COLUMNS:
        yield Write(_urn(stage, table), "datasetProperties", {"name": table})
        yield stage.owned_by(_urn(stage, table), "data-platform" if table == "credit_reports" else "risk")
    features = []
    for table, names in _FEATURES.items():
        for name in names:
            features.append(urn := f"urn:li:mlFeature:(credit_risk,{name})")
            yield Write(urn, "mlFeatureProperties", {"sources": [_urn(stage, table)]})
    training = {
        "inputDatasets": [_urn(stage, name) for name in ("loan_outcomes", "applications")],
        "outputDatasets": [],
    }
    yield Write(TRAINING, "dataJobInputOutput", training)
    yield Write(MODEL, "mlModelProperties", {"mlFeatures": features, "trainingJobs": [TRAINING]})
    yield stage.owned_by(MODEL, "risk")

    source, profiles = _urn(stage, "applications"), _urn(stage, "applicant_profiles")
    upstream = {"dataset": source, "type": "TRANSFORMED", "auditStamp": stage.stamp(200)}
    yield Write(profiles, "upstreamLineage", {"upstreams": [upstream]})
    stamps = {"created": stage.stamp(200), "lastModified": stage.stamp(30)}
    chart = {
        "title": "Applicants by tenure",
        "description": "",
        "inputs": [{"string": profiles}],
        "lastModified": stamps,
    }
    yield Write(_CHART, "chartInfo", chart)
    yield Write(_CHART, "inputFields", {"fields": [{"schemaFieldUrn": f"urn:li:schemaField:({profiles},{DROPPED})"}]})
    yield stage.owned_by(_CHART, "risk")


def on_day(stage: Stage, days_ago: int) -> Iterator[Write]:
    return schemas(stage, without="" if days_ago else DROPPED)
