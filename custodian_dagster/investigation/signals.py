"""Evidence that machines and responders left: incidents, Custodian's measurements, assertions and job runs."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from custodian_dagster.catalog.assertions import asserted_on, assertion_name, result_of
from custodian_dagster.catalog.protocol import Json
from custodian_dagster.detection.detector import Detector
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.investigation.evidence import RUN, Evidence
from custodian_dagster.investigation.rules.notes.reading import first_line
from custodian_dagster.investigation.writings import notes_in
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.error_text import quotable
from custodian_dagster.model.findings import Finding
from custodian_dagster.model.investigation import AllClear, Clue, Event, Kind, Topic
from custodian_dagster.model.labels import is_own
from custodian_dagster.model.passages import Passage
from custodian_dagster.model.text import counted, moment
from custodian_dagster.model.times import from_millis
from custodian_dagster.model.urns import split_field_urn

_INCIDENT, _MEASURED, _FAILED_RUN, _FAILED_ASSERTION, _ONLY_A_WARNING = 70, 65, 65, 55, 35
_TOPICS = {"FRESHNESS": (Topic.HALTED,), "VOLUME": (Topic.MISSING,), "DATA_SCHEMA": (Topic.CHANGED,)}
# The other types say that something happened to the asset itself, not just that its data looks wrong.
_SYMPTOM_TYPES = ("FRESHNESS", "VOLUME", "FIELD", "SQL", "CUSTOM")


def incident_assets(info: Json) -> list[str]:
    return [split_field_urn(urn)[0] for urn in info.get("entities", ())]


def read_incidents_and_measurements(evidence: Evidence) -> None:
    incidents = {
        entity.urn: info
        for entity in evidence.scan("incident", "incidentInfo")
        if not evidence.hops.keys().isdisjoint(incident_assets(info := entity.aspects.get("incidentInfo", {})))
    }
    for urn, info in incidents.items():
        _read_incident(evidence, urn, info)
    evidence.checked.append(counted(len(incidents), "incident"))
    measured = []
    for name, detector in all_detectors().items():
        if (
            detector.clues
            and (result := detector.latest(evidence.run.settings))
            and evidence.is_recent(result.judgement.as_of)
        ):
            measured.append(name)
            clues = detector.clues(result)
            evidence.findings += _findings_and_echoes(evidence, detector, result)
            # An incident, open or resolved by a person, is the later word on its finding.
            found = [each for each in clues.findings if each.incident_urn not in incidents]
            evidence.clues += [
                _finding_clue(each) for each in found if each.urn in evidence.hops and each.incident_type
            ]
            evidence.all_clears += [each for each in clues.all_clears if each.urn in evidence.hops]
    if measured:
        evidence.checked.append(f"Custodian's latest measurements of {', '.join(measured)}")


def _findings_and_echoes(evidence: Evidence, detector: Detector[Any], result: Any) -> Iterator[tuple[str, str]]:
    for finding in result.judgement.findings:
        if finding.urn in evidence.hops:
            yield finding.urn, f"it has the finding “{finding.title}”"
    for urn, root in detector.echoes(result).items():
        if urn in evidence.hops:
            yield urn, f"it {detector.echo}, as an echo of {evidence.estate.name(root)}"


def _read_incident(evidence: Evidence, urn: str, info: Json) -> None:
    asset = max((each for each in incident_assets(info) if each in evidence.hops), key=evidence.hops.__getitem__)
    status, kind = info.get("status", {}), info.get("type", "CUSTOM")
    title = first_line(info.get("title") or info.get("description") or kind)
    changed_at = from_millis(status.get("lastUpdated", {}).get("time"))
    if status.get("state") == "RESOLVED":
        if changed_at and evidence.is_recent(changed_at):
            evidence.events.append(
                Event(changed_at, f"{evidence.estate.label(asset)}: resolved the incident “{title}”")
            )
        evidence.all_clears.append(AllClear(asset, f"its incident “{title}” is resolved"))
        return
    # Ours are opened again under one urn, and their descriptions can hold values from the warehouse.
    at = changed_at if is_own(urn) else from_millis(info.get("startedAt") or info.get("created", {}).get("time"))
    evidence.passages.append(Passage(asset, "incident's title", title))
    place, quote, topics, is_symptom = "incident's title", title, _TOPICS.get(kind, ()), kind in _SYMPTOM_TYPES
    if not is_own(urn):
        passage = Passage(asset, "incident's description", info.get("description", ""))
        evidence.passages.append(passage)
        notes = [note for note in notes_in(evidence, passage) if not note.dismissed]
        topics = tuple(dict.fromkeys([*topics, *(topic for note in notes for topic in note.topics)]))
        explains = [note for note in notes if {*note.topics} & {Topic.UNADAPTED, Topic.ACCESS, Topic.PAUSED}]
        if explains:
            place, quote = passage.place, explains[0].quote
        is_symptom = not explains and (is_symptom or evidence.hops[asset] == 0)
    statement = f"it has an open {kind.lower().replace('_', ' ')} incident"
    weight = evidence.aged(_INCIDENT, at)
    evidence.clues.append(Clue(asset, Kind.INCIDENT, place, quote, statement, weight, at, topics, is_symptom))


def _finding_clue(finding: Finding) -> Clue:
    return Clue(
        finding.urn or "",
        Kind.MEASUREMENT,
        f"{finding.detector} finding",
        finding.title,
        f"Custodian's latest {finding.detector} check of it failed",
        _MEASURED,
        topics=_TOPICS.get(finding.incident_type or "", ()),
        is_symptom=finding.incident_type in _SYMPTOM_TYPES,
    )


def read_assertions(evidence: Evidence) -> None:
    infos = {
        entity.urn: (asset, info)
        for entity in evidence.scan("assertion", "assertionInfo", "status")
        if not is_own(entity.urn)
        and (asset := asserted_on(info := entity.aspects.get("assertionInfo", {}))) in evidence.hops
    }
    # The newest result costs the server a query for each, so it is asked only for these.
    results = evidence.run.catalog.get(list(infos), ["assertionRunEvent"]) if infos else {}
    passing: Counter[str] = Counter()
    for urn, (asset, info) in infos.items():
        event = results[urn].aspects.get("assertionRunEvent", {}) if urn in results else {}
        result, at = result_of(event), from_millis(event.get("timestampMillis"))
        passing[asset] += result.get("type") == "SUCCESS"
        if result.get("type") != "FAILURE":
            continue
        quote = first_line(assertion_name(info) or urn)
        evidence.passages.append(Passage(asset, "failed assertion", quote))
        is_warning = result.get("severity") == "LOW" or result.get("nativeResults", {}).get("status") == "warn"
        weight = evidence.aged(_ONLY_A_WARNING if is_warning else _FAILED_ASSERTION, at)
        statement = "an assertion on it failed when it last ran"
        topics = _TOPICS.get(info.get("type", ""), ())
        evidence.clues.append(
            Clue(
                asset,
                Kind.FAILED_ASSERTION,
                "failed assertion",
                quote,
                statement,
                weight,
                at,
                topics,
                True,
                evidence.too_old(at),
            )
        )
    evidence.all_clears += [AllClear(urn, f"{counted(n, 'assertion')} on it passed") for urn, n in passing.items() if n]
    evidence.checked.append(counted(len(infos), "assertion"))


def read_runs(evidence: Evidence) -> None:
    """Only the last finished run of each job counts: a later success mends an earlier failure."""
    last: dict[tuple[str, str], Entity] = {}
    for run in evidence.estate.live(RUN):
        if run.ran_at and run.run_result in ("SUCCESS", "FAILURE"):
            for asset in _run_for(evidence, run):
                known = last.get((asset, run.parent or ""))
                if known is None or (known.ran_at and known.ran_at < run.ran_at):
                    last[asset, run.parent or ""] = run
    for (asset, _), run in last.items():
        if run.run_result == "SUCCESS" and run.ran_at:
            evidence.all_clears.append(AllClear(asset, f"its last run succeeded at {moment(run.ran_at)}"))
            continue
        errors = [
            text for name, text in run.custom_properties.items() if name.lower().startswith(("error", "exception"))
        ]
        error = quotable(first_line(errors[0])) if errors and evidence.run.settings.pipelines.quote_errors else ""
        place, quote = ("failed run's error", error) if error else ("failed run", run.name)
        # An error can repeat the row that caused it, so a language model sees only the run's name.
        evidence.passages.append(Passage(asset, "failed run", run.name))
        weight, dismissed = evidence.aged(_FAILED_RUN, run.ran_at), evidence.too_old(run.ran_at)
        evidence.clues.append(
            Clue(
                asset,
                Kind.FAILED_RUN,
                place,
                quote,
                "its last run failed",
                weight,
                run.ran_at,
                (Topic.HALTED,),
                False,
                dismissed,
            )
        )
    evidence.checked.append(f"the last runs of {counted(len(last), 'job')}")


def _run_for(evidence: Evidence, run: Entity) -> list[str]:
    """Its job if that is upstream, else the tables upstream that it writes."""
    if run.parent in evidence.hops:
        return [run.parent or ""]
    return list({evidence.estate.lineage.primary(urn): None for urn in run.downstreams if urn in evidence.hops})
