"""SQL that once ended a run, and errors that nobody foresaw."""

import pytest

from custodian_dagster.metrics import proofs
from custodian_dagster.metrics.counterexamples import search
from custodian_dagster.metrics.counterexamples.results import CannotRun
from custodian_dagster.metrics.engine import ColumnRef, comparing, judging
from custodian_dagster.metrics.engine.planning import summaries
from custodian_dagster.metrics.engine.tracing import lineage
from tests.support.metrics import library_of
from tests.support.rides import compare

MODELS = {
    "ours": "select sum(amount) as v from orders",
    "theirs": "select sum(amount) as v from orders where status = 'paid'",
    "odd": "select sum(tax) as odd from orders",
}
PAIR = ColumnRef("ours", "v"), ColumnRef("theirs", "v")
TOTAL = "select sum(fare) m from trips"


@pytest.mark.parametrize(
    "spread", ["generate_series(min(km), max(km))", "unnest(array_agg(km))", "1 + generate_series(1, rider_id)"]
)
def test_a_group_that_is_spread_over_rows_is_a_step_that_is_not_analysed(spread):
    steps = f"select sum(n) m from (select rider_id, {spread} as n from trips group by 1) s"
    result = compare(TOTAL, steps, "postgres")

    assert result.verdict == "UNKNOWN"
    assert "makes several rows of one group" in result.reason


def test_a_list_that_is_unnested_again_in_group_by_is_unnested_once():
    grouped = "select unnest(string_to_array(kind, '_')) part, sum(fare) m from trips group by "
    assert compare(grouped + "1", grouped + "unnest(string_to_array(kind, '_'))", "postgres").verdict == "CONFORMING"


@pytest.mark.parametrize(
    "candidate",
    [
        "select rider_id, 'pool' in unnest(array_agg(kind)) pools, sum(fare) m from trips group by 1",
        "select sum(fare) m from (select fare, 'xl' in unnest(split(kind, '_')) is_large from trips)",
    ],
)
def test_looking_for_a_value_in_a_list_repeats_no_row(candidate):
    assert compare(TOTAL, candidate, "bigquery").verdict == "CONFORMING"


def test_text_that_is_joined_to_a_date_is_never_put_in_its_place():
    joined = (
        "select count(*) m from visits v join days d on cast(v.seen as date) = d.day "
        "where extract(year from d.day) > 2000 and "
    )
    schema = {"visits": {"seen": "text", "n": "int"}, "days": {"day": ""}}
    result = compare(joined + "v.n * v.n >= 0", joined + "v.n is not null", schema=schema, keys={}, models={})
    assert result.verdict == "UNKNOWN"


def breaking(monkeypatch, owner, name, when=lambda *_: True):
    sound = getattr(owner, name)

    def broken(*args, **options):
        if when(*args):
            raise ZeroDivisionError("a private value")
        return sound(*args, **options)

    monkeypatch.setattr(owner, name, broken)


@pytest.mark.parametrize(
    ("owner", "name", "when"),
    [
        (summaries, "read_query", lambda model, _: model.name == "odd"),
        (summaries.QueryPlanner, "query", lambda planner, *_: planner.model == "odd"),
        (lineage, "inputs_of", lambda _, column: column == "odd"),
    ],
)
def test_an_error_on_one_model_leaves_it_unread(contained_faults, monkeypatch, caplog, owner, name, when):
    breaking(monkeypatch, owner, name, when)
    library = library_of(MODELS)

    assert library.unreadable == {"odd": "could not be read: Custodian met an unexpected ZeroDivisionError"}
    assert library.project.columns("odd") == ()
    assert library.compare(PAIR[0], ColumnRef("odd", "odd")).verdict == "UNKNOWN"
    assert library.compare(*PAIR).verdict == "DIVERGENT"
    assert "ZeroDivisionError at test_faults.py" in caplog.text
    assert "private" not in caplog.text


@pytest.mark.parametrize(("owner", "name"), [(comparing, "Metric"), (judging, "explain"), (judging, "Search")])
def test_an_error_on_one_pair_makes_it_unknown(contained_faults, monkeypatch, owner, name):
    breaking(monkeypatch, owner, name)
    project = library_of(MODELS).project
    result = project.compare(*PAIR)

    assert result.verdict == "UNKNOWN"
    assert result.reason == "ours.v and theirs.v could not be compared: Custodian met an unexpected ZeroDivisionError."
    assert len({project.column(ref.model, ref.column).fingerprint for ref in PAIR}) == 2
    assert project.filters(PAIR[0]) == ()


@pytest.mark.parametrize(("owner", "name"), [(search, "Bench"), (proofs, "_without")])
def test_an_error_in_the_search_for_rows_is_why_there_are_none(contained_faults, monkeypatch, owner, name):
    breaking(monkeypatch, owner, name)
    library = library_of(MODELS)
    prover = proofs.Prover(library.project, library.models, seconds=60, budget_seconds=60)
    proof = prover.prove(PAIR, library.compare(*PAIR).differences)

    assert (proof.search.found, proof.search.why_not) == (None, "Custodian met an unexpected ZeroDivisionError")


def test_an_error_in_rolling_up_is_why_no_gap_is_measured(contained_faults, monkeypatch):
    breaking(monkeypatch, search, "roll_up")
    library = library_of(MODELS)
    with pytest.raises(CannotRun, match="unexpected ZeroDivisionError"):
        search.Finder(library.project, library.models).roll_ups(*PAIR)


def test_in_any_other_test_such_an_error_fails_it(monkeypatch):
    breaking(monkeypatch, judging, "explain")
    with pytest.raises(pytest.fail.Exception, match="Unexpected ZeroDivisionError"):
        library_of(MODELS).compare(*PAIR)
