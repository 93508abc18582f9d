"""The sweep: judge every table, stage the candidates, and unstage what is needed after all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from custodian_dagster.detection.departures import GRACE, departures
from custodian_dagster.detection.detector import Detected, Detector, Wakes
from custodian_dagster.detection.recent_decisions import read_again
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.sweep import view
from custodian_dagster.detectors.sweep.findings.commands import retire_or_keep
from custodian_dagster.detectors.sweep.findings.notices import decided_closings, is_about_notice, notice_findings
from custodian_dagster.detectors.sweep.findings.summary import overview, summary_document
from custodian_dagster.detectors.sweep.measure.decisions import Decisions
from custodian_dagster.detectors.sweep.measure.history import gather_evidence, to_keep
from custodian_dagster.detectors.sweep.measure.ledger import ledger_records, read_ledger
from custodian_dagster.detectors.sweep.measure.lost_consumers import LostConsumers, lost_consumers
from custodian_dagster.detectors.sweep.measure.notices import watch_notices
from custodian_dagster.detectors.sweep.model.deadness import Deadness, DeadnessScores, Verdict
from custodian_dagster.detectors.sweep.model.evidence import WarehouseFacts
from custodian_dagster.detectors.sweep.model.gain import gain_of, total
from custodian_dagster.detectors.sweep.model.labels import DEADNESS_SCORE, DEPRECATION_CANDIDATE, OWNS, REASON
from custodian_dagster.detectors.sweep.model.ledger import Ledger, Staging
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.detectors.sweep.rules.deadness import WAREHOUSE_UNREAD, History, judge_deadness
from custodian_dagster.detectors.sweep.rules.families import all_families, with_kin
from custodian_dagster.detectors.sweep.rules.lessons import learn
from custodian_dagster.model.closings import NO_LONGER_FOUND, TABLE_DELETED
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Judgement, Mark, Severity
from custodian_dagster.model.text import byte_size, counted, some_of
from custodian_dagster.model.times import day, is_ahead

NAME = "sweep"
_UNWEIGHED = "merged_census"
_ORDER = {verdict: place for place, verdict in enumerate(Verdict)}


def judge_tables(estate: Estate, run: Run, urns: frozenset[str], ledger: Ledger) -> tuple[list[Deadness], History]:
    """The ranked verdicts on these datasets, and the history that they rest on."""
    return _judged(estate, run, urns, ledger)[:2]


def _judged(
    estate: Estate, run: Run, urns: frozenset[str], ledger: Ledger
) -> tuple[list[Deadness], History, LostConsumers]:
    policy = run.settings.sweep
    # A partition's parent is known only once its warehouse has been asked.
    is_few = estate.coverage.merged and len(urns) < len(estate.datasets) and not run.settings.warehouses
    tables = (
        with_kin(set(map(estate.lineage.primary, urns)), all_families(estate, WarehouseFacts())) if is_few else None
    )
    consumers = Consumers(estate, run.as_of - policy.read_window, None if tables is None else sorted(tables))
    lost = lost_consumers(estate, run, consumers)
    history = replace(gather_evidence(estate, run, urns, consumers, ledger), lost_consumers=lost.since)
    rows = [row for row in judge_deadness(estate, history, policy, run.as_of, consumers) if row.urn in urns]
    rows.sort(
        key=lambda row: (_ORDER[row.verdict], -(row.size_bytes or 0), -row.score, row.table, row.urn != row.table)
    )
    return rows, history, lost


def detect_sweep(estate: Estate, run: Run) -> Detected[DeadnessScores]:
    ledger = read_ledger(run.records)
    scope, decisions = run.in_scope(estate), Decisions(run.records)
    # The records may be newer than the census.
    estate = read_again(estate, run, decisions.at_odds_with(estate))
    if run.is_incremental(estate):
        # Any staged table may be held by a tag, a container or a cycle that is no neighbour of its own.
        rows, history, lost = _judged(
            estate, run, scope | (run.widened.in_scope(estate) & ledger.staged.keys()), ledger
        )
        rows = [
            _unless_new(row, estate, ledger) for row in rows if row.urn in scope or row.verdict is not Verdict.CANDIDATE
        ]
    else:
        rows, history, lost = _judged(estate, run, scope, ledger)
    retirements = watch_notices(estate, run, decisions.approvals(estate, scope), history)
    complete = estate.coverage.complete
    # A partial census stages nothing. It unstages only on what it did see: a consumer, a read or a hold.
    decided = [row for row in rows if complete or row.verdict is not Verdict.UNKNOWN]
    decided = [row for row in decided if WAREHOUSE_UNREAD not in row.reasons]
    judged = {row.urn for row in decided if _UNWEIGHED not in row.reasons}
    deleted = [urn for urn in ledger.staged if complete and not estate.lineage.is_live(urn)]
    judged.update(deleted)
    candidates = [row for row in decided if row.verdict is Verdict.CANDIDATE]
    # In a merged census, a change that was missed could hide a consumer.
    candidates = [row for row in candidates if row.urn in ledger.staged or not estate.coverage.merged]
    staged, waiting, staged_on = _stage(candidates, ledger, run)
    tables = [row for row in rows if row.urn == row.table]
    remembered = {row.urn: history.activity.get(row.urn) for row in decided if row.verdict is not Verdict.IN_USE}
    departed = departures(NAME, history.activity, estate, run, max(GRACE, run.settings.sweep.read_window))
    lasting = {urn: known for urn, known in history.activity.items() if urn not in departed.long_gone}
    unreached = {urn for urn, stored in history.warehouse.tables.items() if stored.problem}
    uncovered = tuple(history.warehouse.uncovered)
    updated = Ledger(
        staged={urn: staging for urn, staging in ledger.staged.items() if urn not in judged} | staged,
        activity={urn: known for urn, known in ledger.activity.items() if urn in lasting}
        | {urn: known for urn, known in remembered.items() if known},
        overview=overview(estate, tables, waiting, uncovered) if complete and not run.scope else ledger.overview,
        assets=history.assets,
        staged_on=staged_on,
    )
    gain = gain_of(updated, decisions.standing)
    held_back = f"daily_limits.stagings is reached, which holds back {counted(len(waiting), 'candidate')}."
    has_news = bool(rows) and (complete or updated != ledger)
    judgement = Judgement(
        NAME,
        run.as_of,
        judged=frozenset(judged),
        findings=(
            *notice_findings(NAME, estate, retirements),
            *_findings(estate, [row for row in candidates if row.urn == row.table and row.urn in staged]),
        ),
        undecided=frozenset(notice.urn for notice in retirements if not complete or notice.urn in unreached),
        marks=(
            *(_mark(row) for row in candidates if row.urn in staged),
            *(Mark(urn) for urn in ledger.staged if urn not in updated.staged),
        ),
        documents=(summary_document(estate, updated, gain),) if has_news else (),
        records=(*ledger_records(updated, run.records), *lost.records) if has_news else (),
        notices=(*([held_back] if waiting else []), *history.warehouse.notices),
        closings=dict(decided_closings(decisions.standing)) | dict.fromkeys(deleted, TABLE_DELETED),
        default_closing=NO_LONGER_FOUND,
    )
    spared = Counter(pattern for row in tables if row.verdict is Verdict.SPARED for pattern in row.holds)
    lessons = learn(decisions.standing, run.settings.sweep, run.settings.retirement.enough_decisions)
    gain = gain._replace(is_planned=not run.write and updated.staged.keys() != ledger.staged.keys())
    scores = DeadnessScores(tuple(rows), judgement, dict(spared.most_common()), retirements, lessons, gain, uncovered)
    return Detected(scores, lost.keep | departed.keep | to_keep(replace(history, activity=lasting)))


def _unless_new(row: Deadness, estate: Estate, ledger: Ledger) -> Deadness:
    """An incremental run reads no window of usage, so it can call no table unused, or its usage unobserved."""
    is_unweighed = "usage_not_observed" in row.reasons and any(each.latest_usage for each in estate.table(row.urn))
    if row.urn in ledger.staged or not (row.verdict is Verdict.CANDIDATE or is_unweighed):
        return row
    evidence = ("Nothing seems to consume it. Only a whole census proposes a table.",)
    return replace(row, verdict=Verdict.UNKNOWN, reasons=(_UNWEIGHED,), evidence=evidence, frees=())


def _stage(
    candidates: Sequence[Deadness], ledger: Ledger, run: Run
) -> tuple[dict[str, Staging], list[Deadness], dict[str, str]]:
    """The stagings by urn, the tables that the daily limit holds back, and the ledger's `staged_on`."""
    now, today = run.now.replace(microsecond=0), day(run.now)
    since = {staging.table: staging.since for staging in ledger.staged.values()}
    spent = {table for table, time in since.items() if day(time) == today}
    spent.update(table for table, date in ledger.staged_on.items() if date == today)
    since.update((row.table, ledger.staged[row.urn].since) for row in candidates if row.urn in ledger.staged)
    since = {table: now if is_ahead(time, now) else time for table, time in since.items()}
    before = len(since)
    staged, waiting = {}, []
    for row in candidates:
        if row.table not in since and (row.table in spent or len(spent) < run.settings.daily_limits.stagings):
            since[row.table] = now
            spent.add(row.table)
        if row.table in since:
            staged[row.urn] = Staging(since[row.table], row.score, row.size_bytes, row.table)
        elif row.urn == row.table:
            waiting.append(row)
    return staged, waiting, dict.fromkeys(sorted(spent), today) if len(since) > before else ledger.staged_on


