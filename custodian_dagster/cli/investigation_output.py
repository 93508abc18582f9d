"""An investigation as text or JSON."""

from dataclasses import asdict
from typing import Any

from custodian_dagster.cli.run_output import JSON_FORMAT, writes_json
from custodian_dagster.cli.terminal import heading, say, show_table
from custodian_dagster.investigation.filing import Filed
from custodian_dagster.investigation.post_mortem import checked_sentence, post_mortem, rivals, ruled_out, when
from custodian_dagster.model.investigation import Clue, Investigation
from custodian_dagster.model.text import some_of
from custodian_dagster.narration.client import Usage

_ROWS = 60


def usage_json(usage: Usage | None) -> dict[str, Any] | None:
    return {"tokens": usage.tokens, **asdict(usage)} if usage else None


def empty_json(target: str) -> dict[str, Any]:
    nothing: dict[str, Any] = {"blast_radius": [], "cause": None, "owners": [], "actions": [], "document": None}
    return {"format": JSON_FORMAT, "target": target, **nothing}


def investigation_json(filed: Filed) -> dict[str, Any]:
    found = filed.investigation
    document: dict[str, Any] = {
        **empty_json(filed.target),
        "summary": filed.headline,
        "closed": found is None and filed.receipts.written,
        "document": filed.document,
        "writes": writes_json(filed.receipts),
        "notices": list(filed.receipts.notices),
        "model": usage_json(filed.usage),
    }
    if found is None:
        return document
    return document | {
        "context": found.context,
        "narrative": found.narrative or None,
        "blast_radius": [
            {"urn": each.urn, "hops": each.hops, "name": each.name, "type": each.type} for each in found.blast_radius
        ],
        "cause": found.cause and _clue_json(found.cause),
        "symptoms": [{"detector": each.detector, "title": each.title, "urn": each.urn} for each in found.symptoms],
        "sql_diff": found.sql_diff,
        "model_lead": found.llm_lead and _clue_json(found.llm_lead),
        "suspects": [
            {
                "urn": each.urn,
                "hops": each.hops,
                "score": each.score,
                "ruled_out": each.ruled_out or None,
                "evidence": [_clue_json(clue) for clue in each.clues],
            }
            for each in found.suspects
        ],
        "also_fed": found.also_fed,
        "owners": list(found.owners),
        "unowned": found.unowned,
        "actions": found.actions,
        "timeline": [asdict(event) for event in found.timeline],
        "earlier": [asdict(each) for each in found.earlier],
        "checked": found.checked,
        "gaps": found.gaps,
        "post_mortem": post_mortem(found),
    }


def _clue_json(clue: Clue) -> dict[str, Any]:
    return {
        "urn": clue.urn,
        "quote": clue.quote,
        "kind": clue.kind,
        "place": clue.place,
        "shows": clue.statement,
        "at": clue.at,
        "by": "model" if clue.by_llm else "rules",
        "dismissed": clue.dismissed or None,
    }


def show_investigation(found: Investigation, called: str = "custodian") -> None:
    say(found.summary)
    if found.narrative:
        say(f"Drafted by a model: {found.narrative}")
    if found.cause:
        _show_clue("Root cause", found, found.cause)
    if found.sql_diff:
        heading("Its SQL has changed")
        for line in found.sql_diff:
            say(f"  {line}")
    _section("Symptoms", ["Detector", "Finding"], [[each.detector, each.title] for each in found.symptoms])
    if found.llm_lead:
        _show_clue("Another lead", found, found.llm_lead)
    _section(
        "Weaker evidence",
        ["Asset", "Shows", "Quote"],
        [[found.names[each.urn], each.clues[0].statement, each.clues[0].quote] for each in rivals(found)],
    )
    heading("Recommended actions")
    for number, action in enumerate(found.actions, 1):
        say(f"{number}. {action}".replace(": custodian investigate ", f": {called} investigate "))
    _section(
        "Blast radius",
        ["Hops", "Asset", "Owners"],
        [
            [each.hops, each.name, some_of([found.names[urn] for urn in each.owners], 3) or "none"]
            for each in found.blast_radius
            if not each.is_twin
        ],
    )
    _section("Ruled out", ["Asset", "Why"], ruled_out(found))
    _section("Timeline", ["When", "What"], [[when(event.at), event.text] for event in found.timeline])
    _section(
        "Earlier post-mortems",
        ["Title", "Pointed to", "Urn"],
        [[each.title, each.cause or "", each.urn] for each in found.earlier],
    )
    heading("Checked", checked_sentence(found))


def _show_clue(title: str, found: Investigation, clue: Clue) -> None:
    by = f" Proposed by the model {clue.by_llm}, and not confirmed." if clue.by_llm else ""
    heading(title, f"{found.names[clue.urn]}, from its {clue.place}.{by}")
    say(f"  “{clue.quote}”", "italic")


def _section(title: str, header: list[str], rows: list[list[object]]) -> None:
    if rows:
        heading(title)
        show_table(header, rows[:_ROWS], limit=None)
    if len(rows) > _ROWS:
        say(f"… and {len(rows) - _ROWS:,} more, in --json.", "dim")
