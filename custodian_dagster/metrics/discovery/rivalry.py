"""Whether two columns that measure the same thing also claim to be the same number.

Lineage alone joins sales to refunds, so their names must not account for the difference.
"""

import re
from collections.abc import Iterable

from custodian_dagster.metrics.discovery.families import Families, Family
from custodian_dagster.metrics.discovery.members import agrees
from custodian_dagster.metrics.discovery.names import marks_a_variant, mentioned, read_name, words
from custodian_dagster.metrics.discovery.subjects import model_words, table_words
from custodian_dagster.metrics.disputes import is_housekeeping
from custodian_dagster.metrics.engine import ColumnFacts, ColumnRef, Difference, Pattern, Verdict
from custodian_dagster.metrics.sources.library import Library

_CHOOSE_ROWS = (Pattern.FILTER, Pattern.TIME_WINDOW)
_IDENTIFIES = re.compile(r"(^|_)(id|key|uuid|code|sku)$")
_LITERAL = re.compile(r"'[^']*'")


def is_renamed_rival(
    library: Library, families: Families, canonical: ColumnRef, other: Family, *, surely: bool = False
) -> bool:
    """`surely` is for a declared metric, whose rivals are tagged and alerted on: it leaves out the mere guesses."""
    facts, rival = families.facts[canonical], other.root
    ours, theirs = read_name(canonical.column), read_name(rival.ref.column)
    # A name that repeats what both add up explains nothing: `charge_tax` for the column `tax` of `charges`.
    measured = _measured_words(facts) & _measured_words(rival)
    if marks_a_variant((ours.stem ^ theirs.stem) - measured | (ours.stem & {"per"})) or says_distinct(facts, rival):
        return False
    entity = frozenset(families.subject(rival).entity)
    # A name that repeats its model's only tells the grain: `customer_revenue` in `customers`.
    grain = model_words(library, canonical) | model_words(library, rival.ref)
    # `purchases` may be another word for orders. `large_orders` is a kind of them.
    is_a_kind = any(name.specific & entity and name.specific - entity - grain for name in (ours, theirs))
    # The rows of `posting_requisitions` are the postings of a requisition, and the requisitions of a posting.
    if ours.specific & entity and theirs.specific & entity and ours.specific.isdisjoint(theirs.specific):
        return False
    is_elsewhere = {table for table, _ in facts.base_columns}.isdisjoint(other.tables)
    if is_elsewhere and (is_a_kind or not _counts_its_own_table(families, facts, rival)):
        return False
    own = families.of.get(canonical)
    crowded = families.is_one_cut_of_several(other) or (own is not None and families.is_one_cut_of_several(own))
    named = bool(ours.specific and theirs.specific)
    nested = named and (ours.specific <= theirs.specific or theirs.specific <= ours.specific)
    if crowded and not nested and _literals(facts) != _literals(rival):
        return False
    comparison = library.compare(canonical, rival.ref)
    if agrees(comparison):
        return named
    telling = [difference for difference in comparison.differences if not difference.minor]
    if mentioned((ours.specific ^ theirs.specific) - entity - measured, row_choices(telling)):
        return False
    if mentioned((ours.specific ^ theirs.specific) - entity - measured - grain, _joins(telling)):
        return False
    # What is left undecided may be just what the names say, and the rows of a join are not those of its first table.
    if other.counts and not nested and (is_a_kind or crowded or comparison.unknowns):
        return False
    if comparison.verdict is Verdict.DIVERGENT and all(map(_is_only_the_path, telling)):
        if any(not difference.needs_orphans for difference in telling):
            return named or not surely
        if not surely:
            return named
    # Among several cuts of a column only the name can choose, and a name such as `amount` claims nothing.
    if not named or (crowded and (other.counts or not nested)):
        return False
    if not other.counts or surely:
        return not other.counts
    return comparison.verdict is Verdict.DIVERGENT and not is_a_kind and _are_single_nouns(entity | grain, facts, rival)


def _measured_words(facts: ColumnFacts) -> frozenset[str]:
    return frozenset(word for table, column in facts.base_columns for word in (*table_words(table), *words(column)))


