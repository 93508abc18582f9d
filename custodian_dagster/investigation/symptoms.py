"""Evidence in the faults that runs have already folded: where each began, and what else it caused."""

from custodian_dagster.detection.causes.folding import open_faults
from custodian_dagster.detection.causes.sightings import Sighting
from custodian_dagster.investigation.evidence import Evidence
from custodian_dagster.model.damage import Harm, Symptom
from custodian_dagster.model.investigation import Clue, Event, Kind, Topic
from custodian_dagster.model.text import counted

_ROOT = 80
_TOPICS = {
    Harm.COLUMNS_LOST: Topic.CHANGED,
    Harm.COLUMNS_RETYPED: Topic.CHANGED,
    Harm.NOT_BUILT: Topic.HALTED,
    Harm.LATE: Topic.HALTED,
    Harm.MORE_ROWS: Topic.DUPLICATES,
    Harm.FEWER_ROWS: Topic.MISSING,
}


def add_roots(evidence: Evidence) -> None:
    """A test can fail for a table that it only reads, so a root need not be upstream. It becomes a suspect too."""
    sightings = _recent(evidence)
    for each in sightings.values():
        if each.urn in evidence.hops and (root := sightings.get(each.root or "")):
            for urn in evidence.estate.lineage.siblings(root.urn):
                evidence.hops.setdefault(urn, evidence.hops[each.urn] + 1)


def read_symptoms(evidence: Evidence) -> None:
    sightings = _recent(evidence)
    for each in sightings.values():
        if (root := sightings.get(each.root or "")) and root.urn in evidence.hops:
            found = each.finding
            evidence.symptoms.append(Symptom(found.detector, found.cause, found.title, each.urn, root.urn))
            evidence.events.append(Event(each.first_seen, f"Found: {found.title}"))
    roots = [each.root for each in sightings.values()]
    for key, each in sightings.items():
        if each.urn in evidence.hops and not each.root and (key in roots or each.damage.recorded_at):
            evidence.clues.append(_clue(each, roots.count(key)))
    if sightings:
        evidence.checked.append(f"{counted(len(sightings), 'open finding')}, for those of one fault")


def _recent(evidence: Evidence) -> dict[str, Sighting]:
    sightings = open_faults(evidence.run.state).sightings.items()
    is_live = evidence.estate.lineage.is_live
    return {key: each for key, each in sightings if evidence.is_recent(each.looked_at) and is_live(each.urn)}


def _clue(root: Sighting, symptoms: int) -> Clue:
    finding, damage = root.finding, root.damage
    explains = f", which explains {counted(symptoms, 'other finding')}" if symptoms else ""
    topics = tuple(_TOPICS[harm] for harm in damage.harms[:1] if harm in _TOPICS)
    place, quote = f"{finding.detector} finding", finding.title
    kind, statement = Kind.MEASUREMENT, f"Custodian's latest {finding.detector} check of it failed"
    if damage.is_test:
        kind, statement = Kind.FAILED_ASSERTION, "a test of it failed when it last ran"
    elif damage.recorded_at:
        kind, statement = Kind.FAILED_RUN, "its last run failed"
        place, quote = ("failed run's error", finding.gist) if finding.gist else (place, quote)
    # That a table is late or short is a symptom still, of whatever is on record further up.
    is_symptom = kind is not Kind.FAILED_RUN and Topic.CHANGED not in topics
    return Clue(root.urn, kind, place, quote, statement + explains, _ROOT, root.by, topics, is_symptom)
