"""The evidence about a metric in Markdown, for DataHub's documents and terms and for Dagster's UI."""

import re
from collections.abc import Iterator, Sequence

from custodian_dagster.metrics import Difference, Fragment, Verdict
from custodian_dagster.metrics.counterexamples.results import Search
from custodian_dagster.metrics.rows import MetricRow
from custodian_dagster.metrics.wording import around_the_difference
from custodian_dagster.model.text import counted, markdown_code, markdown_table, markdown_text, one_line, shorten

_MOST_LISTED = 200
_MOST_EXPLAINED = 25
_MOST_DIFFERENCES = 8
_LONGEST_FRAGMENT = 1200
_IS_CLAUSE = re.compile(r"(HAVING|QUALIFY|ORDER BY|LIMIT|(\w+ ){0,2}JOIN) |.* AS \w+$|(SUM|COUNT|AVG|MIN|MAX)\(")


def diff_lines(difference: Difference) -> list[str]:
    """The canonical fragment as removed lines and the rival's as added ones, each under the model that holds it."""
    return [
        *_side("-", difference.canonical, "the canonical definition"),
        *_side("+", difference.candidate, "this one"),
    ]


def differing_parts(difference: Difference) -> tuple[Fragment | None, Fragment | None]:
    """Its two fragments, without a long start or end that they share."""
    ours, theirs = difference.canonical, difference.candidate
    if not (ours and theirs):
        return ours, theirs
    one, other = around_the_difference(ours.sql, theirs.sql)
    return Fragment(one, ours.model), Fragment(other, theirs.model)


def differing_lines(
    difference: Difference, one: str = "the canonical definition", other: str = "this one"
) -> list[str]:
    ours, theirs = differing_parts(difference)
    return [*_side("-", ours, one), *_side("+", theirs, other)]


def canonical_parts(canonical: MetricRow) -> list[Fragment]:
    """Its expression, then each condition that chooses its rows, in whichever model that is written."""
    if (expression := canonical.expression) is None:
        return []
    filters = [each for each in canonical.filters if each.sql not in expression.sql]
    return [
        expression,
        *(Fragment(each.sql if _IS_CLAUSE.match(each.sql) else f"WHERE {each.sql}", each.model) for each in filters),
    ]


def shown_by_rows(differences: Sequence[Difference], shows: Sequence[int]) -> str:
    """Which of several differences a counterexample shows."""
    if len(differences) < 2:
        return ""
    if not shows:
        return "Which of the differences they show could not be told."
    return f"They show this: {' '.join(differences[at].summary for at in shows)}"


def _side(sign: str, fragment: Fragment | None, whose: str) -> Iterator[str]:
    if fragment is None:
        yield f"{sign} (nothing like it in {whose})"
        return
    first, *rest = shorten(fragment.sql, _LONGEST_FRAGMENT).splitlines() or [""]
    yield f"{sign} {first}    -- in {' '.join(fragment.model.split())}"
    yield from (f"{sign} {line}" for line in rest)


def members_table(rows: Sequence[MetricRow]) -> str:
    table = markdown_table(
        ["Asset", "Column", "Verdict", "Found by"],
        [
            [row.model, row.column, row.standing, f"copy of {row.copy_of}" if row.copy_of else row.found_by]
            for row in rows[:_MOST_LISTED]
        ],
    )
    return table if len(rows) <= _MOST_LISTED else f"{table}\n\nAnd {len(rows) - _MOST_LISTED:,} more."


def evidence(rows: Sequence[MetricRow], *, heading: str = "##", with_real_gap: bool = False) -> str:
    """One metric: its members, then why each that does not conform does not."""
    doubtful = [row for row in rows if row.verdict is not Verdict.CONFORMING and not row.copy_of]
    doubtful.sort(key=lambda row: (not row.conflicts, row.only_minor))
    parts = [members_table(rows)]
    cleared = [row for row in rows if row.verdict is Verdict.CONFORMING and row.facts and not row.copy_of]
    parts += [markdown_text(f"{row.place} conforms. {row.grounds}") for row in cleared[:_MOST_EXPLAINED]]
    for row in doubtful[:_MOST_EXPLAINED]:
        parts += [f"{heading} {markdown_text(row.place)}: {markdown_text(row.standing)}", *_reasons(row, with_real_gap)]
    if len(doubtful) > _MOST_EXPLAINED:
        rest = counted(len(doubtful) - _MOST_EXPLAINED, "more definition")
        parts.append(f"`custodian run --only metrics --json` has the evidence for {rest}.")
    return "\n\n".join(parts)


def _reasons(row: MetricRow, with_real_gap: bool) -> Iterator[str]:
    if row.acceptance:
        yield markdown_text(row.acceptance.sentence)
    for difference in row.differences[:_MOST_DIFFERENCES]:
        yield f"**{difference.pattern}**{' (minor)' * difference.minor}: {markdown_text(difference.summary)}"
        yield markdown_code("\n".join(differing_lines(difference)), "diff")
    if len(row.differences) > _MOST_DIFFERENCES:
        yield f"And {counted(len(row.differences) - _MOST_DIFFERENCES, 'more difference')}."
    for unknown in row.unknowns[:_MOST_DIFFERENCES]:
        yield f"**Undecided**: {markdown_text(unknown.reason)} **To settle it**: {markdown_text(unknown.settled_by)}"
    if row.facts:
        yield markdown_text(row.grounds)
    if row.counterexample:
        yield from _counterexample(row.counterexample, shown_by_rows(row.differences, row.shows))
    if row.real_gap and with_real_gap:
        yield markdown_text(row.real_gap.sentence)


def _counterexample(search: Search, shown: str) -> Iterator[str]:
    if search.found is None:
        yield markdown_text(search.sentence)
        return
    said = f"The rows are generated, and other tables are empty. {shown}"
    yield f"**{markdown_text(search.sentence)}** {markdown_text(said)}"
    for table in search.found.tables:
        yield markdown_text(table.table)
        yield markdown_table(
            [markdown_text(column) for column in table.columns],
            [["NULL" if value is None else value for value in row] for row in table.rows],
        )


def definition(canonical: MetricRow, *, description: str, aliases: Sequence[str], sql: str) -> str:
    """The text of the glossary term. It says outright what to use, since agents answer from it."""
    name, place = markdown_text(canonical.metric), markdown_text(canonical.place)
    parts = [markdown_text(paragraph) for paragraph in description.split("\n\n") if paragraph.strip()]
    parts.append(
        f"The canonical definition of **{name}** is the column **{place}**. "
        f"Use it to answer any question about {name}. "
        "An asset tagged `custodian.metric_nonconforming` computes a declared metric in another way."
    )
    if aliases:
        parts.append(f"Also called: {', '.join(map(markdown_text, aliases))}.")
    if canonical.expression:
        parts.append(f"It is computed in {markdown_text(canonical.expression.model)} as:")
        lines = (
            f"{shorten(each.sql, _LONGEST_FRAGMENT)}    -- in {one_line(each.model)}"
            for each in canonical_parts(canonical)
        )
        parts.append(markdown_code("\n".join(lines), "sql"))
    return "\n\n".join([*parts, "### Canonical SQL", markdown_code(sql, "sql")])
