"""Rendering and sending, over HTTP."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from custodian_dagster.alerts import outbox
from custodian_dagster.alerts.ledger import Alert, open_ledger, save_ledger
from custodian_dagster.alerts.outbox import deliver
from custodian_dagster.alerts.outcome import RunOutcome
from custodian_dagster.alerts.routing import route_name
from custodian_dagster.alerts.slack import Slack
from custodian_dagster.alerts.slack_messages import alert_message, digest_message, slack_text
from custodian_dagster.alerts.transitions import note_run
from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.model.errors import SettingsError
from custodian_dagster.model.findings import Findings, Severity
from custodian_dagster.settings import Settings
from tests.support.aspects import NOW, operation, table, urn
from tests.support.slack import TOKEN, WEBHOOK_SECRET, block_texts, broken_limit


def alert(title="stale", **more):
    return Alert(**{"key": title, "title": title, "severity": Severity.WARNING, "time": NOW, "run_id": "r1", **more})


def send(settings, *alerts, seconds=20):
    with open_ledger(settings, 1) as ledger:
        ledger.queue(list(alerts))
        save_ledger(settings, ledger)
        return deliver(ledger, settings, Slack(settings.slack), seconds)


@pytest.fixture(params=["webhook", "bot"])
def settings(request, slack, tmp_path):
    return Settings(home=tmp_path, slack=slack.bot() if request.param == "bot" else {"webhook_url": slack.webhook()})


def poll(site, as_of):
    """Freshness with the real write path, and then its alerts."""
    result, receipts = site.detect(detect_freshness, as_of)
    settings = site.settings
    with open_ledger(settings, 1) as ledger:
        run = RunOutcome("r", "hourly", as_of, Findings((result.judgement,), as_of), receipts.incidents)
        note_run(ledger, run, settings.slack)
        save_ledger(settings, ledger)
        return deliver(ledger, settings, Slack(settings.slack), 20)


def promise_all(site, slack):
    site.configure(
        freshness=[{"match": "shop.*", "every": "24h", "clock": "operation"}], slack={"webhook_url": slack.webhook()}
    )


def test_stale_for_48_polls_and_then_fixed_is_one_incident_one_alert_and_one_recovery(site, slack):
    site.add(table("shop.orders"), operation("shop.orders", days=3))
    promise_all(site, slack)
    for number in range(48):
        poll(site, NOW + timedelta(minutes=30 * number))
    assert slack.titles == ["shop.orders is stale"]
    site.add(operation("shop.orders", days=-1))
    for hours in (25, 26):
        poll(site, NOW + timedelta(hours=hours))
    assert slack.titles == ["shop.orders is stale", "Resolved: shop.orders is stale"]
    assert [incident["status"]["state"] for incident in site.incidents().values()] == ["RESOLVED"]


def test_a_late_source_with_40_children_and_an_unrelated_table_are_two_alerts_through_a_429(site, slack):
    children = [f"shop.child_{number}" for number in range(40)]
    site.add(table("shop.source"), table("shop.unrelated"), *(table(name, reads=["shop.source"]) for name in children))
    site.add(operation("shop.source", 3), *(operation(name, 2.9) for name in [*children, "shop.unrelated"]))
    promise_all(site, slack)
    slack.rate_limit(1)
    assert poll(site, NOW).problems == []
    assert sorted(slack.titles) == ["shop.source is stale", "shop.unrelated is stale"]
    assert slack.request_times[1] - slack.request_times[0] >= 1
    assert "and 32 more" in next(post.text for post in slack.posts if "source" in post.title)


def test_a_long_pause_is_kept_across_processes_and_loses_nothing(settings, slack):
    slack.rate_limit(600)
    assert "Slack asked for a pause until" in send(settings, alert("a"), alert("b")).problems[0]
    assert send(settings).messages == 0 and len(slack.request_times) == 1
    with open_ledger(settings, 1) as ledger:
        assert 590 < (ledger.held_until[""] - datetime.now(UTC)).total_seconds() <= 600
        save_ledger(settings, replace(ledger, held_until={"": datetime.now(UTC)}))
    send(settings)
    assert slack.titles == ["a", "b"]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((503, "<html>POST /services/w3bh00k-of-the-tests failed", {}), "Slack answered 503"),
        ((302, "<html>Sign in", {"Location": "/login"}), "Slack answered 501|Slack answered 302"),
        ((404, "channel_not_found", {}), "invite the bot"),
        ((404, "no_active_hooks", {}), "Make a new webhook"),
        ((403, "action_prohibited", {}), "An admin of the workspace restricts"),
        (None, "Slack did not answer"),
    ],
)
def test_what_slack_does_not_take_is_sent_later_and_no_secret_shows(settings, slack, answer, said, caplog):
    slack.answers, slack.down = [answer], answer is None
    (problem,) = send(settings, alert("a"), alert("b")).problems
    assert problem.startswith("2 alerts could not be sent") and re.search(said, problem)
    stored = "".join(path.read_text() for path in settings.home.rglob("*.json"))
    assert not any(secret in problem + stored + caplog.text for secret in (TOKEN, WEBHOOK_SECRET))
    slack.answers, slack.down = [], False
    assert [send(settings).messages, send(settings).messages] == [2, 0]
    assert slack.titles == ["a", "b"]


def test_messages_to_one_channel_are_paced(settings, slack, monkeypatch):
    monkeypatch.setattr(outbox, "PACE_SECONDS", 0.2)
    send(settings, alert("a"), alert("b"))
    assert slack.posts[1].time - slack.posts[0].time >= 0.2


@pytest.mark.parametrize("error", ["invalid_blocks", "msg_too_long"])
def test_blocks_that_are_refused_go_again_as_text(settings, slack, error):
    slack.answers = [(400, error, {})]
    send(settings, alert(facts=(("Promise", "daily"),)))
    (post,) = slack.posts
    assert "blocks" not in post.payload and "*Promise:* daily" in post.title


@pytest.mark.parametrize(("count", "messages"), [(5, 5), (6, 1), (5000, 1)])
def test_a_backlog_is_one_digest(settings, slack, count, messages):
    send(
        settings, *(alert(f"table_{number}") for number in range(count - 1)), alert("worst", severity=Severity.CRITICAL)
    )
    assert len(slack.posts) == messages
    if messages == 1:
        assert slack.titles == [f"Custodian: {count:,} new problems"]
        assert slack.posts[0].text.splitlines()[1] == ":red_circle: worst"
        assert ("and 4,980 more" in slack.posts[0].text) == (count == 5000)


def test_a_cause_that_flaps_while_slack_is_away_ends_as_it_stands(settings, slack):
    slack.down = True
    for resolved in (False, True, False, True, False):
        send(settings, alert(resolved=resolved))
    slack.down = False
    send(settings)
    assert slack.titles == ["Resolved: stale", "stale"]


def test_routes_are_served_apart_and_one_that_refuses_falls_back(slack, tmp_path):
    routes = [{"owner": "a", "channel": "#gone"}, {"owner": "b", "webhook_url": slack.webhook("risk")}]
    settings = Settings(home=tmp_path, slack={**slack.bot(), "routes": routes})
    slack.refusals["#gone"] = "not_in_channel"
    alerts = [alert(route.owner[0], destination=route_name(route)) for route in settings.slack.routes]
    (problem,) = send(settings, *alerts, alert("c", destination="#no-longer-a-route")).problems
    assert {post.title: post.channel for post in slack.posts} == {"a": "#alerts", "b": "risk", "c": "#alerts"}
    assert "#gone" in problem and "invite the bot" in slack.posts[-1].text


def test_names_stay_as_they_are_and_markup_does_not():
    assert slack_text("stg_stripe__payments.order_id") == "stg_stripe__payments.order_id"
    assert slack_text("<!channel> <https://x|y> & z\n> q") == "&lt;!channel&gt; &lt;https://x|y&gt; &amp; z &gt; q"
    assert slack_text("a*b _c_").replace("\u00ad", "|") == "a|*b |_c_"
    assert slack_text("<" * 100, 10) == "&lt;&lt;…"


_TEXTS = st.builds(
    lambda piece, times: piece * times,
    st.text(min_size=1, max_size=6) | st.sampled_from(["<!channel>", "<@U1>", "&", "😀", "*", "\n"]),
    st.sampled_from([1, 40, 4000]),
)


@examples(max_examples=40)
@given(_TEXTS, st.sampled_from([0, 3, 12, 80]), st.booleans())
def test_any_text_fits_slacks_limits_and_mentions_nobody(text, facts, resolved):
    settings = Settings(datahub={"ui_url": "http://127.0.0.1:9002"})
    pairs = (*[(text, text)] * facts, ("Owner", "finance"))
    one = alert(text, text=text, next_step=text, facts=pairs, urn=urn(text[:70]), resolved=resolved)
    many = [replace(one, key=str(number)) for number in range(60)]
    for message in (alert_message(one, settings), digest_message(many, settings)):
        assert broken_limit(message) is None
        assert "finance" in "".join(block_texts(message))
        assert re.findall(r"<(?!http://127\.0\.0\.1:)", json.dumps(message)) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("slack: {webhook_url: hooks/s3cret}", "not a webhook's address"),
        ("slack:\n  routes:\n    - owner: finance\n      channel: #finance", "YAML reads a bare # as a comment"),
        ("slack: {webhook_url: 'http://127.0.0.1/s3cret', routes: [{owner: a, channel: b}]}", "needs a bot"),
        ("slack: {bot_token: s3cret, routes: [{owner: a, channel: b}]}", "need a fallback"),
        ("slack: {routes: [{channel: b}]}", "needs an `owner` or a `domain`"),
        ("mail: {host: 'smtp://u:s3cret@host', sender: a@example.com}", "not a host's name"),
        ("mail: {host: localhost}", "needs a `sender`"),
        ("mail: {password: s3cret}", "go together"),
        ("mail: {unowned_to: 'a@example.com, b@example.com'}", "several as a list"),
        ("watch: {poll_interval: 0}", "above zero"),
    ],
)
def test_bad_settings_name_the_fix_and_no_secret(site, text, said):
    (site.folder / "custodian.yaml").write_text(text)
    with pytest.raises(SettingsError) as error:
        _ = site.settings
    assert said in str(error.value) and "s3cret" not in str(error.value)
