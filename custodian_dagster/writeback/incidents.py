"""Planning incidents: one for each cause, opened, updated, closed and opened again under one urn."""

from collections import defaultdict
from dataclasses import asdict, replace
from typing import Any

from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import Json, StoredEntity
from custodian_dagster.model.closings import TABLE_RETIRED, Closing, Ending, deletion_of
from custodian_dagster.model.findings import Finding, Judgement, Record, Severity
from custodian_dagster.model.labels import ACTOR, own_prefix, own_urn
from custodian_dagster.model.text import moment, one_line, shorten
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import digest
from custodian_dagster.model.writes import IncidentState, Stage
from custodian_dagster.writeback import impacts
from custodian_dagster.writeback.draft import Draft, aspect_of, is_deleted, version_of
from custodian_dagster.writeback.entries import audit_stamp
from custodian_dagster.writeback.incident_text import (
    KEY_LENGTH,
    THEIR_PRIORITY,
    THEIR_TITLE,
    Memory,
    description,
    evidence_text,
    recall,
    shown_evidence,
)
from custodian_dagster.writeback.pages import plan_records

INFO = "incidentInfo"
ACTIVE, RESOLVED = "ACTIVE", "RESOLVED"
_RECORD = "incident"
_ENDED_BY_US = ("Resolved by Custodian: ", "Closed by Custodian: ")
_OPENED_BY_US = "Raised by Custodian."
_PRIORITY = {Severity.CRITICAL: 0, Severity.WARNING: 2, Severity.INFO: 3}


