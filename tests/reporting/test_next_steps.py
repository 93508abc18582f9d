"""A command that is copied from the report runs as it stands."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from custodian_dagster.alerts.ledger import Alert
from custodian_dagster.alerts.slack_messages import alert_message
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.findings import Severity
from custodian_dagster.render.commands import program
from custodian_dagster.settings import Settings
from custodian_dagster.settings.loading import default_home
from tests.support.aspects import NOW, operation, table, urn
from tests.support.report import Report, dataset, subject_of
from tests.support.slack import serve_slack


def as_a_shell_reads(command):
    done = subprocess.run(["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True, text=True, check=True)
    return done.stdout.split("\0")[:-1]


def test_each_kind_of_command_in_the_demos_report_runs(built_demo, demo_site, monkeypatch):
    report = Report.at(Path(built_demo.json["report"]))
    commands = [each for row in report.sheet("findings") for each in re.findall("`(custodian .*?)`", row["next_step"])]
    assert all(command in report.text("findings") for command in commands)
    by_kind = {(words[2], *words[4:5]): words for words in map(as_a_shell_reads, commands)}
    assert {*by_kind} == {
        *(("accept", flag) for flag in ("--schema", "--volume", "--drift", "--metric")),
        *((verb, "--by") for verb in ("approve", "reject")),
    }
    monkeypatch.chdir(demo_site.folder.parent)
    monkeypatch.setenv("CUSTODIAN_HOME", str(demo_site.folder.parent))
    for (verb, _), words in by_kind.items():
        done = demo_site.cli(*words[1:])
        # The two are alternatives, and the approval came first.
        assert "is already retired" in done.stderr if verb == "reject" else done.status == 0, done.stderr


def test_the_demos_incidents_and_post_mortem_give_commands_for_the_demo(demo_site):
    incidents = " ".join(each["description"] for each in demo_site.incidents().values()).replace("\\", "")
    assert set(re.findall(r"`custodian (\S+ \S+)", incidents)) == {"--demo accept"}
    pages = (demo_site.aspect(each, "documentInfo") for each in demo_site.catalog.list_urns("document"))
    (page,) = (each["contents"]["text"] for each in pages if each["title"].startswith("Post-mortem"))
    assert "custodian --demo investigate shop.billing.fct_subscriptions --close" in page.replace("\\", "")


@pytest.mark.parametrize("name", ["shop.orders", "it's; `id` $HOME", "--yes"])
def test_a_table_is_one_argument_that_means_only_it(name):
    table, twin = dataset(name), replace(dataset(name), urn=urn(name, "mysql"))
    for estate in (subject_of([table]).estate, subject_of([table, twin]).estate):
        (argument,) = as_a_shell_reads(estate.argument(table.urn))
        assert estate.resolve(argument) == table
        assert "`" not in estate.argument(table.urn) and not argument.startswith("-")


def test_a_command_names_the_settings_that_the_run_was_given(site, monkeypatch):
    assert program(site.settings) == "custodian"
    (path := site.folder / "our settings.yaml").write_text("write: false")
    monkeypatch.setenv("CUSTODIAN_CONFIG", path.name)
    assert as_a_shell_reads(program(site.settings)) == ["custodian", "--config", str(path)]


def test_alerts_incidents_and_the_terminal_name_the_owner_and_the_settings(site):
    group = {"displayName": "Data platform", "admins": [], "members": [], "groups": []}
    site.add(table("shop.raw", owner="4f1c", description="Orders."), table("shop.mart", reads=["shop.raw"]))
    site.add(table("shop.leaf", owner="4f1c"), [Write("urn:li:corpGroup:4f1c", "corpGroupInfo", group)])
    site.add(operation("shop.raw", 3))
    ours = ("--config", site.folder / "custodian.yaml")
    called = f"`custodian --config {ours[1]} "
    with serve_slack() as slack:
        site.configure(
            freshness=[{"match": "shop.raw", "every": "24h", "clock": "operation"}],
            slack={"webhook_url": slack.webhook()},
        )
        printed = site.cli(*ours, "run", "--only", "freshness,sweep", "--write").stdout
    (incident,), (alert,) = site.incidents().values(), slack.posts
    status, shown = site.cli(*ours, "status", "raw").stdout, site.cli("catalog", "show", "raw").stdout
    for text in (printed, incident["description"], alert.text, status, shown):
        assert "Data platform" in text and "4f1c" not in text
    assert f"{called}init`" in site.cli(*ours, "status", "leaf").stdout
    assert f"{called[1:]}investigate shop.mart --close" in site.cli(*ours, "investigate", "mart").stdout


def test_an_alerts_command_acts_on_the_demo(site):
    alert = Alert("k", "t", Severity.WARNING, NOW, next_step="Run `custodian accept t --schema`.")
    message = alert_message(alert, Settings(home=default_home() / "demo"))
    assert "`custodian --demo accept t --schema`" in str(message["blocks"])
