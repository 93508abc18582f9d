"""A catalogue that a bad ingestion has emptied reads as whole, and must not be judged as if it were."""

from datetime import timedelta

import pytest

from custodian_dagster.acceptance import accept
from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.detectors.schema.detector import detect_schema
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.model.acceptance import Acceptance
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.retirement.approval import approve
from tests.support.aspects import NOW, dashboard, job, operation, removed, run_of, table, urn, used_pair
from tests.support.models import incident_states, schema
from tests.support.retirement import CANDIDATE_TAG, decide, persons_deprecation, row_of, sweep
from tests.support.watch import Watch

NUMBERS = range(12)
DEAD = urn("shop.dead")
CENSUS = Acceptance("", "ann", census=True)


def board(name):
    return f"urn:li:dashboard:(looker,{name})"


def lineage():
    return [
        write
        for n in NUMBERS
        for write in (
            *dashboard(f"d{n}", f"shop.read{n}"),
            *table(f"shop.late_echo{n}", reads=[f"shop.late_root{n % 2}"]),
        )
    ] + [*table("shop.broken_echo", reads=["shop.read0"]), *dashboard("e", "shop.broken_echo")]


def run_all(site, write=True):
    return [site.detect(each, write=write)[0] for each in (detect_freshness, detect_schema, detect_sweep)]


def coverage(site):
    with site.open_run() as run:
        return run.census().coverage


def staged(site):
    return [each for each in site.catalog.list_urns("dataset") if CANDIDATE_TAG in site.tags(each)]


def live_assertions(site):
    return [each for each in site.catalog.list_urns("assertion") if not site.aspect(each, "status")]


@pytest.fixture
def troubled(site):
    """Two stale roots with their echoes, two schema breaks of which one has an echo, and one staged table."""
    site.configure(freshness=[{"match": "shop.late_*", "every": "24h", "clock": "operation"}])
    late = [*(f"shop.late_echo{n}" for n in NUMBERS), "shop.late_root0", "shop.late_root1"]
    broken = ("shop.read0", "shop.read11", "shop.broken_echo")
    site.add(*(table(name) for name in (DEAD, *late, *(f"shop.read{n}" for n in NUMBERS))), lineage())
    site.add(*(operation(name, 5) for name in late), *(schema(name, id="int", x="text") for name in broken))
    site.detect(detect_schema)
    site.add(*(schema(name, id="int") for name in broken))
    run_all(site)
    assert list(incident_states(site).values()) == ["ACTIVE"] * 4 and staged(site) == [DEAD]
    return site


def empty_the_lineage(site):
    site.add(*(dashboard(f"d{n}") for n in NUMBERS))
    echoes = [*(f"shop.late_echo{n}" for n in NUMBERS), "shop.broken_echo"]
    site.add([Write(urn(name), "upstreamLineage", {"upstreams": []}) for name in echoes])


def half():
    names = ["shop.late_root0", *(f"shop.read{n}" for n in range(7)), *(f"shop.late_echo{n}" for n in range(6))]
    return [*map(urn, names), *(board(f"d{n}") for n in range(6, 12))]


COLLAPSES = {
    "lineage-emptied": empty_the_lineage,
    "half-hard-deleted": lambda site: site.add(map(Deletion, half())),
    "half-soft-deleted": lambda site: site.add(*map(removed, half())),
}


@pytest.mark.parametrize("collapse", COLLAPSES.values(), ids=COLLAPSES)
def test_nothing_is_staged_closed_or_raised_while_it_lasts(troubled, collapse):
    incidents, assertions = incident_states(troubled), live_assertions(troubled)
    collapse(troubled)
    for _ in range(2):
        fresh, schemas, _ = run_all(troubled)
        assert not coverage(troubled).complete
        assert (incident_states(troubled), staged(troubled)) == (incidents, [DEAD])
        assert live_assertions(troubled) == assertions
        roots = {row.urn: row.root for row in (*fresh.rows, *schemas.rows)}
        for n in range(6, 12):
            assert roots[urn(f"shop.late_echo{n}")] == urn(f"shop.late_root{n % 2}")
            assert troubled.tags(urn(f"shop.late_echo{n}")) == ["custodian.stale_upstream"]
        assert roots[urn("shop.broken_echo")] == urn("shop.read0")
    with pytest.raises(Refused, match="has collapsed"):
        decide(troubled, approve, [DEAD], "ann")


def test_it_names_what_was_lost_and_ends_when_the_catalogue_is_back(troubled):
    empty_the_lineage(troubled)
    first, looker, postgres = coverage(troubled).gaps
    assert "custodian accept --census" in first
    assert looker.startswith("12 of 13 looker lineage edges are gone") and "shop.read0 to d0" in looker
    assert postgres.startswith("13 of 13 postgres lineage edges are gone")
    run_all(troubled)
    troubled.add(lineage())
    assert coverage(troubled).complete
    assert [troubled.detect(each)[1].rows for each in (detect_freshness, detect_schema, detect_sweep)] == [()] * 3


def test_a_measured_recovery_still_resolves(troubled):
    empty_the_lineage(troubled)
    troubled.add(operation("shop.late_root1", 0), schema("shop.read11", id="int", x="text"))
    run_all(troubled)
    resolved = {table for (table, _), state in incident_states(troubled).items() if state == "RESOLVED"}
    assert resolved == {urn("shop.late_root1"), urn("shop.read11")}


