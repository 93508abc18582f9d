"""What keeps a comparison from being decided, and which differences stand whatever the answer."""

from dataclasses import dataclass

from custodian_dagster.metrics.engine.algebra.terms import Term, walk
from custodian_dagster.metrics.engine.deciding.assumptions import assumed_keys
from custodian_dagster.metrics.engine.deciding.cells import cell_of
from custodian_dagster.metrics.engine.deciding.evaluation import is_understood
from custodian_dagster.metrics.engine.explaining.findings import Finding, listing
from custodian_dagster.metrics.engine.explaining.portraits import NESTED, Column, Painter, columns_of, tables_in
from custodian_dagster.metrics.engine.planning.reading import RENDER_IT
from custodian_dagster.metrics.engine.results import Kind, Pattern, Unknown
from custodian_dagster.metrics.engine.tracing.metric import Metric
from custodian_dagster.metrics.engine.tracing.rows import bodies_in, parts_of


@dataclass
class Blocker:
    """A step of one side whose meaning is not known."""

    side: int
    unknown: Unknown
    columns: set[Column]
    term: Term | None = None
    table: str = ""
    reads_anything: bool = False
    is_builtin: bool = False


def _home(metric: Metric, term: Term) -> str:
    """The model in which a part of the normal form is written, as near as can be told."""
    for body in bodies_in(metric.term):
        for rows in (branch.rows for branch in body.branches):
            for output in rows.trail if term in walk(*rows.values) else ():
                if output.site and any(part.op == term.op and part.data == term.data for part in walk(output.term)):
                    return output.site.model
            for condition in rows.conditions:
                if term in walk(condition.term):
                    return condition.site.model
    return metric.site.model


def _about(term: Term, model: str) -> Unknown:
    name, cause = term.data.spelt, term.data.cause
    reason, settled_by = {
        "function": (
            f"calls {name}(), whose body is not known",
            f"Write {name}() out as SQL, or use it on both sides.",
        ),
        "builtin": (
            f"uses {name.partition('(')[0].strip().upper()}, which is not analysed",
            "Write both sides with the same function.",
        ),
        "template": (f"holds the unrendered placeholder {name}", RENDER_IT),
        "random": ("depends on a random value", "Remove the random step."),
        "missing": (f"reads {name}, which none of its sources has", "Correct the SQL, or supply the missing column."),
        "ambiguous": (
            f"reads {name}, which several of its sources may have",
            "Qualify it, or supply the tables' columns.",
        ),
    }[cause]
    return Unknown(f"{model} {reason}.", settled_by, model)


def blockers(ours: Metric, theirs: Metric) -> list[Blocker]:
    painter, metrics = Painter(), (ours, theirs)
    opaque = [{painter.plain(part): part for part in parts_of(each.term) if part.op == "opaque"} for each in metrics]
    tables = [tables_in(each.term) for each in metrics]
    cells = [{cell for part in parts_of(each.term) if (cell := cell_of(part))} for each in metrics]
    functions = [{body.function for body in bodies_in(each.term)} for each in metrics]
    found = []
    for side, metric in enumerate(metrics):
        for plain, term in opaque[side].items():
            reads_other_rows = term.data.name.startswith(("lag ", "lead ")) and len(functions[1 - side]) == 1
            if plain not in opaque[1 - side] and not reads_other_rows:
                columns = columns_of(plain)
                # Given a key, a function can look up anything about the row.
                keyed = any(name in key for table, name in columns for key in tables[side][table].keys)
                is_builtin = term.data.cause == "builtin"
                reads_anything = (
                    not is_builtin
                    and (keyed or not columns)
                    and not (term.data.cause == "template" and _is_literal(metric, term))
                )
                found.append(
                    Blocker(side, _about(term, _home(metric, term)), columns, plain, "", reads_anything, is_builtin)
                )
        for name, table in tables[side].items():
            if table.problem and name not in tables[1 - side]:
                found.append(Blocker(side, table.problem, set(), None, name, reads_anything=True))
        for name, column in sorted(cells[side] - cells[1 - side]):
            table = tables[side][name]
            if (
                table.types
                and not table.problem
                and not table.generated
                and column not in table.types
                and column != "*"
            ):
                reason = f"{table.label} is not known to have a column {column}."
                unknown = Unknown(
                    reason, f"Correct the SQL, or refresh the columns of {table.label}.", metric.site.model
                )
                found.append(
                    Blocker(
                        side, unknown, {(name, column)}, painter.plain(table.field("", column)), reads_anything=True
                    )
                )
        for function in sorted(functions[side] - functions[1 - side]):
            if not is_understood(function) and function != "listed":
                reason = f"{metric.site.model} aggregates with {function.lstrip('?').upper()}, which is not analysed."
                found.append(
                    Blocker(
                        side,
                        Unknown(reason, "Use the same aggregate on both sides.", metric.site.model),
                        set(),
                        reads_anything=True,
                    )
                )
    return found


