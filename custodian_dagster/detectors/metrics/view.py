"""Metrics as people and programs see them: claimants, the fragments that differ, and rows on which they disagree."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal

import msgspec

from custodian_dagster.detectors.metrics.redefinitions import accept_command, is_a_redefinition
from custodian_dagster.metrics import Difference, Fragment, Verdict
from custodian_dagster.metrics.counterexamples.results import Counterexample
from custodian_dagster.metrics.disputes import Dispute, disputes, set_aside
from custodian_dagster.metrics.doubts import Doubt
from custodian_dagster.metrics.markdown import canonical_parts, differing_parts, shown_by_rows
from custodian_dagster.metrics.rows import MetricRow, MetricsResult, by_metric
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Failure, Severity
from custodian_dagster.model.text import counted, one_line, shorten, some_of
from custodian_dagster.render.blocks import Block, Diff, Excerpt, Group, Place, Text, first_of, only
from custodian_dagster.render.section import Section, Sheet, Subject, figure, shares, sheet, tally
from custodian_dagster.render.tables import Cell, Table, Tone, badge, number, table

_MOST_IN_REPORT, _MOST_IN_DAGSTER, _MOST_IN_TERMINAL, _MOST_DIFFERENCES = 30, 15, 10, 8
_JSON_KEYS = (
    *("metric", "declared", "asset", "column", "urn", "canonical", "verdict", "patterns", "model", "urns", "found_by"),
    *("copy_of", "differences", "unknowns", "counterexample", "real_gap", "accepted", "acceptance", "facts"),
    *("shows", "filters"),
)
_FIELDS = ("metric", "declared", "asset", "column", "canonical", "verdict", "accepted", "patterns", "why", "urn")
_TONES = {
    "divergent": Tone.WARNING,
    "unknown": Tone.UNKNOWN,
    "set aside": Tone.PLAIN,
    "accepted": Tone.PLAIN,
    "conforming": Tone.GOOD,
}

_DoubtOf = Callable[[MetricRow], Doubt | None]


def metrics_headline(result: MetricsResult) -> str:
    if not result.definitions and not result.rows:
        return "No SQL was found. Set `dbt.manifest`, or ingest views and dbt models into the catalogue."
    sentences = [f"Read {result.definitions - len(result.unread):,} of {counted(result.definitions, 'definition')}."]
    if declared := [row for row in result.rows if row.declared]:
        others = Counter("accepted" if row.accepted else row.verdict.lower() for row in declared if not row.canonical)
        kinds = [
            f"{others[word]:,} {word}" for word in ("divergent", "unknown", "accepted", "conforming") if others[word]
        ]
        kinds += [f"{len(result.without_canonical):,} cannot be checked"] * bool(result.without_canonical)
        sentences.append(
            f"{counted(len(by_metric(declared)), 'declared metric')}: {', '.join(kinds) or 'no other column found'}."
        )
    if clusters := by_metric(row for row in result.rows if not row.declared):
        found, doubted = len(disputes(result.rows)), len(set_aside(result.rows))
        said = counted(found, "dispute") if found else "no dispute"
        said += f", and {counted(doubted, 'divergence')} set aside as probably no conflict" * bool(doubted)
        sentences.append(f"{counted(len(clusters), 'undeclared metric')} with several definitions: {said}.")
    elif not declared:
        sentences.append("No metric is declared, and no rival definitions were found.")
    return " ".join(sentences)


def doubtful_rows(rows: Iterable[MetricRow]) -> list[MetricRow]:
    """What does not conform, without its copies. Conflicts come first."""
    doubtful = (row for row in rows if row.verdict is not Verdict.CONFORMING and not row.copy_of)
    return sorted(doubtful, key=lambda row: (not row.conflicts, bool(set_aside([row])), row.only_minor))


def declaration(canonical: MetricRow) -> str:
    """The setting that would declare a discovered metric."""
    return f"metrics: [{{name: {canonical.metric.partition(' ')[0]}, canonical: {canonical.place}}}]"


def main_reason(row: MetricRow, limit: int = 1) -> str:
    """Why a row does not conform, in at most `limit` of its differences."""
    if row.copy_of:
        return f"A copy of {row.copy_of}."
    if row.verdict is Verdict.UNKNOWN:
        return f"{row.unknowns[0].reason} {row.unknowns[0].settled_by}" if row.unknowns else ""
    if not row.differences:
        return row.grounds
    shown = " ".join(difference.summary for difference in row.differences[:limit])
    return f"{shown.rstrip('.')} (and {len(row.differences) - limit} more)." if len(row.differences) > limit else shown


def unread_lines(result: MetricsResult) -> list[str]:
    """One line for each reason."""
    assets = defaultdict(list)
    for item in result.unread:
        assets[item.reason].append(item.asset)
    commonest = sorted(assets.items(), key=lambda item: -len(item[1]))
    return [f"Not read ({len(names):,}): {reason}. {some_of(names, 3)}." for reason, names in commonest]


def sections(result: MetricsResult, subject: Subject) -> list[Section]:
    metrics, doubtful = by_metric(result.rows), doubtful_rows(result.rows)
    doubt_of = _doubts_among(result.rows)
    claims = Counter(_standing(row, doubt_of(row)) for row in result.rows if not row.canonical)
    verdicts = Counter(row.verdict for row in result.rows if row.declared and not row.canonical)
    declared = [rows for rows in metrics.values() if rows[0].declared]
    declared.sort(key=lambda rows: all(row.verdict is Verdict.CONFORMING or row.accepted for row in rows))
    found = disputes(result.rows)
    redefined = [f"{each.title}. {each.next_step}" for each in result.judgement.findings if is_a_redefinition(each)]
    first_two = [*metrics][:2]

    def worst(row: MetricRow) -> list[Cell | str]:
        standing = row.standing + ", set aside" * bool(doubt_of(row))
        return [row.metric, Cell(row.place, url=subject.url(row.urn)), standing, main_reason(row, 3)]

    def in_report(name: str) -> Group:
        return replace(_metric(subject, metrics[name], claimants=40, explained=8), open=name in first_two)

    def in_dagster(name: str) -> Group:
        return replace(_metric(subject, metrics[name], claimants=200, explained=25), key=f"diffs: {name}")

    def in_brief(dispute: Dispute) -> Group:
        return _dispute_in_brief(dispute, metrics[dispute.rows[0].metric][0])

    def why_aside(doubted: tuple[MetricRow, Doubt]) -> list[Cell | str]:
        row, doubt = doubted
        ours, theirs = (metrics[row.metric][0].place, *row.seen_in)[-2:]
        return [Cell(theirs, kind="name"), Cell(ours, kind="name"), doubt.sentence]

    by_cause = table(["Candidate", "Canonical", "Cause", "Written in", "The same cause"], found, _dispute_cells)
    meaning = "Undeclared metrics that disagree, by cause. The likeliest conflict is first."
    aside = table(["Column", "Against", "Why it is set aside"], set_aside(result.rows), why_aside)
    probably_meant = "These differ, and are probably no conflict. Declare a metric to hold its columns to it anyway."
    unread = table(["Asset", "Why"], result.unread, lambda it: [Cell(it.asset, kind="name"), it.reason])
    hidden = "Definitions that could not be used, and so may hide a claimant."
    doubted = [*dict.fromkeys(row.metric for row in doubtful)]
    blocks: list[Block] = [
        only(Place.DAGSTER, table(["Metric", "Column", "Verdict", "Why"], doubtful, worst)),
        first_of(_MOST_IN_DAGSTER, "metric", doubted, in_dagster, places=Place.DAGSTER),
        Group("Disputes", meaning, [by_cause], "disputes", places=~Place.TERMINAL),
        Group("Set aside", probably_meant, [aside], "set aside", open=False, places=~Place.TERMINAL),
        first_of(_MOST_IN_REPORT, "metric", [*metrics], in_report, places=Place.REPORT),
        first_of(_MOST_IN_TERMINAL, "changed definition", redefined, Text, places=Place.TERMINAL),
        first_of(_MOST_IN_TERMINAL, "declared metric", declared, _declared_in_brief, places=Place.TERMINAL),
        first_of(_MOST_IN_TERMINAL, "dispute", found, in_brief, places=Place.TERMINAL),
        *(Text(_how_to_settle(each.rows[0], metrics[each.rows[0].metric][0]), quiet=True) for each in found[:1]),
        Group("Not read", hidden, [unread], "not read", open=False, places=~Place.TERMINAL),
        first_of(5, "reason", unread_lines(result), Text, places=Place.TERMINAL),
    ]
    section = Section(
        "metrics",
        "Metrics",
        metrics_headline(result),
        figure(
            claims["divergent"],
            claims["conforming"] + claims["accepted"] + claims["set aside"],
            f"divergent, of {counted(claims.total(), 'claimant')}",
            Tone.INFO,
            unknown=claims["unknown"] + len(result.without_canonical) + len(result.unread),
            idle="none could be compared" if result.rows else "no rival definition" if result.definitions else "no SQL",
        ),
        shares(claims, _TONES),
        blocks,
        _sheet(result),
        {each.lower(): verdicts[each] for each in Verdict} | {"undeclared metrics": len(metrics) - len(declared)},
        remarks=tally(
            (len(found), "dispute", "over an undeclared metric"),
        ),
        unjudged=tally(
            (claims["unknown"], "metric column", "that cannot be compared"),
            (len(result.without_canonical), "metric", "whose definition is not found"),
            (len(result.unread), "definition", "that cannot be read as SQL"),
        ),
    )
    return [section]


def _how_to_settle(rival: MetricRow, canonical: MetricRow) -> str:
    accept = accept_command(rival)
    return (
        "A metric that is not declared raises no finding. "
        f"To settle one, add it to the settings: `{declaration(canonical)}`. If the difference is meant: `{accept}`"
    )


def _doubts_among(rows: Sequence[MetricRow]) -> _DoubtOf:
    """A copy is set aside with the column that it copies."""
    doubts = {(row.metric, row.place): doubt for row, doubt in set_aside(rows)}
    return lambda row: doubts.get((row.metric, row.copy_of or row.place))


def _sheet(result: MetricsResult) -> Sheet | None:
    return sheet(
        (*_FIELDS, "real_gap", "real_total", "canonical_total", "set_aside"),
        result.rows,
        set_aside=_doubts_among(result.rows),
        patterns=lambda row: " ".join(row.patterns),
        why=main_reason,
        real_gap=lambda row: row.real_gap and row.real_gap.share,
        real_total=lambda row: row.real_gap and row.real_gap.candidate,
        canonical_total=lambda row: row.real_gap and row.real_gap.canonical,
    )


def _standing(row: MetricRow, doubt: Doubt | None) -> str:
    return "accepted" if row.accepted else "set aside" if doubt else row.verdict.lower()


def _badge(row: MetricRow, doubt: Doubt | None = None) -> Cell:
    if row.canonical and row.verdict is Verdict.CONFORMING:
        return badge(row.standing, Tone.INFO)
    standing = _standing(row, doubt)
    return badge(standing if row.accepted or doubt else row.verdict, _TONES[standing])


def _metric(subject: Subject, rows: list[MetricRow], *, claimants: int, explained: int) -> Group:
    doubtful, doubt_of = doubtful_rows(rows), _doubts_among(rows)
    counts = Counter(_standing(row, doubt_of(row)) for row in rows if not row.canonical)
    ranked = sorted(rows, key=lambda row: (not row.canonical, list(_TONES).index(_standing(row, doubt_of(row)))))
    has_gaps = any(row.real_gap for row in rows)
    header = ["Claimant", "Verdict", *["Real gap"] * has_gaps, "Found by", "Why"]
    blocks: list[Block] = [
        *(_definition(row) for row in ranked[:1] if row.canonical and row.expression),
        table(header, ranked, partial(_cells, subject, has_gaps, doubt_of), claimants),
        *(replace(_case(subject, row, doubt_of(row)), open=row is doubtful[0]) for row in doubtful[:explained]),
    ]
    if len(doubtful) > explained:
        rest = counted(len(doubtful) - explained, "more claimant")
        blocks.append(Text(f"`custodian run --only metrics --json` has the evidence for {rest}.", quiet=True))
    summary = ", ".join(f"{counts[each]:,} {each}" for each in _TONES if counts[each]) or "no other claimant"
    return Group(rows[0].metric, f"{'Declared' if rows[0].declared else 'Not declared'}: {summary}.", blocks)


def _case(subject: Subject, row: MetricRow, doubt: Doubt | None) -> Group:
    patterns = ", ".join(row.patterns)
    return Group(row.place, patterns, [*_evidence(row)], badge=_badge(row, doubt), aliases=subject.aliases(row.urn))


def _evidence(row: MetricRow) -> Iterator[Block]:
    if row.acceptance:
        yield Text(row.acceptance.sentence)
    yield from (Text(doubt.sentence, "Set aside") for _, doubt in set_aside([row]))
    for difference in row.differences[:_MOST_DIFFERENCES]:
        yield Text(difference.summary, f"{difference.pattern}{' (minor)' * difference.minor}")
        yield excerpts(difference)
    if len(row.differences) > _MOST_DIFFERENCES:
        yield Text(f"And {counted(len(row.differences) - _MOST_DIFFERENCES, 'more difference')}.", quiet=True)
    yield from (Text(f"{each.reason} {each.settled_by}", "Undecided") for each in row.unknowns[:_MOST_DIFFERENCES])
    if row.facts:
        yield Text(row.grounds, quiet=True)
    if row.real_gap:
        yield Text(row.real_gap.sentence, "" if row.real_gap.why_not else "Real gap")
    if (search := row.counterexample) and search.found:
        said = f"{search.sentence} The rows are generated, and other tables are empty."
        yield Text(f"{said} {shown_by_rows(row.differences, row.shows)}".rstrip(), "Counterexample")
        yield from sample_tables(search.found)
    elif search:
        yield Text(search.sentence)


def sample_tables(example: Counterexample) -> Iterator[Table]:
    for each in example.tables:
        rows = [[Cell("NULL", tone=Tone.PLAIN) if it is None else Cell(it) for it in row] for row in each.rows]
        yield Table(each.columns, rows, len(rows), each.table)


def _definition(canonical: MetricRow) -> Diff:
    parts = canonical_parts(canonical)
    return Diff([_excerpt(" ", "filter" if at else "canonical", part) for at, part in enumerate(parts)])


def excerpts(difference: Difference, one: str = "canonical", other: str = "candidate") -> Diff:
    ours, theirs = differing_parts(difference)
    return Diff([_excerpt("-", one, ours), _excerpt("+", other, theirs)])


def _excerpt(sign: Literal["-", "+", " "], label: str, part: Fragment | None) -> Excerpt:
    return Excerpt(sign, label, part.sql, one_line(part.model)) if part else Excerpt(sign, label, "")


def _cells(subject: Subject, has_gaps: bool, doubt_of: _DoubtOf, row: MetricRow) -> list[Cell | str]:
    share = row.real_gap.share if row.real_gap else None
    return [
        Cell(row.place, url=subject.url(row.urn), kind="name", aliases=subject.aliases(row.urn)),
        _badge(row, doubt_of(row)),
        *[number(None) if share is None else number(abs(share), f"{share:+.1%}")] * has_gaps,
        Cell("" if row.canonical else row.found_by, kind="brief"),
        main_reason(row),
    ]


def _in_a_line(row: MetricRow) -> str:
    reason = shorten(one_line(main_reason(row, 4 if row.declared else 1)), 700)
    proof = row.counterexample.summary if row.counterexample else ""
    more = [each.sentence for each in (row.real_gap, row.acceptance) if each]
    return " ".join(filter(None, (f"[{', '.join(row.patterns)}]" if row.patterns else "", reason, proof, *more)))


def _declared_in_brief(rows: list[MetricRow]) -> Group:
    listed = rows if rows[0].verdict is Verdict.UNKNOWN else rows[1:]
    listed = sorted(listed, key=lambda row: (not row.conflicts, row.verdict is Verdict.CONFORMING))
    claimants = table(["Column", "Verdict", "Why"], listed, lambda row: [row.place, _badge(row), _in_a_line(row)])
    return Group(rows[0].metric, "Declared.", [Text(f"As {rows[0].place} defines it."), claimants])


def _dispute_in_brief(dispute: Dispute, canonical: MetricRow) -> Group:
    first, others = dispute.rows[0], dispute.columns[1:]
    cause, proof = dispute.cause, first.counterexample
    rest = len(first.differences) - len(dispute.causes)
    ours, theirs = dispute.seen_in
    is_passed_on = (ours, theirs) != (canonical.place, first.place)
    is_shown = first.shows == (first.differences.index(cause),) or not (proof and proof.found)
    said = [
        *(each.summary for each in dispute.causes),
        f"It has {counted(rest, 'lesser difference')}." * bool(rest),
        f"The evidence is from {first.place} against {canonical.place}." * is_passed_on,
        proof.summary if proof else "",
        "" if is_shown else shown_by_rows(first.differences, first.shows),
    ]
    patterns = ", ".join(dict.fromkeys(each.pattern for each in dispute.causes))
    text = f"{theirs} against {ours} [{patterns}] {' '.join(filter(None, said))}"
    also = [Text(some_of(others, 6), "The same cause")] * bool(others)
    return Group(some_of(dispute.metrics, 3), "Not declared.", [Text(text), *map(excerpts, dispute.causes), *also])


def _dispute_cells(dispute: Dispute) -> list[Cell | str]:
    models = dict.fromkeys(side.model for each in dispute.causes for side in (each.canonical, each.candidate) if side)
    causes = " ".join(each.summary for each in dispute.causes)
    ours, theirs = (Cell(place, kind="name") for place in dispute.seen_in)
    return [theirs, ours, causes, ", ".join(models), some_of(dispute.columns[1:], 6)]


def as_json(result: MetricsResult) -> dict[str, Any]:
    doubt_of = _doubts_among(result.rows)
    rows = msgspec.to_builtins(
        [{key: getattr(row, key) for key in _JSON_KEYS} | {"set_aside": doubt_of(row)} for row in result.rows]
    )
    unread = [asdict(item) for item in result.unread]
    by_cause = [
        {
            "cause": asdict(each.cause),
            "metrics": each.metrics,
            "columns": [row.place for row in each.rows],
            "seen_in": each.seen_in,
        }
        for each in disputes(result.rows)
    ]
    return {
        "metrics": rows,
        "metric_disputes": msgspec.to_builtins(by_cause),
        "metric_sql": {"definitions": result.definitions, "unread": unread},
    }


def failures(result: MetricsResult, estate: Estate) -> list[Failure]:
    due = [each for each in result.judgement.findings if each.severity is not Severity.INFO and not each.snoozed_until]
    return [Failure(each.urn, each.title) for each in due]
