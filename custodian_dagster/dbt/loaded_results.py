"""Keeping errors and skipped models when a project is loaded. DataHub's dbt source drops both."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from custodian_dagster.catalog.protocol import Json, Write
from custodian_dagster.dbt.run_results import reports_of
from custodian_dagster.model.error_text import quotable
from custodian_dagster.model.run_reports import RunKind, RunReport, RunState
from custodian_dagster.model.times import to_millis
from custodian_dagster.model.urns import digest

PROPERTY = "dbt_result"
"""The custom property of a run that holds its `RunReport` as JSON."""

_RUN = "dataProcessInstanceProperties"


def with_results(writes: Sequence[Write], results: Json, manifest: Json) -> Iterator[Write]:
    """What failed, or has no run from the source, gets its whole report: on a run of its own if need be."""
    has_run = {_name_of_run(write) for write in writes}
    reports = {
        each.key: replace(each, error=each.error and quotable(each.error))
        for each in reports_of(results, manifest)
        if each.state is RunState.FAILED or (each.kind is RunKind.MODEL and each.key not in has_run)
        or each.kind is RunKind.JOB
        or each.key.startswith("unit_test.")
    }  # fmt: skip
    for write in writes:
        if report := reports.pop(_name_of_run(write), None):
            custom = write.value["customProperties"] | _property(report)
            yield replace(write, value={**write.value, "customProperties": custom})
        else:
            yield write
    for report in reports.values():
        created = {"time": to_millis(report.at), "actor": "urn:li:corpuser:datahub"}
        value = {"name": f"{report.run_id}_{report.key}", "created": created, "customProperties": _property(report)}
        yield Write(f"urn:li:dataProcessInstance:{digest(report.run_id, report.key)}", _RUN, value)


def _name_of_run(write: Write) -> str:
    is_run = write.aspect == _RUN and not write.patch
    return str(write.value.get("customProperties", {}).get("dbt_name", "")) if is_run else ""


def _property(report: RunReport) -> dict[str, str]:
    return {PROPERTY: json.dumps(msgspec.to_builtins(report), sort_keys=True)}


def loaded_report(text: str) -> RunReport | None:
    """None if someone has edited it out of shape."""
    try:
        report = msgspec.json.decode(text, type=RunReport)
    except msgspec.DecodeError:
        return None
    return report if report.at.tzinfo else None
