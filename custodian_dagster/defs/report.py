"""The `steward_report` asset."""

from dataclasses import dataclass
from typing import Any, ClassVar

import dagster as dg

from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.summaries import summary
from custodian_dagster.defs.wiring import CENSUS, FINDINGS, REPORT, WRITEBACK, Wiring
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings
from custodian_dagster.model.writes import Receipts


@dataclass(frozen=True)
class Report:
    stored_as: ClassVar[str] = "report"

    path: str
    """Of the page: a file, or a URL in object storage."""


def report_asset(wiring: Wiring) -> dg.AssetsDefinition:
    @wiring.asset(
        REPORT,
        "actions",
        description="One HTML page for each run: what needs a person, the evidence, and a receipt for each write.",
        kinds={"python", "csv"},
        ins={
            "estate": dg.AssetIn(wiring.key(CENSUS)),
            "findings": dg.AssetIn(wiring.key(FINDINGS)),
            "receipts": dg.AssetIn(wiring.key(WRITEBACK)),
            **wiring.detector_inputs(),
        },
    )
    def steward_report(
        context: dg.AssetExecutionContext, estate: Estate, findings: Findings, receipts: Receipts, **results: Any
    ) -> dg.MaterializeResult[Report]:
        from custodian_dagster.reporting.html.folders import save_report
        from custodian_dagster.reporting.html.page import report_sections
        from custodian_dagster.reporting.html.subject import Subject

        # The day may hold results of an earlier run, which these findings and receipts do not cover.
        judged = {judgement.detector for judgement in findings.judgements}
        covered = {name: result for name, result in results.items() if result is not None and name in judged}
        with clear_failures():
            run = context.resources.custodian.run(context)
            run.progress("Writing the report", 0, None)
            subject = Subject(run.settings, estate, findings, receipts, covered, context.run.run_id, run.scope_text)
            first, *rest = sections = report_sections(subject)
            path = str(save_report(subject, sections, run.now))
        rows = [[each.title, str(each.figure)] for each in rest if each.figure]
        rows += [[title, "did not run"] for title in subject.not_run.values()]
        metadata = {
            **summary(f"{first.headline}.", ["Section", "Found"], rows),
            "report": dg.MetadataValue.path(path),
        }
        return dg.MaterializeResult(value=Report(path), metadata=metadata)

    return steward_report
