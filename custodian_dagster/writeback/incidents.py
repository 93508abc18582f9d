"""Planning incidents: one for each cause, opened, updated, resolved and opened again under one urn."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import Json, StoredEntity
from custodian_dagster.model.closings import TABLE_DELETED, TABLE_RETIRED, Closing, Ending
from custodian_dagster.model.findings import Finding, Findings, Judgement, Record, Severity
from custodian_dagster.model.labels import ACTOR, own_prefix, own_urn
from custodian_dagster.model.text import markdown_text, moment, one_line, shorten, some_of
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import digest
from custodian_dagster.model.writes import IncidentState, Stage
from custodian_dagster.writeback.draft import Draft, aspect_of, is_removed, version_of
from custodian_dagster.writeback.entries import audit_stamp
from custodian_dagster.writeback.notes import with_notes
from custodian_dagster.writeback.pages import plan_records

INFO = "incidentInfo"
ACTIVE, RESOLVED = "ACTIVE", "RESOLVED"
_RECORD = "incident"
_ENDED_BY_US = ("Resolved by Custodian: ", "Closed by Custodian: ")
_OPENED_BY_US = "Raised by Custodian."
_PRIORITY = {Severity.CRITICAL: 0, Severity.WARNING: 2, Severity.INFO: 3}
_HISTORY_LINES = 30


@dataclass(frozen=True, slots=True)
class _Memory:
    """What we last knew and wrote, which tells people's changes from our own."""

    failing: bool = False
    evidence: str = ""
    shown: str = ""
    title: str = ""
    priority: int | None = None
    opened_on: str = ""
    history: Sequence[str] = ()


class IncidentPlanner:
    def __init__(self, draft: Draft, daily_limit: int) -> None:
        self._draft = draft
        ours = list_own(draft.catalog, "incident").whole()
        self._stored = {urn: entity for urn, entity in draft.read(ours, [INFO], stamps=True).items() if entity.aspects}
        self._memory = {urn: _Memory(**data) for urn, data in draft.records.all(_RECORD).items()}
        self._room = daily_limit - sum(memory.opened_on == day(draft.now) for memory in self._memory.values())
        self.impacts: dict[str, tuple[str, ...]] = {}
        """By incident, what should carry the impact tag. Incidents that were not judged are absent."""
        self.overflow: list[Finding] = []

    def plan(self, judgement: Judgement) -> None:
        prefix = own_prefix("incident", judgement.detector)
        wanted = {found.incident_urn: found for found in judgement.findings if found.incident_type and found.urn}
        known = {urn: self._info(urn) for urn in self._stored if urn.startswith(prefix)}
        targets = {urn: _target(info) for urn, info in known.items()}
        targets.update((urn, found.urn or "") for urn, found in wanted.items())
        watched = [urn for urn in targets if urn in wanted or self._is_open(urn)]
        entities = self._draft.read((targets[urn] for urn in watched), ["status", "deprecation"])
        causes = {own_urn("incident", judgement.detector, cause): cause for cause in judgement.closings}
        before, records = dict(self._memory), []
        for urn in sorted(watched, key=lambda urn: _urgency(wanted.get(urn))):
            target = targets[urn]
            if ended := _why_gone(entities.get(target)):
                self._close(urn, ended)
            elif urn in wanted:
                self._raise(urn, wanted[urn], judgement)
            elif closing := judgement.closing(target, causes.get(urn, "")):
                self._close(urn, closing)
            if self._memory.get(urn) != before.get(urn):
                title = f"Custodian record: incident on {self._draft.findings.name(target)}"
                records.append(Record(_RECORD, urn, asdict(self._memory[urn]), title))
        plan_records(self._draft, records, Stage.BOOKKEEPING)
        listed = {incident.urn for incident in self._draft.incidents}
        self._draft.incidents += [_state(urn, info) for urn, info in known.items() if urn not in listed]

    def _info(self, urn: str) -> Json:
        return aspect_of(self._stored.get(urn), INFO)

    def _is_open(self, urn: str) -> bool:
        return self._info(urn).get("status", {}).get("state") == ACTIVE or self._memory.get(urn, _Memory()).failing

    def _raise(self, urn: str, finding: Finding, judgement: Judgement) -> None:
        current, memory = self._info(urn), self._memory.get(urn)
        status = current.get("status", {})
        opening = status.get("state") != ACTIVE
        if current and opening and not status.get("message", "").startswith(_ENDED_BY_US):
            standing = memory or _Memory(failing=True, evidence=finding.evidence_key)
            if standing.failing and standing.evidence == finding.evidence_key:
                self._memory[urn], self.impacts[urn] = standing, ()
                return
        if opening and finding.snoozed_until:
            return
        memory = memory or _Memory()
        if opening:
            if self._room <= 0:
                self.overflow.append(finding)
                return
            self._room -= 1
            events = [*_persons_note(status), f"{moment(judgement.as_of)}: opened{' again' if current else ''}."]
            memory = replace(memory, opened_on=day(self._draft.now), history=_extended(memory.history, events))
            status = {"state": ACTIVE, "message": _OPENED_BY_US, "lastUpdated": audit_stamp(self._draft.now)}
        self.impacts[urn] = finding.impacted
        shown = digest(repr(replace(finding, snoozed_until=None)))
        if not opening and shown == memory.shown:
            return
        title, priority = shorten(one_line(finding.title), 250), _PRIORITY[finding.severity]
        text = _description(finding, self._draft.findings, memory.history)
        value = {
            "source": {"type": "MANUAL"},
            "created": audit_stamp(self._draft.now),
            **current,
            "type": finding.incident_type,
            **({"customType": finding.detector} if finding.incident_type == "CUSTOM" else {}),
            "entities": list(dict.fromkeys([finding.urn, *current.get("entities", ())])),
            "title": current.get("title", title) if memory.title not in ("", current.get("title")) else title,
            "priority": current.get("priority", priority)
            if memory.priority not in (None, current.get("priority"))
            else priority,
            "description": with_notes(text, current.get("description")),
            "status": status,
        }
        self._memory[urn] = replace(
            memory, failing=True, evidence=finding.evidence_key, shown=shown, title=title, priority=priority
        )
        if value != current:
            self._write(urn, value, "open the incident" if opening else "update the incident", is_new=opening)

    def _close(self, urn: str, closing: Closing) -> None:
        current = self._info(urn)
        self.impacts[urn] = ()
        if not current:
            return
        memory, events = self._memory.get(urn, _Memory()), []
        if current["status"]["state"] == ACTIVE:
            verb, reason = "resolve" if closing.kind is Ending.RECOVERED else "close", closing.reason
            events = [*_persons_note(current["status"]), f"{moment(self._draft.now)}: {verb}d: {reason}"]
            self._write(urn, resolved(self._draft, current, reason, closing.kind), f"{verb} the incident: {reason}")
        if memory.failing or events:
            self._memory[urn] = replace(memory, failing=False, history=_extended(memory.history, events))

    def _write(self, urn: str, value: Json, summary: str, *, is_new: bool = False) -> None:
        version = version_of(self._stored.get(urn), INFO)
        self._draft.put(urn, INFO, value, summary, name=value.get("title", ""), if_version=version)
        self._draft.incidents.append(replace(_state(urn, value), is_new=is_new))


