"""A user's folder with a catalogue and a settings file, and two ways to run Custodian in it."""

import io
import json
import os
import shutil
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
import yaml

from custodian_dagster.catalog import transport
from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.opening import open_catalog
from custodian_dagster.cli import main
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detection.detector import Detected, keep_state
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import with_snoozes
from custodian_dagster.detectors.registry import ownership
from custodian_dagster.settings import load_settings
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.apply import preview, write_findings
from custodian_dagster.writeback.plan import plan_writes
from tests.support.aspects import NOW
from tests.support.gms import serve_gms


@dataclass
class Printed:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def custodian(*arguments):
    """The real command, with real Dagster runs, in this process."""
    stdout, stderr, before = io.StringIO(), io.StringIO(), dict(os.environ)
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
    finally:
        os.environ.clear()
        os.environ.update(before)
    return Printed(stop.value.code or 0, stdout.getvalue(), stderr.getvalue())


class Site:
    def __init__(self, folder, catalog, gms=None):
        self.folder = folder
        self.catalog = catalog
        """The store itself, also when Custodian reaches it over HTTP. Use it to act as people and ingestion."""
        self.gms = gms

    cli = staticmethod(custodian)

    @property
    def settings(self):
        return load_settings()

    def configure(self, **settings):
        (self.folder / "custodian.yaml").write_text(yaml.safe_dump(settings))

    def add(self, *groups):
        self.catalog.load(write for group in groups for write in group)

    def aspect(self, urn, name):
        entity = self.catalog.get([urn], [name]).get(urn)
        return entity and entity.aspects.get(name)

    def tags(self, urn):
        return sorted(
            each["tag"].removeprefix("urn:li:tag:") for each in (self.aspect(urn, "globalTags") or {}).get("tags", ())
        )

    def properties(self, urn):
        entries = (self.aspect(urn, "structuredProperties") or {}).get("properties", ())
        return {each["propertyUrn"].rpartition(":")[2]: next(iter(each["values"][0].values())) for each in entries}

    def incidents(self):
        return {urn: self.aspect(urn, "incidentInfo") for urn in self.catalog.list_urns("incident")}

    def forget_local_state(self):
        shutil.rmtree(self.settings.storage_url, ignore_errors=True)

    @contextmanager
    def open_run(self, as_of=NOW, now=None, **options):
        settings = self.settings
        with closing(open_catalog(settings)) as catalog:
            yield Run(settings, catalog, StateStore(settings.storage_url), as_of, now or datetime.now(UTC), **options)

    def detect(self, detector, as_of=NOW, *, write=True, **options):
        """Census, one detector and write-back without Dagster, in milliseconds. Gives the result and the receipts."""
        with self.open_run(as_of, write=write, **options) as run:
            estate = run.census_to_judge()
            result = detector(estate, run)
            if isinstance(result, Detected):
                keep_state(run.state, result.keep)
                result = result.result
            judgement = with_snoozes(getattr(result, "judgement", result), estate, run)
            findings = collect_findings([judgement], estate, run.now, ownership())
            plan = plan_writes(findings, run.catalog, run.state, run.settings.daily_limits, run.now)
            return result, write_findings(findings, run.catalog, run.state, run.settings, plan) if write else preview(
                plan
            )


@pytest.fixture
def site(tmp_path, monkeypatch):
    """On the embedded catalogue, with the folder as the working one."""
    monkeypatch.chdir(tmp_path)
    with EmbeddedCatalog(tmp_path / ".custodian" / "catalog.db") as catalog:
        yield Site(tmp_path, catalog)


@pytest.fixture
def remote_site(tmp_path, monkeypatch):
    """On the DataHub stand-in, over HTTP."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transport, "FIRST_PAUSE_SECONDS", 0.001)
    with EmbeddedCatalog(tmp_path / "server.db") as catalog, serve_gms(catalog, "t0ken-of-the-tests") as gms:
        for name, value in gms.environment().items():
            monkeypatch.setenv(name, value)
        yield Site(tmp_path, catalog, gms)


@pytest.fixture(params=["site", "remote_site"], ids=["embedded", "http"])
def any_site(request):
    return request.getfixturevalue(request.param)
