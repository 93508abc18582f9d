"""Any write may be the last, and a clock may be wrong: the next run puts all right."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import time_machine

from custodian_dagster.alerts.ledger import Ledger
from custodian_dagster.alerts.outcome import RunOutcome
from custodian_dagster.alerts.transitions import note_run
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import CatalogError, Write, WriteRefused
from custodian_dagster.detection.snoozes import read_snoozes
from custodian_dagster.detectors.drift.detector import DETECTOR as DRIFT
from custodian_dagster.detectors.freshness.detector import DETECTOR as FRESHNESS
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.detectors.schema.detector import DETECTOR as SCHEMA
from custodian_dagster.detectors.sweep.detector import DETECTOR as SWEEP
from custodian_dagster.investigation.casebook import Casebook
from custodian_dagster.model.findings import Findings, Record
from custodian_dagster.model.times import to_millis
from custodian_dagster.model.writes import Outcome
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.rejection import reject
from custodian_dagster.storage.files import write_file
from custodian_dagster.storage.layout import Results
from tests.support.aspects import NOW, STAMP, dashboard, removed, table, tags, urn, used_pair
from tests.support.models import only_incident, schema
from tests.support.retirement import decide

T, U = urn("shop.t"), urn("shop.u")
STALE = ["custodian.stale"]


class Shop:
    """Two promised tables, a clock, and what Slack has heard."""

    def __init__(self, site, clock, monkeypatch):
        self.site, self.clock, self.ledger, self.refused = site, clock, Ledger(), None
        site.add(table(T), table(U), dashboard("sales", T), schema(T, id="int", x="text"))
        self.configure()
        self.load(T, U)
        write = EmbeddedCatalog.write

        def refusing(catalog, writes):
            if self.refused and any(self.refused in f"{each.urn} {each.aspect}" for each in writes):
                raise WriteRefused("Refused.")
            write(catalog, writes)

        monkeypatch.setattr(EmbeddedCatalog, "write", refusing)

    def configure(self, **settings):
        self.site.configure(freshness=[{"match": "shop.[tu]", "clock": "operation", "every": "1h"}], **settings)

    def load(self, *urns):
        time = to_millis(datetime.now(UTC))
        row = {"timestampMillis": time, "lastUpdatedTimestamp": time, "operationType": "INSERT"}
        self.site.add([Write(each, "operation", row) for each in urns])

    def stall(self, hours=2):
        """T is not loaded for a while."""
        self.clock.shift(timedelta(hours=hours))
        self.load(U)

    def run(self, detector=FRESHNESS, *, refused=None, as_of=None):
        """Gives the headlines of its alerts."""
        self.clock.shift(timedelta(seconds=1))
        now, self.refused, self.ledger.outbox = datetime.now(UTC), refused, []
        result, self.receipts = self.site.detect(detector.detect, as_of or now)
        assert bool(self.receipts.having(Outcome.FAILED)) == bool(refused)
        outcome = RunOutcome("r", "daily", now, Findings((result.judgement,), now), self.receipts.incidents, wrote=True)
        note_run(self.ledger, outcome, self.site.settings.slack)
        return [alert.headline for alert in self.ledger.outbox]

    def edit(self, **fields):
        ((incident, info),) = self.site.incidents().items()
        self.site.add([Write(incident, "incidentInfo", {**info, **fields})])

    def resolve(self, note="The vendor is late."):
        self.edit(status={"state": "RESOLVED", "message": note, "lastUpdated": STAMP})

    @property
    def state(self):
        return only_incident(self.site)["status"]["state"]

    def assertions(self):
        """By table, the newest result of those that are live."""
        aspect = self.site.aspect
        live = [
            each
            for each in self.site.catalog.list_urns("assertion")
            if not (aspect(each, "status") or {}).get("removed")
        ]
        results = [aspect(each, "assertionRunEvent") for each in live]
        return {each["asserteeUrn"]: each["result"]["type"] for each in results}


@pytest.fixture
def clock():
    with time_machine.travel(NOW.replace(hour=1), tick=False) as traveller:
        yield traveller


@pytest.fixture
def shop(site, clock, monkeypatch):
    return Shop(site, clock, monkeypatch)


def test_an_outage_that_the_daily_limit_holds_back_is_told_once(shop):
    shop.configure(daily_limits={"incidents": 1})
    shop.stall()
    assert shop.run() == ["shop.t is stale"]
    shop.load(T)
    assert shop.run() == ["Resolved: shop.t is stale"]
    shop.stall()
    assert (shop.run(), shop.state) == (["shop.t is stale"], "RESOLVED")
    shop.stall(24)
    assert (shop.run(), shop.state) == ([], "ACTIVE")


@pytest.mark.parametrize("lose_state", [False, True])
def test_a_title_and_priority_survive_a_refused_record(shop, lose_state):
    shop.stall()
    shop.run(refused="record.")
    shop.edit(title="Vendor outage", priority=1)
    if lose_state:
        shop.site.forget_local_state()
    shop.stall(48)
    shop.run()
    assert (only_incident(shop.site)["title"], only_incident(shop.site)["priority"]) == ("Vendor outage", 1)


def test_our_own_priority_still_follows_after_a_refused_record(shop):
    shop.stall(1.5)
    shop.run(refused="record.")
    assert only_incident(shop.site)["priority"] == 2
    shop.stall(48)
    shop.run()
    assert only_incident(shop.site)["priority"] == 0


def test_a_resolution_of_a_recurrence_survives_a_refused_record(shop):
    shop.stall()
    shop.run()
    shop.load(T)
    shop.run()
    shop.stall()
    shop.run(refused="record.")
    shop.resolve()
    assert shop.run() == []
    assert (shop.state, only_incident(shop.site)["status"]["message"]) == ("RESOLVED", "The vendor is late.")


@pytest.mark.parametrize("refused", [None, "record.", "incidentInfo"])
def test_a_new_outage_opens_what_a_person_resolved_whichever_write_of_the_recovery_failed(shop, refused):
    shop.stall()
    shop.run(refused="record.")
    shop.resolve()
    shop.load(T)
    shop.run(refused=refused)
    shop.stall()
    assert (shop.run(), shop.state) == (["shop.t is stale"], "ACTIVE")
    assert "Note by steward: The vendor is late." in only_incident(shop.site)["description"]


def test_a_new_outage_is_told_although_no_run_saw_the_resolution_or_the_recovery(shop):
    shop.stall()
    shop.run()
    shop.resolve()
    shop.load(T)
    shop.stall()
    assert [shop.run(), shop.run()] == [["shop.t is stale"], []]


def test_an_end_is_told_after_the_ledger_is_lost(shop):
    shop.stall()
    shop.run()
    shop.ledger = Ledger()
    shop.load(T)
    assert [shop.run(), shop.run()] == [["Resolved: shop.t is stale"], []]


def test_a_clock_that_was_a_year_ahead_blocks_nothing(shop):
    shop.run()
    shop.clock.shift(timedelta(days=365))
    assert len(shop.run()) == 2
    shop.clock.shift(timedelta(days=-365))
    shop.stall()
    shop.run(as_of=NOW - timedelta(days=1))
    assert shop.receipts.rows == ()

    assert shop.run() == ["shop.t is stale", "Resolved: shop.u is stale"]
    assert {each.outcome for each in shop.receipts.rows} == {Outcome.VERIFIED}
    assert {each.entity: each.state for each in shop.receipts.incidents} == {T: "ACTIVE", U: "RESOLVED"}
    assert shop.assertions() == {T: "FAILURE", U: "SUCCESS"}
    assert (shop.run(), shop.receipts.rows) == ([], ())
    shop.load(T)
    assert (shop.run(as_of=NOW - timedelta(days=1)), shop.receipts.rows) == ([], ())


def test_a_day_that_has_not_come_is_not_the_latest(tmp_path, clock):
    results = Results(str(tmp_path))
    for day in ("2026-03-09", "2026-03-10", "2026-03-11", "2027-03-10"):
        write_file(results.of_day(Results.CENSUS, day), b"")
    assert results.latest(Results.CENSUS).name == "2026-03-10.parquet"


def test_evidence_follows_a_recovery_although_ingestion_took_the_tag(shop):
    shop.stall()
    shop.run()
    shop.site.add(table(T, globalTags=tags("pii")))
    shop.load(T)
    shop.run()
    assert shop.site.properties(T)["custodian.freshness_evidence"].startswith("FRESH")
    shop.stall(0.5)
    shop.load(T)
    assert (shop.run(), shop.receipts.rows) == ([], ())


@pytest.mark.parametrize(("refused", "states"), [("record.", []), (None, ["RESOLVED"])])
def test_no_incident_outlives_a_break_whose_local_baseline_is_lost(shop, refused, states):
    shop.run(SCHEMA)
    shop.site.add(schema(T, id="int"))
    shop.run(SCHEMA, refused=refused)
    shop.site.forget_local_state()
    shop.run(SCHEMA)
    assert [each.state for each in shop.receipts.incidents] == ["ACTIVE"] * len(states)
    shop.site.add(schema(T, id="int", x="text"))
    shop.run(SCHEMA)
    assert [each.state for each in shop.receipts.incidents] == states


def test_a_baseline_is_kept_until_its_incident_is_closed(shop):
    shop.run(SCHEMA)
    shop.site.add(schema(T, id="int"))
    shop.run(SCHEMA)
    shop.site.add(schema(T, id="int", x="text"))
    shop.run(SCHEMA, refused="incidentInfo")
    shop.site.forget_local_state()
    shop.run(SCHEMA)
    assert shop.state == "RESOLVED"


@pytest.mark.parametrize("clean_run_between", [True, False])
def test_a_tag_whose_readback_failed_is_still_ours(shop, monkeypatch, clean_run_between):
    shop.stall()
    with monkeypatch.context() as broken:
        get = EmbeddedCatalog.get

        def blind(catalog, urns, aspects, **options):
            if "globalTags" in aspects and "status" not in aspects:
                raise CatalogError("No answer.")
            return get(catalog, urns, aspects, **options)

        broken.setattr(EmbeddedCatalog, "get", blind)
        shop.run(refused="nothing at all")
    assert shop.site.tags(T) == STALE
    if clean_run_between:
        shop.run()
    shop.site.add(*(table(each, globalTags=tags(*STALE)) for each in (T, U)))
    shop.load(T)
    shop.run()
    assert (shop.site.tags(T), shop.site.tags(U)) == ([], STALE)


def test_a_tag_without_its_source_goes_even_when_the_local_state_is_lost(shop):
    shop.stall()
    shop.run()
    shop.site.add(*(table(each, globalTags=tags(*STALE)) for each in (T, U)))
    shop.site.forget_local_state()
    shop.load(T)
    shop.run()
    assert (shop.site.tags(T), shop.site.tags(U)) == ([], STALE)


def test_deciding_on_staged_tables_makes_no_room_that_day(site, clock):
    site.configure(daily_limits={"stagings": 4})
    dead = [urn(f"shop.old{number}") for number in range(20)]
    site.add(used_pair(), *map(table, dead))

    def swept():
        site.detect(SWEEP.detect, datetime.now(UTC))
        return [each for each in dead if site.tags(each)]

    first = swept()
    decide(site, approve, first[:2], "dana")
    decide(site, reject, dict.fromkeys(first[2:], "audit"), "dana")
    assert (len(first), swept()) == (4, [])
    clock.shift(timedelta(days=1))
    assert len(swept()) == 4


def test_what_belongs_to_a_deleted_table_is_withdrawn_and_forgotten_in_time(shop):
    def run_all():
        for detector in (FRESHNESS, SCHEMA, SWEEP):
            shop.run(detector)

    def remembered():
        files = Path(shop.site.settings.storage_url, "state").rglob("*.json")
        return sorted({name for file in files for name in (T, U) if name in file.read_text()})

    shop.site.add(used_pair(), dashboard("orders", T))
    shop.run(SCHEMA)
    shop.site.add(schema(T, id="int"))
    shop.clock.shift(timedelta(hours=2))
    run_all()
    shop.site.add(removed(T), [Deletion(U)])
    run_all()
    assert (shop.assertions(), shop.site.tags(T), shop.site.properties(T)) == ({}, [], {})
    assert (remembered(), list(shop.site.catalog.get([U], []))) == ([T, U], [])
    shop.clock.shift(timedelta(days=100))
    run_all()
    run_all()
    assert remembered() == []
    assert shop.site.aspect(Record("schema_baseline", T, None).urn, "status") == {"removed": True}


def damage(site, kind, data='{"x": 1}'):
    record = Record(kind, T, None).urn
    properties = {"custodian.format": "1", "custodian.key": T, "custodian.data": data}
    site.add([Write(record, "documentInfo", {"customProperties": properties})])
    return record


@pytest.mark.parametrize(
    ("kind", "data", "detector"),
    [
        *((kind, '{"x": 1}', SWEEP) for kind in ("decision", "sweep", "incident", "impact")),
        ("decision", '{"history": []}', SWEEP),
        ("incident", '{"failing": "yes"}', SWEEP),
        ("schema_baseline", '{"x": 1}', SCHEMA),
        ("drift_baseline", '{"x": 1}', DRIFT),
        ("volume_baseline", '{"episode": 1}', all_detectors()["volume"]),
        ("pipeline_failure", '{"x": 1}', all_detectors()["pipelines"]),
        ("metric_definition", '{"agreed": 1}', all_detectors()["metrics"]),
    ],
)
def test_a_damaged_record_stops_a_run_and_is_named(shop, kind, data, detector):
    record = damage(shop.site, kind, data)
    with pytest.raises(CatalogError, match=f"{record} is damaged .* hard-delete it"):
        shop.run(detector)


@pytest.mark.parametrize(("kind", "reader"), [("snooze", read_snoozes), ("investigation", Casebook)])
def test_a_damaged_record_of_a_person_is_named(site, kind, reader):
    record = damage(site, kind)
    with site.open_run() as run, pytest.raises(CatalogError, match=record):
        reader(run.records)


def test_the_list_of_decisions_names_a_damaged_record(site):
    site.add(table(T))
    record = damage(site, "decision")
    printed = site.cli("decisions")
    assert printed.status == 1 and record in "".join(printed.stderr.split()) and "Traceback" not in printed.stderr