class IncidentPlanner:
    def __init__(self, draft: Draft, daily_limit: int) -> None:
        self._draft = draft
        ours = list_own(draft.catalog, "incident").whole()
        self._stored = {urn: entity for urn, entity in draft.read(ours, [INFO], stamps=True).items() if entity.aspects}
        self._recorded = draft.records.typed(_RECORD, Memory)
        self._memory = {urn: self._recall(urn) for urn in self._stored}
        self._room = daily_limit - sum(memory.opened_on == day(draft.now) for memory in self._memory.values())
        self._states: dict[str, IncidentState] = {}
        self._baselines: dict[str, list[str]] = {}
        self._written: set[str] = set()
        self._planned_with = {
            urn: judgement.detector
            for judgement in draft.findings.judgements
            for found in judgement.findings
            for urn in (found.incident_urn, *(each.incident_urn for each in found.symptoms))
        }
        """A cause and its symptoms are planned together, whichever detectors found them."""
        self.impacts: dict[str, tuple[str, ...]] = {}
        """By incident, what should carry the impact tag. Incidents that were not judged are absent."""
        self.overflow: list[Finding] = []

    def plan(self, judgement: Judgement) -> tuple[str, ...]:
        """Gives the urns of the incidents that it closes."""
        prefix = own_prefix("incident", judgement.detector)
        wanted = {found.incident_urn: found for found in judgement.findings if found.incident_type and found.urn}
        known = {urn: self._info(urn) for urn in self._stored if self._is_with(judgement, urn, prefix)}
        roots = {each.incident_urn: root for root in wanted.values() for each in root.symptoms}
        targets = {urn: _target(info) for urn, info in known.items()}
        targets.update((urn, found.urn or "") for urn, found in wanted.items())
        watched = [urn for urn in targets if urn in wanted or self._is_open(urn)]
        entities = self._draft.read((targets[urn] for urn in watched), ["status", "deprecation"])
        named = (*judgement.closings, *judgement.folded_causes)
        causes = {own_urn("incident", judgement.detector, cause): cause for cause in named}
        self._states = {urn: self._state(urn, info) for urn, info in known.items()}
        self._baselines = defaultdict(list)
        for record in judgement.records:
            self._baselines[record.key].append(record.urn)
        for urn in sorted(watched, key=lambda urn: _urgency(wanted.get(urn))):
            target = targets[urn]
            if ended := _why_gone(target, entities.get(target)):
                if ended is TABLE_RETIRED or self._draft.findings.may_be_deleted(target, judgement):
                    self._close(urn, ended)
            elif urn in wanted:
                self._raise(urn, wanted[urn], judgement)
            elif root := roots.get(urn):
                if (state := self._states.get(root.incident_urn)) and state.state == ACTIVE:
                    self._close(urn, Closing(Ending.JOINED, f"it is a symptom of the incident “{root.title}”."))
            elif closing := judgement.closing(target, causes.get(urn, "")):
                self._close(urn, closing)
        # A hold outlives its incident when the write that opens the one, or releases the other, has failed.
        held = {urn for urn in self._draft.records.all(impacts.RECORD) if self._is_with(judgement, urn, prefix)}
        self.impacts.update(dict.fromkeys(sorted(held.difference(watched)), ()))
        plan_records(
            self._draft, [self._record(urn) for urn in self._states if self._is_unrecorded(urn)], Stage.BOOKKEEPING
        )
        self._draft.incidents += self._states.values()
        return tuple(urn for urn, state in self._states.items() if state.closing and urn in self._written)

    def _is_with(self, judgement: Judgement, urn: str, prefix: str) -> bool:
        return self._planned_with[urn] == judgement.detector if urn in self._planned_with else urn.startswith(prefix)

    def _info(self, urn: str) -> Json:
        return aspect_of(self._stored.get(urn), INFO)

    def _recall(self, urn: str) -> Memory:
        info = self._info(urn)
        return recall(self._recorded.get(urn), info) or Memory(failing=not is_ended_by_us(info.get("status", {})))

    def _is_open(self, urn: str) -> bool:
        return self._info(urn).get("status", {}).get("state") == ACTIVE or self._memory[urn].failing

    def _is_unrecorded(self, urn: str) -> bool:
        recorded, memory = self._recorded.get(urn, Memory()), self._memory[urn]
        return replace(recorded, history=list(recorded.history)) != replace(memory, history=list(memory.history))

    def _record(self, urn: str) -> Record:
        """It follows its incident, except that the end of one that a person resolved is kept by either."""
        state = self._states[urn]
        title = f"Custodian record: incident on {self._draft.findings.name(state.entity)}"
        after = () if state.closing and not state.was_open else (urn,)
        return Record(_RECORD, urn, asdict(self._memory[urn]), title, after=after)

    def _raise(self, urn: str, finding: Finding, judgement: Judgement) -> None:
        current, memory = self._info(urn), self._memory.get(urn, Memory())
        status = current.get("status", {})
        opening = status.get("state") != ACTIVE
        is_same = memory.failing and finding.evidence_key.startswith(memory.evidence)
        if opening and is_same and not is_ended_by_us(status):
            self._memory[urn], self.impacts[urn] = replace(memory, evidence=memory.evidence or finding.evidence_key), ()
            return
        if opening and (finding.snoozed_until or self._room <= 0):
            self.impacts[urn] = ()
            self.overflow += [] if finding.snoozed_until else [finding]
            if current:
                self._states[urn] = replace(self._states[urn], held_back=True, occurrence=memory.openings + 1)
            return
        self.impacts[urn] = finding.impacted
        before, shown = memory, digest(repr(replace(finding, snoozed_until=None)))
        if opening:
            self._room -= 1
            events = [*_persons_note(status), f"{moment(judgement.as_of)}: opened{' again' if current else ''}."]
            memory = replace(memory.after(events), opened_on=day(self._draft.now))
            status = {"state": ACTIVE, "message": _OPENED_BY_US, "lastUpdated": audit_stamp(self._draft.now)}
        elif memory.failing and shown[:KEY_LENGTH] == memory.shown[:KEY_LENGTH]:
            return
        title, priority = shorten(one_line(finding.title), 250), _PRIORITY[finding.severity]
        # With no memory of our own value, one that differs from today's may be a person's.
        has_their_title = current.get("title", title) != (memory.title or title) and bool(current)
        our_priority = priority if memory.priority is None else memory.priority
        has_their_priority = current.get("priority", priority) != our_priority and bool(current)
        value = {
            "source": {"type": "MANUAL"},
            "created": audit_stamp(self._draft.now),
            **current,
            "type": finding.incident_type,
            **({"customType": finding.detector} if finding.incident_type == "CUSTOM" else {}),
            "entities": list(dict.fromkeys([finding.urn, *current.get("entities", ())])),
            "title": current.get("title", title) if has_their_title else title,
            "priority": current.get("priority", priority) if has_their_priority else priority,
            "status": status,
        }
        evidence = evidence_text(finding, self._draft.findings)
        if is_same and before.evidence and value == current and evidence == shown_evidence(current):
            return
        memory = self._memory[urn] = replace(
            memory,
            failing=True,
            evidence=finding.evidence_key,
            shown=shown,
            title=THEIR_TITLE if has_their_title else title,
            priority=THEIR_PRIORITY if has_their_priority else priority,
            openings=memory.openings + (opening or not memory.failing),
        )
        value["description"] = description(evidence, memory, current)
        self._write(urn, value, "open the incident" if opening else "update the incident", finding.cause)
        self._states[urn] = self._state(urn, value, is_new=opening)

    def _close(self, urn: str, closing: Closing) -> None:
        current = self._info(urn)
        self.impacts[urn] = ()
        if not current:
            return
        status, memory, value = current["status"], self._memory[urn], current
        verb, reason = "resolve" if closing.kind is Ending.RECOVERED else "close", closing.reason
        self._memory[urn] = replace(memory, failing=False)
        if status["state"] == ACTIVE or (memory.failing and not is_ended_by_us(status)):
            # A person's resolution stands. Its note joins the history when it gives way to an opening.
            notes = _persons_note(status) if status["state"] == ACTIVE else []
            self._memory[urn] = self._memory[urn].after([*notes, f"{moment(self._draft.now)}: {verb}d: {reason}"])
            summary = f"add to the incident's history: {reason}"
            if status["state"] == ACTIVE:
                value, summary = resolved(self._draft, current, reason, closing.kind), f"{verb} the incident: {reason}"
            if (evidence := shown_evidence(current)) is not None:
                value = {**value, "description": description(evidence, self._memory[urn], current)}
            self._write(urn, value, summary)
        self._states[urn] = self._state(urn, value, closing=closing)

    def _write(self, urn: str, value: Json, summary: str, cause: str = "") -> None:
        if value == self._info(urn):
            return
        needs = dict.fromkeys(each for key in (_target(value), cause) for each in self._baselines.get(key, ()))
        version = version_of(self._stored.get(urn), INFO)
        self._draft.put(urn, INFO, value, summary, name=value.get("title", ""), if_version=version, needs=list(needs))
        self._written.add(urn)

    def _state(self, urn: str, info: Json, **more: Any) -> IncidentState:
        was_open = self._info(urn).get("status", {}).get("state") == ACTIVE
        more.update(occurrence=self._memory[urn].openings, was_open=was_open)
        return IncidentState(urn, _target(info), info["type"], info["status"]["state"], info.get("title", ""), **more)


