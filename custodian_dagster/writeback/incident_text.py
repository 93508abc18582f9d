"""An incident's description, whose last line repeats what its record says.

The record is a second write, which can fail. The line is part of the incident, so it is never out of step with it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.model.findings import Finding, Findings
from custodian_dagster.model.text import markdown_text, some_of
from custodian_dagster.model.urns import digest
from custodian_dagster.writeback.notes import with_notes, without_notes

THEIR_TITLE, THEIR_PRIORITY = "(a person's)", 9
"""In place of our own, once a person has set theirs."""
KEY_LENGTH = 8
_HISTORY = "\n\n**History**\n\n"
_HISTORY_LINES = 30
_SEAL = re.compile(r"^Tracking code: (\d{1,9})/(open|over)/([\d-]*)/(\w*)/(\d?)/(\w*)/(\w*)\s*\Z", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Memory:
    """What we last knew and wrote, which tells people's changes from our own."""

    failing: bool = False
    evidence: str = ""
    shown: str = ""
    title: str = ""
    priority: int | None = None
    opened_on: str = ""
    history: Sequence[str] = ()
    openings: int = 0

    @property
    def seal(self) -> str:
        state, priority = "open" if self.failing else "over", "" if self.priority is None else self.priority
        keys = f"{_key(self.title)}/{priority}/{self.evidence[:KEY_LENGTH]}/{self.shown[:KEY_LENGTH]}"
        return f"Tracking code: {self.openings}/{state}/{self.opened_on}/{keys}"

    def after(self, events: Sequence[str]) -> "Memory":
        """Old events give way to new ones; people's notes never do."""
        lines = [*self.history, *events]
        notes = [line for line in lines[:-_HISTORY_LINES] if line.startswith("Note")]
        return replace(self, history=notes + lines[-_HISTORY_LINES:])


def recall(record: Memory | None, info: Json) -> Memory | None:
    """The record, unless the incident was written after it."""
    text = without_notes(info.get("description", ""))
    if not (found := _SEAL.search(text)) or (record and record.seal == found.group().strip()):
        return record
    openings, state, opened_on, title_key, priority, evidence, shown = found.groups()
    if record and (record.openings, not record.failing) > (int(openings), state == "over"):
        return record
    title = info.get("title", "") if _key(info.get("title", "")) == title_key else THEIR_TITLE
    listed = text[: found.start()].partition(_HISTORY)[2].splitlines()
    history = [re.sub(r"\\(.)", r"\1", line[2:]) for line in listed if line.startswith(("- ", "* "))]
    return Memory(
        state == "open",
        evidence,
        shown,
        title,
        int(priority) if priority else None,
        opened_on,
        history or (record.history if record else ()),
        int(openings),
    )


def evidence_text(finding: Finding, findings: Findings) -> str:
    facts = list(finding.facts)
    if finding.affected:
        facts.append(("Affected", some_of([findings.name(urn) for urn in finding.affected], 25)))
    facts.append(("Owners", some_of([findings.name(urn) for urn in finding.owners], 10) or "none on record"))
    parts = ["\n".join(f"- **{markdown_text(label)}:** {markdown_text(text)}" for label, text in facts)]
    if finding.next_step:
        parts.append(f"**Next step:** {markdown_text(finding.next_step)}")
    if finding.narrative:
        parts.insert(0, f"**Summary, drafted by a model:** {markdown_text(finding.narrative)}")
    return "\n\n".join(parts)


def shown_evidence(info: Json) -> str | None:
    """The part of a description that `evidence_text` gave. None if a person has replaced the whole."""
    text = without_notes(description := info.get("description", ""))
    return _SEAL.sub("", text).partition(_HISTORY)[0].rstrip() if text != description else None


def description(evidence: str, memory: Memory, info: Json) -> str:
    history = _HISTORY + "\n".join(f"- {markdown_text(event)}" for event in memory.history) if memory.history else ""
    return with_notes(f"{evidence}{history}\n\n{memory.seal}", info.get("description"))


def _key(title: str) -> str:
    return digest(title)[:KEY_LENGTH]
