"""Many models at once: names, keys, dbt's habits, column facts and limits."""

import os
import random
import subprocess
import sys

import pytest

from custodian_dagster.metrics.engine import ColumnRef, Limits, Model, Project, Table
from custodian_dagster.metrics.engine.algebra.terms import TRUE, Term, at_most, remembered
from custodian_dagster.metrics.engine.inputs import TooComplex
from tests.support.metric_pairs import load_pairs
from tests.support.rides import KEYS, MODELS, SCHEMA, compare

TABLES = [Table(name, (f"db.raw.{name}",), columns) for name, columns in SCHEMA.items()]
TOTAL = "select sum(fare) m from trips"


def project(*models, keys=KEYS, limits=None, **queries):
    named = [Model(name, sql, "postgres") for name, sql in queries.items()]
    return Project([*models, *named], TABLES, keys=keys, limits=limits)


def verdict(of, one="a", other="b"):
    return of.compare(ColumnRef(one, "m"), ColumnRef(other, "m")).verdict


@pytest.mark.parametrize("name", ["trips", "RAW.Trips", '"db"."raw"."trips"'])
def test_a_table_is_found_by_any_of_its_names(name):
    assert verdict(project(a=TOTAL, b=f"select sum(fare) m from {name}")) == "CONFORMING"


def test_an_ambiguous_name_is_unknown_unless_the_schema_or_realm_decides():
    tables = [Table("live", ("db.live.t",), realm="prod"), Table("copy", ("db.copy.t",), realm="dev")]
    sql, canonical = "select sum(x) m from t", Model("a", "select sum(x) m from db.live.t", "postgres")

    def against(**where):
        both = Project([canonical, Model("b", sql, "postgres", **where)], tables)
        return both.compare(ColumnRef("a", "m"), ColumnRef("b", "m"))

    assert against().reason == "b selects from t, which may be copy or live."
    assert against(default_schema="db.live").verdict == "CONFORMING"
    assert against(realm="dev").patterns == ("source_table",)


def test_a_key_tested_on_a_staging_model_holds_for_the_rows_that_it_keeps():
    current = Model("current", "select rider_id, tier from plans where is_current", "postgres", keys=(("rider_id",),))
    joined = "select sum(fare) m from trips t left join plans p on p.rider_id = t.rider_id"
    models = project(current, a=TOTAL, b=f"{joined} and p.is_current", c=joined)

    assert (verdict(models), verdict(models, "a", "c")) == ("CONFORMING", "DIVERGENT")


def test_a_constant_column_of_a_key_need_not_be_joined():
    sql = "select depot_id, region, cast('' as text) as source_relation from depots"
    staged = Model("stg", sql, "postgres", keys=(("depot_id", "source_relation"),))

    assert verdict(project(staged, a=TOTAL, b=f"{TOTAL} left join stg using (depot_id)")) == "CONFORMING"


def test_a_tested_key_proves_that_a_models_own_joins_do_not_fan_out():
    sql = "select t.*, d.region from trips t left join depots d using (depot_id)"
    queries = {"a": TOTAL, "b": "select sum(fare) m from wide"}

    assert verdict(project(Model("wide", sql, "postgres"), **queries)) == "UNKNOWN"
    assert verdict(project(Model("wide", sql, "postgres", keys=(("trip_id",),)), **queries)) == "CONFORMING"


def test_a_pasted_ephemeral_model_is_mapped_back_to_its_node():
    sql = "select kind, sum(fare) as m from trips group by 1"
    consumer = f"with __dbt__cte__by_kind as ({sql}) select * from __dbt__cte__by_kind"
    models = project(Model("by_kind", sql, "postgres", ephemeral=True), mart=consumer)

    assert models.parents("mart") == ("by_kind",)
    assert models.column("mart", "m").origin == ColumnRef("by_kind", "m")


@pytest.mark.parametrize(
    "sql",
    [
        "select * from trips where started_at > (select max(started_at) from db.mart.loaded)",
        "with mark as (select max(started_at) t from loaded) select trips.* from trips, mark where started_at > mark.t",
    ],
)
def test_an_incremental_load_window_is_no_time_window(sql):
    loaded = Model("loaded", sql, "postgres", ("db.mart.loaded",), incremental=True)

    assert verdict(project(loaded, a=TOTAL, b="select sum(fare) m from loaded")) == "CONFORMING"


