"""Reading what people wrote on a staged table for a reason to keep it."""

from collections.abc import Sequence
from dataclasses import dataclass

from custodian_dagster.catalog.documents import documents_about
from custodian_dagster.detection.run import Run
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.passages import Passage, find_quote, passages_of
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.narration.cache import Answer, AnswerCache
from custodian_dagster.narration.client import LlmClient, NoReply, Turn
from custodian_dagster.narration.replies import GROUND_RULES, BadReply, Quote, as_json, parse
from custodian_dagster.storage.state import StateStore

_TASK = "cautions"
_LONGEST_PASSAGE = 1500
_LONGEST_PROMPT = 9000
_ASK = GROUND_RULES + (
    "This table looks unused, and a person will decide whether to retire it. If one of its notes gives a reason to "
    "keep it (audits, law, a contract, recovery, a rare or planned use), copy that sentence exactly. "
    'Answer with JSON only: {"quote": "the sentence"}, or {"quote": null} if there is none.'
)


@dataclass(frozen=True, slots=True)
class Caution:
    quote: str
    place: str

    def __str__(self) -> str:
        return f"A language model points to its {self.place}: “{shorten(one_line(self.quote), 500)}”"


def cached_caution(state: StateStore, urn: str) -> Caution | None:
    """What a language model last found on a staged table, under the urn of any sibling. It makes no call."""
    return _caution(AnswerCache(state, _TASK).latest(urn))


def find_cautions(tables: Sequence[str], estate: Estate, run: Run, client: LlmClient | None) -> dict[str, Caution]:
    """With no client, those found earlier."""
    cache = AnswerCache(run.state, _TASK)
    if client and tables:
        pages, _ = documents_about(run.catalog, {member.urn for table in tables for member in estate.table(table)})
        for table in tables:
            members = estate.lineage.siblings(table)
            passages = [passage for member in estate.table(table) for passage in passages_of(member)]
            passages += [page.passage(table) for page in pages if not set(members).isdisjoint(page.assets)]
            evidence = [(passage.place, passage.text) for passage in passages]
            answer = cache.get(table, evidence)
            if answer is not None:
                client.usage.cached += bool(passages)
            else:
                try:
                    answer = _read_for_intent(estate.label(table), passages, client) if passages else {}
                except NoReply:
                    client.usage.templates += 1
                    continue
            for member in members:
                cache.put(member, evidence, answer)
        cache.save()
    return {table: caution for table in tables if (caution := _caution(cache.latest(table)))}


def _caution(answer: Answer | None) -> Caution | None:
    return Caution(answer["quote"], answer["place"]) if answer else None


def _read_for_intent(name: str, passages: list[Passage], client: LlmClient) -> Answer:
    def accept(turn: Turn) -> Answer:
        quote = parse(turn.content, Quote).quote
        if not quote:
            return {}
        if (found := find_quote(quote, passages)) is None:
            raise BadReply("held a quote that is not in the catalogue")
        return {"quote": found.text, "place": found.place}

    notes, room = [], _LONGEST_PROMPT
    for passage in sorted(passages, key=lambda passage: "column" in passage.place):
        text = shorten(passage.text, _LONGEST_PASSAGE)
        if (room := room - len(text) - len(passage.place)) < 0:
            break
        notes.append({"place": passage.place, "text": text})
    facts = as_json({"table": name, "notes": notes})
    return client.ask([{"role": "system", "content": _ASK}, {"role": "user", "content": facts}], accept, shape=Quote)
