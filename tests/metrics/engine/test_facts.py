"""Which facts a verdict names, and how they are given. What they prove is in pairs/facts.txt."""

import pytest

from custodian_dagster.metrics import compare_sql
from custodian_dagster.metrics.engine import ColumnRef, Fact, FactKind, Model, Project
from custodian_dagster.model.errors import UsageError
from tests.support.rides import FACTS, compare

FARES = "select sum(fare) m from trips"
JOINED = f"{FARES} join riders using (rider_id)"
TO_RIDERS = {"trips.rider_id": "riders.rider_id"}


@pytest.mark.parametrize(
    ("candidate", "verdict", "facts"),
    [
        ("select sum(gross) m from stg_trips", "CONFORMING", []),
        (f"{FARES} left join riders using (rider_id)", "CONFORMING", ["riders.rider_id is unique"]),
        (f"{FARES} where km is not null", "CONFORMING", ["trips.km is never NULL"]),
        (
            JOINED,
            "CONFORMING",
            ["trips.rider_id is never NULL", "trips.rider_id refers to riders.rider_id", "riders.rider_id is unique"],
        ),
        (
            f"{FARES} where status is distinct from 'void'",
            "CONFORMING",
            ["trips.status is one of done, lost, open"],
        ),
        (f"{FARES} where km > 1", "DIVERGENT", []),
        (
            f"{JOINED} where km > 1",
            "DIVERGENT",
            ["trips.rider_id is never NULL", "trips.rider_id refers to riders.rider_id"],
        ),
    ],
)
def test_a_verdict_names_the_facts_that_it_needs_and_no_others(candidate, verdict, facts):
    result = compare(FARES, candidate, **FACTS)

    assert (result.verdict, list(map(str, result.facts))) == (verdict, facts)


@pytest.mark.parametrize("facts", [{}, {"references": TO_RIDERS}, {"not_null": {"trips": ["rider_id"]}}])
def test_a_join_keeps_every_row_only_with_both_facts(facts):
    assert compare(FARES, JOINED, **facts).patterns == ("join_grain",)


def test_a_reference_says_nothing_of_repeats():
    facts = {"references": TO_RIDERS, "not_null": {"trips": ["rider_id"]}}
    assert "not known to be unique" in compare(FARES, JOINED, keys={}, **facts).reason


def test_a_test_on_a_model_is_not_taken_for_one_on_its_source():
    counts = "select count(*) m from trips", "select count(fare) m from trips"
    assert compare(*counts, not_null={"stg_trips": ["gross"]}).verdict == "DIVERGENT"


def test_a_fact_does_not_excuse_the_filter_that_makes_it_true():
    models = {"priced": "select * from trips where fare is not null"}
    counts = "select count(*) m from trips", "select count(*) m from priced"
    assert compare(*counts, models=models, not_null={"priced": ["fare"]}).verdict == "DIVERGENT"


def test_a_fact_that_no_row_could_keep_proves_nothing():
    models = {"every": "select fare, kind from trips union all select fare, null from old_trips"}
    assert compare(FARES, "select sum(fare) m from every", models=models, not_null={"every": ["kind"]}).patterns


def test_a_reference_to_a_filtered_model_holds_for_that_filter():
    models = {"public_riders": "select * from riders where not is_staff"}
    facts = {"references": {"trips.rider_id": "public_riders.rider_id"}, "not_null": {"trips": ["rider_id"]}}
    assert compare(FARES, f"{JOINED} where not is_staff", models=models, **facts).verdict == "CONFORMING"
    assert compare(FARES, f"{JOINED} where city = 'Oslo'", models=models, **facts).patterns == ("filter",)


def test_a_column_that_is_never_null_after_a_left_join_shows_that_the_join_matches():
    models = {"wide": "select t.*, r.city from trips t left join riders r using (rider_id)"}
    result = compare("select sum(fare) m from wide", JOINED, models=models, not_null={"wide": ["city"]})
    assert result.verdict == "CONFORMING"


def test_a_reference_may_have_several_columns():
    result = compare(
        "select sum(stars) m from ratings",
        "select sum(stars) m from ratings g join legs l on l.trip_id = g.trip_id and l.leg_no = g.stars",
        references={"ratings(trip_id, stars)": "legs (trip_id, leg_no)"},
    )
    assert result.verdict == "CONFORMING"


@pytest.mark.parametrize("schema", [None, {"t": {"code": "int"}}])
@pytest.mark.parametrize("values", [[1, 2, 3], ["1", "2", "3"]])
@pytest.mark.parametrize("quote", ["", "'"])
def test_accepted_values_are_read_as_the_column_is(schema, values, quote):
    def verdict(test):
        ours, theirs = (f"select count(*) m from t where code {each}".replace("`", quote) for each in ("<> `3`", test))
        return compare_sql(
            ours, "m", theirs, "m", dialect="postgres", schema=schema, accepted_values={"T.Code": values}
        )

    assert (verdict("in (`1`, `2`)").verdict, verdict("= `1`").verdict) == ("CONFORMING", "DIVERGENT")


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"references": {"trips": "riders.rider_id"}}, "'trips' names no column"),
        ({"references": {"legs(a, b)": "trips.trip_id"}}, "as many columns"),
        ({"accepted_values": {"trips.status": "done"}}, "a list of values"),
        ({"accepted_values": {"trips.status": []}}, "a list of values"),
    ],
)
def test_a_malformed_fact_is_refused(facts, message):
    with pytest.raises(UsageError, match=message):
        compare(FARES, FARES, **facts)


def project(candidate, *facts, **options):
    models = [Model("a", FARES, "duckdb"), Model("b", candidate, "duckdb")]
    return Project(models, keys={"riders": ["rider_id"]}, facts=facts, **options)


def test_a_tested_reference_that_may_be_null_is_a_question_and_no_dispute():
    reference = Fact(FactKind.REFERENCE, "trips", ("rider_id",), "riders", ("rider_id",))

    def compared(candidate):
        return project(candidate, reference, trust_references=True).compare(ColumnRef("a", "m"), ColumnRef("b", "m"))

    joined = "select sum(t.fare) m from trips t join riders r on r.rider_id = t.rider_id"
    result = compared(joined)
    assert (result.verdict, result.settled_by) == ("UNKNOWN", "Add a not_null test on trips (rider_id).")
    assert result.facts == (reference,)
    assert compared(f"{FARES} where rider_id is not null").verdict == "DIVERGENT"
    assert compared(f"{joined} where r.city = 'Oslo'").verdict == "DIVERGENT"


def test_facts_do_not_enter_a_fingerprint():
    sql, fact = "select count(fare) m from trips", Fact(FactKind.NOT_NULL, "trips", ("fare",))
    assert project(sql, fact).column("b", "m").fingerprint == project(sql).column("b", "m").fingerprint


def test_a_cte_named_like_a_downstream_model_makes_no_cycle():
    models = [
        Model("items", "with orders as (select * from raw.items) select price from orders", "duckdb", ("m.items",)),
        Model("orders", "select sum(price) total from m.items", "duckdb", ("m.orders",)),
    ]
    result = Project(models).compare(ColumnRef("items", "price"), ColumnRef("orders", "total"))
    assert result.verdict == "CONFORMING"
