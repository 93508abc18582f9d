"""A small ride-hailing warehouse for the comparison engine's tests, and random legal databases of it in DuckDB."""

import random
from datetime import date, timedelta
from functools import cache

import duckdb
import sqlglot

from custodian_dagster.metrics import compare_sql

MONEY = "DECIMAL(12,2)"
TRIPS = {
    "trip_id": "INTEGER", "rider_id": "INTEGER", "depot_id": "INTEGER", "status": "VARCHAR", "kind": "VARCHAR",
    "fare": MONEY, "tip": MONEY, "promo": MONEY, "km": "INTEGER", "is_test": "BOOLEAN",
    "trip_day": "DATE", "billed_day": "DATE", "started_at": "TIMESTAMP",
}  # fmt: skip
SCHEMA = {
    "trips": TRIPS,
    "old_trips": TRIPS,
    "legs": {"trip_id": "INTEGER", "leg_no": "INTEGER", "zone_id": "INTEGER", "minutes": "INTEGER", "toll": MONEY},
    "riders": {"rider_id": "INTEGER", "city": "VARCHAR", "is_staff": "BOOLEAN", "credit": MONEY, "joined_day": "DATE"},
    "zones": {"zone_id": "INTEGER", "city": "VARCHAR", "rate": MONEY},
    "charges": {"charge_id": "INTEGER", "trip_id": "INTEGER", "state": "VARCHAR", "cents": "INTEGER"},
    "plans": {"rider_id": "INTEGER", "revision": "INTEGER", "tier": "VARCHAR", "is_current": "BOOLEAN"},
    "ratings": {"trip_id": "INTEGER", "stars": "INTEGER"},
    "depots": {"depot_id": "INTEGER", "region": "VARCHAR"},
}
KEYS = {
    "trips": ["trip_id"],
    "old_trips": ["trip_id"],
    "legs": ["trip_id", "leg_no"],
    "riders": ["rider_id"],
    "zones": ["zone_id"],
    "charges": ["charge_id"],
    "plans": ["rider_id", "revision"],
    "ratings": ["trip_id"],
}
MODELS = {
    "stg_trips": "with raw as (select * from trips) select trip_id as id, rider_id, status as trip_status, kind, "
    "fare as gross, tip, promo, km, is_test, trip_day, cast(started_at as date) as started_day from raw",
    "done_trips": "select * from stg_trips where trip_status = 'done'",
    "daily": "select trip_day, kind, sum(gross) as takings, count(*) as trip_count, count(gross) as fared, "
    "avg(gross) as mean_fare, max(gross) as top_fare, count(distinct rider_id) as rider_count, "
    "count(distinct id) as id_count from done_trips group by 1, 2",
    "trip_legs": "select trip_id, sum(toll) as tolls, count(*) as leg_count from legs group by trip_id",
    "rider_spend": "select r.rider_id, r.city, coalesce(sum(t.gross), 0) as spend, count(t.id) as trip_count "
    "from riders r left join done_trips t on t.rider_id = r.rider_id group by 1, 2",
    "latest_plan": "select * from (select p.*, row_number() over (partition by rider_id order by revision desc) as rn "
    "from plans p) ranked where rn = 1",
}
FACTS = {
    "not_null": {"trips": ["rider_id", "status", "fare", "km"], "charges": ["trip_id"], "done_trips": ["tip"]},
    "references": {
        "trips.rider_id": "riders.rider_id",
        "trips.depot_id": "zones.zone_id",
        "legs.trip_id": "trips.trip_id",
        "charges.trip_id": "stg_trips.id",
    },
    "accepted_values": {"trips.status": ["done", "lost", "open"], "stg_trips.kind": ["pool", "solo"]},
}
_MENDING = (
    "update trips set fare = coalesce(fare, 4), km = coalesce(km, 1), status = lower(coalesce(status, 'lost'))",
    "update trips set tip = coalesce(tip, 1) where status = 'done'",
    "update trips set kind = 'solo' where kind = 'pool_xl'",
    "update trips set rider_id = coalesce(rider_id, 1)",
    "insert into riders (rider_id) select rider_id from trips except select rider_id from riders",
    "update trips set depot_id = null where depot_id not in (select zone_id from zones)",
    "delete from legs where trip_id not in (select trip_id from trips)",
    "delete from charges where trip_id is null or trip_id not in (select trip_id from trips)",
)