def test_a_failed_job_that_it_takes_away_is_not_closed(site):
    jobs = [f"urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),load{n})" for n in NUMBERS]
    site.add(table("orders"), *(job(each, "orders") for each in jobs), run_of(jobs[0], 1, "FAILURE"))
    watch = Watch(site)
    [title] = watch.run("pipelines")
    site.add(*map(removed, jobs))
    assert (watch.run("pipelines"), watch.open_incidents) == ([], [title])
    with site.open_run() as run:
        accept(CENSUS, run, run.catalog)
    assert (watch.run("pipelines"), watch.open_incidents) == ([f"Rule removed: {title}"], [])


@pytest.mark.parametrize("delete", [lambda each: [Deletion(each)], removed], ids=["hard", "soft"])
def test_a_fault_is_not_raised_again_on_the_dbt_twin_of_a_table_that_it_takes_away(site, delete):
    site.configure(freshness=[{"match": "shop.t[01]", "every": "24h", "clock": "operation"}])
    for name in (f"shop.t{n}" for n in NUMBERS):
        twins = urn(name), urn(name, "dbt")
        for each, other in (twins, twins[::-1]):
            site.add(table(each, siblings={"siblings": [other], "primary": each == twins[1]}), operation(each, 5))
    site.add(table("shop.t1", reads=["shop.t0"]))
    watch = Watch(site)
    assert watch.run("freshness") == ["shop.t0 is stale"]
    site.add(*(delete(urn(f"shop.t{n}")) for n in NUMBERS))
    assert (watch.run("freshness"), len(site.incidents())) == ([], 1)
    assert {row.urn: row.root for row in watch.results["freshness"].rows}[urn("shop.t1", "dbt")] == urn("shop.t0")


def test_lost_local_state_hides_no_collapse(troubled):
    incidents = incident_states(troubled)
    troubled.forget_local_state()
    empty_the_lineage(troubled)
    run_all(troubled)
    assert not coverage(troubled).complete
    assert (incident_states(troubled), staged(troubled)) == (incidents, [DEAD])


def test_a_run_on_an_earlier_census_takes_no_absence_for_a_deletion(troubled):
    with troubled.open_run() as run:
        earlier = run.census()
    troubled.add(map(Deletion, half()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(run), "census_to_judge", lambda self: earlier)
        troubled.detect(detect_freshness)
    assert set(incident_states(troubled).values()) == {"ACTIVE"}


def test_an_accepted_loss_is_the_new_size_even_without_local_state(troubled):
    with troubled.open_run() as run, pytest.raises(Refused, match="nothing to accept"):
        accept(CENSUS, run, run.catalog)
    troubled.add(map(Deletion, half()))
    with troubled.open_run() as run:
        with pytest.raises(UsageError, match="with no table"):
            accept(Acceptance("dead", "ann", census=True), run, run.catalog)
        assert accept(CENSUS, run, run.catalog).sentences[0].startswith("14 of 28 postgres datasets are gone")
    _, _, scores = run_all(troubled)
    assert incident_states(troubled)[urn("shop.late_root0"), "FRESHNESS"] == "RESOLVED"
    assert row_of(scores, urn("shop.read8")).reasons == ("lost_consumer",)
    troubled.forget_local_state()
    assert coverage(troubled).complete


@pytest.mark.parametrize(
    ("sizes", "deleted", "is_whole"),
    [
        pytest.param({"postgres": 8}, 5, True, id="a-few-of-a-small-estate"),
        pytest.param({"postgres": 100}, 29, True, id="under-the-share"),
        pytest.param({"postgres": 100}, 30, False, id="at-the-share"),
        pytest.param({"mysql": 12, "postgres": 100}, 10, False, id="one-small-platform"),
        pytest.param({"a": 6, "b": 6, "postgres": 6}, 12, False, id="spread-over-platforms"),
    ],
)
def test_what_counts_as_a_collapse(site, sizes, deleted, is_whole):
    urns = [urn(f"t{n}", platform) for platform, size in sizes.items() for n in range(size)]
    site.add(*map(table, urns))
    site.detect(detect_schema, write=False)
    site.add(map(Deletion, urns[:deleted]))
    assert coverage(site).complete is is_whole


def test_dropping_deprecated_tables_is_no_collapse(site):
    urns = [urn(f"t{n}") for n in range(30)]
    site.add(*map(table, urns))
    site.detect(detect_schema)
    site.add(*map(persons_deprecation, urns[:20]))
    site.detect(detect_schema)
    site.add(map(Deletion, urns[:20]))
    assert coverage(site).complete


def test_a_dry_run_does_not_move_what_a_writing_run_saw(site):
    site.add(*(table(f"t{n}") for n in range(12)))
    site.detect(detect_schema)
    site.add(*(table(f"extra{n}") for n in range(30)))
    site.detect(detect_schema, write=False)
    site.add(Deletion(urn(f"extra{n}")) for n in range(30))
    assert coverage(site).complete


@pytest.mark.parametrize("loses_state", [False, True])
def test_a_table_waits_a_week_after_losing_its_last_consumer(site, loses_state):
    site.add(used_pair(), table(DEAD), dashboard("only", DEAD))
    sweep(site, -9)
    site.add([Deletion(board("only"))])
    assert row_of(sweep(site, -8), DEAD).reasons == ("lost_consumer",)
    if loses_state:
        site.forget_local_state()
    assert (row_of(sweep(site, -2), DEAD).verdict, staged(site)) == ("SPARED", [])
    assert (row_of(sweep(site, 0), DEAD).verdict, staged(site)) == ("CANDIDATE", [DEAD])


def test_a_backfill_does_not_use_up_the_wait(site):
    site.add(used_pair(), table(DEAD), dashboard("only", DEAD))
    site.detect(detect_sweep)
    site.add([Deletion(board("only"))])
    site.detect(detect_sweep, NOW - timedelta(days=30))
    assert row_of(site.detect(detect_sweep, NOW + timedelta(days=1))[0], DEAD).reasons == ("lost_consumer",)
