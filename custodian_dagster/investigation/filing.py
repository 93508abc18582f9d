"""Leaving an investigation in the catalogue, and closing it."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from custodian_dagster.catalog.documents import page_of
from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.catalog.records import RecordBook
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detection.looking_up import look_up_with_lineage
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.registry import ownership
from custodian_dagster.investigation.casebook import FAMILY, Case, Casebook
from custodian_dagster.investigation.inquiry import find_target, investigate
from custodian_dagster.investigation.post_mortem import OPEN, post_mortem, title_of
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Document, Judgement
from custodian_dagster.model.investigation import Investigation
from custodian_dagster.model.text import moment, some_of
from custodian_dagster.model.writes import Outcome, Receipts
from custodian_dagster.narration.client import Usage
from custodian_dagster.narration.findings import llm_client
from custodian_dagster.storage.lock import writer_lock
from custodian_dagster.writeback.apply import preview, write_findings
from custodian_dagster.writeback.impacts import RECORD as IMPACT_RECORD
from custodian_dagster.writeback.notes import without_notes
from custodian_dagster.writeback.plan import plan_writes

DETECTOR = "investigate"


@dataclass(frozen=True)
class Filed:
    target: str
    headline: str
    receipts: Receipts
    document: str | None = None
    """The post-mortem's urn, once it is in the catalogue."""
    investigation: Investigation | None = None
    """None when one was closed."""
    usage: Usage | None = None


def open_investigation(run: Run, catalog: Catalog, name: str, context: str = "", incident: str | None = None) -> Filed:
    estate = look_up_with_lineage(run, [name], far=True, exact=True, find=find_target)
    target = find_target(estate, name).urn
    client = llm_client(run)
    found, case = investigate(estate, run, target, context, client)
    table = estate.lineage.siblings(target)
    # What is tagged and linked follows from lineage and the rules, so a language model's lead causes no write.
    impacted = (*table, *(each.urn for each in found.blast_radius))
    assets = (*table, *(estate.lineage.siblings(case.cause) if case.cause else ()), *impacted)
    with writer_lock(run.settings):
        book = Casebook(RecordBook(run.catalog, run.state))
        last = book.latest(*table)
        if run.write and last and last.closed_at and last.number >= case.number:
            raise Refused(f"The investigation of {estate.label(target)} was closed while this one ran. Run it again.")
        is_first = not last or last.closed_at is not None
        case = replace(case, title=title_of(found), incident=incident if is_first else case.incident)
        # A census with gaps must not release what it could not see, so then the tags stay as they are.
        is_sure = estate.coverage.complete or _held(run, case) <= {*impacted}
        document = Document(FAMILY, case.key, case.title, post_mortem(found), assets)
        receipts = _write(run, catalog, estate, book, case, impacted if is_sure else None, (document,))
    usage = client.usage if client else None
    return Filed(target, found.summary, receipts, _saved(run, receipts, case), found, usage)


def close_investigation(run: Run, catalog: Catalog, name: str) -> Filed:
    estate = look_up_with_lineage(run, [name] if name.strip() else [], exact=True, find=find_target)
    with writer_lock(run.settings):
        book = Casebook(RecordBook(run.catalog, run.state))
        case = _case_to_close(estate, book, name)
        was_open = case.closed_at is None
        closed_at = case.closed_at or datetime.now(UTC)
        case = replace(case, closed_at=closed_at)
        stored = run.catalog.get([case.document], ["documentInfo", "status"]) if run.records.in_catalog else {}
        documents = [
            Document(FAMILY, case.key, page.title, _closed(page.text, closed_at), page.assets)
            for page in map(page_of, stored.values())
            if page and page.text.startswith(OPEN)
        ]
        receipts = _write(run, catalog, estate, book, case, (), tuple(documents))
    state = ("is closed" if run.write else "would be closed") if was_open else f"was closed at {moment(closed_at)}"
    headline = f"The investigation of {estate.label(case.target)} {state}. Tags that another open cause holds stay."
    return Filed(case.target, headline, receipts, case.document if stored else None)


def _closed(text: str, at: datetime) -> str:
    return without_notes(text).replace(OPEN, f"**Status:** closed at {moment(at)}", 1)


def _case_to_close(estate: Estate, book: Casebook, name: str) -> Case:
    """Its table may be gone by now, so the open cases are tried first."""
    folded = name.strip().casefold()
    deleted = [
        case
        for case in book.open
        if not estate.lineage.is_live(case.target)
        and (case.target == name.strip() or f".{estate.name(case.target).casefold()}".endswith(f".{folded}"))
    ]
    if len(deleted) == 1:
        return deleted[0]
    names = some_of([estate.name(case.target) for case in book.open], 20)
    still_open = f"These are open: {names}." if names else "None is open."
    if not folded:
        if len(book.open) == 1:
            return book.open[0]
        raise UsageError(f"Name the table whose investigation is to be closed. {still_open}")
    target = find_target(estate, name).urn
    if case := book.latest(*estate.lineage.siblings(target)):
        return case
    raise Refused(f"No investigation of {estate.label(target)} was written, so there is none to close. {still_open}")


def _held(run: Run, case: Case) -> set[str]:
    return set((run.records.get(IMPACT_RECORD, f"{DETECTOR}:{case.target}") or {}).get("tagged_on", ()))


def _write(
    run: Run,
    catalog: Catalog,
    estate: Estate,
    book: Casebook,
    case: Case,
    impacted: tuple[str, ...] | None,
    documents: tuple[Document, ...],
) -> Receipts:
    """Timed under the lock: investigations of different tables share a watermark, and must not outdate each other."""
    now = datetime.now(UTC)
    judgement = Judgement(
        DETECTOR,
        now,
        impacts={} if impacted is None else {case.target: tuple(dict.fromkeys(impacted))},
        documents=documents,
        records=(book.record(case, estate.label(case.target)),),
    )
    findings = collect_findings([judgement], estate, now, ownership())
    if run.write:
        return write_findings(findings, catalog, run.state, run.settings)
    return preview(plan_writes(findings, run.catalog, run.state, run.settings.daily_limits, now))


def _saved(run: Run, receipts: Receipts, case: Case) -> str | None:
    failed = any(each.urn == case.document for each in receipts.having(Outcome.FAILED))
    return case.document if run.write and run.records.in_catalog and not failed else None