_DAYS = ["2023-12-31", "2024-01-01", "2024-01-15", "2024-01-31", "2024-02-01", "2024-03-31", "2025-01-10"]
_DAYS += [str(date.today() - timedelta(days)) for days in (0, 1, 7, 29, 30, 31)]  # for windows on CURRENT_DATE
_VALUES = {
    "status": ["done", "done", "done", "lost", "open", "Done"],
    "kind": ["pool", "solo", "pool_xl"],
    "city": ["Oslo", "Lima"],
    "state": ["ok", "failed"],
    "tier": ["gold", "free"],
    "region": ["north", "south"],
    "INTEGER": [0, 1, 2, 3, 7, -1],
    MONEY: [0, 1, 2.25, 5, 10, 10, 12.5, -3],
    "BOOLEAN": [True, False, False],
    "DATE": _DAYS,
    "TIMESTAMP": [f"{day} {time}" for day in _DAYS for time in ("00:00:00", "02:00:00", "23:59:59.5")],
}


def _random_rows(table, chance):
    rows, key = {}, KEYS.get(table, [])
    for serial in range(chance.choice([0, 1, 2, 3, 4, 6, 8])):
        row = {}
        for column, type_ in SCHEMA[table].items():
            values = range(1, 6 if column == "trip_id" else 4) if column.endswith("_id") else None
            value = chance.choice(values or _VALUES.get(column) or _VALUES[type_])
            row[column] = None if column not in key and chance.random() < 0.17 else value
        if rows and chance.random() < 0.25:
            row = chance.choice(list(rows.values())) | {column: row[column] for column in key}
        rows[tuple(row[column] for column in key) or serial] = row
    return list(rows.values())


class Databases:
    """Databases with NULLs, near-duplicates, orphans and boundary dates, each a schema of one DuckDB connection."""

    def __init__(self, mend=()):
        self._mend = mend
        self._connection = duckdb.connect(config={"threads": 1})
        self._made = set()

    def _use(self, number):
        if number not in self._made:
            self._made.add(number)
            chance, script = random.Random(number), [f"create schema d{number}", f"use d{number}"]
            for table, columns in SCHEMA.items():
                script.append(f"create table {table} ({', '.join(map(' '.join, columns.items()))})")
                if rows := _random_rows(table, chance):
                    values = ", ".join(repr(tuple(row.values())).replace("None", "null") for row in rows)
                    script.append(f"insert into {table} values {values}")
            script += [f"create view {name} as {sql}" for name, sql in MODELS.items()]
            self._connection.execute(";".join([*script, *self._mend]))
        self._connection.execute(f"use d{number}")

    def differ(self, canonical, candidate, dialect, count):
        """The first database on which the totals of the two queries' column `m` differ, with both totals."""
        sides = [sqlglot.transpile(sql, read=dialect, write="duckdb")[0] for sql in (canonical, candidate)]
        query = "select " + ", ".join(f"(select coalesce(sum(m::double), 0) from ({sql}))" for sql in sides)
        for number in range(count):
            self._use(number)
            # DuckDB alone divides by zero to infinity.
            ours, theirs = (value if abs(value) < 1e300 else 0 for value in self._connection.execute(query).fetchone())
            if abs(ours - theirs) > 1e-7:
                return number, ours, theirs
        return None


@cache
def databases():
    return Databases()


@cache
def lawful_databases():
    """Those on which FACTS hold."""
    return Databases(_MENDING)


def compare(canonical, candidate, dialect="duckdb", **changes):
    context = {"schema": SCHEMA, "keys": KEYS, "models": MODELS} | changes
    return compare_sql(canonical, "m", candidate, "m", dialect=dialect, **context)
