"""Evidence in what people wrote: descriptions, column descriptions, documents and deprecation notes."""

import re
from collections.abc import Iterable, Sequence

from custodian_dagster.catalog.documents import documents_about
from custodian_dagster.investigation.evidence import Evidence
from custodian_dagster.investigation.rules.notes.reading import Note, first_line, read_notes
from custodian_dagster.model.entity import Deprecation, Entity
from custodian_dagster.model.investigation import Clue, Kind, Topic
from custodian_dagster.model.passages import Page, Passage, passages_of
from custodian_dagster.model.text import counted
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import urn_parts

_DEPRECATED, _DEPRECATED_WITH_FAULT, _NOT_YET_REMOVED = 45, 65, 30
_STATEMENTS = {
    Topic.UNADAPTED: "what loads it was not adapted to a change",
    Topic.ACCESS: "its load has lost access",
    Topic.PAUSED: "its load is switched off",
    Topic.HALTED: "its data has stopped or its load fails",
    Topic.MISSING: "data is missing",
    Topic.DUPLICATES: "data is duplicated",
    Topic.WRONG: "its data is wrong",
    Topic.CHANGED: "it was changed",
}


def read_descriptions(evidence: Evidence) -> None:
    passages = [passage for asset in evidence.assets for passage in passages_of(asset)]
    passages += _pipeline_descriptions(evidence)
    for passage in passages:
        evidence.clues += [_clue(passage, note) for note in notes_in(evidence, passage)]
    evidence.passages += passages
    evidence.checked.append(f"{counted(len(passages), 'description')} of assets and columns")


def _pipeline_descriptions(evidence: Evidence) -> Iterable[Passage]:
    """Each pipeline's, under the first of its jobs."""
    jobs = [asset.urn for asset in evidence.assets if asset.type == "dataJob"]
    flows = {urn_parts(job)[0]: job for job in jobs}
    stored = evidence.run.catalog.get(list(flows), ["editableDataFlowProperties", "dataFlowInfo"]) if flows else {}
    for urn, flow in sorted(stored.items()):
        for _, aspect in sorted(flow.aspects.items()):
            if text := aspect.get("description"):
                yield Passage(flows[urn], "pipeline's description", text)


def read_documents(evidence: Evidence) -> None:
    evidence.pages, problem = documents_about(evidence.run.catalog, evidence.hops.keys())
    if problem:
        evidence.gaps.append(problem)
    for page in evidence.pages:
        read_page(evidence, page)
    evidence.checked.append(counted(len(evidence.pages), "document"))


def read_page(evidence: Evidence, page: Page, *, named: bool = False) -> None:
    """With `named`, a line counts only against an asset that it names."""
    if not named:
        evidence.passages += [page.passage(urn) for urn in page.assets if urn in evidence.hops]
    for note in notes_in(evidence, page.passage(""), page.title):
        subject = _subject(evidence, page, note.quote)
        if subject and (not named or _names(note.quote, evidence.estate.name(subject))):
            evidence.clues.append(_clue(page.passage(subject), note))


def _subject(evidence: Evidence, page: Page, line: str) -> str | None:
    """Which of a document's assets a line is about: one that it names, else its title, else the furthest upstream."""
    about: Sequence[str] = page.assets
    for text in (line, page.title):
        if named := [urn for urn in page.assets if _names(text, evidence.estate.name(urn))]:
            # A title that names only the victim still speaks of what is upstream of it.
            is_victim = all(evidence.hops.get(urn) == 0 for urn in named) and text is not line
            about = page.assets if is_victim else named
            break
    return max((urn for urn in about if urn in evidence.hops), key=evidence.hops.__getitem__, default=None)


def _names(text: str, name: str) -> bool:
    """By its last part. A schema or database before that must fit too: `raw.orders` is not `staging.orders`."""
    *containers, last = re.split(r"[./]", name.casefold())
    plain = re.sub(r'["`\[\]\\]', "", text.casefold())
    for mention in re.finditer(rf"(?<!\w)(?:(\w+)\.)?{re.escape(last)}(?!\w)", plain) if last else ():
        if not (mention[1] and containers) or mention[1] in re.findall(r"\w+", " ".join(containers)):
            return True
    return False


def read_deprecations(evidence: Evidence) -> None:
    for asset in evidence.assets:
        if asset.deprecation:
            evidence.clues.append(_deprecation_clue(evidence, asset, asset.deprecation))
    evidence.checked.append("deprecations")


def _deprecation_clue(evidence: Evidence, asset: Entity, deprecation: Deprecation) -> Clue:
    passage = Passage(asset.urn, "deprecation note", deprecation.note)
    evidence.passages.append(passage)
    fault = next((note for note in notes_in(evidence, passage) if not note.dismissed), None)
    removal = deprecation.removal_at
    is_ahead = removal is not None and removal > evidence.run.now
    statement = "it is deprecated and still in use" + (f", with removal set for {day(removal)}" if removal else "")
    quote = fault.quote if fault else first_line(deprecation.note)
    return Clue(
        asset.urn,
        Kind.DEPRECATION,
        passage.place if quote else "name",
        quote or asset.name,
        statement,
        _DEPRECATED_WITH_FAULT if fault else _NOT_YET_REMOVED if is_ahead else _DEPRECATED,
        at=fault.at if fault and fault.at else None if is_ahead else removal,
        topics=fault.topics if fault else (),
    )


def notes_in(evidence: Evidence, passage: Passage, title: str = "") -> Sequence[Note]:
    run = evidence.run
    window = run.settings.investigation.window
    return read_notes(passage.text, run.now, window, title=title, written_at=passage.written_at)


def _clue(passage: Passage, note: Note) -> Clue:
    statement = (
        f"its {passage.place} says that {next(text for topic, text in _STATEMENTS.items() if topic in note.topics)}"
    )
    at = note.at or passage.written_at
    return Clue(
        passage.urn,
        Kind.NOTE,
        passage.place,
        note.quote,
        statement,
        note.weight,
        at,
        note.topics,
        False,
        note.dismissed,
    )
