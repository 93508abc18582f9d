"""Metric reconciliation: do two SQL definitions compute the same number, and if not, why not?"""

from collections.abc import Mapping, Sequence

from custodian_dagster.metrics.engine.results import (
    ColumnRef,
    Comparison,
    Difference,
    Fact,
    FactKind,
    Fragment,
    Pattern,
    Unknown,
    Verdict,
)

__all__ = [
    "ColumnRef",
    "Comparison",
    "Difference",
    "Fact",
    "FactKind",
    "Fragment",
    "Pattern",
    "Unknown",
    "Verdict",
    "compare_sql",
]


def compare_sql(
    canonical_sql: str,
    canonical_column: str,
    candidate_sql: str,
    candidate_column: str,
    *,
    dialect: str,
    schema: Mapping[str, Mapping[str, str]] | None = None,
    keys: Mapping[str, Sequence[str] | Sequence[Sequence[str]]] | None = None,
    models: Mapping[str, str] | None = None,
    not_null: Mapping[str, Sequence[str]] | None = None,
    references: Mapping[str, str | Sequence[str]] | None = None,
    accepted_values: Mapping[str, Sequence[object]] | None = None,
) -> Comparison:
    """Compare one output column of each of two queries.

    `schema` maps table to column to type, `keys` maps a table or model to its unique key (or to several), and
    `models` maps a name to the SQL that the queries may select from. `not_null` maps a table or model to
    columns, `references` maps "table.column" to "parent.column", and `accepted_values` maps "table.column" to its
    values. SQL that cannot be read gives UNKNOWN; only an unknown dialect or a malformed fact raises.

    >>> compare_sql(
    ...     "select sum(amount) as revenue from orders where status = 'paid'", "revenue",
    ...     "select sum(amount) as sales from orders", "sales",
    ...     dialect="postgres",
    ... ).patterns
    (<Pattern.FILTER: 'filter'>,)
    """
    from custodian_dagster.metrics.engine import Model, Project, Table
    from custodian_dagster.metrics.engine.planning.reading import require_dialect
    from custodian_dagster.metrics.given_facts import given_facts

    require_dialect(dialect)
    facts = given_facts(not_null or {}, references or {}, accepted_values or {})
    upstream = [Model(name, sql, dialect) for name, sql in (models or {}).items()]
    ours, theirs = "canonical", "candidate"
    while models and (ours in models or theirs in models):
        ours, theirs = f"{ours} query", f"{theirs} query"
    queries = [
        Model(ours, canonical_sql, dialect, selectable=False),
        Model(theirs, candidate_sql, dialect, selectable=False),
    ]
    tables = [Table(name, columns=columns) for name, columns in (schema or {}).items()]
    project = Project([*upstream, *queries], tables, keys=keys, facts=facts)
    return project.compare(ColumnRef(ours, canonical_column), ColumnRef(theirs, candidate_column), name_facts=True)
