"""The `datahub_changes` sensor on both catalogues, and on a server that refuses its change log."""

import json
import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.changes import fingerprints, log
from custodian_dagster.defs.assembly import all_definitions
from custodian_dagster.defs.extensions import changes
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.model.labels import ACTOR
from custodian_dagster.model.times import day
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import save_result
from tests.support.aspects import PERSON, dashboard, operation, removed, table, tags, urn, usage, used_pair

OLD = "shop.old_copy"
SWEEP = {"deadness_scores"}
CATALOGUE = {"deadness_scores", "schema_changes", "metric_diffs"}
FRAME = {"estate_census", "findings", "catalog_writeback"}


def old_table():
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    quiet = usage(OLD, range(1, 120), midnight=midnight)
    return [*table(OLD, created=900, modified=800), *operation(OLD, 800), *quiet]


class Sensor:
    """Each tick has nothing from the last but its cursor, as after a restart."""

    def __init__(self, site, instance):
        self.instance = instance
        self.definitions = all_definitions(Wiring(site.settings))
        self.cursor = self.request = self.said = None

    def tick(self, then=dg.DagsterRunStatus.SUCCESS, keep_cursor=True):
        """The detectors' assets in the run that was asked for, if one was. Its run is recorded as `then`."""
        context = dg.build_sensor_context(instance=self.instance, cursor=self.cursor, definitions=self.definitions)
        result = self.definitions.resolve_sensor_def("datahub_changes").evaluate_tick(context)
        self.cursor, self.said = result.cursor if keep_cursor else self.cursor, result.skip_message
        if not result.run_requests:
            return None
        (self.request,) = result.run_requests
        if then:
            self.run = self.instance.add_run(dg.DagsterRun(changes.JOB, tags=self.request.tags, status=then))
        assets = {key.path[-1] for key in self.request.asset_selection}
        assert assets >= FRAME
        return assets - FRAME - {"latest_census"}

    def execute(self):
        request, job = self.request, self.definitions.resolve_job_def(changes.JOB)
        config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}, **request.run_config}
        return job.execute_in_process(
            config, self.instance, request.partition_key, asset_selection=request.asset_selection, tags=request.tags
        )


def keep_census(site):
    with site.open_run() as run:
        save_result(Results(run.settings.storage_url).of_day(Results.CENSUS, "2026-03-10"), run.census())


def watched(site, promise_property="sla"):
    if not site.aspect(urn(OLD), "datasetProperties"):
        site.add(used_pair(), old_table())
    site.configure(write=True, freshness_options={"promise_property": promise_property})
    sensor = Sensor(site, dg.DagsterInstance.ephemeral())
    assert sensor.tick() is None
    return sensor


@pytest.fixture(params=["embedded", "events", "fingerprints"])
def watching(request):
    site = request.getfixturevalue("site" if request.param == "embedded" else "remote_site")
    if request.param == "fingerprints":
        site.gms.faults.forbidden_events = True
    return site, watched(site)


def test_each_kind_of_change_selects_only_what_it_can_affect(watching):
    site, sensor = watching
    field = {"fieldPath": "id", "nativeDataType": "int", "type": {"type": {"com.linkedin.schema.NumberType": {}}}}
    promise = {"properties": [{"propertyUrn": "urn:li:structuredProperty:sla", "values": [{"string": "24h"}]}]}
    view = {"materialized": False, "viewLogic": "SELECT 1", "viewLanguage": "SQL"}
    steps = {
        "a lineage edge": (table("shop.mart", reads=["shop.source", OLD]), SWEEP),
        "the same again": (table("shop.mart", reads=["shop.source", OLD]), None),
        "a new dashboard": (dashboard("new", OLD), SWEEP),
        "a schema": (table("shop.mart", schemaMetadata={"fields": [field]}), CATALOGUE),
        "a view's SQL": (table("shop.mart", viewProperties=view), {*SWEEP, "metric_diffs"}),
        "a person's tag": (table("shop.mart", globalTags=tags("custodian.keep")), SWEEP),
        "a promise": (table("shop.mart", structuredProperties=promise), {*SWEEP, "freshness_measurements"}),
        "usage": (usage("shop.mart", [1], 5), None),
        "a link": (table("shop.mart", institutionalMemory={"elements": []}), None),
        "a soft delete": (removed("shop.source"), CATALOGUE),
    }
    for what, (writes, expected) in steps.items():
        site.add(writes)
        assert sensor.tick() == expected, what
    assert sensor.tick() is None


