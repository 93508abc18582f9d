"""A language model's reading of the same evidence. It can add a lead and prose, and never overrules the rules."""

from collections.abc import Sequence

from custodian_dagster.investigation.evidence import Evidence
from custodian_dagster.investigation.rules.notes.signs import TO_AN_LLM
from custodian_dagster.model.investigation import Clue, Impacted, Kind, Suspect
from custodian_dagster.model.passages import Passage, find_quote
from custodian_dagster.model.text import shorten
from custodian_dagster.narration.cache import Answer, AnswerCache
from custodian_dagster.narration.client import LlmClient, NoReply, Turn
from custodian_dagster.narration.loop import converse
from custodian_dagster.narration.replies import BadReply, Diagnosis, ProposedCause, as_json, checked_prose, parse
from custodian_dagster.narration.tools import Toolbox

TOOLS = ("get_notes", "search_notes", "get_lineage", "get_columns", "get_sql")
_SUSPECTS_SHOWN = 25
_TASK = (
    "Someone reports a fault in the target. Rules have ranked it and the assets upstream by the evidence on record. "
    "Look further if that helps. Being upstream is no evidence, and nor is an ordinary description. Then sum up the "
    "evidence in three sentences, and give the urn of the asset at fault with a line copied exactly from its notes. "
    'Answer with JSON only: {"summary": "…", "cause": {"urn": "…", "quote": "…"}}, with "cause": null if no note '
    "explains the fault."
)


def second_opinion(
    evidence: Evidence,
    target: str,
    context: str,
    suspects: Sequence[Suspect],
    radius: Sequence[Impacted],
    client: LlmClient,
) -> tuple[str, Clue | None] | None:
    """Its summary and its cause, or None if it gave no valid answer."""
    estate = evidence.estate
    facts = as_json(
        {
            "target": estate.label(target),
            "symptom": context,
            "suspects": [_shown(evidence, suspect) for suspect in suspects[:_SUSPECTS_SHOWN]],
            "suspects_in_all": len(suspects),
            "assets_downstream": sum(not each.is_twin for each in radius),
        }
    )
    toolbox = Toolbox(TOOLS, estate, evidence.hops, evidence.passages)

    def accept(turn: Turn) -> Answer:
        reply = parse(turn.content, Diagnosis)
        answer = {"model": turn.model, "summary": checked_prose(reply.summary, f"{facts}\n{toolbox.shown}")}
        if reply.cause is None:
            return answer
        found = _quoted(evidence, reply.cause, suspects)
        return answer | {"urn": found.urn, "place": found.place, "quote": found.text}

    cache = AnswerCache(evidence.run.state, "investigations")
    key = [facts, [(each.urn, each.place, each.text) for each in evidence.passages]]
    if answer := cache.get(target, key):
        client.usage.cached += 1
    else:
        evidence.run.progress("Asking the language model", 0, None)
        try:
            answer = converse(client, _TASK, facts, toolbox, Diagnosis, accept)
        except NoReply:
            client.usage.templates += 1
            return None
        cache.put(target, key, answer)
        cache.save()
    if "quote" not in answer:
        return answer["summary"], None
    statement = f"it reads a line of its {answer['place']} as the cause, which no rule confirms"
    clue = Clue(answer["urn"], Kind.NOTE, answer["place"], answer["quote"], statement, 0, by_llm=answer["model"])
    return answer["summary"], clue


def _shown(evidence: Evidence, suspect: Suspect) -> dict[str, object]:
    """A quote goes along only if it is among the passages, which hold nothing from the warehouse."""
    clues = [
        {"shows": clue.statement}
        | ({"quote": shorten(clue.quote, 500)} if any(clue.quote in each.text for each in evidence.passages) else {})
        for clue in suspect.clues[:3]
        if not clue.dismissed
    ]
    return {"urn": suspect.urn, "hops": suspect.hops, "evidence": clues, "ruled_out": suspect.ruled_out or False}


def _quoted(evidence: Evidence, cause: ProposedCause, suspects: Sequence[Suspect]) -> Passage:
    table = evidence.estate.lineage.siblings(cause.urn)
    passages = [each for each in evidence.passages if each.urn in table]
    if (found := find_quote(cause.quote, passages)) is None:
        raise BadReply("was rejected: its quote is not on record for that asset")
    if any(found.text in each.text and TO_AN_LLM.search(each.text.lower()) for each in passages):
        raise BadReply("was rejected: it quotes a text that gives orders to a language model")
    dismissed = (clue for suspect in suspects if suspect.urn in table for clue in suspect.clues if clue.dismissed)
    if clue := next((clue for clue in dismissed if found.text in clue.quote or clue.quote in found.text), None):
        raise BadReply(f"was rejected: the line that it quotes does not count, as {clue.dismissed}")
    return found
