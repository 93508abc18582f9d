"""Every module of the first release still imports, with its public names. Never shorten public_names.txt."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED = [line.split() for line in (Path(__file__).parent / "public_names.txt").read_text().splitlines()]


def test_every_released_name_is_where_it_was():
    lost = [
        f"{module}:{name}"
        for module, *names in RELEASED
        for found in [importlib.import_module(f"custodian_dagster.{module}")]
        for name in names
        if not hasattr(found, name)
    ]
    assert lost == []


def test_an_old_path_gives_the_same_object_in_a_new_process():
    code = """
from custodian_dagster.judges.freshness import *
from custodian_dagster.judges import drift_findings
from custodian_dagster.detectors.freshness import FreshnessResult
from custodian_dagster.settings.base import Section
from custodian_dagster.detectors.drift import findings
from custodian_dagster.detectors.freshness.model import verdicts
from custodian_dagster.detectors.freshness.rules import staleness
from custodian_dagster.model.settings_base import SettingsGroup
assert judge_freshness is staleness.judge_freshness and drift_findings.drift_finding is findings.drift_finding
assert FreshnessResult is verdicts.FreshnessResult and Section is SettingsGroup
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_what_never_was_is_still_an_error():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("custodian_dagster.judges.volume")
    assert not hasattr(importlib.import_module("custodian_dagster.judges.freshness"), "judge_volume")
