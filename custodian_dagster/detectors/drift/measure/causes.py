"""Finds the stale or broken table that may explain a drift."""

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.drift.model.verdicts import Cause
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.labels import own_urn

EXPLAINED_BY = ("freshness", "schema")


def likely_cause(estate: Estate, run: Run, table: str) -> Cause | None:
    """The nearest, in the table or upstream. For a detector that is not in this run, its open incidents stand in."""
    lineage = estate.lineage
    hops = {**lineage.upstream(table), **dict.fromkeys(lineage.siblings(table), 0)}
    causes, unseen = [], {}
    for detector in EXPLAINED_BY:
        if result := run.earlier.get(detector):
            found = (each for each in result.judgement.findings if each.incident_type and each.urn in hops)
            causes += [Cause(each.urn, each.title, each.incident_urn) for each in found]
        else:
            unseen.update({own_urn("incident", detector, urn): urn for urn in hops if lineage.primary(urn) == urn})
    for incident, entity in run.catalog.get(list(unseen), ["incidentInfo"]).items() if unseen else ():
        info = entity.aspects.get("incidentInfo", {})
        if info.get("status", {}).get("state") == "ACTIVE":
            causes.append(Cause(unseen[incident], info.get("title", ""), incident))
    return min(causes, key=lambda cause: (hops[cause.urn], cause.title), default=None)
