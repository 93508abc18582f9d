"""Two jobs failed today. One is a fault of its own; the other only met the column that the risk tables lost."""

from collections.abc import Iterator

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.demo.scenes.risk_model import DROPPED, TRAINING
from custodian_dagster.demo.stage import Stage
from custodian_dagster.model.urns import digest

_LOADER = "urn:li:dataJob:(urn:li:dataFlow:(airflow,treasury,prod),load_fx_rates)"
_ERRORS = {
    _LOADER: "HTTPError: 401 Unauthorized for https://rates.example.com/v2/daily?api_key=not-a-real-key",
    TRAINING: f"KeyError: '{DROPPED}'",
}


def catalog(stage: Stage) -> Iterator[Write]:
    rates = stage.table("raw_fx_rates", "postgres", "treasury")
    yield Write(rates, "datasetProperties", {"name": "raw_fx_rates", "customProperties": {}})
    yield stage.owned_by(rates, "finance")
    yield Write(_LOADER, "dataJobInfo", {"name": "load_fx_rates", "type": {"string": "COMMAND"}})
    yield Write(_LOADER, "dataJobInputOutput", {"inputDatasets": [], "outputDatasets": [rates]})
    yield from stage.dashboard("currency_exposure", "Currency exposure", [rates], "finance")


def on_day(stage: Stage, days_ago: int) -> Iterator[Write]:
    stamp = stage.stamp(days_ago + 0.1)
    for job, error in _ERRORS.items():
        run = f"urn:li:dataProcessInstance:{digest(job, str(days_ago))}"
        custom = {} if days_ago else {"error": error}
        result = {"type": "SUCCESS" if days_ago else "FAILURE", "nativeResultType": "demo"}
        yield Write(
            run, "dataProcessInstanceProperties", {"name": "nightly", "created": stamp, "customProperties": custom}
        )
        yield Write(run, "dataProcessInstanceRelationships", {"parentTemplate": job, "upstreamInstances": []})
        yield Write(
            run,
            "dataProcessInstanceRunEvent",
            {"timestampMillis": stamp["time"], "status": "COMPLETE", "result": result},
        )
