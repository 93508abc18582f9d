"""The raw tables of a chain of bakeries, and the ways in which their nights go wrong.

The counts have weekdays, growth and noise. The project has what misleads a rule: timestamps cut to midnight, a
`first_ordered_at`, a table that never changes and a date spine.
"""

import random
from collections.abc import Callable
from datetime import date, datetime, time, timedelta

from benchmarks.drill.scoring import Breakage, Step
from benchmarks.drill.team import Team

FIRST_DAY = date(2026, 2, 2)
_HISTORY_DAYS = 70
_STORES = {1: ("Leeds", 150), 2: ("York", 110), 3: ("Hull", 80), 4: ("Ripon", 60), 5: ("Whitby", 50)}
_WEEKDAYS = (0.85, 0.9, 0.95, 1.0, 1.15, 1.4, 0.7)
_TABLES = {
    "orders": "id BIGINT, store_id INT, customer_id BIGINT, status TEXT, total_cents INT, ordered_at TIMESTAMP",
    "payments": "id BIGINT, order_id BIGINT, method TEXT, amount_cents INT, paid_at TIMESTAMP",
    "customers": "id BIGINT, signed_up_at TIMESTAMP",
    "deliveries": "id BIGINT, supplier TEXT, kilograms INT, received_at TIMESTAMP",
    "stores": "id INT, town TEXT, opened_at TIMESTAMP",
}
Rows = dict[str, list[tuple]]


def rows_of(day: date) -> Rows:
    number = (day - FIRST_DAY).days + _HISTORY_DAYS
    chance, first_id = random.Random(number), number * 10_000
    level = _WEEKDAYS[day.weekday()] * (1 + 0.002 * number) * chance.lognormvariate(0, 0.05)

    def times(mean: float) -> list[datetime]:
        count = max(0, round(chance.gauss(mean, mean**0.5)))
        return [datetime.combine(day, time(7)) + timedelta(seconds=chance.randrange(13 * 3600)) for _ in range(count)]

    sales = [(store, at) for store, (_, mean) in _STORES.items() for at in times(mean * level)]
    statuses = chance.choices(["collected", "delivered", "cancelled"], [80, 17, 3], k=len(sales))
    orders = [
        (
            first_id + n,
            store,
            chance.randint(0, number) * 10_000 + chance.randrange(8),
            status,
            chance.randint(150, 4000),
            at,
        )
        for n, ((store, at), status) in enumerate(zip(sales, statuses, strict=True))
    ]
    suppliers = ("mill", "dairy", "orchard", "packaging")
    return {
        "orders": orders,
        "payments": [(id, id, chance.choice(["card", "card", "cash"]), cents, at) for id, *_, cents, at in orders],
        "customers": [(first_id + n, at) for n, at in enumerate(times(25 * level))],
        "deliveries": [
            (first_id + n, chance.choice(suppliers), chance.randint(5, 90), at) for n, at in enumerate(times(120))
        ],
    }


def _insert(team: Team, rows: Rows) -> None:
    def literal(value: object) -> str:
        return "NULL" if value is None else str(value) if isinstance(value, int) else f"'{value}'"

    values = {table: ", ".join(f"({', '.join(map(literal, row))})" for row in each) for table, each in rows.items()}
    team.warehouse.execute(*(f"INSERT INTO raw.{table} VALUES {text}" for table, text in values.items() if text))


def open_for_business(team: Team) -> None:
    team.warehouse.execute(
        "CREATE SCHEMA raw", *(f"CREATE TABLE raw.{name} ({text})" for name, text in _TABLES.items())
    )
    _insert(team, {"stores": [(id, town, date(2018 + id, 4, 1)) for id, (town, _) in _STORES.items()]})
    for days_ago in range(_HISTORY_DAYS, 0, -1):
        _insert(team, rows_of(team.today - timedelta(days=days_ago)))


def load(team: Team, **changes: Callable[[list[tuple]], list[tuple]]) -> None:
    _insert(team, {table: changes.get(table, list)(rows) for table, rows in rows_of(team.yesterday).items()})


def _loading(**changes: Callable[[list[tuple]], list[tuple]]) -> Step:
    return lambda team: load(team, **changes)


def _loading_again(table: str, days: int = 1) -> Step:
    def mend(team: Team) -> None:
        for day in (team.yesterday - timedelta(days=back) for back in range(1, days + 1)):
            rows = rows_of(day)[table]
            team.warehouse.execute(f"DELETE FROM raw.{table} WHERE id BETWEEN {rows[0][0]} AND {rows[-1][0]}")
            _insert(team, {table: rows})

    return mend


def _all(*steps: Step) -> Step:
    return lambda team: [step(team) for step in steps]


def _renaming(old: str, new: str) -> Step:
    return lambda team: team.warehouse.execute(f"ALTER TABLE raw.orders RENAME COLUMN {old} TO {new}")


def _editing(model: str, old: str, new: str) -> Step:
    return lambda team: team.edit(f"models/marts/{model}.sql", old, new)


def _a_tenth(rows: list[tuple]) -> list[tuple]:
    return rows[::10]


def _with_unknown_suppliers(rows: list[tuple]) -> list[tuple]:
    return [(id, None, *rest) for id, _, *rest in rows[:7]] + rows[7:]


_TYPO = ("coalesce(paid.paid, 0)", "coalesce(paid.payed, 0)")
_SUPPLY_TYPO = ("sum(kilograms)", "sum(kilos)")
BREAKAGES = (
    Breakage(
        "A load brought 10% of its rows",
        [_loading(orders=_a_tenth)],
        _loading_again("orders"),
        [("raw.orders", "too few rows", "expected")],
    ),
    Breakage(
        "A load ran twice",
        [_loading(orders=lambda rows: rows * 2)],
        _loading_again("orders"),
        [("raw.orders", "duplicate keys")],
    ),
    Breakage(
        "One store's rows were missing",
        [_loading(orders=lambda rows: [row for row in rows if row[1] != 3])],
        _loading_again("orders"),
        [("raw.orders", "store_id", "3")],
    ),
    Breakage(
        "A source column was renamed, and ingested a day later",
        [_all(load, _renaming("total_cents", "total_amount_cents")), _all(Team.ingest, load)],
        _renaming("total_amount_cents", "total_cents"),
        [("raw.orders", "renamed total_cents to total_amount_cents", "stg_orders failed to build")],
    ),
    Breakage(
        "A dbt model failed for two nights",
        [_all(load, _editing("fct_orders", *_TYPO)), load],
        _editing("fct_orders", *_TYPO[::-1]),
        [("fct_orders", "failed to build", "payed", "Skipped", "daily_sales", "dim_customers")],
    ),
    Breakage(
        "A dbt test failed",
        [_loading(deliveries=_with_unknown_suppliers)],
        _loading_again("deliveries"),
        [("stg_deliveries", "not_null_stg_deliveries_supplier", "7 rows")],
    ),
    Breakage(
        "A source stalled for three nights",
        [_loading(deliveries=lambda rows: [])] * 3,
        _loading_again("deliveries", days=3),
        [("raw.deliveries",)],
    ),
    Breakage(
        "A short load and an unrelated failed model at once",
        [_all(_loading(orders=_a_tenth), _editing("daily_supplies", *_SUPPLY_TYPO))],
        _all(_loading_again("orders"), _editing("daily_supplies", *_SUPPLY_TYPO[::-1])),
        [("raw.orders", "too few rows"), ("daily_supplies", "failed to build", "kilos")],
    ),
)