def test_a_staged_table_that_gains_a_consumer_is_unstaged_by_one_run_whose_writes_start_no_other(watching):
    site, sensor = watching
    site.detect(detect_sweep, datetime.now(UTC))
    assert site.tags(urn(OLD)) == ["custodian.deprecation_candidate"]
    assert sensor.tick() is None

    site.add(dashboard("audit", OLD), *(dashboard(f"burst{number}", "shop.mart") for number in range(30)))
    before = day(datetime.now(UTC))
    assert sensor.tick(then=None) == SWEEP
    assert before <= sensor.request.partition_key <= day(datetime.now(UTC))
    sensor.execute()
    assert site.tags(urn(OLD)) == []
    assert sensor.tick() is None


@pytest.mark.parametrize("refused", [False, True], ids=["events", "fingerprints"])
def test_writes_under_a_service_account_are_known_as_ours(remote_site, monkeypatch, refused):
    remote_site.gms.faults.forbidden_events = refused
    sensor, write = watched(remote_site), remote_site.catalog.write
    monkeypatch.setattr(remote_site.catalog, "write", lambda writes: write(writes, actor="urn:li:corpuser:svc-42"))
    _, receipts = remote_site.detect(detect_sweep, datetime.now(UTC))
    assert "globalTags" in {receipt.aspect for receipt in receipts.rows}
    assert sensor.tick() is None
    write([Write(urn(OLD), "globalTags", tags("custodian.keep"))], actor=PERSON)
    assert sensor.tick() == SWEEP


def test_an_aspect_that_custodian_never_writes_counts_whoever_wrote_it(site):
    sensor = watched(site)
    site.catalog.load(dashboard("audit", OLD), actor=ACTOR)
    assert sensor.tick() == SWEEP


@pytest.mark.parametrize("refused", [False, True], ids=["events", "fingerprints"])
def test_neither_an_outage_nor_a_tick_that_is_not_kept_loses_a_change(remote_site, refused):
    faults = remote_site.gms.faults
    faults.forbidden_events = refused
    sensor = watched(remote_site)
    remote_site.add(table("shop.mart", reads=[OLD]))
    faults.down = True
    assert sensor.tick() is None and "could not be read" in sensor.said
    faults.down = False
    assert sensor.tick(keep_cursor=False) == SWEEP
    assert [sensor.tick(), sensor.tick()] == [SWEEP, None]


def test_changes_are_caught_as_the_log_is_refused_and_allowed_again(remote_site):
    sensor, faults = watched(remote_site), remote_site.gms.faults
    remote_site.add(table("shop.mart", reads=[OLD]))
    faults.forbidden_events = True
    assert [sensor.tick(), sensor.tick()] == [SWEEP, None]
    assert "Get Metadata Change Log Events" in sensor.said
    remote_site.add(removed("shop.source"))
    faults.forbidden_events = False
    assert [sensor.tick(), sensor.tick()] == [CATALOGUE, None]


@pytest.mark.parametrize("damage", [{"offset": "another:1"}, {"known_until": "2020-01-01T00:00:00Z"}, {"offset": 7}])
def test_a_gap_in_the_log_is_covered_by_one_run(any_site, damage):
    sensor = watched(any_site)
    cursor = json.loads(sensor.cursor)
    sensor.cursor = json.dumps({**cursor, "position": {**cursor["position"], **damage}})
    assert [sensor.tick(), sensor.tick()] == [CATALOGUE, None]


def test_a_backlog_too_long_for_a_tick_is_skipped_and_covered(remote_site, monkeypatch):
    sensor = watched(remote_site)
    monkeypatch.setattr(log, "PAGE_SIZE", 10)
    remote_site.add(*(dashboard(f"first{number}", OLD) for number in range(40)))
    assert sensor.tick() == SWEEP, "with time to spare, every page is read"
    monkeypatch.setattr(changes, "LOOK_SECONDS", 0)
    remote_site.add(*(dashboard(f"second{number}", OLD) for number in range(200)))
    remote_site.gms.requests.clear()
    assert [sensor.tick(), remote_site.gms.requests["poll"], sensor.tick()] == [CATALOGUE, 2, None]