def test_a_cycle_is_unknown():
    models = project(a=TOTAL, b="select sum(fare) m from x", x="select * from y", y="select * from x")

    assert "select from each other" in models.compare(ColumnRef("a", "m"), ColumnRef("b", "m")).reason


def test_an_unreadable_model_that_both_sides_share_costs_nothing():
    base = Model("base", None, "postgres")
    models = project(base, a="select sum(x) m from base", b="select k, sum(x) m from base group by 1")

    assert models.problem("base").reason == "base has no SQL."
    assert verdict(models) == "CONFORMING"


def test_column_facts():
    models = project(
        **MODELS,
        monthly="select kind, round(coalesce(sum(takings), 0), 2) as rolled, sum(rider_count) as summed, "
        "sum(case when takings > 1 then 1 else 0 end) as busy, "
        "rank() over (order by kind) as place from daily group by 1",
    )
    rolled, summed, busy, place = (models.column("monthly", name) for name in ("Rolled", "summed", "busy", "place"))

    assert (rolled.is_measure, rolled.kind, rolled.aggregates) == (True, "number", ("sum",))
    assert (rolled.origin, rolled.base_columns) == (ColumnRef("daily", "takings"), {("trips", "fare")})
    assert (rolled.expression.sql, rolled.expression.model) == ("SUM(gross)", "daily")
    assert (summed.origin, summed.aggregates) == (None, ("count_distinct", "sum"))
    assert (busy.aggregates, busy.base_columns) == (("count",), {("trips", "*")})
    assert (place.is_measure, place.windowed) == (False, True)
    with pytest.raises(KeyError):
        models.column("monthly", "absent")


def test_a_fingerprint_follows_the_definition_and_not_its_text():
    models = project(
        **MODELS,
        a="select sum(fare) m from trips where status = 'done'",
        b="select kind, sum(takings) m from daily group by 1",
        c="select sum(fare) m from trips where status = 'open'",
    )
    a, b, c = (models.column(name, "m").fingerprint for name in "abc")

    assert a == b != c


def test_fingerprints_are_the_same_in_every_process_and_order():
    code = """if True:
        import sys
        from custodian_dagster.metrics.engine import Model, Project, Table
        from tests.support.metric_pairs import load_pairs
        from tests.support.rides import KEYS, MODELS, SCHEMA
        pairs = [pair for pair in load_pairs() if pair.id.startswith("joins")]
        models = [Model(*each, "duckdb") for each in [*MODELS.items(), *((pair.id, pair.candidate) for pair in pairs)]]
        project = Project(models, [Table(name, columns=columns) for name, columns in SCHEMA.items()], keys=KEYS)
        print(sorted((pair.id, project.column(pair.id, "m").fingerprint) for pair in pairs[::int(sys.argv[1])]))
    """
    outputs = {
        subprocess.check_output([sys.executable, "-c", code, order], env=os.environ | {"PYTHONHASHSEED": seed})
        for order, seed in (("1", "1"), ("-1", "2"))
    }

    assert len(outputs) == 1


def test_a_chain_may_be_deeper_than_the_recursion_limit():
    chain = {f"m{at}": f"select kind, fare from m{at - 1} where fare is not null" for at in range(1, 1_500)}

    assert (
        verdict(project(m0="select * from trips", **chain, a=TOTAL, b="select sum(fare) m from m1499")) == "CONFORMING"
    )


def test_a_definition_past_a_limit_is_still_compared_above_the_model_that_both_sides_share():
    doubling = {
        f"u{at}": f"select fare, km from u{at - 1} union all select fare, km from u{at - 1}" for at in range(1, 40)
    }
    models = project(
        u0="select fare, km from trips",
        **doubling,
        a="select sum(fare) m from u39",
        b="select km, sum(fare) m from u39 group by 1",
        c="select sum(fare) m from u39 where km > 1",
        d=TOTAL,
    )

    assert (verdict(models), verdict(models, "a", "c")) == ("CONFORMING", "DIVERGENT")
    assert "more than" in models.compare(ColumnRef("a", "m"), ColumnRef("d", "m")).reason


