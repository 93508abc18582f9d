"""What the first release stored must open, whole, in every later one. Never write the fixture again.

It holds a run as of 2026-03-10 and, made on 2026-12-25, a rejection for 90 days, an approval and a snooze.
"""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.detectors.schema.detector import detect_schema
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.storage.results import load_result
from tests.support.aspects import NOW, operation, urn
from tests.support.models import schema
from tests.support.site import Site

FIXTURE = Path(__file__).parent / "format_1"
NEXT_DAY = datetime(2026, 12, 26, tzinfo=UTC)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIXTURE, tmp_path / ".custodian")
    with EmbeddedCatalog(tmp_path / ".custodian" / "catalog.db") as catalog:
        site = Site(tmp_path, catalog)
        site.configure(freshness=[{"match": "shop.source", "clock": "operation", "every": "24h"}])
        yield site


def test_results_load():
    rows = {path.parent.name: len(load_result(path).rows) for path in FIXTURE.rglob("*.parquet")}
    assert (rows["deadness_scores"], rows["freshness_measurements"], rows["findings"]) == (6, 6, 4)
    assert rows["estate_census"] == 7 and rows["catalog_writeback"] > 0


def test_decisions_and_last_reads_hold(stored):
    stored.add([Deletion(urn("shop.read"), "datasetUsageStatistics")])
    scores, _ = stored.detect(detect_sweep, now=NEXT_DAY, write=False)
    assert {row.name: (row.verdict, row.reasons[0]) for row in scores.rows if row.verdict != "IN_USE"} == {
        "shop.staged": ("CANDIDATE", "no_downstream"),
        "shop.kept": ("SPARED", "kept"),
        "shop.read": ("SPARED", "recently_read"),
        "shop.retired": ("RETIRED", "deprecated"),
    }
    assert [notice.approver for notice in scores.retirements] == ["urn:li:corpuser:steward"]
    with stored.open_run() as run:
        assert [data["why"] for data in run.records.all("snooze").values()] == ["Being rebuilt"]


def test_the_open_incident_is_the_one_that_resolves(stored):
    stored.add(operation("shop.source", 0.1))
    stored.detect(detect_freshness, now=NEXT_DAY)
    assert [info["status"]["state"] for info in stored.incidents().values()] == ["RESOLVED"]
    assert stored.tags(urn("shop.source")) == []


def test_baselines_and_watermarks_hold(stored):
    stored.add(schema("shop.mart", id="int"))
    changes, receipts = stored.detect(detect_schema, NOW - timedelta(days=1), now=NEXT_DAY)
    assert [(row.column, row.change) for row in changes.rows] == [("total", "removed")]
    assert "measured but not written" in receipts.notices[-1]
