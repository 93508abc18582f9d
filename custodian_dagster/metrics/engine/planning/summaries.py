"""Plans each model once, after the models that it selects from, without recursion."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from sqlglot import exp

from custodian_dagster.metrics.engine.algebra.connectives import all_of
from custodian_dagster.metrics.engine.algebra.rewriting import leaf_rewriter
from custodian_dagster.metrics.engine.algebra.terms import TRUE, at_most, col, digest
from custodian_dagster.metrics.engine.faults import REPORT_IT, unforeseen
from custodian_dagster.metrics.engine.inputs import Limits, Model, Table, TooComplex
from custodian_dagster.metrics.engine.planning.plan import Export, Node, Openness, Select, Stored, numbered_within
from custodian_dagster.metrics.engine.planning.queries import EPHEMERAL_PREFIX, QueryPlanner, relation_name
from custodian_dagster.metrics.engine.planning.reading import (
    RENDER_IT,
    Unreadable,
    is_template,
    read_query,
    with_templates,
)
from custodian_dagster.metrics.engine.planning.relations import Directory, Name, Relation, agree, names_of, parse_name
from custodian_dagster.metrics.engine.planning.sqltypes import UNTYPED, Type, type_named
from custodian_dagster.metrics.engine.planning.uniqueness import declare
from custodian_dagster.metrics.engine.results import Fact, FactKind, Unknown

Keys = Mapping[str, Sequence[str] | Sequence[Sequence[str]]]
MAX_KEY_DEPTH = 40


@dataclass
class Summary:
    node: Export
    problem: Unknown | None
    parents: tuple[str, ...]
    tables: tuple[str, ...]
    text_digest: str
    """Of this model's SQL and of all that is upstream."""


@dataclass
class _Reading:
    model: Model
    tree: exp.Expr | None = None
    column_names: list[str] = field(default_factory=list)
    problem: Unknown | None = None
    waiting: list[Model] = field(default_factory=list)


def failure(model: str, error: Exception) -> Unknown:
    return Unreadable(f"could not be read: {unforeseen(error, model)}", REPORT_IT).about(model)


def _types(columns: Mapping[str, str]) -> dict[str, Type]:
    return {name.lower(): type_named(str(type_ or "")) for name, type_ in columns.items()}


def _names_a_cte(table: exp.Table) -> bool:
    """dbt models name their CTEs after other models, which must not pass for their parents."""
    node: exp.Expr = table
    while node.parent and not table.db:
        clause = node.parent.args.get("with_")
        visible = clause.expressions if clause and clause is not node else []
        if isinstance(node.parent, exp.With):
            visible = node.parent.expressions[: node.index]
        if any(cte.alias.lower() == table.name.lower() for cte in visible):
            return True
        node = node.parent
    return False


