"""The investigation job, and the sensor that starts it for new critical incidents."""

import json
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from pydantic import Field

from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.refusals import clear_refusals
from custodian_dagster.defs.single_step import single_step, single_step_job
from custodian_dagster.defs.wiring import Wiring, tick_seconds
from custodian_dagster.defs.writeback import receipts_metadata
from custodian_dagster.investigation.casebook import Casebook
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.text import markdown_text
from custodian_dagster.model.writes import Receipts
from custodian_dagster.reporting.headlines import failed_writes
from custodian_dagster.storage.state import StateStore

JOB, STEP = "custodian_investigate", "investigate"


class InvestigateConfig(dg.Config):
    table: str = Field(description="The broken table, dashboard or model: an urn or any unambiguous name.")
    context: str = Field(default="", description="The symptom, which helps to choose among the evidence.")
    close: bool = Field(default=False, description="Close its investigation and release its tags instead.")
    incident: str = Field(default="", description="The urn of an incident whose resolution closes it.")


def fail_unless_whole(receipts: Receipts, gaps: tuple[str, ...]) -> None:
    """For after a step has given its output, so that what was found can still be seen."""
    problems = [f"A write did not reach the catalogue: {line}" for line in failed_writes(receipts)[:5]]
    problems += [f"Part of the catalogue could not be read: {gap}" for gap in gaps[:5]]
    if problems:
        with clear_failures():
            raise CustodianError("\n".join(problems))


@single_step
def investigate(context: dg.OpExecutionContext, config: InvestigateConfig) -> Iterator[Any]:
    """Ranks the evidence upstream of a broken asset. With `write`, saves a post-mortem and tags what is impacted."""
    from custodian_dagster.investigation.filing import close_investigation, open_investigation
    from custodian_dagster.investigation.post_mortem import post_mortem

    steward = context.resources.custodian
    with clear_refusals(context):
        run = steward.run(context)
        if config.close:
            filed = close_investigation(run, steward.catalog, config.table)
        else:
            incident = config.incident or None
            filed = open_investigation(run, steward.catalog, config.table, config.context, incident)
    found = filed.investigation
    metadata = {
        "post_mortem": dg.MetadataValue.md(post_mortem(found) if found else markdown_text(filed.headline)),
        **receipts_metadata(filed.receipts),
        **({"model": str(filed.usage), "tokens": filed.usage.tokens} if filed.usage else {}),
    }
    yield dg.Output(filed, metadata=metadata)
    fail_unless_whole(filed.receipts, found.gaps if found else ())


def investigation_job(wiring: Wiring) -> dg.JobDefinition:
    return single_step_job(wiring, JOB, investigate, has_options=True)


def _request(run_key: str, **asked: object) -> dg.RunRequest:
    return dg.RunRequest(run_key=run_key, run_config={"ops": {STEP: {"config": asked}}})


def incident_sensor(wiring: Wiring, job: dg.JobDefinition) -> dg.SensorDefinition:
    settings = wiring.settings

    @dg.sensor(
        job=job,
        description="Investigates each new critical incident once, and closes the investigation when it is resolved.",
        minimum_interval_seconds=tick_seconds(settings.investigation.check_every),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def custodian_incident_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from custodian_dagster.investigation.triggers import find_due

        seen = json.loads(context.cursor) if context.cursor else None
        with closing(open_catalog(settings)) as catalog:
            book = Casebook(RecordBook(catalog, StateStore(settings.storage_url)))
            due = find_due(catalog, book, seen, datetime.now(UTC), settings.investigation.starts_per_check)
        requests = [
            _request(f"{each.incident} {each.at}", table=each.asset, context=each.title, incident=each.incident)
            for each in due.start
        ]
        requests += [_request(f"close {case.document}", table=case.target, close=True) for case in due.close]
        reason = None if requests else "No critical incident is new."
        return dg.SensorResult(requests, skip_reason=reason, cursor=json.dumps(due.seen))

    return custodian_incident_sensor


def definitions(wiring: Wiring) -> dg.Definitions:
    job = investigation_job(wiring)
    sensors = [incident_sensor(wiring, job)] if wiring.settings.investigation.on_critical_incident else []
    return dg.Definitions(jobs=[job], sensors=sensors)