def _mark(row: Deadness) -> Mark:
    properties: dict[str, str | float] = {
        DEADNESS_SCORE: row.score,
        REASON: " ".join(row.evidence),
    }
    return Mark(row.urn, (DEPRECATION_CANDIDATE,), properties)


def _findings(estate: Estate, staged: Sequence[Deadness]) -> list[Finding]:
    """One for each table, and one for a whole family of date shards."""
    families = defaultdict(list)
    for row in staged:
        families[row.family or row.urn].append(row)
    return [_finding(estate, min(rows, key=lambda row: row.urn), rows) for rows in families.values()]


def _finding(estate: Estate, row: Deadness, family: Sequence[Deadness]) -> Finding:
    facts = [("Score", f"{row.score:.2f}"), ("Evidence", " ".join(row.evidence)), ("Size", byte_size(row.size_bytes))]
    if len(family) > 1:
        names = some_of(sorted(each.name for each in family), 3)
        facts.append(("Date shards", f"{names}: {total(each.size_bytes for each in family).text}"))
    if row.frees:
        facts.append(("Would free", some_of([estate.label(urn) for urn in row.frees])))
    return Finding(
        NAME,
        cause=row.table,
        severity=Severity.INFO,
        title=f"{estate.label(row.urn)} looks unused",
        urn=row.urn,
        facts=tuple(facts),
        next_step=retire_or_keep(estate, sorted({each.table for each in family})),
        owners=estate.owners(row.urn),
        evidence=" ".join(row.reasons),
    )


DETECTOR = Detector(
    name="sweep",
    title="Dead tables",
    asset="deadness_scores",
    description="One row for each dataset: whether anything still needs it, with the score and the evidence.",
    result=DeadnessScores,
    detect=detect_sweep,
    view=view.sections,
    json=view.as_json,
    json_key="deadness",
    after=("freshness",),
    reads_manifest=True,
    owns=OWNS,
    wakes_on=Wakes(on_all_but=frozenset({("chart", "chartQuery")}), on_gap=True),
    kind_of=lambda finding: "problem" if is_about_notice(finding) else "proposal",
)
