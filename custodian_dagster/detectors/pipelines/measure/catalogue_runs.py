"""The runs that dbt's source and orchestrators record in DataHub, which the census has already read."""

from collections.abc import Iterator
from dataclasses import replace

from custodian_dagster.dbt.loaded_results import PROPERTY, loaded_report
from custodian_dagster.dbt.run_results import SOURCE
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.run_reports import RunKind, RunReport, RunState, TableName
from custodian_dagster.model.urns import entity_type, urn_parts

# A run that is under way, or up for a retry, has no result yet.
_STATES = {"SUCCESS": RunState.SUCCEEDED, "FAILURE": RunState.FAILED, "SKIPPED": RunState.SKIPPED}


def loaded_runs(estate: Estate) -> Iterator[RunReport]:
    """Those that `catalog load` kept whole."""
    kept = (run.custom_properties.get(PROPERTY) for run in estate.live("dataProcessInstance"))
    return filter(None, (loaded_report(text) for text in kept if text))


def catalogue_runs(estate: Estate) -> Iterator[tuple[RunReport, str]]:
    """Each with the urn of its run."""
    flows_with_jobs = {urn_parts(job.urn)[0] for job in estate.live("dataJob")}
    for run in estate.live("dataProcessInstance"):
        template, state = estate.entities.get(run.parent or ""), _STATES.get(run.run_result or "")
        if not (state and run.ran_at) or (template and (template.removed or template.deprecation)):
            continue
        # A flow fails because one of its jobs did, and a run of nothing can never be run again.
        if run.parent in flows_with_jobs or not (run.parent or run.downstreams):
            continue
        errors = (text for name, text in run.custom_properties.items() if name.lower().startswith(("error", "except")))
        error = next(errors, None) if state is RunState.FAILED else None
        report = RunReport(run.parent or "", RunKind.JOB, "", state, run.ran_at, "DataHub", error=error or None)
        yield _of_model(report, run, template) or _of_job(report, run, template, estate), run.urn


def _of_model(report: RunReport, run: Entity, template: Entity | None) -> RunReport | None:
    key = run.custom_properties.get("dbt_name") or (template and template.custom_properties.get("dbt_unique_id"))
    if not key:
        return None
    return replace(
        report,
        key=key,
        kind=RunKind.MODEL,
        name=key.split(".")[:3][-1],
        source=SOURCE,
        tables=(TableName(run.parent or "", key),),
        run_id=run.name.partition("_urn:li:")[0],
    )


def _of_job(report: RunReport, run: Entity, template: Entity | None, estate: Estate) -> RunReport:
    # A run that failed has often written nothing, so its job says what it should have.
    written = (*(template.downstreams if template else ()), *run.downstreams)
    tables = sorted({urn for urn in written if entity_type(urn) == "dataset"})
    key = run.parent or f"runs that write {' '.join(sorted(run.downstreams))}"
    parts = urn_parts(run.parent or "")
    flow = urn_parts(parts[0]) if entity_type(run.parent or "") == "dataJob" else parts
    name = estate.name(run.parent) if run.parent else run.name
    if flow is not parts and len(flow) > 1 and flow[1] not in name:
        name = f"{flow[1]}.{name}"
    source = flow[0] if len(flow) == 3 and not flow[0].startswith("urn:") else report.source
    return replace(report, key=key, name=name, source=source, tables=tuple(map(TableName, tables)), run_id=run.urn)