def _is_literal(metric: Metric, term: Term) -> bool:
    """Whether a placeholder only stands for a value that a column is compared with."""
    return any(part.op in ("same", "linear") and term in walk(part) and part.atoms for part in parts_of(metric.term))


def _holds(finding: Finding, blocker: Blocker) -> bool:
    if blocker.table:
        return blocker.table in finding.tables or any(
            table == blocker.table for table, _ in finding.columns(blocker.side)
        )
    parts = list(walk(*finding.terms[blocker.side]))
    return blocker.term in parts if blocker.term else finding.pattern is Pattern.AGGREGATION


def standing(findings: list[Finding], blocking: list[Blocker]) -> list[Finding]:
    """The differences that no reading of the unknown steps could undo."""
    doubted: set[int] = set()
    for blocker in blocking:
        side = blocker.side
        holders = [each for each in findings if _holds(each, blocker)]
        columns = blocker.columns.union(*(each.columns(side) for each in holders))
        if not holders:
            # It sits in a nested query, where its effect cannot be told from the rest.
            holders = [
                each
                for each in findings
                if any(part.op == "opaque" and part.data.cause == NESTED for part in walk(*each.terms[side]))
            ] or findings
        if blocker.table and any(each.kind is Kind.SOURCE for each in holders):
            return []
        rivals = [
            each
            for each in findings
            if each.terms[1 - side] and each.kind not in (Kind.FUNCTION, Kind.ARGUMENT, Kind.MERGE)
            and (blocker.reads_anything or columns & each.columns(1 - side))
        ]  # fmt: skip
        for each in holders:
            # A function of the dialect is no identity: as a filter that has no counterpart, it removes rows.
            is_plain_filter = (
                blocker.is_builtin
                and each.kind in (Kind.PREDICATE, Kind.JOIN, Kind.MERGE, Kind.FAN_OUT, Kind.SPINE)
                and not rivals
                and not each.terms[1 - side]
            )
            if not is_plain_filter and not (each.kind is Kind.FUNCTION and blocker.term):
                doubted.add(id(each))
        doubted.update(map(id, rivals))
        # Literal rows are folded into the value, so a test on them that is not known may choose any of their values.
        if blocker.term and not blocker.columns:
            literal = (each for each in findings if not each.columns(0) and not each.columns(1))
            doubted.update(id(each) for each in literal if each.kind is Kind.ARGUMENT)
    return [each for each in findings if id(each) not in doubted or each.kind is Kind.SOURCE]


def missing_keys(ours: Metric, theirs: Metric, *, shared_too: bool) -> list[Unknown]:
    one, other = assumed_keys(ours.term), assumed_keys(theirs.term)
    joins = {join: model for join, model in (one | other).items() if shared_too or (join in one) != (join in other)}
    return [
        Unknown(
            f"{model} joins {table.label} on {listing(columns)}, which is not known to be unique there.",
            f"If {table.declared_at} ({', '.join(columns)}) is unique, declare it a key or add a uniqueness test.",
            model,
        )
        for (table, columns), model in joins.items()
        if not table.generated
    ]


def missing_types(ours: Metric, theirs: Metric) -> list[Unknown]:
    """Columns of unknown type that the two sides test or divide differently."""
    painter = Painter()
    typed = ("in", "call", "trunc")
    one, other = ({painter.plain(part) for part in parts_of(each.term) if part.op in typed} for each in (ours, theirs))
    tables = {**tables_in(ours.term), **tables_in(theirs.term)}
    differing = [term for term in one ^ other if term.op != "in" or term.data.points]
    untyped = sorted(
        {
            f"{tables[part.data.table].label}.{part.data.name}"
            for part in walk(*differing)
            if part.op == "field" and not part.kind
        }
    )
    if not untyped:
        return []
    return [
        Unknown(
            f"The answer depends on the type of {listing(untyped)}.",
            "Supply the columns' types; for dbt, run `dbt docs generate`.",
        )
    ]
