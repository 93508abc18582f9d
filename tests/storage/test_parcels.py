from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pydantic import SecretStr

from custodian_dagster.detectors.drift.measure.sources import AdapterSource, QuerySource
from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable
from custodian_dagster.detectors.freshness.model.verdicts import Obstacle, Reason
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.settings import Settings
from custodian_dagster.storage import parcels
from custodian_dagster.storage.files import StorageError
from custodian_dagster.storage.parcels import load_parcel, save_parcel


def settings_with(secret, host="db"):
    return Settings(
        warehouses=[{"platform": "postgres", "url": f"postgresql://me:{secret}@{host}/shop"}],
        drift=[{"match": "t", "time_column": "at", "adapter": "m:f", "arguments": {"token": secret}}],
    )


SETTINGS = settings_with("first-secret")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "parcel.json"


def test_values_come_back_as_they_were(path):
    twice_that_night = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    value = {
        3: (Obstacle(Reason.EMPTY, "ü\n\ud800"), [frozenset({date(2026, 1, 1)}), None, True]),
        "tuple": (twice_that_night, timedelta(days=-1, microseconds=1), Path("a b"), float("nan"), -1e-300),
        "counts": (np.arange(6.0).reshape(3, 2).T, np.zeros((0, 4)), NotMeasurable("no_rows", "none")),
    }
    save_parcel(path, value, SETTINGS)
    assert repr(load_parcel(path, SETTINGS)) == repr(value)


def test_secrets_are_looked_up_again_by_the_reader(path):
    rule = SETTINGS.drift[0].over(SETTINGS.drift_options)
    sources = QuerySource(SETTINGS.warehouses[0], "select 1"), AdapterSource("m:f", Path(), rule.arguments)
    save_parcel(path, (rule, *sources), SETTINGS)
    assert "first-secret" not in path.read_text()
    rule, query, adapter = load_parcel(path, settings_with("rotated"))
    assert rule.arguments == adapter.arguments == {"token": "rotated"}
    assert "rotated" in query.warehouse.url.get_secret_value()
    with pytest.raises(SettingsError, match=r"lack warehouses\[0\] \(postgres db/shop\)"):
        load_parcel(path, settings_with("rotated", host="other"))
    with pytest.raises(TypeError, match="SecretStr"):
        save_parcel(path, SecretStr("any other"), SETTINGS)


@pytest.mark.parametrize(
    "body", ['{"builtins:print":["x"]}', '{"custodian_dagster.storage.files:Path":["x"]}', '{"tuple":[1', ""]
)
def test_only_our_own_values_are_read(path, body):
    save_parcel(path, 1, SETTINGS)
    path.write_text(f"{path.read_text().splitlines()[0]}\n{body}")
    with pytest.raises(StorageError, match="damaged"):
        load_parcel(path, SETTINGS)


def test_another_release_is_refused(path, monkeypatch):
    save_parcel(path, 1, SETTINGS)
    monkeypatch.setattr(parcels, "FORMAT", "1 of release 99")
    with pytest.raises(StorageError, match="same release on every worker"):
        load_parcel(path, SETTINGS)
