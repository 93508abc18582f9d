"""Chooses the SQL that stands as evidence, so that a reader sees real tables and the words that differ."""

import re

from custodian_dagster.metrics.engine.planning.plan import Role, Site, Stored
from custodian_dagster.metrics.engine.planning.reading import Place, printed
from custodian_dagster.metrics.engine.results import Fragment
from custodian_dagster.metrics.engine.tracing.metric import Metric
from custodian_dagster.metrics.engine.tracing.rows import bodies_in
from custodian_dagster.metrics.wording import around_the_difference

_LONGEST = 600


def naming(site: Site, table: Stored) -> Site:
    """Where a table is read. `FROM base`, which only names a CTE, becomes the table behind it."""
    name = table.label.rpartition(".")[2]
    if table.generated or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", site.fragment().sql, re.IGNORECASE):
        return site
    return Place(table.label, site.model, "", "FROM ")


def brings_in(site: Site, table: Stored) -> bool:
    """Whether a join names a relation after this table, as `JOIN payments` does for `raw.stripe_payment`."""
    joined = re.search(r"JOIN (\S+)", site.fragment().sql)
    name = joined[1].rpartition(".")[2].strip('"`[]').lower().removesuffix("s") if joined else ""
    return bool(name) and name in table.label.rpartition(".")[2].lower()


def side_by_side(ours: Site | None, theirs: Site | None) -> tuple[Fragment | None, Fragment | None]:
    """Long fragments are cut short, and must not both be cut before the place where they part."""
    if isinstance(ours, Place) and isinstance(theirs, Place) and ours.fragment().sql == theirs.fragment().sql:
        texts = [
            each.tree if isinstance(each.tree, str) else printed(each.tree, each.dialect) for each in (ours, theirs)
        ]
        if texts[0] != texts[1]:
            one, other = around_the_difference(*texts)
            return Fragment(one[:_LONGEST], ours.model), Fragment(other[:_LONGEST], theirs.model)
    return ours.fragment() if ours else None, theirs.fragment() if theirs else None


def filters_of(metric: Metric) -> tuple[Fragment, ...]:
    """Each condition that chooses the rows of a metric, in whichever model it is written."""
    sites = (
        condition.site
        for body in bodies_in(metric.term)
        for branch in body.branches
        for condition in (branch.rows.written or branch.rows).conditions
        if condition.role is Role.FILTER
    )
    return tuple(sorted({site.fragment() for site in sites}, key=lambda each: (each.model, each.sql)))
