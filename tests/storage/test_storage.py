"""Stored results and state."""

import duckdb
import pyarrow.parquet as pq
import pytest

from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.model.errors import NewerFormat
from custodian_dagster.model.writes import Outcome, Plan, Receipt, Receipts
from custodian_dagster.storage import results, state
from custodian_dagster.storage.files import StorageError, file_exists, location, read_file, write_file
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result, save_result
from custodian_dagster.storage.state import StateStore
from tests.support.aspects import table, usage, used_pair
from tests.support.s3 import new_bucket


def test_results_come_back_whole_and_any_tool_can_read_them(site):
    site.add(used_pair(), table("shop.ü", custom={"a": "b"}, modified=200), usage("shop.ü", [1]))
    with site.open_run() as run:
        estate = run.census()
    for name, result in zip(("estate", "scores", "receipts"), (estate, *site.detect(detect_sweep)), strict=True):
        save_result(site.folder / f"{name}.parquet", result)
        assert load_result(site.folder / f"{name}.parquet") == result
    query = "select name, score from 'scores.parquet' where verdict = 'CANDIDATE'"
    assert duckdb.sql(query).fetchall() == [("shop.ü", 1.0)]


def test_a_newer_format_is_refused(site, monkeypatch):
    store, path = StateStore(str(site.folder)), site.folder / "x.parquet"
    with monkeypatch.context() as later, site.open_run() as run:
        later.setattr(state, "FORMAT", 2)
        later.setattr(results, "FORMAT", results.FORMAT + 1)
        store.write("a/b", 1)
        save_result(path, run.census())
    for read in (lambda: store.read("a/b"), lambda: load_result(path)):
        with pytest.raises(NewerFormat, match="Upgrade"):
            read()


def test_a_damaged_file_is_named(tmp_path):
    store = StateStore(str(tmp_path))
    store.write("key", {"a": 1})
    (tmp_path / "state" / "key.json").write_text('{"format": 1, "da')
    with pytest.raises(StorageError, match=r"key\.json is damaged"):
        store.read("key")


def test_a_result_whose_pages_are_damaged_is_named(tmp_path):
    path = tmp_path / "receipts.parquet"
    save_result(path, Receipts((Receipt("urn", "name", "aspect", "summary", Outcome.VERIFIED),)))
    path.write_bytes(b"PAR1" + b"\xff" * 40 + path.read_bytes()[44:])
    with pytest.raises(StorageError, match=r"receipts\.parquet is damaged"):
        load_result(path)


def test_a_key_cannot_leave_the_folder(tmp_path):
    StateStore(str(tmp_path / "inner")).write("../../x", 1)
    assert [path.relative_to(tmp_path).parts[:2] for path in tmp_path.rglob("*.json")] == [("inner", "state")]


@pytest.fixture(params=["folder", "s3", "fsspec"])
def storage_url(request, tmp_path):
    urls = {"folder": lambda: tmp_path, "s3": new_bucket, "fsspec": lambda: f"memory://{tmp_path.name}"}
    return f"{urls[request.param]()}/my results"


def test_every_store_behaves_alike(storage_url):
    store, stored = StateStore(storage_url), Results(storage_url)
    assert (store.read("a/ü b"), stored.latest("findings")) == (None, None)
    store.write("a/ü b", [1])
    assert store.read("a/ü b") == [1]
    for _ in range(2):
        store.delete("a/ü b")
    assert store.read("a/ü b") is None
    for asset, day in (("findings", "2026-03-09"), ("findings", "2026-03-10"), ("findings_more", "2026-03-11")):
        write_file(stored.of_day(asset, day), day.encode())
    assert read_file(location(str(stored.latest("findings")))) == b"2026-03-10"
    assert [file_exists(stored.of_day("findings", day)) for day in ("2026-03-10", "2026-03-11")] == [True, False]


def test_a_missing_bucket_is_no_empty_history():
    with pytest.raises(StorageError, match=r"NoSuchBucket.*Check `storage`"):
        StateStore(f"{new_bucket()}-mistyped").read("key")


def test_a_file_names_its_kind_and_not_its_module(tmp_path):
    save_result(tmp_path / "plan.parquet", Plan())
    assert pq.read_metadata(tmp_path / "plan.parquet").metadata[b"type"] == b"write_plan"
    assert load_result(tmp_path / "plan.parquet", Plan) == Plan()
    with pytest.raises(StorageError, match="write_plan is not receipts"):
        load_result(tmp_path / "plan.parquet", Receipts)
