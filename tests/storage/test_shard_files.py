from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest
from pydantic import SecretStr

from custodian_dagster.detection.shards import Sharding
from custodian_dagster.detectors.drift.detector import detect_drift
from custodian_dagster.detectors.drift.measure.sources import FileSource, QuerySource, Source
from custodian_dagster.detectors.drift.model.counts import Floats
from custodian_dagster.detectors.drift.model.verdicts import FeatureKind, NotMeasurable
from custodian_dagster.detectors.drift.settings import DriftRule
from custodian_dagster.detectors.freshness.model.verdicts import Measurement, Obstacle, Reason
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.settings import Settings
from custodian_dagster.storage import shard_files
from custodian_dagster.storage.files import StorageError
from custodian_dagster.storage.shard_files import load_shard_file, save_shard_file
from tests.support.features import feature_frame, shard_for


def settings_with(secret, host="db"):
    return Settings(
        warehouses=[{"platform": "postgres", "url": f"postgresql://me:{secret}@{host}/shop"}],
        drift=[{"match": "t", "time_column": "at", "adapter": "m:f", "arguments": {"token": secret}}],
    )


SETTINGS = settings_with("first-secret")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shard.msgpack"


def test_values_come_back_as_they_were(path):
    twice_that_night = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    value = (
        {3: Obstacle(Reason.EMPTY, "ü\n"), 4: Measurement(day=date(2026, 1, 1), filtered_out=True)},
        (frozenset({date(2026, 1, 1)}), timedelta(days=-1, microseconds=1), Path("a b\udce9"), float("nan"), -1e-300),
        (np.arange(6.0).reshape(3, 2).T, np.zeros((0, 4)), NotMeasurable("no_rows", "none")),
    )
    shape = tuple[
        dict[int, Measurement | Obstacle],
        tuple[frozenset[date], timedelta, Path, float, float],
        tuple[Floats, Floats, NotMeasurable],
    ]
    save_shard_file(path, value, SETTINGS)
    assert repr(load_shard_file(path, SETTINGS, shape)) == repr(value)
    save_shard_file(path, (twice_that_night, NotMeasurable("not_found", "caf\udce9.csv")), SETTINGS)
    moment, problem = load_shard_file(path, SETTINGS, tuple[datetime, NotMeasurable])
    assert (moment, problem.detail) == (datetime(2026, 10, 25, 1, 30, tzinfo=UTC), "caf?.csv")


def test_secrets_are_looked_up_again_by_the_reader(path):
    rule, shape = SETTINGS.drift[0].over(SETTINGS.drift_options), tuple[DriftRule, Source]
    save_shard_file(path, (rule, QuerySource(SETTINGS.warehouses[0], "select 1")), SETTINGS)
    assert b"first-secret" not in path.read_bytes()
    rule, query = load_shard_file(path, settings_with("rotated"), shape)
    assert rule.arguments == {"token": "rotated"}
    assert "rotated" in query.warehouse.url.get_secret_value()
    with pytest.raises(SettingsError, match=r"lack warehouses\[0\] \(postgres db/shop\)"):
        load_shard_file(path, settings_with("rotated", host="other"), shape)
    with pytest.raises(TypeError, match="SecretStr"):
        save_shard_file(path, SecretStr("any other"), SETTINGS)


def echo(token):
    raise ValueError(f"got {token.upper()}")


def test_an_adapter_gets_the_arguments_of_the_worker_that_reads_its_shard(site, path):
    def configure(token):
        site.configure(
            drift=[{"match": "t", "time_column": "at", "adapter": f"{__name__}:echo", "arguments": {"token": token}}]
        )

    configure("first-secret")
    with site.open_run() as run:
        plan = detect_drift.plan(run.census(), run)
    save_shard_file(path, plan, site.settings)
    assert b"first-secret" not in path.read_bytes()
    configure("rotated")
    (shard,) = detect_drift.shards(load_shard_file(path, site.settings, detect_drift.types()[0]))
    assert detect_drift.read(shard).problem.detail.endswith("got ROTATED")


def test_every_sharded_detector_declares_types_that_can_be_read():
    sharded = [each.detect for each in all_detectors().values() if isinstance(each.detect, Sharding)]
    assert len(sharded) >= 2
    for shape in (shape for each in sharded for shape in each.types()):
        assert not isinstance(msgspec.inspect.type_info(shape), msgspec.inspect.AnyType)


@pytest.mark.parametrize("value", [{"type": "builtins:print"}, {"type": "FileSource", "path": 1}, [1], None])
@pytest.mark.parametrize("cut", [None, -1, 0])
def test_only_the_declared_type_is_read(path, value, cut):
    save_shard_file(path, value, SETTINGS)
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(StorageError, match="damaged"):
        load_shard_file(path, SETTINGS, Source)


def test_another_release_is_refused(path, monkeypatch):
    save_shard_file(path, 1, SETTINGS)
    monkeypatch.setattr(shard_files, "FORMAT", "1 of release 99")
    with pytest.raises(StorageError, match="same release on every worker"):
        load_shard_file(path, SETTINGS)


def test_a_shard_and_its_counts_of_every_kind_of_column_pass_whole(tmp_path, path):
    feature_frame(days=15, rows=40).assign(blob=b"x", empty=None).to_parquet(tmp_path / "f.parquet")
    shard = shard_for(FileSource(tmp_path / "f.parquet"), categorical="visits", timezone="Europe/Berlin")
    counts = detect_drift.read(shard)
    assert {each.kind for each in counts.counts} == set(FeatureKind)
    for value in (shard, counts):
        save_shard_file(path, value, SETTINGS)
        assert repr(load_shard_file(path, SETTINGS, type(value))) == repr(value)
