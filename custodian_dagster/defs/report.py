"""The `steward_report` asset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import dagster as dg

from custodian_dagster.catalog.profiles import OwnerNames
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.summaries import as_metadata
from custodian_dagster.defs.wiring import CENSUS, FINDINGS, REPORT, WRITEBACK, Wiring
from custodian_dagster.detection.recent_decisions import all_as_decided, overtaking
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import standing_snoozes
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings
from custodian_dagster.model.text import some_of
from custodian_dagster.model.writes import Receipts
from custodian_dagster.render.links import report_url
from custodian_dagster.status.of_runs import tables_of_run, verdicts


@dataclass(frozen=True)
class Report:
    stored_as: ClassVar[str] = "report"

    path: str
    """Of the page: a file, or a URL in object storage."""


def _overtaken(results: Mapping[str, Any], estate: Estate, run: Run) -> Iterator[str]:
    """A notice for each result of this run that a decision has overtaken. An earlier run's is refused."""
    for name, result in results.items():
        if decisions := overtaking(result.judgement, run.state):
            tables = some_of(sorted({estate.name(urn) for each in decisions for urn in each.urns}))
            asset = all_detectors()[name].asset
            if result.judgement.started_at != run.now:
                raise Refused(f"{asset} is older than a decision on {tables}. Materialize it again first.")
            yield f"A person decided on {tables} during this run, after {asset} was judged. The next run shows it."


def report_asset(wiring: Wiring) -> dg.AssetsDefinition:
    @wiring.asset(
        REPORT,
        "actions",
        description="Start here: what needs a person today, and a link to the report with all the evidence.",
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
        from custodian_dagster.reporting.overview import overview_entries
        from custodian_dagster.reporting.trend import weekly_trend

        # The day may hold results of an earlier run, which these findings and receipts do not cover.
        judged = {judgement.detector for judgement in findings.judgements}
        covered = {name: result for name, result in results.items() if result is not None and name in judged}
        with clear_failures():
            run = context.resources.custodian.run(context)
            run.progress("Writing the report", 0, None)
            findings = all_as_decided(findings, run.state)
            receipts = replace(receipts, notices=(*receipts.notices, *_overtaken(covered, estate, run)))
            owners = {*(urn for each in findings.rows for urn in each.owners)}
            owners.update(urn for each in (estate.datasets if "sweep" in covered else ()) for urn in each.owners)
            subject = Subject(
                run.settings,
                estate,
                findings,
                receipts,
                covered,
                context.run.run_id,
                run.scope_text,
                snoozes=standing_snoozes(run, findings.rows),
                weeks=weekly_trend(run.settings.storage_url, estate, findings, run.as_of.date()),
                verdicts=verdicts(run.settings, map(estate.lineage.primary, tables_of_run(findings))),
                owner_name=OwnerNames(run.catalog, sorted(owners)).__getitem__,
            )
            sections = report_sections(subject)
            page = save_report(subject, sections, run.now)
            # Another team's web server does not serve the reports.
            is_served = run.settings.report_url or not wiring.merged
            link = report_url(run.settings, *Path(str(page)).parts[-2:]) if is_served else None
            entries = overview_entries(subject, sections, link)
        metadata = {**as_metadata(entries), "report": dg.MetadataValue.path(str(page))}
        return dg.MaterializeResult(value=Report(str(page)), metadata=metadata)

    return steward_report
