"""One investigation: gather the evidence, rank it, and put together what a post-mortem says. It writes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from custodian_dagster.catalog.documents import page_of
from custodian_dagster.catalog.protocol import CatalogError, CatalogUnreachable
from custodian_dagster.detection.run import Run
from custodian_dagster.investigation.actions import recommend
from custodian_dagster.investigation.casebook import Case, Casebook
from custodian_dagster.investigation.changes import read_changes
from custodian_dagster.investigation.evidence import RUN, Evidence
from custodian_dagster.investigation.rules.notes.reading import is_post_mortem
from custodian_dagster.investigation.rules.root_cause import rank_suspects
from custodian_dagster.investigation.second_opinion import second_opinion
from custodian_dagster.investigation.signals import read_assertions, read_incidents_and_measurements, read_runs
from custodian_dagster.investigation.symptoms import add_roots, read_symptoms
from custodian_dagster.investigation.writings import read_deprecations, read_descriptions, read_documents, read_page
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.errors import UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.investigation import Clue, EarlierPostMortem, Event, Impacted, Investigation, Suspect
from custodian_dagster.model.text import counted, one_line, shorten
from custodian_dagster.model.urns import entity_type
from custodian_dagster.narration.client import LlmClient
from custodian_dagster.render.commands import shared_program
from custodian_dagster.storage.files import StorageError
from custodian_dagster.writeback.notes import without_notes

_SOURCES = {
    "open faults": add_roots,
    "descriptions": read_descriptions,
    "documents": read_documents,
    "incidents and measurements": read_incidents_and_measurements,
    "symptoms": read_symptoms,
    "assertions": read_assertions,
    "job runs": read_runs,
    "deprecations": read_deprecations,
    "changes": read_changes,
}
_NOUNS = {
    "dataset": "table",
    "dataJob": "job",
    "chart": "chart",
    "dashboard": "dashboard",
    "mlFeature": "feature",
    "mlPrimaryKey": "feature",
    "mlModel": "ML model",
    "mlModelGroup": "ML model group",
}
_LONGEST_CONTEXT = 2000


def find_target(estate: Estate, name: str) -> Entity:
    """A table, or else a dashboard, chart, job or ML model of that name."""
    if not name.strip():
        raise UsageError("Name the table, dashboard or ML model to investigate.")
    if not estate.rows:
        raise UsageError(f"There is nothing to investigate: {'; '.join(estate.coverage.gaps)}.")
    kinds = tuple(_NOUNS)
    folded = name.strip().casefold()
    is_table = any(f".{table.name.casefold()}".endswith(f".{folded.rpartition(':')[2]}") for table in estate.datasets)
    return estate.resolve(name, ("dataset",) if is_table else kinds)


def investigate(
    estate: Estate, run: Run, target: str, context: str = "", client: LlmClient | None = None
) -> tuple[Investigation, Case]:
    """With no context, that of the open investigation stays."""
    lineage, book = estate.lineage, Casebook(run.records)
    case = book.current(lineage.siblings(target), run.now)
    context = shorten(one_line(context), _LONGEST_CONTEXT) or case.context
    evidence = _gather(estate, run, target)
    earlier = [
        each
        for each in book.all
        if each.opened_at < case.opened_at and not evidence.hops.keys().isdisjoint((each.target, each.cause))
    ]
    cited = _cite(evidence, earlier, case)
    blamed = {each.cause for each in earlier if each.cause}
    suspects = rank_suspects(
        lineage, target, evidence.hops, evidence.clues, evidence.all_clears, context, blamed, evidence.findings
    )
    cause = None if suspects[0].ruled_out else suspects[0].clues[0]
    case = replace(case, context=context, cause=lineage.primary(cause.urn) if cause else None)
    radius = _blast_radius(estate, target)
    opinion = second_opinion(evidence, target, context, suspects, radius, client) if client else None
    narrative, proposed = opinion or ("", None)
    is_another = cause and proposed and lineage.primary(proposed.urn) != lineage.primary(cause.urn)
    cause = cause or proposed
    involved = [*([cause.urn] if cause else []), target, *(each.urn for each in radius)]
    owners, unowned = _owners(estate, involved)
    owner_names = dict(zip(owners, run.owner_names.of([*owners]), strict=True))
    also_fed = _tables(estate, lineage.downstream(cause.urn).keys() - {*involved, *evidence.hops}) if cause else []
    investigation = Investigation(
        target=target,
        context=context,
        opened_at=case.opened_at,
        names={urn: estate.label(urn) for urn in (*evidence.hops, *involved, *also_fed, *unowned)} | owner_names,
        summary=_summary(estate, target, cause, evidence, radius),
        cause=cause,
        suspects=tuple(suspects),
        blast_radius=tuple(radius),
        also_fed=tuple(sorted(also_fed)),
        owners=owners,
        unowned=tuple(unowned),
        actions=tuple(
            recommend(estate, target, cause, list(owner_names.values()), unowned, shared_program(run.settings))
        ),
        timeline=_timeline(evidence, suspects, case),
        earlier=tuple(cited),
        checked=tuple(evidence.checked),
        gaps=tuple(evidence.gaps),
        narrative=narrative,
        llm_lead=proposed if is_another else None,
        symptoms=tuple(each for each in evidence.symptoms if cause and each.root in lineage.siblings(cause.urn)),
        sql_diff=evidence.sql_changes.get(lineage.primary(cause.urn), ()) if cause else (),
    )
    return investigation, case


def _gather(estate: Estate, run: Run, target: str) -> Evidence:
    upstream = {urn: hops for urn, hops in estate.lineage.upstream(target).items() if entity_type(urn) != RUN}
    evidence = Evidence(estate, run, dict.fromkeys(estate.lineage.siblings(target), 0) | upstream)
    evidence.gaps += estate.coverage.gaps
    for done, (name, read) in enumerate(_SOURCES.items()):
        run.progress("Gathering evidence", done, len(_SOURCES))
        try:
            read(evidence)
        except CatalogUnreachable:
            raise
        except (CatalogError, StorageError) as error:
            evidence.gaps.append(f"The {name} could not be read. {error}")
    return evidence


def _cite(evidence: Evidence, earlier: Sequence[Case], case: Case) -> list[EarlierPostMortem]:
    """Our own text is never evidence, or a cause would outlive its proof. What people added under it is."""
    cited = [EarlierPostMortem(p.urn, p.title, p.written_at) for p in evidence.pages if is_post_mortem(p.title)]
    if not evidence.run.records.in_catalog:
        return cited
    stored = evidence.run.catalog.get([each.document for each in (*earlier, case)], ["documentInfo", "status"])
    for each in (*earlier, case):
        if not (page := page_of(stored[each.document]) if each.document in stored else None):
            continue
        if each is not case:
            cause = each.cause and evidence.estate.label(each.cause)
            cited.append(EarlierPostMortem(page.urn, page.title, each.opened_at, cause))
        added = page.text[len(without_notes(page.text)) :].partition("are kept.")[2]
        if added.strip() and each.closed_at is None:
            assets = (*evidence.hops,) if each is case else page.assets
            read_page(evidence, replace(page, title="notes under a post-mortem", text=added, assets=assets), named=True)
    return cited


def _blast_radius(estate: Estate, target: str) -> list[Impacted]:
    """Job runs carry lineage, but nobody owns or uses one."""
    rows = [
        Impacted(urn, hops, estate.label(urn), _noun(urn), estate.owners(urn), estate.lineage.primary(urn) != urn)
        for urn, hops in estate.lineage.downstream(target).items()
        if entity_type(urn) != RUN
    ]
    return sorted(rows, key=lambda row: (row.hops, row.type, row.name, row.urn))


def _noun(urn: str) -> str:
    return _NOUNS.get(entity_type(urn), entity_type(urn))


def _tables(estate: Estate, urns: Iterable[str]) -> list[str]:
    return list({estate.lineage.primary(urn): None for urn in urns if entity_type(urn) != RUN})


def _owners(estate: Estate, urns: Sequence[str]) -> tuple[dict[str, tuple[str, ...]], list[str]]:
    owned, unowned = defaultdict(list), []
    for table in _tables(estate, urns):
        for owner in estate.owners(table):
            owned[owner].append(table)
        if not estate.owners(table):
            unowned.append(table)
    return {owner: tuple(tables) for owner, tables in owned.items()}, unowned


def _summary(estate: Estate, target: str, cause: Clue | None, evidence: Evidence, radius: Sequence[Impacted]) -> str:
    if cause is None:
        upstream = len(_tables(estate, evidence.hops)) - 1
        where = (
            f"{estate.label(target)} or the {counted(upstream, 'asset')} upstream" if upstream else estate.label(target)
        )
        finding = f"The cause is undetermined: nothing on record for {where} explains a fault."
    else:
        hops = evidence.hops[cause.urn]
        where = f"{counted(hops, 'hop')} upstream of {estate.label(target)}" if hops else "itself"
        lead = "The rules found no cause. A language model suggests" if cause.by_llm else "The evidence points to"
        finding = f"{lead} {estate.label(cause.urn)}{',' if hops else ''} {where}: {cause.statement}."
    kinds = Counter(each.type for each in radius if not each.is_twin)
    listed = ", ".join(counted(count, noun) for noun, count in kinds.most_common())
    reach = f"The blast radius is {listed}." if radius else "Lineage shows nothing downstream."
    return " ".join([finding, reach, *(["Part of the catalogue could not be read."] if evidence.gaps else [])])


def _timeline(evidence: Evidence, suspects: Sequence[Suspect], case: Case) -> tuple[Event, ...]:
    events = [
        Event(clue.at, f"{evidence.estate.label(clue.urn)}: {clue.statement}")
        for suspect in suspects
        for clue in suspect.clues
        if clue.at and not clue.dismissed
    ]
    events += [*evidence.events, Event(case.opened_at, "This investigation was opened")]
    return tuple(sorted(set(events), key=lambda event: (event.at, event.text)))