def _as_keys(given: Sequence[str] | Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """A column, the columns of one key, or several keys."""
    if isinstance(given, str):
        return [(given,)]
    keys = [(each,) if isinstance(each, str) else tuple(each) for each in given]
    return [sum(keys, ())] if all(isinstance(each, str) for each in given) else keys


class Summaries:
    def __init__(
        self, models: Iterable[Model], tables: Iterable[Table], keys: Keys, limits: Limits, facts: Iterable[Fact] = ()
    ) -> None:
        self.models, self.limits = {model.name: model for model in models}, limits
        tables = list(tables)
        self.directory = Directory([*(model for model in self.models.values() if model.selectable), *tables])
        self.listed = {table.name: table for table in tables}
        self._lists_columns = any(table.columns for table in tables)
        self._keys: dict[str, list[tuple[Name, tuple[str, ...]]]] = {}
        for name, given in keys.items():
            for key in _as_keys(given):
                self._keys.setdefault(parse_name(name)[-1], []).append((parse_name(name), key))
        self._facts: dict[str, list[Fact]] = {}
        for fact in facts:
            self._facts.setdefault(parse_name(fact.relation)[-1], []).append(fact)
        self._named_facts: dict[tuple[str, bool, int], tuple[Fact, ...]] = {}
        self._ephemeral: dict[str, list[Model]] = {}
        for model in self.models.values():
            for last in {name[-1] for name in names_of(model)} if model.ephemeral else ():
                self._ephemeral.setdefault(EPHEMERAL_PREFIX + last.removeprefix(EPHEMERAL_PREFIX), []).append(model)
        self._unlisted = Directory([])
        self._stored: dict[str, Stored] = {}
        self._spelt: dict[str, Name] = {}
        self._done: dict[str, Summary] = {}
        self._keys_pushed = False
        self._tables: dict[str, Table] = {}
        self._readings: dict[str, _Reading] = {}
        self._keyed: Iterable[str] = self.models
        self._doubted: Collection[Fact] = ()
        self.keyed_by: dict[str, list[str]] = {}
        """For a table, the models whose keys have become its own."""

    def doubting(self, keys: Collection[Fact], models: Iterable[str]) -> "Summaries":
        """The same project, to be planned anew without these keys, and with no model's keys but those of `models`."""
        other = copy(self)
        other._stored, other._done, other.keyed_by, other._keys_pushed = {}, {}, {}, False
        other._keyed, other._doubted = models, keys
        return other

    def relation(self, name: str) -> Relation | None:
        return self.models.get(name) or self._tables.get(name) or self.listed.get(name)

    def node(self, name: str) -> Node | None:
        if name in self.models:
            return self.of(name).node
        table = self._tables.get(name) or self.listed.get(name)
        return self._table(table) if table else None

    def facts_of(self, relation: Relation) -> tuple[Fact, ...]:
        """Each under the names by which `node` finds its relation and its parent."""
        key = relation.name, isinstance(relation, Model), len(self._spelt)  # A parent may be a table met since.
        if key not in self._named_facts:
            self._named_facts[key] = self._facts_of(relation)
        return self._named_facts[key]

    def _facts_of(self, relation: Relation) -> tuple[Fact, ...]:
        names = [*names_of(relation), parse_name(relation.name)] if getattr(relation, "selectable", True) else []
        facts = [*relation.facts]
        for name in names:
            facts += [each for each in self._facts.get(name[-1], []) if agree(parse_name(each.relation), name)]
        if isinstance(relation, Model):
            facts += [fact for table in self.directory.lenders(relation) for fact in table.facts]
        within = Model("", None, "", realm=relation.realm)

        def parent_of(fact: Fact) -> str:
            name = parse_name(fact.parent)
            found = self.directory.find(name, within) or self._unlisted.find(name, within) if fact.parent else []
            return found[0].name if len(found) == 1 else ""

        named = (
            replace(
                fact,
                relation=relation.name,
                columns=tuple(map(str.lower, fact.columns)),
                parent=parent_of(fact),
                parent_columns=tuple(map(str.lower, fact.parent_columns)),
            )
            for fact in facts
        )
        return tuple(dict.fromkeys(fact for fact in named if fact.parent or fact.kind is not FactKind.REFERENCE))

    def keys_of(self, relation: Relation) -> tuple[tuple[str, ...], ...]:
        names = [*names_of(relation), parse_name(relation.name)] if getattr(relation, "selectable", True) else []
        keys = [
            *relation.keys,
            *(key for name in names for given, key in self._keys.get(name[-1], []) if agree(given, name)),
        ]
        if isinstance(relation, Model):
            keys += [key for table in self.directory.lenders(relation) for key in table.keys]
        lowered = dict.fromkeys(tuple(column.lower() for column in key) for key in keys if key)
        return tuple(key for key in lowered if Fact(FactKind.UNIQUE, relation.name, key) not in self._doubted)

    def of(self, name: str) -> Summary:
        if not self._keys_pushed:
            # All at once and first, so that no answer depends on the order of the questions.
            self._keys_pushed = True
            keyed = [self.of(each).node for each in sorted(self._keyed) if self.keys_of(self.models[each])]
            for export in keyed:
                self._lend_keys(export)
        if name not in self._done:
            open_ = {name: self._read(self.models[name])}
            while open_:
                reading = next(reversed(open_.values()))
                if not reading.waiting:
                    model = open_.popitem()[1].model
                    try:
                        self._done[model.name] = self._plan(reading)
                    except Exception as error:
                        self._done[model.name] = self._plan(_Reading(model, problem=failure(model.name, error)))
                elif (parent := reading.waiting.pop()).name not in self._done and parent.name not in open_:
                    open_[parent.name] = self._read(parent)
        return self._done[name]

    def _lend_keys(self, export: Export) -> None:
        """A key that cannot be passed to a table still holds for the model."""
        try:
            for key in list(export.declared):
                if table := _push_key(export, key):
                    export.declared.remove(key)
                    self.keyed_by.setdefault(table.label, []).append(export.model)
        except (TooComplex, RecursionError):
            pass
        except Exception as error:
            unforeseen(error, export.model)

    def _read(self, model: Model) -> _Reading:
        if model.name not in self._readings:
            try:
                tree, column_names = read_query(model, self.limits)
                reading = _Reading(model, tree, column_names, waiting=list(self._parents(model, tree)))
            except Unreadable as problem:
                reading = _Reading(model, problem=problem.about(model.name))
            except Exception as error:
                reading = _Reading(model, problem=failure(model.name, error))
            self._readings[model.name] = reading
        return replace(self._readings[model.name], waiting=list(self._readings[model.name].waiting))

    def _pasted(self, name: str, model: Model) -> Model | None:
        found = [each for each in self._ephemeral.get(name, []) if each is not model and each.realm == model.realm]
        found = [each for each in found if each.edition == model.edition] or found
        return found[0] if len(found) == 1 else None

    def _parents(self, model: Model, tree: exp.Expr) -> Iterator[Model]:
        for node in tree.find_all(exp.Table, exp.CTE):
            if isinstance(node, exp.CTE):
                yield from filter(None, [self._pasted(node.alias.lower(), model)])
            elif isinstance(node, exp.Table) and node.name and not _names_a_cte(node):
                yield from (each for each in self.directory.find(relation_name(node), model) if isinstance(each, Model))

    def _plan(self, reading: _Reading) -> Summary:
        model, problem = reading.model, reading.problem
        parents: dict[str, None] = {}
        tables: dict[str, None] = {}
        catalogued = _types(model.columns) or next((_types(each.columns) for each in self.directory.lenders(model)), {})

        def find_relation(name: Name) -> Node:
            node = self._relation(name, model)
            if isinstance(node, Export):
                parents[node.model] = None
            elif isinstance(node, Stored) and not node.reads_itself:
                tables[node.label] = None
            return node

        def find_ephemeral(name: str) -> Node | None:
            pasted = self._pasted(name, model)
            summary = self._done.get(pasted.name) if pasted else None
            return summary.node if summary and not summary.problem else None

        query: Node | None = None
        if reading.tree is not None:
            text = f"{model.default_schema} {model.realm} {model.sql}"
            planner = QueryPlanner(model.name, model.dialect, text, find_relation, find_ephemeral)
            try:
                with at_most(self.limits.rewritings + len(text)), numbered_within(model.name):
                    query = planner.renamed(planner.query(reading.tree, None), reading.column_names)
                parents.update(dict.fromkeys(each.model for each in planner.pasted if isinstance(each, Export)))
            except TooComplex as error:
                problem = Unreadable(str(error), "Split it into simpler models.").about(model.name)
            except RecursionError:
                problem = Unreadable("is nested too deeply to follow", "Flatten it into CTEs or models.").about(
                    model.name
                )
            except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
                # The parser accepts much that is not valid SQL, and leaves holes in the tree.
                reason = f"holds SQL that could not be followed ({type(error).__name__})"
                problem = Unreadable(reason, REPORT_IT).about(model.name)
        if isinstance(query, Stored) and query.label == model.name and query.problem:
            problem = query.problem
        if query is None or problem:
            written_out = query.written_out if isinstance(query, Stored) else None
            query = Stored(f"{model.name} {digest(model.sql or '')}", catalogued, label=model.name, problem=problem)
            query.written_out = written_out
        with numbered_within(f"the export of {model.name}"):
            export = Export(model.name, query)
        if export.openness == Openness.OPEN:
            export.types |= {name: type_ for name, type_ in catalogued.items() if name not in export.types}
        export.types |= {
            name: catalogued[name] for name, type_ in export.types.items() if type_ == UNTYPED and name in catalogued
        }
        for key in self.keys_of(model):
            if export.openness or set(key) <= export.types.keys():
                declare(export, frozenset(key))
        upstream = [self._done[parent].text_digest for parent in parents]
        return Summary(
            export, problem, tuple(parents), tuple(tables), digest(f"{' '.join((model.sql or '').split())}{upstream}")
        )

    def _relation(self, name: Name, model: Model) -> Node:
        text = ".".join(name)
        if is_template(text):
            shown = with_templates(text)
            return self._unknown(
                text, Unknown(f"{model.name} selects from the unrendered placeholder {shown}.", RENDER_IT, model.name)
            )
        found = self.directory.find(name, model)
        if len(found) > 1:
            reason = (
                f"{model.name} selects from {text}, which may be {' or '.join(sorted(each.name for each in found))}."
            )
            return self._unknown(f"{text} in {model.default_schema}", Unknown(reason, "Qualify the name.", model.name))
        if not found:
            return self._unlisted_table(name, model)
        (relation,) = found
        if relation is model:
            reason = f"{model.name} is computed from its own earlier rows."
            own = self._unknown(
                f"{model.name} itself", Unknown(reason, "Compile it with `--full-refresh`.", model.name)
            )
            own.reads_itself = True
            return own
        if len(name) > max(map(len, names_of(relation))):
            # `live.orders` and `archive.orders` cannot both be the one that is listed as `orders`.
            first = self._spelt.setdefault(relation.name, name)
            if not agree(first, name):
                twin = Table(text, columns=relation.columns, keys=relation.keys, facts=relation.facts)
                return self._table(twin) if isinstance(relation, Table) else self._unlisted_table(name, model)
            self._spelt[relation.name] = max(first, name, key=len)
        if isinstance(relation, Table):
            return self._table(relation)
        if relation.name not in self._done:
            reason = f"{model.name} and {relation.name} select from each other."
            return self._unknown(f"{relation.name} in a cycle", Unknown(reason, "Break the cycle.", model.name))
        return self._done[relation.name].node

    def _unknown(self, name: str, problem: Unknown) -> Stored:
        return self._stored.setdefault(name, Stored(name, {}, problem=problem))

    def _table(self, table: Table) -> Stored:
        if table.name not in self._stored:
            self._tables[table.name] = table
            stored = self._stored[table.name] = Stored(table.name, _types(table.columns))
            for key in self.keys_of(table):
                stored.add_key(key)
        return self._stored[table.name]

    def _unlisted_table(self, name: Name, model: Model) -> Stored:
        schema = parse_name(model.default_schema) if model.default_schema else ()
        name = (*schema[: max(0, len(schema) + 1 - len(name))], *name)
        seen = [
            each
            for _, each in self._unlisted.agreeing(name)
            if each.realm == model.realm and agree(self._spelt[each.name], name)
        ]
        table = seen[0] if seen else Table(".".join(name), realm=model.realm)
        assert isinstance(table, Table)
        if not seen:
            table = (
                replace(table, name=f"{table.name} ({model.realm})", relations=(table.name,))
                if table.name in self._stored
                else table
            )
            self._unlisted.add(table)
        self._spelt[table.name] = max(self._spelt.get(table.name, name), name, key=len)
        stored = self._table(table)
        if self._lists_columns and not stored.keys:
            reason = f"{table.name} is neither a known table nor a known model."
            stored.problem = Unknown(reason, f"Supply the SQL of {table.name}, or list it as a table.", model.name)
        return stored


def _push_key(export: Export, key: frozenset[str]) -> Stored | None:
    """A key tested on a staging model is a key of the rows that it keeps of its table. Returns that table, if any."""
    node: Node = export
    names, where = set(key), TRUE
    for _ in range(MAX_KEY_DEPTH):
        if isinstance(node, Export):
            node = node.query
        elif isinstance(node, Stored):
            table = node
            if names:
                table.add_key(names, leaf_rewriter([""], lambda leaf: table.field("", leaf.data[1]))(where))  # noqa: B023
            return table if names else None
        elif (
            isinstance(node, Select) and node.sources and not node.late and all(each.outer for each in node.sources[1:])
        ):
            select, first = node, node.sources[0]
            columns = [select.output(name).term for name in names]
            columns = [
                each.args[0] if each.op == "call" and each.data == "text" else each
                for each in columns
                if each.op != "const"
            ]
            inherited = leaf_rewriter([""], lambda leaf: select.output(leaf.data[1]).term)(where)  # noqa: B023
            where = all_of([inherited, *(each.term for each in select.conditions)])
            if (
                where.untraced
                or where.atoms - {first.atom}
                or any(each.op != "col" or each.atoms != {first.atom} for each in columns)
            ):
                return None
            where = leaf_rewriter([first.atom], lambda leaf: col("", leaf.data[1]))(where)
            node, names = first.node, {each.data[1] for each in columns}
        else:
            return None
    return None
