"""Adding a language model's prose to a run's findings."""

from collections.abc import Sequence
from dataclasses import replace

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import all_detectors, kind_of
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Findings
from custodian_dagster.model.text import shorten
from custodian_dagster.narration.cache import AnswerCache
from custodian_dagster.narration.cautions import find_cautions
from custodian_dagster.narration.client import LlmClient, NoReply, Turn
from custodian_dagster.narration.replies import GROUND_RULES, Prose, as_json, checked_prose, parse
from custodian_dagster.writeback.watermarks import why_behind

_AFFECTED_SHOWN = 10
_ANSWER = ' Answer with JSON only: {"text": "…"}.'
_INCIDENT = "In two or three sentences, tell this table's owner what is wrong and what depends on it."
_METRIC = "In two or three sentences, tell an analyst how this SQL differs from the agreed metric, and why it matters."


def llm_client(run: Run) -> LlmClient | None:
    """None when no language model is set, or this run may not use it."""
    return LlmClient(run.settings.llm) if run.use_llm and run.settings.llm.model else None


def narrate(findings: Findings, estate: Estate, run: Run) -> Findings:
    """Changes nothing but `Finding.narrative` and the notices.

    With the language model off or failing, a finding keeps the prose that it was given before, so it is not rewritten.
    """
    client = llm_client(run)
    prose = _draft_all(findings, run, client)
    staged = [found.urn for found in findings.rows if kind_of(found) == "proposal" and found.urn]
    cautions = find_cautions(staged, estate, run, client) if staged else {}

    def told(found: Finding) -> Finding:
        text = cautions.get(found.urn or "") if kind_of(found) == "proposal" else prose.get(found.incident_urn)
        return replace(found, narrative=str(text)) if text else found

    judgements = [replace(each, findings=tuple(map(told, each.findings))) for each in findings.judgements]
    if client and judgements:
        judgements[-1] = replace(judgements[-1], notices=(*judgements[-1].notices, str(client.usage)))
    return replace(findings, judgements=tuple(judgements))


def _draft_all(findings: Findings, run: Run, client: LlmClient | None) -> dict[str, str]:
    """The most severe come first, in case the budget runs out."""
    wanted = [
        found for found in findings.rows if found.incident_type or (kind_of(found) == "dispute" and _shareable(found))
    ]
    if not wanted:
        return {}
    cache, prose = AnswerCache(run.state, "findings"), {}
    for done, found in enumerate(wanted):
        facts = _facts(found, findings)
        answer = cache.get(found.incident_urn, facts)
        if client and answer:
            client.usage.cached += 1
        elif client and not found.snoozed_until and _is_current(found, findings, run):
            run.progress("Drafting with the language model", done, len(wanted))
            try:
                answer = {"text": _draft(_INCIDENT if found.incident_type else _METRIC, facts, client)}
                cache.put(found.incident_urn, facts, answer)
            except NoReply:
                client.usage.templates += 1
        if answer:
            prose[found.incident_urn] = answer["text"]
    cache.save()
    return prose


def _is_current(found: Finding, findings: Findings, run: Run) -> bool:
    """A backfill is never written, and its prose would push that of the open incident out of the cache."""
    judgement = next(each for each in findings.judgements if found in each.findings)
    return why_behind(run.state, judgement.detector, judgement.as_of, run.now) is None


def _shareable(found: Finding) -> Sequence[tuple[str, str]]:
    return all_detectors()[found.detector].facts_for_llm(found)


def _facts(found: Finding, findings: Findings) -> str:
    return as_json(
        {
            "kind": found.detector,
            "finding": found.title,
            "facts": [f"{label}: {shorten(text, 600)}" for label, text in _shareable(found)],
            "affected": [findings.name(urn) for urn in found.affected[:_AFFECTED_SHOWN]],
            "affected_in_all": len(found.affected),
        }
    )


def _draft(task: str, facts: str, client: LlmClient) -> str:
    def accept(turn: Turn) -> str:
        return checked_prose(parse(turn.content, Prose).text, facts)

    messages = [{"role": "system", "content": GROUND_RULES + task + _ANSWER}, {"role": "user", "content": facts}]
    return client.ask(messages, accept, shape=Prose)