def test_a_shared_model_that_is_taken_as_a_table_makes_no_dispute_of_its_own_formulas():
    models = project(
        limits=Limits(branches=4),
        legs=" union all ".join(f"select fare, km, fare - km as net from trips where km > {at}" for at in range(6)),
        rate="select km, sum(fare) f, count(*) n, sum(fare) / count(*) m from legs group by 1",
        rate_again="select sum(f) / sum(n) m from rate",
        net="select sum(net) m from legs",
        net_again="select sum(fare - km) m from legs",
        doubled="select sum(net * 2) m from legs",
        gross="select sum(fare) m from legs",
    )
    pairs = ("rate", "rate_again"), ("net", "net_again"), ("net", "doubled"), ("net", "gross")
    assert [verdict(models, *pair) for pair in pairs] == ["UNKNOWN", "UNKNOWN", "DIVERGENT", "DIVERGENT"]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        pytest.param(f"{TOTAL} -- {'x' * Limits().sql_characters}", "past the limit of 500,000", id="size"),
        pytest.param(
            f"select sum({'(' * 5_000}fare{')' * 5_000}) m from trips", "more than 60 levels", id="parentheses"
        ),
        pytest.param(
            f"select sum({'case when km > 1 then ' * 500}fare{' end' * 500}) m from trips",
            "more than 60 levels",
            id="cases",
        ),
        pytest.param(f"{TOTAL} where {'not ' * 20_000} is_test", "more than 60 levels", id="prefixes"),
        pytest.param(
            f"select sum({' * '.join(['(fare + tip + km + promo)'] * 60)}) m from trips", "more than", id="products"
        ),
        pytest.param(f"select sum(fare{'::text' * 5_000}) m from trips", "too deeply", id="casts"),
    ],
)
def test_sql_past_a_limit_is_unknown(sql, reason):
    result = compare(TOTAL, sql, "postgres")

    assert result.verdict == "UNKNOWN"
    assert reason in result.reason


def test_windows_over_windows_stop_at_a_limit():
    step = (
        "select kind, km, sum(fare) over (partition by kind order by fare) - lag(fare) over (order by km) fare from w{}"
    )
    chain = {f"w{at}": step.format(at - 1) for at in range(1, 30)}
    models = project(w0="select * from trips", **chain, a=TOTAL, b="select sum(fare) m from w29")

    assert "more than" in models.compare(ColumnRef("a", "m"), ColumnRef("b", "m")).reason


def test_a_lookup_too_involved_to_trace_is_taken_as_a_table_with_no_known_key():
    doubling = {f"u{at}": f"select km from u{at - 1} union all select km + 1 from u{at - 1}" for at in range(1, 12)}
    joined = f"{TOTAL} left join u11 using (km)"
    models = project(u0="select km from old_trips", **doubling, a=TOTAL, b=joined, c=f"{joined} where is_test")

    assert models.compare(ColumnRef("a", "m"), ColumnRef("b", "m")).settled_by.startswith("If u11 (km) is")
    assert verdict(models, "a", "c") == "DIVERGENT"


def test_long_flat_sql_is_within_the_limits():
    listed = f"{TOTAL} where rider_id in ({', '.join(map(str, range(0, 3_000, 2)))})"
    chained = f"{TOTAL} where {' or '.join(f'rider_id = {number}' for number in range(0, 3_000, 2))}"

    assert compare(listed, chained).verdict == "CONFORMING"


def test_damaged_sql_never_raises():
    chance, verdicts = random.Random(0), set()
    for pair in chance.sample(load_pairs(), 150):
        words = pair.candidate.replace("(", " ( ").replace(")", " ) ").split()
        at = chance.randrange(len(words))
        words[at : at + chance.choice([1, 2])] = chance.choice([[], [chance.choice(words)], ["*"], ["null"]])
        verdicts.add(compare(pair.canonical, " ".join(words), pair.dialect).verdict)

    assert {"UNKNOWN", "DIVERGENT"} <= verdicts


def test_a_remembered_result_counts_against_a_limit_as_it_did_the_first_time():
    runs = []

    @remembered(lambda size: size)
    def work(size):
        runs.append(size)
        return [Term("inv", (TRUE,)) for _ in range(size)]

    with at_most(20):
        work(10)
        work(10)
    assert runs == [10]
    with pytest.raises(TooComplex), at_most(19):
        [work(10), work(10)]


def test_a_plan_is_the_same_whatever_was_planned_before():
    sql = "select (select max(toll) from legs l where l.trip_id = t.trip_id) m from trips t"
    first, later = project(a=sql), project(a=sql, b=sql)
    later.plan("b")
    digests = [of.plan(name).query.output("m").term.id for of, name in ((first, "a"), (later, "a"), (later, "b"))]

    assert digests[0] == digests[1] != digests[2]
