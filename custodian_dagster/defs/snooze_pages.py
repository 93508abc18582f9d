"""Showing a snooze on the pages of assets before their next run does."""

import dagster as dg

from custodian_dagster.defs.wiring import PREFIX_TAG, REPORT
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import read_snoozes
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.estate import Estate
from custodian_dagster.render.section import Subject
from custodian_dagster.reporting.causes import SNOOZED, snoozes_text


def show_snoozes(context: dg.OpExecutionContext, run: Run) -> None:
    """An asset's overview shows only its last materialization, so the report's is repeated with the snoozes.

    A detector gets an observation instead: a materialization would hide the result of its check.
    """
    snoozes = [each for each in read_snoozes(run.records) if each.until > run.now]
    by_asset = {each.asset: [it for it in snoozes if it.covers(name)] for name, each in all_detectors().items()}
    prefix, subject = context.job_def.tags.get(PREFIX_TAG, "").split(), Subject(run.settings, Estate((), run.now))
    keys = {dg.AssetKey([*prefix, asset]): theirs for asset, theirs in (by_asset | {REPORT: snoozes}).items()}
    for key, event in context.instance.get_latest_materialization_events(keys).items():
        if not (event and (made := event.asset_materialization)):
            continue
        told = {SNOOZED: dg.MetadataValue.md(snoozes_text(subject, keys[key]))}
        if key.path[-1] == REPORT:
            # The snoozes come second, after the summary.
            page = {**dict(list(made.metadata.items())[:1]), **told, **made.metadata, **told}
            repeated = dg.AssetMaterialization(key, "The same report, with the snoozes.", page, made.partition)
            context.instance.report_runless_asset_event(repeated)
        else:
            context.log_event(dg.AssetObservation(key, partition=made.partition, metadata=told))
