"""A change's effects as people and programs see them: the gravest first, and each cause once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from custodian_dagster.detectors.metrics.view import excerpts, sample_tables
from custodian_dagster.detectors.schema.model import Change as ColumnEdit
from custodian_dagster.diff.results import Change, ColumnChange, MetricChange, ProjectDiff, causes, quotes_the_edit
from custodian_dagster.metrics import Difference, Verdict
from custodian_dagster.metrics.counterexamples.results import number_text
from custodian_dagster.metrics.markdown import shown_by_rows
from custodian_dagster.metrics.revisions.periods import EXAMPLE_PERIOD_ENDS
from custodian_dagster.model.text import counted, shorten, some_of
from custodian_dagster.render.blocks import Block, Code, Group, Text
from custodian_dagster.render.markdown import page
from custodian_dagster.render.section import Section
from custodian_dagster.render.tables import Cell, Tone, badge, table

_LONGEST_COMMENT = 65_000
"""GitHub refuses a comment of more than 65,536 characters."""
_MOST_CARDS, _MOST_NAMES, _MOST_DIFFERENCES, _MOST_LINES, _LONGEST_LINE = 20, 12, 3, 16, 200
_WORDS = {
    Change.CHANGED: "can give another number",
    Change.UNKNOWN: "could not be decided",
    Change.REMOVED: "removed",
    Change.ADDED: "added",
    Change.UNCHANGED: "rewritten with the same meaning",
}
_METRIC_KEYS = (
    *("metric", "asset", "column", "change", "patterns", "declared", "severity", "edited", "was", "rival_of"),
    *("differences", "unknowns", "counterexample", "shows"),
)
_COLUMN_KEYS = ("asset", "column", "change", "severity", "before", "after", "through")


def as_json(found: ProjectDiff) -> dict[str, Any]:
    columns = [
        {key: getattr(row, key) for key in _COLUMN_KEYS}
        | {"consumers": [each.name for each in row.consumers], "consumer_kinds": [each.kind for each in row.consumers]}
        for row in found.columns
    ]
    metrics = [{key: getattr(row, key) for key in _METRIC_KEYS} for row in found.metrics]
    document = {"format": 1, "metrics": metrics, "columns": columns, "edited": [*found.edits], "notices": found.notes}
    return dict(msgspec.to_builtins(document))


def as_markdown(found: ProjectDiff) -> str:
    """With as many causes as one comment has room for."""
    most = _MOST_CARDS
    while len(text := page(sections(found, most))) > _LONGEST_COMMENT and most:
        most //= 2
    return text


def sections(found: ProjectDiff, most: int = _MOST_CARDS) -> list[Section]:
    metrics = Section("metrics", "Metrics", _headline(found), blocks=[*_metric_blocks(found, most)])
    roots = [row for row in found.columns if not row.through]
    read = sum(bool(row.consumers) for row in roots)
    headline = f"{counted(len(roots), 'column')} removed, renamed or retyped, {read:,} with a consumer."
    listed: list[Block] = [table(["Column", "Change", "Still read by"], roots[:most], _column_cells)]
    listed += _rest(roots, most, "column")
    columns = [Section("columns", "Columns", headline, blocks=listed)] if roots else []
    notes = [*(Text(shorten(note, 500)) for note in found.notes[:most]), *_rest(found.notes, most, "note")]
    unjudged = [Section("notes", "Not judged", "", blocks=notes)] if found.notes else []
    return [*columns, metrics, *unjudged] if read else [metrics, *columns, *unjudged]


def _headline(found: ProjectDiff) -> str:
    edited = f"{counted(len(found.edits), 'model')} edited." if found.edits else "No model's SQL differs."
    counts = Counter(row.change for row in found.metrics)
    rivals = sum(row.is_rival for row in found.metrics)
    parts = [f"{counts[change]:,} {words}" for change, words in _WORDS.items() if counts[change]]
    if not parts:
        return f"{edited} No metric {'that could be read ' * bool(found.notes)}is touched."
    rivalry = f" {counted(rivals, 'new rival')} to a declared metric." if rivals else ""
    return f"{edited} {counted(len(found.metrics), 'metric')} touched: {', '.join(parts)}.{rivalry}"


def _metric_blocks(found: ProjectDiff, most: int) -> Iterator[Block]:
    rows = {change: [row for row in found.metrics if row.change is change] for change in Change}
    cards = [_cause(found, group, cause) for group, cause in causes(rows[Change.CHANGED])]
    cards += [_rival(row) for row in rows[Change.ADDED] if row.rival_of and row.rival_of.verdict != Verdict.CONFORMING]
    undecided: dict[str, list[MetricChange]] = {}
    for row in rows[Change.UNKNOWN]:
        undecided.setdefault(row.unknowns[0].settled_by if row.unknowns else "", []).append(row)
    cards += [_undecided(found, group) for group in undecided.values()]
    yield from cards[:most]
    yield from _rest(cards, most, "cause")
    added = [row for row in rows[Change.ADDED] if not row.rival_of or row.rival_of.verdict is Verdict.CONFORMING]
    lists = {"Removed": rows[Change.REMOVED], "Added": added, "Rewritten, same meaning": rows[Change.UNCHANGED]}
    yield from (Group(title, "", [Text(_names(group))]) for title, group in lists.items() if group)


def _cause(found: ProjectDiff, rows: Sequence[MetricChange], cause: Difference) -> Group:
    first = rows[0]
    others = [each for each in first.differences if each is not cause]
    blocks: list[Block] = [Text(_names(rows), "Affects")]
    for difference in [cause, *others][:_MOST_DIFFERENCES]:
        yours = "" if difference is cause or len(rows) == 1 else f", in {first.place}"
        blocks.append(Text(difference.summary, f"{difference.pattern}{' (minor)' * difference.minor}{yours}"))
        blocks += [excerpts(difference, "old version", "new version")] * quotes_the_edit(first, difference)
    blocks += _rest(first.differences, _MOST_DIFFERENCES, "difference")
    if not quotes_the_edit(first, cause):
        blocks += _edited_lines(found, first)
    return Group(_title(rows), "can give another number", [*blocks, *_proof(first, "before the change", "after it")])


def _edited_lines(found: ProjectDiff, row: MetricChange) -> Iterator[Block]:
    for model in [model for model in row.edited if found.edits.get(model)][:_MOST_DIFFERENCES]:
        lines = [shorten(line, _LONGEST_LINE) for line in found.edits[model].splitlines()]
        yield Text(f"The edit to {model}:")
        yield Code([*lines[:_MOST_LINES], *["  …"] * (len(lines) > _MOST_LINES)], "diff")


def _rival(row: MetricChange) -> Group:
    assert row.rival_of
    blocks: list[Block] = [Text(f"The canonical {row.metric} is {row.rival_of.canonical}.")]
    for difference in row.differences[:_MOST_DIFFERENCES]:
        blocks += [Text(difference.summary, difference.pattern), excerpts(difference)]
    blocks += [Text(f"{each.reason} {each.settled_by}", "Undecided") for each in row.unknowns[:1]]
    meaning = f"is new, and {'rivals' if row.is_rival else 'may rival'} the declared metric {row.metric}"
    return Group(row.place, meaning, [*blocks, *_proof(row, "for the canonical column", "for the new one")])


def _undecided(found: ProjectDiff, rows: Sequence[MetricChange]) -> Group:
    reasons = [Text(f"{each.reason} {each.settled_by}", "Why") for each in rows[0].unknowns[:1]]
    blocks = [Text(_names(rows), "Affects"), *reasons, *_edited_lines(found, rows[0])]
    return Group(_title(rows), "could not be decided", blocks)


def _proof(row: MetricChange, one: str, other: str) -> Iterator[Block]:
    if not (search := row.counterexample):
        return
    if not (rows := search.found):
        yield Text(search.sentence, quiet=True)
        return
    given = "empty tables" if not rows.tables else "this row" if rows.row_count == 1 else "these rows"
    when = f", run at {rows.clock}" if rows.clock else ""
    numbers = f"{number_text(rows.canonical)} {one} and {number_text(rows.candidate)} {other}"
    said = f"On {given}{when}, {row.metric} is {numbers}. {shown_by_rows(row.differences, row.shows)}"
    if row.by_period:
        said = f"On {given}{when}, {row.metric} up to {EXAMPLE_PERIOD_ENDS} is {numbers}."
    yield Text(said.rstrip(), "Generated example")
    yield from sample_tables(rows)


def _title(rows: Sequence[MetricChange]) -> str:
    return some_of(list(dict.fromkeys(row.metric for row in rows)), 3)


def _names(rows: Sequence[MetricChange]) -> str:
    def name(row: MetricChange) -> str:
        is_own = row.metric == row.column or row.asset == f"metric.{row.metric}"
        notes = [*[row.metric] * (not is_own), *[f"was {row.was}"] * bool(row.was)]
        place = row.asset if row.asset == f"metric.{row.metric}" else row.place
        return f"{place} ({', '.join(notes)})" if notes else place

    return some_of([name(row) for row in rows], _MOST_NAMES)


def _column_cells(row: ColumnChange) -> list[Cell | str]:
    detail = {ColumnEdit.RENAMED: f"to {row.after}", ColumnEdit.RETYPED: f"from {row.before} to {row.after}"}
    change = badge(row.change, Tone.CRITICAL if row.consumers else Tone.PLAIN, detail.get(row.change, ""))
    readers = some_of([f"{each.name} ({each.kind})" for each in row.consumers], _MOST_NAMES)
    return [Cell(row.place, kind="name"), change, readers or "nothing that is known"]


def _rest(items: Sequence[object], most: int, noun: str) -> list[Text]:
    rest = len(items) - most
    return [Text(f"And {counted(rest, f'more {noun}')}, which --json lists.", quiet=True)] if rest > 0 else []
