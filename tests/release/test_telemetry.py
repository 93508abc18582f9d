"""No dependency reports home, in a process that starts with none of their switches set."""

import os
import subprocess
import sys

from dagster._core.telemetry_upload import is_running_in_test as uploads_are_off

from custodian_dagster.cli.services import become
from tests.support.network_guard import GUARD

IN_A_TEAMS_LOCATION = """
import os, pathlib
before = dict(os.environ)
import custodian_dagster, custodian_dagster.cli, custodian_dagster.definitions
assert dict(os.environ) == before

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog_files import load_paths
from custodian_dagster.narration.client import _litellm
from custodian_dagster.settings import load_settings

custodian_dagster.definitions.build_definitions(key_prefix=["steward"])  # Runs `dbt parse`.
with EmbeddedCatalog(pathlib.Path("catalog.db")) as catalog:
    assert load_paths(catalog, [load_settings().home / "dbt" / "parse"]).entities["dataset"]
from datahub.telemetry.telemetry import telemetry_instance
assert not telemetry_instance.enabled and not _litellm().telemetry
assert os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] == "True"
"""


def test_importing_sets_no_variable_and_dbt_datahub_and_litellm_send_nothing(tmp_path):
    files = {
        "guard/sitecustomize.py": GUARD,
        "custodian.yaml": "dbt: {project_dir: shop, profiles_dir: shop}",
        "shop/dbt_project.yml": "{name: shop, profile: shop}",
        "shop/profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: ':memory:'}}}",
        "shop/models/one.sql": "select 1 as id",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    refused = tmp_path / "refused.log"
    bare = {"PATH": os.defpath, "HOME": tmp_path, "PYTHONPATH": tmp_path / "guard", "REFUSED_CONNECTIONS": refused}
    done = subprocess.run(
        [sys.executable, "-c", IN_A_TEAMS_LOCATION], cwd=tmp_path, env=bare, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not refused.exists(), refused.read_text()


def test_the_ui_and_the_daemon_upload_nothing_from_an_instance_with_telemetry_on(site, monkeypatch):
    for name in ("DAGSTER_DISABLE_TELEMETRY", "BUILDKITE", "TF_BUILD"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DAGSTER_HOME", str(site.folder))
    seen = [uploads_are_off()]
    monkeypatch.setattr(os, "execv", lambda *_: seen.append(uploads_are_off()))
    become(site.settings, "dagster._daemon", "run")
    assert seen == [False, True]