def resolved(draft: Draft, info: Json, reason: str, kind: Ending = Ending.OTHER) -> Json:
    """The incident, ended by us. DataHub has one state for that, so the message tells a recovery from the rest."""
    message = " ".join([f"{_ENDED_BY_US[kind is not Ending.RECOVERED]}{reason}", *_persons_note(info["status"])])
    return {**info, "status": {"state": RESOLVED, "message": message, "lastUpdated": audit_stamp(draft.now)}}


def _persons_note(status: Json) -> list[str]:
    message = status.get("message", "")
    if not message or message == _OPENED_BY_US or message.startswith(_ENDED_BY_US):
        return []
    actor = status.get("lastUpdated", {}).get("actor", ACTOR)
    return [f"Note{'' if actor == ACTOR else ' by ' + actor.rpartition(':')[2]}: {message}"]


def _extended(history: Sequence[str], events: list[str]) -> list[str]:
    """Old events give way to new ones; people's notes never do."""
    lines = [*history, *events]
    return [line for line in lines[:-_HISTORY_LINES] if line.startswith("Note")] + lines[-_HISTORY_LINES:]


def _urgency(finding: Finding | None) -> tuple[int, int, str]:
    return (-finding.severity.rank, -len(finding.affected), finding.cause) if finding else (0, 0, "")


def _target(info: Json) -> str:
    return str(next(iter(info.get("entities", ())), ""))


def _why_gone(entity: StoredEntity | None) -> Closing | None:
    if entity is None or is_removed(entity):
        return TABLE_DELETED
    return TABLE_RETIRED if aspect_of(entity, "deprecation").get("deprecated") else None


def _state(urn: str, info: Json) -> IncidentState:
    return IncidentState(urn, _target(info), info["type"], info["status"]["state"], info.get("title", ""))


def _description(finding: Finding, findings: Findings, history: Sequence[str]) -> str:
    facts = list(finding.facts)
    if finding.affected:
        facts.append(("Affected", some_of([findings.name(urn) for urn in finding.affected], 25)))
    facts.append(("Owners", some_of([findings.name(urn) for urn in finding.owners], 10) or "none on record"))
    parts = ["\n".join(f"- **{markdown_text(label)}:** {markdown_text(text)}" for label, text in facts)]
    if finding.next_step:
        parts.append(f"**Next step:** {markdown_text(finding.next_step)}")
    if finding.narrative:
        parts.insert(0, f"**Summary, drafted by a model:** {markdown_text(finding.narrative)}")
    if history:
        parts.append("**History**\n\n" + "\n".join(f"- {markdown_text(event)}" for event in history))
    return "\n\n".join(parts)