def resolved(draft: Draft, info: Json, reason: str, kind: Ending = Ending.OTHER) -> Json:
    """The incident, ended by us. DataHub has one state for that, so the message tells a recovery from the rest."""
    message = " ".join([f"{_ENDED_BY_US[kind is not Ending.RECOVERED]}{reason}", *_persons_note(info["status"])])
    return {**info, "status": {"state": RESOLVED, "message": message, "lastUpdated": audit_stamp(draft.now)}}


def is_ended_by_us(status: Json) -> bool:
    return status.get("state") != ACTIVE and status.get("message", "").startswith(_ENDED_BY_US)


def _persons_note(status: Json) -> list[str]:
    message = status.get("message", "")
    if not message or message == _OPENED_BY_US or message.startswith(_ENDED_BY_US):
        return []
    actor = status.get("lastUpdated", {}).get("actor", ACTOR)
    return [f"Note{'' if actor == ACTOR else ' by ' + actor.rpartition(':')[2]}: {message}"]


def _urgency(finding: Finding | None) -> tuple[int, int, str]:
    return (-finding.severity.rank, -len(finding.affected), finding.cause) if finding else (0, 0, "")


def _target(info: Json) -> str:
    return str(next(iter(info.get("entities", ())), ""))


def _why_gone(urn: str, entity: StoredEntity | None) -> Closing | None:
    if is_deleted(entity):
        return deletion_of(urn)
    return TABLE_RETIRED if aspect_of(entity, "deprecation").get("deprecated") else None