def count_under_other_things(library: Library, families: Families, one: Family, other: Family) -> bool:
    """The subscriptions on each invoice are not those of each account: one subscription is on many invoices."""
    if not (one.counts and other.counts and one.tables.isdisjoint(other.tables)):
        return False
    owners = []
    for family in (one, other):
        homes = [library.project.resolve(table) for table, _ in families.subject(family.root).columns]
        own = {name.lower() for home in homes if home for name in home.columns}
        keys = {_link(*each) for each in library.project.grain(family.root.ref) if _IDENTIFIES.search(each[1])}
        owners.append(keys - own if own and "count_distinct" in family.root.aggregates else set())
    return owners[0] != owners[1]


def _link(table: str, column: str) -> str:
    """What another table would call the column."""
    return f"{table_words(table)[-1]}_id" if column == "id" else column


def _are_single_nouns(known: frozenset[str], *columns: ColumnFacts) -> bool:
    return all(len(read_name(each.ref.column).specific - known) <= 1 for each in columns)


def says_distinct(one: ColumnFacts, other: ColumnFacts) -> bool:
    """As `unique_clicks` does beside `clicks`."""
    said = [not {"unique", "distinct"}.isdisjoint(words(each.ref.column)) for each in (one, other)]
    done = ["count_distinct" in each.aggregates for each in (one, other)]
    return said[0] != said[1] and said == done and one.base_columns != other.base_columns


def _literals(facts: ColumnFacts) -> set[str]:
    return set(_LITERAL.findall(facts.expression.sql.lower()))


def _is_only_the_path(difference: Difference) -> bool:
    return difference.pattern is Pattern.JOIN_GRAIN or difference.needs_orphans or is_housekeeping(difference)


def is_worked_out_from(library: Library, one: Family, other: Family) -> bool:
    """Whether one does its own arithmetic on the other, as a total of daily figures or a union of two parts does."""
    for later, earlier in ((one, other), (other, one)):
        if earlier.root.ref.model in library.ancestors(later.root.ref.model) and not library.project.made_from(
            later.root.ref
        ).isdisjoint(earlier.columns):
            if later.root.aggregates != earlier.root.aggregates or earlier.tables < later.tables:
                return True
            patterns = library.compare(earlier.root.ref, later.root.ref).patterns
            return Pattern.AGGREGATION in patterns or Pattern.SOURCE_TABLE in patterns
    return False


def are_parallel_feeds(library: Library, families: Families, one: Family, other: Family) -> bool:
    """As `clicks_eu` on `eu.clicks` is to `clicks_us` on `us.clicks`: models on the tables that they are named for."""
    if not one.tables.isdisjoint(other.tables):
        return False
    models = [model_words(library, family.root.ref) for family in (one, other)]
    tables = [set(words(" ".join(family.tables))) for family in (one, other)]
    named = [bool((models[side] - models[1 - side]) & (tables[side] - tables[1 - side])) for side in (0, 1)]
    columns = [{column for _, column in family.root.base_columns} for family in (one, other)]
    # Revenue from orders and revenue from payments are rivals. A bill's tax and an invoice's tax are not.
    if read_name(one.root.ref.column).is_headline or _counts_its_own_table(families, one.root, other.root):
        return all(named) and columns[0] == columns[1]
    return any(named)


def _counts_its_own_table(families: Families, *columns: ColumnFacts) -> bool:
    """Orders counted in `orders` and in `order_lines` may be one number. Visitors of pages and of guides are not."""
    subjects = {families.subject(each) for each in columns}
    read = {table for each in columns for table, _ in each.base_columns}
    return len(subjects) == 1 and any(column == "*" and table in read for table, column in subjects.pop().columns)


def row_choices(differences: Iterable[Difference]) -> str:
    return _quoted(each for each in differences if each.pattern in _CHOOSE_ROWS)


def _joins(differences: Iterable[Difference]) -> str:
    return _quoted(each for each in differences if each.pattern in (Pattern.JOIN_GRAIN, Pattern.SOURCE_TABLE))


def _quoted(differences: Iterable[Difference]) -> str:
    """Their SQL, without the table names that qualify its columns."""
    return " ".join(
        word.rpartition(".")[2]
        for difference in differences
        for fragment in (difference.canonical, difference.candidate)
        if fragment
        for word in fragment.sql.split()
    )
