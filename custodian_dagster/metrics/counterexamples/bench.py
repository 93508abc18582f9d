"""Runs a linked pair on given rows, and draws rows to try."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from random import Random

from sqlglot import exp

from custodian_dagster.metrics.counterexamples.domains import Domain, Kind, as_digits, domains
from custodian_dagster.metrics.counterexamples.facts import FactKeeper
from custodian_dagster.metrics.counterexamples.program import SIDES, Key, Program
from custodian_dagster.metrics.counterexamples.results import CannotRun, Counterexample, TableRows
from custodian_dagster.metrics.counterexamples.sandbox import BadValues, Database, Row, Sandbox, quoted
from custodian_dagster.metrics.counterexamples.totals import Total, differ, roll_up
from custodian_dagster.metrics.counterexamples.tracing import BaseColumn, Tracer
from custodian_dagster.metrics.counterexamples.translation import CLOCKS, duckdb_ctes

# For a table of which only the number of rows matters.
_ANY_ROW = {"(row)": Domain(Kind.INTEGER, ("1",))}


@dataclass(frozen=True)
class Outcome:
    canonical: Total
    candidate: Total
    differs: bool

    @property
    def doubtful(self) -> bool:
        return self.canonical.without_repeats is not None or self.candidate.without_repeats is not None

    @property
    def both_count(self) -> bool:
        """Two real numbers convince more than one number against nothing."""
        return bool(self.canonical.value and self.candidate.value)


class Bench:
    def __init__(self, program: Program) -> None:
        self._program = program
        lean, whole = Tracer(program.query, program.tables), Tracer(program.whole, program.tables)
        self.roll_ups = [roll_up(lean, side) for side in SIDES]
        self._domains, now = domains(program, whole)
        self._keys = {handle: list(table.keys) for handle, table in program.tables.items()}
        needed = {
            step for c in program.query.find_all(exp.Column) if isinstance(step := lean.definitions(c), BaseColumn)
        }
        for model, key in program.model_keys:
            needed |= self._inherit_key(whole, model, key)
        self._facts = FactKeeper(program.facts, whole, program.tables)
        needed |= self._facts.columns
        needed |= {BaseColumn(handle, name) for handle, keys in self._keys.items() for key in keys for name in key}

        read = {table.name for table in program.query.find_all(exp.Table)} & set(program.tables)
        self.columns: dict[str, dict[str, Domain]] = {}
        """The columns that get values, for the tables that get rows."""
        for handle in sorted(read, key=lambda handle: program.tables[handle].name):
            own = {base.column: self._domains[base] for base in needed if base.table == handle}
            names = sorted(own, key=lambda name: (not self.in_a_key(handle, name), not own[name].links, name))
            self.columns[handle] = {name: own[name] for name in names} or _ANY_ROW
        self._clock = now.strftime("%Y-%m-%d %H:%M") if program.query.find(*CLOCKS) else None
        self._now = now
        self.failures: list[str] = []
        self._wants_digits = False
        """Some text turned out to be read as a number."""

        values = (f"SELECT {index}, CAST(value AS DOUBLE) FROM {side}" for index, side in enumerate(SIDES))
        self._values_sql = f"{duckdb_ctes(program.query, now)} {' UNION ALL '.join(values)}"
        self.size = len(self._values_sql)

    def _inherit_key(self, tracer: Tracer, model: str, key: Key) -> set[BaseColumn]:
        """A key tested on a staging model is best kept by drawing its table that way. Returns the key's columns."""
        bases = {base for column in key for output in tracer.outputs(model, column) for base in tracer.bases(output)}
        body = next(cte.this for cte in self._program.whole.ctes if cte.alias == model)
        if len({base.table for base in bases}) == 1 and self._passes_rows_through(body):
            self._keys[min(bases).table].append(tuple(sorted(base.column for base in bases)))
        return bases

    def _passes_rows_through(self, body: exp.Expr) -> bool:
        if body.find(exp.Group, exp.Distinct, exp.Join, exp.Window, exp.AggFunc):
            return False
        parents = {table.name for table in body.find_all(exp.Table)}
        return all(self._passes_rows_through(cte.this) for cte in self._program.whole.ctes if cte.alias in parents)

    def set_up(self, sandbox: Sandbox) -> None:
        for handle in self._program.tables:
            columns = _ANY_ROW | {base.column: d for base, d in self._domains.items() if base.table == handle}
            kinds = {name: domain.kind.value for name, domain in columns.items()}
            sandbox.create(handle, kinds, self.columns.get(handle, ()))
        try:
            sandbox.query(f"PREPARE both_values AS {self._values_sql}")
            if self._facts.breaches:
                sandbox.query(
                    f"PREPARE breaches AS {duckdb_ctes(self._program.whole, self._now)} {self._facts.breaches}"
                )
        except BadValues as error:
            raise CannotRun(f"DuckDB cannot run the SQL ({error})") from error

    def run(self, sandbox: Sandbox, database: Database) -> Outcome | None:
        """None when the rows make a query fail, leave it with groups that cannot be merged, or differ illegally."""
        try:
            sandbox.load(database)
            rows = sandbox.query("EXECUTE both_values")
        except BadValues as error:
            self.failures.append(str(error))
            self._wants_digits |= "Could not convert string" in str(error)
            return None
        if not all(value is None or isfinite(value) for _, value in rows):
            return None
        canonical, candidate = (
            way.total([value for side, value in rows if side == index]) for index, way in enumerate(self.roll_ups)
        )
        if canonical is None or candidate is None:
            return None
        null_is_zero = any(way.null_is_zero for way in self.roll_ups)
        differs = differ(canonical, candidate, null_is_zero=null_is_zero)
        return None if differs and self._breaks_a_fact(sandbox) else Outcome(canonical, candidate, differs)

    def _breaks_a_fact(self, sandbox: Sandbox) -> bool:
        try:
            return bool(self._facts.breaches and sandbox.query("EXECUTE breaches"))
        except BadValues:
            return True

    def keeps_model_keys(self, sandbox: Sandbox, database: Database) -> bool:
        breaches = " UNION ALL ".join(_breaches(model, key) for model, key in self._program.model_keys)
        try:
            sandbox.load(database)
            return not breaches or not sandbox.query(f"{duckdb_ctes(self._program.whole, self._now)} {breaches}")
        except BadValues:
            return False

    def in_a_key(self, table: str, column: str) -> bool:
        return any(column in key for key in self._keys[table])

    def draw(self, random: Random, rows: int, *, dense: bool, nulls: float, odd: bool) -> Database:
        """Rows that keep every table's keys, from pools so small that they often meet in joins and groups."""
        spread = random.choice((2, 3, max(rows // 2, 2)))
        # A number that does not add up can only be compared while its rows fall into one group.
        steady = {column for way in self.roll_ups if not way.adds_up for column in way.grouped_by}
        database = {}
        for table, columns in self.columns.items():
            drawn: list[Sequence[str | None]] = []
            for name, domain in columns.items():
                if self._wants_digits:
                    domain = as_digits(domain)
                if (name,) in self._keys[table] and domain.links:
                    # Counting from the first value gives the other tables' rows something to join to.
                    drawn.append([*domain.plain, *domain.tested][:rows])
                    continue
                # One favoured value lets a row pass several filters at once.
                favour = 1.0 if (table, name) in steady else 0.75 if dense else random.choice((0.0, 0.4, 0.7))
                null = 0.0 if self.in_a_key(table, name) or favour == 1 else nulls * random.choice((0, 1, 1))
                drawn.append(_column(random, domain, rows, spread=spread, favour=favour, null=null, odd=odd))
            kept = tuple(row for row in zip(*drawn, strict=False) if dense or random.random() < 0.9)
            database[table] = kept
        database = self._facts.mended(database, self.columns, random)
        return {table: self._without_repeated_keys(table, rows) for table, rows in database.items()}

    def _without_repeated_keys(self, table: str, rows: tuple[Row, ...]) -> tuple[Row, ...]:
        names = list(self.columns[table])
        for key in self._keys[table]:
            positions = [names.index(column) for column in key]
            rows = tuple({tuple(row[position] for position in positions): row for row in rows}.values())
        return rows

    def counterexample(self, database: Database, outcome: Outcome) -> Counterexample:
        tables = tuple(
            TableRows(self._program.tables[table].name, tuple(self.columns[table]), rows)
            for table, rows in database.items()
            if rows
        )
        return Counterexample(tables, outcome.canonical.value, outcome.candidate.value, self._clock)

    def database(self, given: Mapping[str, list[dict[str, object]]]) -> Database:
        """Rows given by table and column name, as the sandbox takes them."""
        return {
            table: tuple(
                tuple(None if row.get(name) is None else str(row[name]) for name in columns)
                for row in given.get(self._program.tables[table].name, ())
            )
            for table, columns in self.columns.items()
        }


def _column(
    random: Random, domain: Domain, rows: int, *, spread: int, favour: float, null: float, odd: bool
) -> list[str | None]:
    plain = domain.plain[: spread if domain.links else 2 if domain.tested else None]
    pool = [*domain.tested, *plain, *(domain.odd if odd else ())]
    favoured = random.choice(domain.tested or (plain[:1] if domain.links else pool))
    return [
        None if random.random() < null else favoured if random.random() < favour else random.choice(pool)
        for _ in range(rows)
    ]


def _breaches(model: str, key: Key) -> str:
    columns = [quoted(column) for column in key]
    nulls = " OR ".join(f"{column} IS NULL" for column in columns)
    return f"SELECT 1 FROM {model} GROUP BY {', '.join(columns)} HAVING count(*) > 1 OR {nulls}"
