"""Which alert a table's trouble belongs to, so that nobody is told that it is quiet when it is not."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from custodian_dagster.detection.causes.folding import open_faults
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import Snooze
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.estate import Estate


def alerting_roots(
    run: Run, estate: Estate, tables: Iterable[str], only: Sequence[str], snoozes: Sequence[Snooze]
) -> dict[str, list[str]]:
    """For each table that is an echo or a symptom, the other tables whose findings cover it and are not snoozed."""
    primary, sightings = estate.lineage.primary, open_faults(run.state).sightings
    causes: dict[tuple[str, str], tuple[str, str]] = {}
    for name, detector in all_detectors().items():
        if detector.echo and (not only or name in only) and (result := detector.latest(run.settings)):
            causes |= {(name, primary(urn)): (name, primary(root)) for urn, root in detector.echoes(result).items()}
    for each in sightings.values():
        if root := sightings.get(each.root or ""):
            causes[each.finding.detector, primary(each.urn)] = root.finding.detector, primary(root.urn)
    wanted, found = set(tables), defaultdict[str, list[str]](list)
    for (name, table), cause in causes.items():
        if table in wanted and (not only or name in only):
            # An echo's root may itself be a symptom.
            found_by, urn = causes.get(cause, cause)
            is_quiet = any(primary(each.urn) == urn and each.covers(found_by) for each in snoozes)
            if not is_quiet and urn != table and urn not in found[table]:
                found[table].append(urn)
    return found
