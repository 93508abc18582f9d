"""Taking a new number of rows as intended."""

from dataclasses import replace

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.volume.findings import NAME, baseline_record, describe, volume_assertion
from custodian_dagster.detectors.volume.measure.memory import VolumeMemory
from custodian_dagster.detectors.volume.measure.monitors import read_monitors, with_known_keys
from custodian_dagster.detectors.volume.model.baselines import Baseline
from custodian_dagster.detectors.volume.rules.roots import find_roots
from custodian_dagster.model.acceptance import Acceptance, Taken
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement


def _accepted(baseline: Baseline, reason: str) -> Baseline:
    return replace(baseline, episode=None, accepted=baseline.episode, closing_reason=reason, ending=Ending.ACCEPTED)


def accept_volume(request: Acceptance, estate: Estate, run: Run) -> Taken | None:
    """A table's echoes are accepted with it: each would otherwise become an incident of its own."""
    if NAME not in request.only and (request.columns or not request.is_for_all):
        return None
    table = estate.lineage.primary(estate.resolve(request.table).urn)
    monitors, memory = read_monitors(estate, run.settings).by_table, VolumeMemory(run, write=False)
    episodes = {urn: episode for urn in monitors if (episode := memory.baseline(urn).episode)}
    if table not in episodes:
        return Taken("volume anomaly") if table in monitors or NAME in request.only else None
    tables = [table, *(echo for echo, root in find_roots(episodes, {}, estate.lineage).items() if root == table)]
    monitors = with_known_keys({urn: monitors[urn] for urn in tables}, estate, run.catalog)
    reason = f"{request.signature} accepted the new number of rows."
    judgement = Judgement(
        NAME,
        run.now,
        frozenset(tables),
        closings=dict.fromkeys(tables, Closing(Ending.ACCEPTED, reason)),
        assertions=tuple(map(volume_assertion, monitors.values())),
        records=tuple(
            baseline_record(urn, estate.name(urn), _accepted(memory.baseline(urn), reason)) for urn in tables
        ),
    )
    sentences = [f"{estate.name(urn)}: {describe(episodes[urn].fault, monitors[urn])}." for urn in tables]
    return Taken("volume anomaly", judgement, sentences)
