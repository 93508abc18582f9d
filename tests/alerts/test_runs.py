"""Real Dagster runs, told to a loopback Slack."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import time_machine

from custodian_dagster.defs import alerting
from custodian_dagster.defs.assembly import all_definitions
from custodian_dagster.defs.extensions import alerts as alert_sensor
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.instance import open_instance
from custodian_dagster.defs.wiring import DAILY_JOB, JOB_TAG, LAUNCHER_TAG, Wiring
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.times import day
from custodian_dagster.storage.layout import Results
from tests.support.aspects import dashboard, table, urn

ORDERS = urn("main.orders", "sqlite")
RULE = {"match": "main.orders", "column": "loaded_at", "every": "24h"}


def load_orders(site, hours_ago):
    with closing(sqlite3.connect(site.folder / "shop.db")) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS orders (loaded_at TIMESTAMP)")
        time = datetime.now(UTC) - timedelta(hours=hours_ago)
        connection.execute("INSERT INTO orders VALUES (?)", (f"{time:%Y-%m-%d %H:%M:%S}",))


def stale_shop(site, slack, **more):
    site.add(table(ORDERS, owner="finance"), dashboard("Sales", ORDERS))
    load_orders(site, hours_ago=100)
    site.configure(
        warehouses=[{"platform": "sqlite", "url": "sqlite:///shop.db"}],
        freshness=[RULE],
        slack=slack and {"webhook_url": slack.webhook()},
        datahub={"ui_url": "http://127.0.0.1:9002"},
        history_start=(datetime.now(UTC) - timedelta(days=9)).date(),
        **more,
    )


class Daemon:
    """Launches runs and evaluates the alert sensor as the daemon does, in this process."""

    def __init__(self, site, instance, **wiring):
        self.instance = instance
        self.wiring = Wiring(site.settings, **wiring)
        self.definitions = all_definitions(self.wiring)
        self.cursor = None
        self.tick()

    def run(self, *detectors, days_ago=0, **options):
        return self.definitions.resolve_job_def(DAILY_JOB).execute_in_process(
            {
                "resources": {"custodian": {"config": options}},
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
            self.instance,
            partition_key=day(datetime.now(UTC) - timedelta(days=days_ago)),
            asset_selection=self.wiring.pipeline(detectors or None, report=False),
            tags={"dagster/schedule_name": "custodian_daily_schedule"},
            raise_on_error=False,
        )

    def tick(self):
        context = dg.build_sensor_context(instance=self.instance, cursor=self.cursor)
        result = self.definitions.resolve_sensor_def(alert_sensor.SENSOR).evaluate_tick(context)
        self.cursor = result.cursor
        return result.skip_message


@pytest.fixture
def instance():
    with dg.instance_for_test() as fresh:
        yield fresh


def test_the_command_line_alerts_once_and_the_sensor_does_not_repeat_it(site, slack):
    stale_shop(site, slack)
    with open_instance(site.settings) as shared:
        daemon = Daemon(site, shared)
        assert site.cli("run", "--only", "freshness").status == 0
        daemon.tick()
        assert slack.posts == [], "a dry run from the command line is silent, also through the sensor"

        assert site.cli("run", "--only", "freshness", "--write").status == 0
        (alert,) = slack.posts
        daemon.tick()
        load_orders(site, hours_ago=1)
        site.cli("run", "--only", "freshness", "--write")
        daemon.tick()
        run_id = shared.get_runs()[1].run_id
    assert slack.titles == ["main.orders is stale", "Resolved: main.orders is stale"]
    for part in ("*Promise:* at most 24 h old", "*Measured:*", "*Root:* main.orders", "Sales", "*Owner:* finance"):
        assert part in alert.text
    assert f"<http://127.0.0.1:3000/runs/{run_id}|" in alert.text
    assert "<http://127.0.0.1:9002/dataset/urn:li:dataset:" in alert.text


def test_an_as_of_time_alerts_only_when_it_is_written(site, slack):
    stale_shop(site, None)
    load_orders(site, hours_ago=1)
    site.cli("run", "--only", "freshness", "--write")
    stale_shop(site, slack)
    earlier = (datetime.now(UTC) - timedelta(hours=48)).isoformat()

    printed = site.cli("run", "--only", "freshness", "--write", "--as-of", earlier, "--json")
    assert "STALE" in [row["state"] for row in printed.json["freshness"]]
    assert slack.posts == []

    site.forget_local_state()
    site.cli("run", "--only", "freshness", "--write", "--as-of", earlier)
    assert slack.titles == ["main.orders is stale"]


def test_a_scheduled_run_alerts_without_writes_though_a_later_run_replaced_its_findings(site, slack, instance):
    stale_shop(site, slack)
    daemon = Daemon(site, instance)
    daemon.run("freshness", days_ago=2)
    assert daemon.tick() == "Nothing new to tell.", "a backfill is silent"

    daemon.run()
    daemon.definitions.resolve_job_def(DAILY_JOB).execute_in_process(
        instance=instance,
        partition_key=day(datetime.now(UTC)),
        asset_selection=[dg.AssetKey("findings")],
        tags={LAUNCHER_TAG: "cli_dry_run"},
    )
    assert daemon.tick() == "Sent 1 message."
    assert slack.titles == ["main.orders is stale"]
    assert site.incidents() == {}


def test_an_outage_is_one_alert_that_waits_for_slack(remote_site, slack, instance):
    remote_site.add(table("shop.orders"))
    remote_site.configure(slack=slack.bot())
    daemon = Daemon(remote_site, instance, key_prefix=("platform",), merged=True)
    remote_site.gms.faults.down = slack.down = True
    assert not daemon.run("sweep").success
    assert "1 alert could not be sent, and will be sent later" in daemon.tick()

    slack.down = False
    daemon.run("freshness")
    daemon.tick()
    assert slack.titles == ["A run of custodian_daily failed at platform__estate_census"]
    assert remote_site.gms.url in slack.posts[0].text

    remote_site.gms.faults.down = False
    daemon.run("sweep")
    daemon.tick()
    assert slack.titles[1:] == ["Resolved: A run of custodian_daily failed at platform__estate_census"]


def test_checks_that_are_errors_alert_and_their_echoes_do_not(remote_site, slack, instance):
    stale_shop(remote_site, slack, write=True)
    remote_site.add(table("shop.secret"))
    daemon = Daemon(remote_site, instance)
    remote_site.gms.faults.forbidden_urns = {urn("shop.secret")}
    remote_site.gms.faults.drop_tag_writes = True
    failed = [
        check.check_name
        for check in daemon.run("freshness", "metrics").get_asset_check_evaluations()
        if not check.passed
    ]
    daemon.tick()
    assert sorted(failed) == ["census_complete", "data_fresh", "metrics_conform", "readback_verified"]
    assert slack.titles == [
        "main.orders is stale",
        "The census of the catalogue is partial",
        "Writes to the catalogue were not found when read back",
    ]
    assert "even to list 1 of its dataset" in slack.posts[1].text and "globalTags" in slack.posts[2].text


def test_a_refusal_by_hand_and_another_teams_failure_are_silent_but_a_crash_is_not(site, slack, instance):
    site.configure(slack={"webhook_url": slack.webhook()})
    daemon = Daemon(site, instance, merged=True)

    def fail_with(error, tags):
        @dg.op
        def decide():
            with clear_failures():
                raise error

        dg.GraphDefinition("decision", node_defs=[decide]).to_job(tags=tags).execute_in_process(
            instance=instance, raise_on_error=False
        )
        daemon.tick()

    fail_with(Refused("It has a consumer."), {JOB_TAG: "decision"})
    fail_with(KeyError("theirs"), {})
    assert slack.posts == []
    fail_with(KeyError("postgresql://user:hunter2@host"), {JOB_TAG: "decision"})
    assert slack.titles == ["A run of decision failed at decide"]
    assert "KeyError" in slack.posts[0].text and "hunter2" not in slack.posts[0].text


def test_an_overdue_daily_run_alerts_once_and_only_a_whole_run_ends_it(site, slack, instance):
    site.add(table("shop.orders"))
    site.configure(slack={"webhook_url": slack.webhook()})
    daemon = Daemon(site, instance)
    assert slack.posts == [], "a new installation has missed nothing"
    began = (datetime.now(UTC) - timedelta(hours=31)).isoformat()
    daemon.cursor = f'{{"watching_since": "{began}", "read_until": "{began}"}}'
    daemon.tick()
    daemon.run("sweep")
    daemon.tick()
    assert slack.titles == ["The daily run is overdue"]
    daemon.run()
    daemon.tick()
    assert slack.titles[1:] == ["Resolved: The daily run is overdue"]


def test_with_slack_off_nothing_is_read_and_a_token_without_a_channel_is_pointed_out(site):
    assert alerting.alert_for_run(site.settings, None, "any") == []
    site.configure(slack={"bot_token": "xoxb-1"})
    assert alerting.alert_for_run(site.settings, None, "any") == [alerting.NO_CHANNEL]


def test_a_damaged_ledger_is_a_notice_that_names_the_file(site, slack, instance):
    site.configure(slack={"webhook_url": slack.webhook()})
    path = site.folder / ".custodian/embedded/state/alerts/ledger.json"
    path.parent.mkdir(parents=True)
    path.write_text("{")
    (notice,) = alerting.alert_for_run(site.settings, instance, "any")
    assert str(path) in notice and "Delete it" in notice


def test_a_daemon_whose_clock_was_a_year_ahead_goes_on_to_tell_the_truth(site, slack, instance):
    stale_shop(site, slack, write=True)
    load_orders(site, hours_ago=1)
    with time_machine.travel(datetime.now(UTC) + timedelta(days=365)):
        daemon = Daemon(site, instance)
        daemon.run("freshness")
        daemon.tick()
    assert slack.titles == ["main.orders is stale"]
    daemon.run("freshness")
    daemon.tick()
    assert slack.titles[1:] == ["Resolved: main.orders is stale"]
    assert [info["status"]["state"] for info in site.incidents().values()] == ["RESOLVED"]
    assert Results(site.settings.storage_url).latest(Results.CENSUS).stem == day(datetime.now(UTC))
