"""`custodian ui` on a copy of the demo, in Chromium."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import requests
import yaml
from playwright.sync_api import expect

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from tests.support.aspects import urn
from tests.support.browser import open_tab
from tests.support.demo import ROOT

pytestmark = pytest.mark.services

PATIENCE_SECONDS = 180
GROUPS = {
    "custodian_census": ["latest_census", "estate_census", "dbt_manifest"],
    "custodian_detectors": [
        "deadness_scores",
        "freshness_measurements",
        "volume_measurements",
        "schema_changes",
        "drift_statistics",
        "metric_diffs",
    ],
    "custodian_actions": ["findings", "catalog_writeback", "steward_report"],
}
HEADLINES = {
    "estate_census": r"Read \d+ of \d+ datasets",
    "deadness_scores": "1 candidate for retirement",
    "freshness_measurements": "stale from 2 causes",
    "volume_measurements": "2 anomalous from 1 cause",
    "schema_changes": "2 breaking",
    "drift_statistics": r"1 of \d+ columns drifted",
    "metric_diffs": "1 declared metric",
    "findings": r"\d+ findings: \d+ critical",
    "catalog_writeback": "sent and read back",
    "steward_report": "findings need a person",
}


@pytest.fixture(scope="module")
def folder(built_demo, tmp_path_factory):
    copy = shutil.copytree(built_demo.folder, tmp_path_factory.mktemp("ui") / "demo")
    # A run that the clock starts in the middle of a test would replace the summaries that it reads.
    settings = yaml.safe_load((copy / "custodian.yaml").read_text())
    settings["schedule"] = "0 0 29 2 *"
    settings.setdefault("freshness_options", {})["schedule"] = "off"
    settings["watch"] = {"enabled": False}
    (copy / "custodian.yaml").write_text(yaml.safe_dump(settings))
    return copy


@pytest.fixture(scope="module")
def address(browser, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "custodian_dagster", "--demo", "ui", "--port", str(port)]
    environment = {**os.environ, "CUSTODIAN_HOME": str(folder.parent), "PYTHONPATH": str(ROOT)}
    log = folder.parent / "ui.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output, process_group=0)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not answers(f"http://127.0.0.1:{port}/server_info"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(1)
        yield f"http://127.0.0.1:{port}"
    finally:
        # The whole group, since the daemon and the code server are processes of their own.
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def answers(url):
    try:
        return requests.get(url, timeout=10).ok
    except requests.RequestException:
        return False


@pytest.fixture(scope="module")
def page(browser, address):
    expect.set_options(timeout=60_000)
    with open_tab(browser, f"{address}/overview", within=address, base_url=address) as tab:
        tab.page.set_default_timeout(60_000)
        yield tab.page
        assert tab.outside == []
    expect.set_options(timeout=None)


def test_each_group_of_the_graph_opens_into_its_assets(browser, address):
    # A graph draws only what is in view, and the whole job's is larger than a screen.
    groups, wide = f"{address}/locations/custodian/asset-groups", {"width": 2400, "height": 1600}
    with open_tab(browser, f"{address}/server_info", within=address, viewport=wide) as tab:
        for group, assets in GROUPS.items():
            tab.page.goto(f"{groups}/{group}/lineage")
            for asset in assets:
                expect(tab.page.locator("foreignObject").get_by_text(asset, exact=True)).to_be_visible(timeout=60_000)


@pytest.mark.parametrize("asset", HEADLINES)
def test_an_asset_answers_its_question_without_a_click(page, asset):
    page.goto(f"/assets/{asset}")
    expect(page.locator("strong", has_text=re.compile(HEADLINES[asset]))).to_be_visible()
    expect(page.locator("td table tbody tr").first).to_be_visible()
    glance, sidebar = (
        page.locator("td table").first.bounding_box(),
        page.get_by_text("Definition", exact=True).bounding_box(),
    )
    assert glance["x"] + glance["width"] < sidebar["x"] - 70


def test_the_daily_job_leads_to_what_needs_a_person(page):
    page.goto("/locations/custodian/jobs/custodian_daily")
    page.get_by_role("link", name="steward_report", exact=True).click()
    expect(page.get_by_text("findings need a person")).to_be_visible()


def test_a_job_lists_the_runs_of_the_command_line(page):
    page.goto("/locations/custodian/jobs/custodian_investigate")
    expect(page.get_by_text("Latest run:")).to_be_visible()


def test_the_evidence_and_the_plots_are_a_click_away(page):
    page.goto("/assets/freshness_measurements")
    expect(page.get_by_role("row", name="1. critical")).to_contain_text("Echoes: shop.main.fct_deliveries")
    page.get_by_role("row", name=re.compile("^details")).get_by_text("[Show Markdown]").click()
    expect(page.get_by_role("dialog")).to_contain_text("Echo of shop.main.raw_shipments")
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Plots").click()
    expect(page.get_by_text("stale roots").first).to_be_visible()
    expect(page.locator("canvas").first).to_be_visible()


def test_a_failed_check_names_what_failed(page):
    page.goto("/assets/freshness_measurements?view=checks")
    expect(page.get_by_text("Failed", exact=True).first).to_be_visible()
    cause = page.get_by_role("listitem").filter(has_text="shop.main.raw_shipments is stale")
    expect(cause).to_contain_text(re.compile(r"Owner: Data platform\s*Echoes: shop.main.fct_deliveries"))


def test_the_ui_opens_on_what_needs_a_person_with_a_link_that_opens_the_report(page):
    page.goto("/")
    expect(page.get_by_text("findings need a person")).to_be_in_viewport()
    expect(page.get_by_role("row", name="1. critical")).to_be_in_viewport()
    expect(page.get_by_text("Symptoms: The job train_credit_risk failed")).to_be_visible()
    page.get_by_role("link", name="Open the report").click()
    expect(page.locator("h1")).to_contain_text("findings need a person")


def test_a_snooze_shows_at_once_and_hides_no_check(page, folder):
    asked = ["snooze", "raw_shipments", "--until", "2099-01-31", "--by", "ana", "--why", "Carrier outage"]
    # Not in this process, where Playwright keeps an event loop running.
    command = [sys.executable, "-m", "custodian_dagster", "--config", folder / "custodian.yaml", *asked]
    subprocess.run(command, cwd=ROOT, check=True)
    for asset in ("steward_report", "freshness_measurements"):
        page.goto(f"/assets/{asset}")
        expect(page.get_by_text("Snoozed by ana until 2099-01-31 00:00Z: Carrier outage")).to_be_visible()
    page.goto("/assets/freshness_measurements?view=checks")
    expect(page.get_by_text("Failed", exact=True).first).to_be_visible()


def test_an_approval_from_the_launchpad_deprecates_the_table(page, folder):
    def deprecation():
        table = urn("shop.main.orders_backup_old", "duckdb")
        with EmbeddedCatalog(folder / "catalog.db") as catalog:
            entity = catalog.get([table], ["deprecation"]).get(table)
        return entity and entity.aspects.get("deprecation")

    assert not deprecation()
    page.goto("/locations/custodian/jobs/custodian_approve/playground")
    launch = page.get_by_role("button", name="Launch Run")
    expect(page.get_by_text(re.compile("Missing required config"))).to_be_visible()
    expect(launch).to_be_disabled()
    page.locator(".CodeMirror").first.click()
    page.keyboard.press("ControlOrMeta+A")
    config = {"tables": ["orders_backup_old"], "approver": "steward"}
    page.keyboard.insert_text(yaml.safe_dump({"ops": {"approve_tables": {"config": config}}}))
    launch.click()
    page.wait_for_url(re.compile("/runs/"))
    expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=PATIENCE_SECONDS * 1000)
    assert (deprecation()["deprecated"], deprecation()["actor"]) == (True, "urn:li:corpuser:steward")
