"""Drafting descriptions for undocumented tables, and keeping them apart from people's words."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from custodian_dagster.catalog.own_entities import list_own
from custodian_dagster.catalog.protocol import Catalog, CatalogInfo
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.detection.run import Run
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Document, Findings
from custodian_dagster.model.labels import SOURCE
from custodian_dagster.model.passages import passages_of
from custodian_dagster.model.text import counted, markdown_text, shorten, some_of
from custodian_dagster.model.urns import entity_type
from custodian_dagster.model.writes import Action, Plan, Receipts
from custodian_dagster.narration.cache import AnswerCache
from custodian_dagster.narration.client import LlmClient, NoReply, Turn, Usage
from custodian_dagster.narration.findings import llm_client
from custodian_dagster.narration.loop import converse
from custodian_dagster.narration.replies import Prose, as_json, checked_prose, parse
from custodian_dagster.narration.templates import TableFacts, plain_description, table_facts
from custodian_dagster.narration.tools import Toolbox
from custodian_dagster.storage.lock import writer_lock
from custodian_dagster.writeback.apply import apply_plan, preview
from custodian_dagster.writeback.draft import Draft, aspect_of
from custodian_dagster.writeback.entries import DOCUMENTATION, entry_value
from custodian_dagster.writeback.pages import plan_documents
from custodian_dagster.writeback.plan import finish

FAMILY = "description"
TOOLS = ("get_notes", "get_columns", "get_sql")
_LAST_RELEASE_WITHOUT_DOCUMENTATION = (1, 5)
_TASK = (
    "Describe this table for a data catalogue in two or three sentences: what a row is, where it comes from and what "
    'it is used for. Do not guess. Answer with JSON only: {"text": "…"}.'
)


@dataclass(frozen=True, slots=True)
class Description:
    urn: str
    name: str
    text: str
    by_llm: str = ""

    @property
    def markdown(self) -> str:
        by = (
            f"with the language model {markdown_text(self.by_llm)}"
            if self.by_llm
            else "from its schema, SQL and lineage"
        )
        return f"**Draft by Custodian, {by}. No person has checked it.**\n\n{markdown_text(self.text)}"


@dataclass(frozen=True)
class Explained:
    rows: tuple[Description, ...]
    skipped: tuple[str, ...]
    """Why a table got no draft."""
    receipts: Receipts
    gaps: tuple[str, ...] = ()
    usage: Usage | None = None

    @property
    def headline(self) -> str:
        return f"Drafted {counted(len(self.rows), 'description')}."


def explain(run: Run, catalog: Catalog, names: Sequence[str], limit: int) -> Explained:
    """With no names: the undocumented tables in scope, those with no draft yet and the most consumers first."""
    estate = run.census()
    urns = [estate.resolve(name).urn for name in names] or sorted(run.in_scope(estate))
    tables = list(dict.fromkeys(map(estate.lineage.primary, urns)))
    if others := [urn for urn in tables if entity_type(urn) != "dataset"]:
        raise UsageError(f"{others[0]} is not a table. Only tables and views get drafted descriptions.")
    described = {urn for urn in tables if any(member.descriptions for member in estate.table(urn))}
    facts = {urn: table_facts(estate, urn) for urn in tables if urn not in described}
    drafted = _with_drafts(run, tables)
    wanted = [urn for urn in facts if not facts[urn].is_blank]
    skipped = [f"{estate.label(urn)} already has a description." for urn in tables if names and urn in described]
    if blank := [facts[urn].name for urn in facts if facts[urn].is_blank]:
        skipped.append(f"There is no schema, SQL or lineage to describe for {some_of(blank)}.")
    if not names:
        wanted.sort(key=lambda urn: (urn in drafted, -len(facts[urn].read_by)))
        if left := sum(urn not in drafted for urn in wanted[limit:]):
            skipped.append(f"The limit of {limit:,} leaves {counted(left, 'table')} for another run.")
        wanted = wanted[:limit]
    client, cache = llm_client(run), AnswerCache(run.state, "descriptions")
    rows = []
    for done, urn in enumerate(wanted):
        run.progress("Drafting descriptions", done, len(wanted))
        plain = Description(urn, facts[urn].name, plain_description(facts[urn]))
        rows.append(_by_llm(plain, facts[urn], estate, client, cache) if client else plain)
    cache.save()
    with writer_lock(run.settings):
        plan = _plan(run, estate, rows, sorted(described & drafted))
        receipts = apply_plan(plan, catalog, run.state, run.settings) if run.write else preview(plan)
    usage = client.usage if client else None
    return Explained(tuple(rows), tuple(skipped), receipts, tuple(estate.coverage.gaps), usage)


def _by_llm(
    plain: Description, facts: TableFacts, estate: Estate, client: LlmClient, cache: AnswerCache
) -> Description:
    lists = {"columns": facts.columns[:100], "reads": facts.reads[:20], "read_by": facts.read_by[:20]}
    parents = sorted(estate.lineage.producers(plain.urn))[:20]
    shown = as_json({**asdict(facts), **lists, "sql": shorten(facts.sql, 4000), "urns": [plain.urn, *parents]})
    assets = [member for urn in (plain.urn, *parents) for member in estate.table(urn)]
    passages = [passage for member in assets for passage in passages_of(member)]
    toolbox = Toolbox(TOOLS, estate, (member.urn for member in assets), passages)

    def accept(turn: Turn) -> dict[str, str]:
        text = checked_prose(parse(turn.content, Prose).text, f"{shown} {plain.text} {toolbox.shown}")
        return {"text": text, "model": turn.model}

    if answer := cache.get(plain.urn, shown):
        client.usage.cached += 1
    else:
        try:
            answer = converse(client, _TASK, shown, toolbox, Prose, accept)
        except NoReply:
            client.usage.templates += 1
            return plain
        cache.put(plain.urn, shown, answer)
    return replace(plain, text=answer["text"], by_llm=answer["model"])


def _takes_documentation(info: CatalogInfo) -> bool:
    """Whether datasets have the `documentation` aspect. A version that cannot be read is taken to be older."""
    release = re.match(r"v?(\d+)\.(\d+)", info.version or "")
    is_later = release and (int(release[1]), int(release[2])) > _LAST_RELEASE_WITHOUT_DOCUMENTATION
    return info.kind == "embedded" or bool(is_later)


def _page(row: Description, *, withdrawn: bool = False) -> Document:
    return Document(FAMILY, row.urn, f"Draft description: {row.name}", row.markdown, (row.urn,), withdrawn)


def _with_drafts(run: Run, tables: Sequence[str]) -> set[str]:
    found: set[str] = set()
    if tables and _takes_documentation(run.catalog.info()):
        stored = run.catalog.get(tables, [DOCUMENTATION])
        found = {urn for urn in stored if entry_value(DOCUMENTATION, aspect_of(stored[urn], DOCUMENTATION), SOURCE)}
    pages = set(list_own(run.catalog, "document", FAMILY).whole()) if run.records.in_catalog else set()
    return found | {urn for urn in tables if _page(Description(urn, "", "")).urn in pages}


def _plan(run: Run, estate: Estate, rows: Sequence[Description], superseded: Sequence[str]) -> Plan:
    """Where a person has since described a table, our draft comes off."""
    now = datetime.now(UTC)
    draft = Draft(run.catalog, RecordBook(run.catalog, run.state), Findings((), now), now, detector="explain")
    gone = [Description(urn, estate.label(urn), "") for urn in superseded]
    if _takes_documentation(run.catalog.info()):
        stored = draft.read((row.urn for row in (*rows, *gone)), [DOCUMENTATION])
        for row in (row for row in (*rows, *gone) if row.urn in stored):
            current = entry_value(DOCUMENTATION, aspect_of(stored[row.urn], DOCUMENTATION), SOURCE)
            if row.text and current != row.markdown:
                summary = f"{'update' if current else 'add'} the draft description"
                draft.add(row.urn, DOCUMENTATION, Action.ADD, summary, name=row.name, key=SOURCE, value=row.markdown)
            elif current and not row.text:
                draft.add(
                    row.urn, DOCUMENTATION, Action.REMOVE, "remove the draft description", name=row.name, key=SOURCE
                )
    # DataHub stores that aspect for a table, and shows it nowhere.
    plan_documents(draft, [_page(row, withdrawn=not row.text) for row in (*rows, *gone)])
    return finish(draft)
