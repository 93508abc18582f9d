"""Runs that read only what changed, and commands that read one table."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.changes import effects
from custodian_dagster.changes.watcher import Position, look
from custodian_dagster.definitions import build_definitions
from custodian_dagster.defs.extensions.changes import CAUSE_TAG, CENSUS_TAG, in_words
from custodian_dagster.defs.instance import open_instance
from custodian_dagster.detection.incremental import NeedsWholeCensus, merge_changes
from custodian_dagster.detection.looking_up import look_up, look_up_with_lineage
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.model import merging
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, NoSuchEntity
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.times import day
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.rejection import reject
from custodian_dagster.retirement.snoozing import snooze
from custodian_dagster.status.index import TableIndex
from custodian_dagster.storage.latest_census import load_latest
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result, save_result
from tests.changes.test_sensor import OLD, old_table, watched
from tests.support.aspects import dashboard, removed, table, tags, urn, used_pair
from tests.support.models import schema
from tests.support.retirement import OLD as RETIRED
from tests.support.retirement import decide, now, row_of, stage, sweep, usage_on

STAGED = ["custodian.deprecation_candidate"]


def results(site):
    return Results(site.settings.storage_url)


def take_whole(site, at=None):
    with site.open_run(now=at, write=True) as run:
        census = run.census_to_judge()
    save_result(results(site).of_day(Results.CENSUS, day(census.observed_at)), census)
    return census


def merge(site, *changed):
    with site.open_run() as run:
        return merge_changes(run, changed)


def any_change(draw):
    name, other = (f"shop.t{draw.randrange(8)}" for _ in range(2))
    field = f"urn:li:schemaField:({urn(name)},c{draw.randrange(2)})"
    job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,flow,PROD),load)"
    label = tags(f"label{draw.randrange(3)}")
    choices = [
        table(name, reads=[other]),
        table(name, owner=other),
        table(name, globalTags=label),
        table(name, siblings={"siblings": [urn(other)], "primary": True}),
        table(name, container={"container": "urn:li:container:a"}),
        schema(name, **dict.fromkeys(draw.sample("abcd", 2), "int")),
        dashboard(f"board{draw.randrange(2)}", name),
        removed(name),
        [Write(urn(name), "status", {"removed": False})],
        [Write(job, "dataJobInputOutput", {"inputDatasets": [urn(name)], "outputDatasets": [urn(other)]})],
        [Write(field, "globalTags", label)],
        [Write("urn:li:container:a", "containerProperties", {"name": other})],
        [Write("urn:li:tag:label0", "tagProperties", {"name": other})],
        [Deletion(draw.choice([urn(name), field, job]), None)],
        [Deletion(urn(name), "upstreamLineage")],
    ]
    return draw.choice(choices)


@pytest.mark.parametrize("seed", range(8))
def test_after_any_series_of_changes_the_merged_census_equals_a_whole_one(site, seed):
    draw = random.Random(seed)
    site.add(used_pair(), *(any_change(draw) for _ in range(10)))
    take_whole(site)
    position = Position()
    for _ in range(8):
        site.add(*(any_change(draw) for _ in range(draw.randint(1, 5))))
        if draw.random() < 0.15:
            take_whole(site)
        with site.open_run() as run:
            seen = look(run.catalog, run.settings.storage_url, position, run.now, 60)
            position, merged = seen.position, merge_changes(run, seen.changes.urns, seen.changes.idle)
            whole = run.census()
        assert not seen.changes.is_unlisted
        for census in (merged, load_latest(results(site))):
            assert census.rows == whole.rows
            assert census.coverage.entities["dataset"] == whole.coverage.entities["dataset"]
            for each in whole.entities:
                assert census.lineage.consumers(each) == whole.lineage.consumers(each)
                assert census.lineage.siblings(each) == whole.lineage.siblings(each)


def test_a_change_read_while_a_whole_census_was_under_way_outlives_it(site):
    site.add(used_pair())
    before = take_whole(site)
    began = datetime.now(UTC)
    site.add(table("shop.mart", globalTags=tags("gold")))
    merge(site, urn("shop.mart"))
    save_result(results(site).latest(Results.CENSUS), replace(before, observed_at=began))
    assert load_latest(results(site)).entities[urn("shop.mart")].tags == ("urn:li:tag:gold",)
    site.add(table("shop.mart", globalTags=tags("silver")))
    take_whole(site)
    latest = load_latest(results(site))
    assert (latest.entities[urn("shop.mart")].tags, latest.coverage.merged) == (("urn:li:tag:silver",), None)


def test_what_cannot_be_merged_needs_a_whole_census(remote_site):
    site = remote_site
    names = [f"shop.t{number}" for number in range(20)]
    site.add(*map(table, names))
    with pytest.raises(NeedsWholeCensus, match="no census"):
        merge(site, urn("shop.t0"))
    take_whole(site, datetime.now(UTC) - timedelta(days=3))
    with pytest.raises(NeedsWholeCensus, match="last 2 days"):
        merge(site, urn("shop.t0"))
    take_whole(site)
    site.add(table("shop.t0", schemaMetadata={"fields": [{"fieldPath": 7}]}))
    with pytest.raises(NeedsWholeCensus, match="could not be read"):
        merge(site, urn("shop.t0"))
    site.add(schema("shop.t0", id="int"), *map(removed, names[:6]))
    assert len(merge(site, *map(urn, names[:6])).datasets) == 14
    site.add(*map(removed, names[6:12]))
    with pytest.raises(NeedsWholeCensus, match="collapsed: 12 of 20"):
        merge(site, *map(urn, names[6:12]))
    take_whole(site)
    with pytest.raises(NeedsWholeCensus, match="partial or had collapsed"):
        merge(site, urn("shop.t0"))


def test_a_merged_census_unstages_and_never_stages(site):
    site.add(used_pair(), old_table(), table(OLD, container={"container": "urn:li:container:a"}))
    site.detect(detect_sweep, datetime.now(UTC))
    take_whole(site)
    new, hold = "shop.dead_too", "urn:li:container:a"

    def judged(*changed, is_incremental=True):
        census, scope = merge(site, *changed), Scope(changed=changed * is_incremental)
        scores, _ = site.detect(lambda _, run: detect_sweep(census, run), datetime.now(UTC), scope=scope)
        return {row.name: row.verdict for row in scores.rows}

    site.add(table(new, created=900, modified=800))
    assert judged(urn(new)) == {new: "UNKNOWN"}
    assert judged(urn(new), is_incremental=False)[new] == "CANDIDATE"
    assert (site.tags(urn(new)), site.tags(urn(OLD))) == ([], STAGED)
    site.add([Write(hold, "globalTags", tags("legal_hold"))])
    assert judged(hold) == {OLD: "SPARED"}
    assert site.tags(urn(OLD)) == []
    site.detect(detect_sweep, datetime.now(UTC))
    assert site.tags(urn(new)) == STAGED


def swept_near(site, *changed, **options):
    census, scope = merge(site, *changed), Scope(changed=changed)
    return site.detect(lambda _, run: detect_sweep(census, run), now(), scope=scope, **options)[0]


def test_a_tick_does_not_call_usage_unobserved_that_it_only_did_not_read(site):
    measured, unmeasured = urn("shop.measured"), urn("shop.unmeasured")
    site.add(used_pair())
    take_whole(site)
    site.add(*(table(each, owner="ops", description="Orders") for each in (measured, unmeasured)))
    site.add(usage_on(measured, range(-40, 0)))
    rows = {row.urn: row for row in swept_near(site, measured, unmeasured).rows}
    assert (rows[measured].verdict, rows[measured].reasons) == ("UNKNOWN", ("merged_census",))
    assert rows[unmeasured].verdict == "ORPHAN" and "usage_not_observed" in rows[unmeasured].reasons
    assert "no_queries" in row_of(sweep(site), measured).reasons


def test_a_tick_ends_no_proposal_of_a_dry_run_until_it_sees_a_need(site):
    site.add(used_pair(), old_table())
    assert site.cli("run", "--only", "sweep").status == 0

    def is_proposed():
        return "looks unused" in site.cli("status", OLD).stdout

    assert is_proposed()
    site.add(table(OLD, globalTags=tags("bronze")))
    assert swept_near(site, urn(OLD), write=False).judgement.closing(urn(OLD), urn(OLD)) is None
    assert site.cli("watch", "--once").status == 0 and is_proposed()
    site.add(dashboard("audit", OLD))
    assert site.cli("watch", "--once").status == 0 and not is_proposed()


def test_only_a_whole_census_gives_a_drop_statement(site):
    stage(site)
    decide(site, approve, [RETIRED], "steward")
    site.add(usage_on(RETIRED, range(-5, 32)))
    assert sweep(site, 32).retirements[0].drop_statement
    census = merging.merged(take_whole(site), (), {}, now(32))
    site.add(dashboard("sales", "shop.mart", RETIRED))  # The log loses this one.
    [notice] = site.detect(lambda _, run: detect_sweep(census, run), now(32), now=now(32))[0].retirements
    assert (notice.state, notice.drop_statement) == ("UNOBSERVED", None)
    assert sweep(site, 32).retirements[0].state == "DISTURBED"


def test_a_tick_says_which_tables_changed_and_how_and_which_census_it_takes(site, monkeypatch):
    sensor = watched(site)
    site.add(table("shop.mart", reads=[OLD]), schema("shop.mart", id="int"), removed("shop.source"))
    sensor.tick()
    said = "shop.mart (lineage, schema); shop.source (added, removed or restored)"
    assert sensor.request.tags[CAUSE_TAG] == said and sensor.request.run_key.startswith(said)
    assert in_words(sensor.request).startswith(f"Changed: {said}. ")
    assert sensor.request.tags[CENSUS_TAG] == "whole, as there is no census to merge into"
    take_whole(site)
    site.add([Write(urn(OLD), "ownership", {"owners": [{"owner": "urn:li:corpuser:ann", "type": "NONE"}]})])
    assert sensor.tick() is None
    site.add(dashboard("sales", OLD))
    sensor.tick()
    assert (sensor.request.tags[CAUSE_TAG], sensor.request.tags[CENSUS_TAG]) == (
        "dashboard sales (definition)",
        "incremental",
    )
    assert sensor.request.run_config["resources"]["custodian"]["config"]["also_changed"] == [urn(OLD)]
    monkeypatch.setattr(effects, "MOST_URNS", 2)
    site.add(*(dashboard(f"flood{number}", OLD) for number in range(3)))
    sensor.tick()
    assert sensor.request.tags[CENSUS_TAG].startswith("whole, as too much") and not sensor.request.run_config
    cursor = json.loads(sensor.cursor)
    sensor.cursor = json.dumps({**cursor, "position": {**cursor["position"], "offset": "another:1"}})
    sensor.tick()
    assert sensor.request.tags[CAUSE_TAG] == "a gap in the change log" and not sensor.request.run_config


def test_watch_once_judges_a_change_without_a_scan_and_turns_no_check_green(remote_site):
    site = remote_site
    site.add(used_pair(), old_table(), schema("shop.source", id="int", total="int"))
    site.configure(write=True)
    assert site.cli("run", "--only", "sweep,schema").status == 0
    days = {path: path.read_bytes() for path in results(site).root.glob("assets/*/2*.parquet")}
    assert "Nothing changed" in site.cli("watch", "--once").stdout

    site.add(dashboard("audit", OLD), schema("shop.source", id="int", total="int", added="int"))
    site.gms.requests.clear()
    printed = site.cli("watch", "--once")
    assert printed.status == 0 and "shop.source (schema)" in printed.stdout, printed
    assert not site.gms.requests["scroll"] and site.gms.requests.total() <= 30, site.gms.requests
    assert site.tags(urn(OLD)) == []

    site.add(schema("shop.source", id="int", added="int"))
    assert site.cli("watch", "--once").status == 0
    assert [info["status"]["state"] for info in site.incidents().values()] == ["ACTIVE"]

    site.add(schema("shop.source", id="int", total="int", added="int"))
    assert site.cli("watch", "--once").status == 0
    assert [info["status"]["state"] for info in site.incidents().values()] == ["RESOLVED"]
    assert {path: path.read_bytes() for path in days} == days
    assert load_result(results(site).latest(Results.CENSUS)).coverage.merged is None
    assert "Nothing changed" in site.cli("watch", "--once").stdout
    with open_instance(site.settings) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("schema_changes"), "schemas_stable")
        assert not instance.get_latest_asset_check_evaluation_record(key).evaluation.passed


def test_a_run_that_cannot_merge_takes_a_whole_census_which_reports_the_collapse(site):
    names = [f"shop.t{number}" for number in range(20)]
    site.add(*map(table, names))
    take_whole(site)
    site.add(*map(removed, names[:12]))
    printed = site.cli("watch", "--once")
    assert printed.status == 1 and "12 of 20" in printed.stderr, printed
    assert load_result(results(site).latest(Results.CENSUS)).coverage.losses


@pytest.mark.parametrize("is_stored", [True, False], ids=["by-name", "by-urn-with-no-census"])
def test_snooze_makes_as_many_requests_whatever_the_size_of_the_estate(remote_site, is_stored):
    site, counts = remote_site, []
    site.configure(datahub={"page_size": 50})
    for size in (3, 3, 160):
        site.add(*(table(f"shop.t{number}") for number in range(size)))
        if is_stored:
            take_whole(site)
        site.gms.requests.clear()
        name = f"shop.t{len(counts)}"
        with site.open_run() as run:
            decided = snooze(run, run.catalog, [name if is_stored else urn(name)], "ann", "Rebuilt", length="7d")
        assert f"on {name} " in decided.lines[0] and not site.gms.requests["scroll"]
        counts.append(site.gms.requests.total())
    assert counts[1] == counts[2]


def test_a_command_about_one_table_sees_what_changed_since_the_census_without_a_scan(remote_site):
    site = remote_site
    site.add(used_pair(), old_table())
    site.detect(detect_sweep, datetime.now(UTC))
    take_whole(site)
    site.add(dashboard("new", "shop.mart"), table("shop.added"))
    site.gms.requests.clear()
    with site.open_run() as run:
        estate = look_up_with_lineage(run, ["source", "added"], far=True, exact=True)
        assert "new (dashboard)" in map(estate.label, estate.lineage.downstream(urn("shop.source")))
        assert reject(run, run.catalog, {"old_copy": "Audits"}, "ann").lines and site.tags(urn(OLD)) == []
        assert not site.gms.requests["scroll"]
        site.gms.faults.forbidden_events = True
        assert look_up_with_lineage(run, ["source"]).coverage.merged
        assert not look_up_with_lineage(run, ["source"], exact=True).coverage.merged
        site.add(removed(OLD))
        assert look_up(run, ["added"]).resolve("added").name == "shop.added"
        with pytest.raises(NoSuchEntity):
            look_up(run, ["old_copy"]).resolve("old_copy")


def test_a_name_is_resolved_among_its_namesakes_alone(remote_site):
    site = remote_site
    site.add(*map(table, ["shop.Orders", "lake.orders_old", "shop.refunds", "shop.a(b)"]))
    site.add(table("shop.x17", datasetProperties={"name": "Weekly sales"}))
    take_whole(site)
    site.add(table("shop.added"))
    site.gms.requests.clear()
    with site.open_run() as run:
        assert [each.name for each in look_up(run, ["orders"]).rows] == ["lake.orders_old", "shop.Orders"]
        for name, full in [("a(b)", "shop.a%28b%29"), ("weekly sales", "shop.x17"), ("added", "shop.added")]:
            assert look_up(run, [name]).resolve(name).name == full
        with pytest.raises(NoSuchEntity, match="Did you mean refunds"):
            look_up(run, ["refnds"]).resolve("refnds")
    assert not site.gms.requests["scroll"]


@pytest.mark.parametrize("seed", range(20))
def test_tables_judged_alone_fall_into_the_groups_of_the_whole_estate(seed):
    draw, names = random.Random(seed), [*"abcdefgh"]
    rows = [Entity(name, "dataset", name, upstreams=tuple(draw.sample(names, draw.randrange(3)))) for name in names]
    estate = Estate((*rows, Entity("board", "dashboard", "board", upstreams=(draw.choice(names),))), datetime.now(UTC))
    below = {name: {name, *estate.lineage.downstream(name)} for name in (*names, "board")}
    whole = Consumers(estate, estate.observed_at).groups
    for name in names:
        is_closed = all(name in below[other] for other in below[name])
        expected = (sorted(below[name]), False) if is_closed else ([name], True)
        assert Consumers(estate, estate.observed_at, [name]).groups == [expected]
        assert [group for group in whole if name in group[0]] == [expected]


def test_the_index_of_status_takes_new_lineage_in_place_and_is_made_anew_for_a_new_table(site):
    site.add(used_pair(), table("shop.other"))
    index = TableIndex.of(site.settings, take_whole(site))
    site.add(table("shop.mart", reads=["shop.other"]))
    assert index.take_changes(merge(site, urn("shop.mart")))
    index = TableIndex(index.database)
    assert [node.name for node, _ in index.upstream(index.of_urn(urn("shop.mart")))] == ["shop.mart", "shop.other"]
    site.add(table("shop.new"))
    assert not index.take_changes(merge(site, urn("shop.new")))


def test_a_teams_own_asset_can_take_the_latest_census_as_its_input(site):
    site.add(table("shop.orders"))
    take_whole(site)
    site.add(table("shop.refunds"))
    merge(site, urn("shop.refunds"))

    @dg.asset
    def names(latest_census):
        return sorted(each.name for each in latest_census.datasets)

    job = dg.define_asset_job("read", [names])
    merged = dg.Definitions.merge(build_definitions(site.settings), dg.Definitions(assets=[names], jobs=[job]))
    assert merged.resolve_job_def("read").execute_in_process().output_for_node("names") == [
        "shop.orders",
        "shop.refunds",
    ]