def test_a_large_estate_is_compared_a_slice_at_a_time_and_a_new_entity_shows_at_once(remote_site, monkeypatch):
    for name, value in {"SLICE_SIZE": 30, "MOST_LISTED": 50}.items():
        monkeypatch.setattr(fingerprints, name, value)
    monkeypatch.setattr(changes, "LOOK_SECONDS", 0)
    remote_site.add(*(table(f"shop.t{number}") for number in range(100)))
    remote_site.add(used_pair(), old_table())
    keep_census(remote_site)
    remote_site.gms.faults.forbidden_events = True
    sensor = watched(remote_site)
    remote_site.add(table("shop.t7", reads=["shop.t8"]))
    assert [result for _ in range(4) if (result := sensor.tick())] == [SWEEP]
    assert sensor.tick() is None
    compared, total = map(int, re.search(r"fingerprints of (\d+) of (\d+)", sensor.said).groups())
    assert compared < total / 2
    remote_site.add(dashboard("audit", "shop.t9"))
    assert sensor.tick() == SWEEP


def test_changes_during_a_run_wait_and_are_folded_into_the_next(site):
    sensor = watched(site)
    site.add(dashboard("a", OLD))
    sensor.tick(then=dg.DagsterRunStatus.STARTED)
    for writes in (removed("shop.source"), dashboard("b", OLD)):
        site.add(writes)
        assert sensor.tick() is None and "under way" in sensor.said
    sensor.instance.report_run_canceled(sensor.run)
    assert [sensor.tick(), sensor.tick()] == [CATALOGUE, None]


@pytest.mark.parametrize("fate", [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.STARTED, None])
def test_a_run_that_failed_died_or_never_began_is_tried_three_times(site, fate):
    sensor = watched(site)
    watch = site.settings.watch.model_copy(update={"run_timeout": timedelta(0)})
    sensor.definitions = all_definitions(Wiring(site.settings.model_copy(update={"watch": watch})))
    site.add(dashboard("a", OLD))
    assert [sensor.tick(then=fate) for _ in range(4)] == [SWEEP, SWEEP, SWEEP, None]
    assert sensor.said.startswith("3 runs have failed, so this waits for the daily run: dashboard a (definition).")


def test_a_property_scans_no_warehouse_unless_one_can_hold_a_promise(site):
    sensor = watched(site, promise_property=[])
    tier = {"properties": [{"propertyUrn": "urn:li:structuredProperty:tier", "values": [{"string": "1"}]}]}
    site.add(table("shop.mart", structuredProperties=tier))
    assert sensor.tick() == SWEEP


def test_a_person_who_shares_our_account_is_told_from_us_by_what_they_wrote(remote_site, monkeypatch):
    site, write, account = remote_site, remote_site.catalog.write, "urn:li:corpuser:__datahub_system"
    site.add(used_pair(), old_table(), [Write(urn(OLD), "globalTags", tags("gold"))])
    keep_census(site)
    sensor = watched(site)
    monkeypatch.setattr(site.catalog, "write", lambda writes: write(writes, actor=account))
    site.detect(detect_sweep, datetime.now(UTC))
    assert (site.tags(urn(OLD)), sensor.tick()) == (["custodian.deprecation_candidate", "gold"], None)
    write([Write(urn(OLD), "globalTags", tags(*site.tags(urn(OLD)), "custodian.keep"))], actor=account)
    assert [sensor.tick(), sensor.tick()] == [SWEEP, None]


@pytest.mark.parametrize("refused", [False, True], ids=["events", "fingerprints"])
@pytest.mark.parametrize("change", [[], dashboard("audit", OLD)], ids=["only-our-writes", "a-new-consumer"])
def test_the_first_tick_finds_what_changed_since_the_last_census(remote_site, refused, change):
    site = remote_site
    site.gms.faults.forbidden_events = refused
    site.add(used_pair(), old_table(), [Write(urn(OLD), "globalTags", tags("gold"))])
    keep_census(site)
    site.detect(detect_sweep, datetime.now(UTC))
    site.add(change)
    sensor = Sensor(site, dg.DagsterInstance.ephemeral())
    assert [sensor.tick(), sensor.tick()] == [SWEEP if change else None, None]
