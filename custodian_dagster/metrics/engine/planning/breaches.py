"""Plans the rows that would break a fact. In a legal database there are none."""

from custodian_dagster.metrics.engine.algebra.builders import holds, is_null, not_null
from custodian_dagster.metrics.engine.algebra.connectives import all_of, and_, negate
from custodian_dagster.metrics.engine.algebra.polynomials import const
from custodian_dagster.metrics.engine.algebra.terms import col
from custodian_dagster.metrics.engine.planning.plan import Condition, Node, Openness, Role, Select, Site, Source
from custodian_dagster.metrics.engine.planning.predicates import comparison
from custodian_dagster.metrics.engine.planning.scalars import number_in
from custodian_dagster.metrics.engine.planning.scopes import Correlation
from custodian_dagster.metrics.engine.planning.sqltypes import BOOL, DECIMAL, TEXT, UNTYPED, Type, Typed
from custodian_dagster.metrics.engine.results import Fact, FactKind


def breaches(fact: Fact, node: Node, parent: Node | None, site: Site, *, as_text: bool = False) -> Select | None:
    """None where the fact names a column or a parent that is not there.

    With `as_text`, the accepted values of a column of unknown type are text, whatever they look like.
    """
    if not _has(node, fact.columns):
        return None
    own = _columns(node, "s1", fact.columns)
    if fact.kind is FactKind.NOT_NULL:
        broken = is_null(own[0].term)
    elif fact.kind is FactKind.ACCEPTED_VALUES:
        values = _literals(fact.values, TEXT if as_text else own[0].type)
        broken = all_of([not_null(own[0].term), *(comparison("<>", own[0], value).true for value in values)])
    elif parent and _has(parent, fact.parent_columns):
        correlation = Correlation()
        borrowed = [Typed(correlation.borrow(each.term), each.type) for each in own]
        pairs = zip(borrowed, _columns(parent, "s0", fact.parent_columns), strict=True)
        equal = all_of(comparison("=", *pair).true for pair in pairs)
        matches = Select([Source("s0", parent, site)], [Condition(equal, Role.JOIN, site)])
        broken = and_(*(not_null(each.term) for each in own), negate(holds(correlation.term(matches, None))))
    else:
        return None
    return Select([Source("s1", node, site)], [Condition(broken, Role.FILTER, site)])


def _has(node: Node, names: tuple[str, ...]) -> bool:
    return node.openness != Openness.CLOSED or set(names) <= node.types.keys()


def _columns(node: Node, atom: str, names: tuple[str, ...]) -> list[Typed]:
    return [Typed(col(atom, name), node.types.get(name, UNTYPED)) for name in names]


def _literals(texts: tuple[str, ...], type_: Type) -> list[Typed]:
    """dbt quotes every accepted value, so the column's type says what they are."""
    if type_ in (BOOL, UNTYPED) and all(text.lower() in ("true", "false") for text in texts):
        return [Typed(const(int(text.lower() == "true")), BOOL) for text in texts]
    numbers = list(filter(None, map(number_in, texts)))
    if type_ != TEXT and not type_.temporal and len(numbers) == len(texts):
        return [Typed(number, DECIMAL) for number in numbers]
    return [Typed(const(text), TEXT) for text in texts]
