"""What a later step or a person's decision adds to an asset's page, without judging it again."""

from collections.abc import Iterable

import dagster as dg

from custodian_dagster.defs.resources import Context
from custodian_dagster.defs.wiring import PREFIX_TAG, REPORT, Wiring
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import read_snoozes
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement
from custodian_dagster.model.text import markdown_text
from custodian_dagster.render.markdown import markdown_link
from custodian_dagster.render.section import Subject
from custodian_dagster.reporting.causes import snoozes_text

SNOOZED, SYMPTOMS = "snoozed", "symptoms"
_MOST_SYMPTOMS = 50


def show_snoozes(context: dg.OpExecutionContext, run: Run) -> None:
    """At once, on the page of each detector and of the report."""
    snoozes = [each for each in read_snoozes(run.records) if each.until > run.now]
    by_asset = {each.asset: [it for it in snoozes if it.covers(name)] for name, each in all_detectors().items()}
    prefix, subject = context.job_def.tags.get(PREFIX_TAG, "").split(), Subject(run.settings, Estate((), run.now))
    keys = {dg.AssetKey([*prefix, asset]): theirs for asset, theirs in (by_asset | {REPORT: snoozes}).items()}
    for key, event in context.instance.get_latest_materialization_events(keys).items():
        if event and (made := event.asset_materialization):
            _observe(context, key, made.partition, SNOOZED, snoozes_text(subject, keys[key]))


def show_symptoms(context: Context, wiring: Wiring, subject: Subject, judgements: Iterable[Judgement]) -> None:
    """A detector's page is made before its findings are folded into those of others."""
    for judgement in judgements:
        lines = [
            f"{markdown_text(each.title)}  \nRoot: "
            + markdown_link(subject.estate.name(each.root), subject.url(each.root))
            for each in judgement.symptoms[:_MOST_SYMPTOMS]
        ]
        if lines:
            key = wiring.key(all_detectors()[judgement.detector].asset)
            _observe(context, key, context.partition_key, SYMPTOMS, "\n\n".join(lines))


def _observe(context: Context, key: dg.AssetKey, partition: str | None, label: str, markdown: str) -> None:
    context.log_event(dg.AssetObservation(key, partition=partition, metadata={label: dg.MetadataValue.md(markdown)}))
