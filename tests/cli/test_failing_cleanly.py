"""Trouble with Custodian's own files, and what it does to keep them small and harmless."""

import json
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from custodian_dagster.defs.instance import open_instance
from custodian_dagster.defs.run_history import prune_runs
from custodian_dagster.defs.wiring import DAILY_JOB, JOB_TAG
from custodian_dagster.model.settings_base import parse_duration
from custodian_dagster.render.section import Sheet
from custodian_dagster.render.sheets import csv_bytes
from tests.support.aspects import dashboard, table, used_pair
from tests.support.models import schema
from tests.support.retirement import snapshot

SWEEP = [sys.executable, "-B", "-m", "custodian_dagster", "sweep", "--json", "--write"]
CONTROLS = "\x1b[2J\x07\x9b"


def assert_fails_cleanly(status, stdout, stderr, *words):
    assert status == 1 and "Traceback" not in stderr and stderr.count("Error:") == 1, stderr
    error = json.loads(stdout)["error"]
    assert [word for word in words if word not in error] == [], error


@pytest.fixture
def used(site):
    site.add(used_pair(), table("shop.t"))
    open_instance(site.settings).dispose()
    return site


def test_a_full_disk(used):
    before = snapshot(used)
    done = subprocess.run(
        SWEEP,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
    )
    assert_fails_cleanly(done.returncode, done.stdout, done.stderr, "disk is probably full", "Free some space")
    assert snapshot(used) == before


def test_a_read_only_home(used):
    paths = {path: path.stat().st_mode for path in (used.settings.home, *used.settings.home.rglob("*"))}
    try:
        for path, mode in paths.items():
            path.chmod(mode & ~0o222)
        # Root may write anywhere, unless it gives that up.
        as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        done = subprocess.run([*as_a_user, *SWEEP], capture_output=True, text=True)
    finally:
        for path, mode in paths.items():
            path.chmod(mode)
    assert_fails_cleanly(done.returncode, done.stdout, done.stderr, "read-only", "CUSTODIAN_HOME")


def test_a_damaged_dagster_database_and_the_fix_that_is_named(used):
    folder = used.settings.home / "dagster"
    for path in folder.rglob("*.db"):
        os.truncate(path, 5000)
    printed = used.cli("sweep", "--json")
    assert_fails_cleanly(printed.status, printed.stdout, printed.stderr, "malformed", str(folder), "`history`")
    assert printed.json["coverage"]["complete"] is False
    for name in ("history", "schedules"):
        (folder / name).rename(used.folder / name)
    open_instance(used.settings).dispose()


def test_any_command_that_fails_prints_one_document(site):
    site.configure(sweep={"treshold": 1})
    printed = site.cli("decisions", "--json")
    assert printed.status == 2 and "'treshold'" in printed.json["error"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_old_runs_go_with_their_event_logs(site, monkeypatch, is_shared):
    if is_shared:
        (site.folder / "theirs").mkdir()
        (site.folder / "theirs" / "dagster.yaml").write_text("telemetry: {enabled: false}")
        monkeypatch.setenv("DAGSTER_HOME", str(site.folder / "theirs"))
    runs = [(DAILY_JOB, 400), ("another_teams", 400), (DAILY_JOB, 60), ("custodian_freshness", 60), (DAILY_JOB, 0)]
    with open_instance(site.settings) as instance:
        ids, now = [], datetime.now(UTC)
        for job, days in runs:
            tags = {JOB_TAG: job} if job.startswith("custodian") else {}
            run = instance.add_run(dg.DagsterRun(job, tags=tags, status=dg.DagsterRunStatus.SUCCESS))
            instance.report_engine_event("Something happened.", run)
            ids.append(run.run_id)
            with closing(sqlite3.connect(f"{instance.root_directory}/history/runs.db")) as database, database:
                created = f"{now - timedelta(days=days):%Y-%m-%d %H:%M:%S}"
                database.execute("UPDATE runs SET create_timestamp = ? WHERE run_id = ?", (created, run.run_id))
        prune_runs(site.settings, instance, now)
        kept = [False, is_shared, True, False, True]
        assert [instance.has_run(each) for each in ids] == kept
        assert [Path(instance.event_log_storage.path_for_shard(each)).exists() for each in ids] == kept


def test_control_characters_reach_no_terminal_and_no_csv(site):
    name = f"shop.a{CONTROLS}b"
    site.add(table(name, owner=f"team{CONTROLS}"), schema(name, **{f"c{CONTROLS}": "int"}))
    site.add(dashboard(f"Sales{CONTROLS}", name))
    shown = site.cli("catalog", "show", name)
    sheet = csv_bytes(Sheet(header=[f"h{CONTROLS}"], rows=[[f"={name}"], ["two\nlines"]])).decode("utf-8-sig")
    assert shown.status == 0 and not set("\x1b\x07\x9b") & set(shown.stdout + shown.stderr + sheet)
    assert sheet.split("\r\n")[1:3] == ['"\'=shop.a\ufffd[2J\ufffd\ufffdb"', '"two\nlines"']


@pytest.mark.parametrize("length", ["3M", "3 m", "1y 6M"])
def test_an_ambiguous_notice_is_refused(site, length):
    printed = site.cli("approve", "t", "--by", "ann", "--notice", length)
    assert printed.status == 2 and "`minutes` or `months`" in printed.stderr


def test_minutes_are_read_where_they_can_be_nothing_else():
    assert {parse_duration(text) for text in ("90m", "1H 30M", "90 MIN")} == {timedelta(minutes=90)}
    with pytest.raises(ValueError, match="ambiguous"):
        parse_duration("3M")
