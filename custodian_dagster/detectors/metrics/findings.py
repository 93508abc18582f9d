"""What declared metrics mean for the catalogue. A discovered metric is a proposal, and is never written."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from custodian_dagster.detectors.metrics import redefinitions
from custodian_dagster.detectors.metrics.model import (
    CANONICAL_SQL,
    CUT_SHORT,
    METRIC_CANONICAL,
    METRIC_NONCONFORMING,
    PATTERN_LABELS,
    Redefinition,
)
from custodian_dagster.metrics import Verdict
from custodian_dagster.metrics.markdown import definition, diff_lines, evidence
from custodian_dagster.metrics.rows import MetricRow
from custodian_dagster.metrics.sources.assets import Declaration
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Document, Finding, Judgement, Mark, Record, Severity, Term
from custodian_dagster.model.labels import own_prefix
from custodian_dagster.model.text import counted, markdown_text
from custodian_dagster.model.urns import digest

NAME = "metrics"
_TERM_PREFIX = own_prefix("glossaryTerm", "metric")
# DataHub indexes a property's value as one keyword, which may not pass 32,766 bytes.
_LONGEST_SQL_BYTES = 30_000
_MOST_LINKED_ASSETS = 200


@dataclass(frozen=True)
class Defined:
    declaration: Declaration
    rows: Sequence[MetricRow]
    """The canonical one first."""
    sql: str
    change: Redefinition | None = None
    ending: Closing | None = None
    """Why an earlier change is no longer pending."""


@dataclass(frozen=True)
class Watched:
    """A dbt metric with no total. It has no term and no members, and a change to it is still news."""

    row: MetricRow
    change: Redefinition | None = None
    ending: Closing | None = None


def judge_metrics(
    estate: Estate,
    metrics: Sequence[Defined],
    missing: Sequence[MetricRow],
    *,
    as_of: datetime,
    scope: frozenset[str] | None,
    unread: Collection[str],
    notices: Sequence[str],
    records: Sequence[Record] = (),
    watched: Sequence[Watched] = (),
    former_hosts: Collection[str] = (),
) -> Judgement:
    """`scope` is None when the run may judge everything."""

    def inside(urns: Iterable[str]) -> bool:
        return scope is None or not scope.isdisjoint(urns)

    broken = [*missing, *(metric.rows[0] for metric in metrics if metric.rows[0].verdict is Verdict.UNKNOWN)]
    sound = [metric for metric in metrics if metric.rows[0].verdict is not Verdict.UNKNOWN]
    findings = [_broken_finding(estate, row) for row in broken]
    findings += [redefinitions.finding(NAME, estate, metric.rows, metric.change) for metric in sound if metric.change]
    findings += [redefinitions.finding(NAME, estate, [each.row], each.change) for each in watched if each.change]
    findings += [
        _conflict_finding(estate, metric, row)
        for metric in sound
        for row in metric.rows
        if row.conflicts and not row.copy_of and inside(row.urns)
    ]
    if estate.rows and not estate.coverage.complete:
        # An upstream view that was not read would pass for a base table, and so for another source.
        held = ["The census is partial, so nothing about metrics is written."] if metrics else []
        doubtful = tuple(replace(each, severity=Severity.INFO) for each in findings)
        return Judgement(NAME, as_of, findings=doubtful, notices=(*notices, *held))

    hosts = {*former_hosts, *(urn for each in watched for urn in each.row.urns)}
    marks = _marks(estate, sound, hosts, unread, keep_labels=bool(broken))
    judged = {urn for urn in marks if inside([urn])}
    unknown = [row for metric in metrics for row in metric.rows if row.verdict is Verdict.UNKNOWN]
    terms, documents = [], []
    for metric in sound:
        if inside(urn for row in metric.rows for urn in row.urns):
            terms.append(_term(metric))
            documents.append(_document(metric))
            marks[terms[-1].urn] = Mark(terms[-1].urn, properties={CANONICAL_SQL: _bounded(metric.sql)})
            judged.add(terms[-1].urn)
    if scope is None and not broken:
        declared = {term.urn for term in terms}
        for entity in estate.live("glossaryTerm"):
            gone = Term(entity.name.casefold(), entity.name, "", withdrawn=True)
            if gone.urn == entity.urn and gone.urn not in declared:
                terms.append(gone)
                documents.append(Document("metric", gone.key, _title(gone.name), "", withdrawn=True))
    return Judgement(
        NAME,
        as_of,
        judged=frozenset(judged),
        findings=tuple(findings),
        marks=tuple(mark for urn, mark in marks.items() if urn in judged),
        documents=tuple(documents),
        terms=tuple(terms),
        records=tuple(records),
        notices=tuple(notices),
        undecided=frozenset(urn for row in unknown for urn in row.urns if urn in judged),
        closings={urn: each.ending for each in watched if each.ending for urn in each.row.urns}
        | dict(_closings(sound)),
        default_closing=Closing(Ending.OTHER, "it no longer computes a declared metric."),
    )


def _closings(sound: Sequence[Defined]) -> Iterator[tuple[str, Closing]]:
    for metric in sound:
        yield _broken_cause(metric.rows[0]), Closing(Ending.RECOVERED, "its canonical definition can be read again.")
        if metric.ending:
            yield from ((urn, metric.ending) for urn in metric.rows[0].urns)
        for row in metric.rows[1:]:
            if row.verdict is Verdict.CONFORMING:
                yield _cause(row), Closing(Ending.RECOVERED, "it now conforms to the canonical definition.")
            elif row.acceptance and row.accepted:
                yield _cause(row), Closing(Ending.ACCEPTED, row.acceptance.sentence)
            elif row.conflicts and row.copy_of:
                yield _cause(row), Closing(Ending.JOINED, f"it now copies {row.copy_of}, whose finding covers it.")


def _cause(row: MetricRow) -> str:
    return f"{row.metric.casefold()} {row.place.casefold()}"


def _broken_cause(canonical: MetricRow) -> str:
    return f"{canonical.metric.casefold()} canonical"


def _marks(
    estate: Estate, metrics: Sequence[Defined], hosts: Collection[str], unread: Collection[str], *, keep_labels: bool
) -> dict[str, Mark]:
    """For every member and host, and every dataset that carries a label of ours which it may no longer deserve."""
    defines: dict[str, list[Defined]] = defaultdict(list)
    rows: dict[str, list[MetricRow]] = defaultdict(list)
    for metric in metrics:
        for urn in metric.rows[0].urns:
            defines[urn].append(metric)
        for row in metric.rows:
            for urn in row.urns:
                rows[urn].append(row)
    marks = {}
    for entity in estate.live("dataset", "chart"):
        own = rows.get(entity.urn, [])
        tagged = {tag for tag in (METRIC_CANONICAL, METRIC_NONCONFORMING) if tag in entity.tags}
        labelled = bool(tagged) or CANONICAL_SQL in entity.properties
        labelled |= any(term.startswith(_TERM_PREFIX) for term in entity.terms)
        # With a canonical definition missing, there is no telling which metric an existing label is for.
        if not (own or labelled or entity.urn in hosts) or entity.urn in unread or (labelled and keep_labels):
            continue
        undecided = any(row.verdict is Verdict.UNKNOWN for row in own) and METRIC_NONCONFORMING in tagged
        defined = defines.get(entity.urn, [])
        tags = [METRIC_CANONICAL] * bool(defined)
        tags += [METRIC_NONCONFORMING] * (undecided or any(row.conflicts for row in own))
        sql = _bounded(";\n\n".join(dict.fromkeys(metric.sql.strip().rstrip(";") for metric in defined)))
        marks[entity.urn] = Mark(
            entity.urn,
            tuple(tags),
            {CANONICAL_SQL: sql} if defined else {},
            tuple(Term(metric.rows[0].metric.casefold(), "", "").urn for metric in defined),
        )
    return marks


def _bounded(sql: str) -> str:
    raw = sql.strip().encode("utf-8", "replace")
    return raw[:_LONGEST_SQL_BYTES].decode("utf-8", "ignore") + CUT_SHORT * (len(raw) > _LONGEST_SQL_BYTES)


def _term(metric: Defined) -> Term:
    rule = metric.declaration.rule
    text = definition(metric.rows[0], description=rule.description, aliases=rule.aliases, sql=_bounded(metric.sql))
    warning = [redefinitions.warning(metric.rows[0], metric.change)] if metric.change else []
    return Term(rule.name.casefold(), rule.name, "\n\n".join([*warning, text]))


def _title(metric: str) -> str:
    return f"Definitions of the metric {metric}"


def _document(metric: Defined) -> Document:
    canonical, others = metric.rows[0], metric.rows[1:]
    counts = [
        f"{sum(row.verdict is verdict for row in others)} {word}"
        for verdict, word in zip(Verdict, ("conforming", "divergent", "unknown"), strict=True)
    ]
    opening = (
        f"The canonical definition of {canonical.metric} is {canonical.place}, as declared in "
        f"{metric.declaration.declared_in}. Of {counted(len(others), 'other column')} found: {', '.join(counts)}."
    )
    ranked = sorted(metric.rows, key=lambda row: (not row.canonical, not row.conflicts))
    assets = list(dict.fromkeys(urn for row in ranked for urn in row.urns))
    return Document(
        "metric",
        canonical.metric.casefold(),
        _title(canonical.metric),
        f"{markdown_text(opening)}\n\n{evidence(metric.rows)}",
        tuple(assets[:_MOST_LINKED_ASSETS]),
    )


def _conflict_finding(estate: Estate, metric: Defined, row: MetricRow) -> Finding:
    rows, canonical = metric.rows, metric.rows[0]
    # The change to the canonical definition is the one piece of news, and it names those that it leaves behind.
    is_echo = metric.change is not None and redefinitions.leaves_behind(metric.change, row)
    copies = [urn for other in rows if other.copy_of == row.place for urn in other.urns[:1]]
    downstream = estate.lineage.downstream(*row.urns)
    return Finding(
        detector=NAME,
        cause=_cause(row),
        severity=Severity.INFO if row.only_minor or is_echo else Severity.WARNING,
        title=f"{row.place} is not the canonical {row.metric} ({', '.join(row.patterns)})",
        urn=row.urn,
        facts=(("Canonical", canonical.place), *_facts(row)),
        next_step=(
            f"Build it on {canonical.model}, or rename the column. If the difference is meant, run "
            f"`custodian accept {shlex.quote(row.model)} --metric {shlex.quote(row.metric)}`."
        ),
        affected=tuple(dict.fromkeys([*copies, *map(estate.lineage.primary, downstream)])),
        owners=estate.owners(*row.urns),
        evidence=digest(*(line for difference in row.differences for line in diff_lines(difference))),
    )


def _facts(row: MetricRow) -> Iterator[tuple[str, str]]:
    for difference in row.differences[:4]:
        yield PATTERN_LABELS[difference.pattern], difference.summary
    if row.counterexample:
        yield "Counterexample", row.counterexample.summary
    if row.acceptance:
        yield "Accepted before", row.acceptance.sentence


def _broken_finding(estate: Estate, row: MetricRow) -> Finding:
    unknown = row.unknowns[0]
    return Finding(
        detector=NAME,
        cause=_broken_cause(row),
        severity=Severity.WARNING,
        title=f"The metric {row.metric} cannot be checked",
        urn=row.urn,
        facts=(("Canonical", row.place), ("Problem", unknown.reason)),
        next_step=unknown.settled_by,
        owners=estate.owners(*row.urns),
        evidence=digest(unknown.reason),
    )
