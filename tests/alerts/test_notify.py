"""Owners' digests, mailed through a real SMTP server."""

from dataclasses import replace
from pathlib import Path

import pytest

from custodian_dagster.alerts.notify import notify_owners
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.freshness.detector import detect_freshness
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.model.findings import Finding, Judgement, Severity
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import save_result
from tests.support.aspects import NOW, STAMP, operation, removed, table, urn, usage, used_pair
from tests.support.smtp import free_port, make_certificate, serve_smtp

FINANCE, RISK = "urn:li:corpGroup:finance", "urn:li:corpGroup:risk"
RULES = [{"match": "late.*", "every": "24h", "clock": "operation"}]


def group(group_urn, **info):
    return [Write(group_urn, "corpGroupInfo", {"admins": [], "members": [], "groups": [], **info})]


def user(name, *, active=True, email=None, **aspects):
    info = {"active": active, "email": email or f"{name}@example.com"}
    return [Write(f"urn:li:corpuser:{name}", key, value) for key, value in {"corpUserInfo": info, **aspects}.items()]


def late(name, owner=None):
    return [*table(f"late.{name}", owner=owner), *operation(f"late.{name}", days=3)]


def store_results(site, *others):
    """Runs the detectors on the fast path, and keeps their results where a run would."""
    site.configure(freshness=RULES)
    results = Results(site.settings.storage_url)
    for name, detector in {"freshness": detect_freshness, "sweep": detect_sweep}.items():
        result, _ = site.detect(detector)
        save_result(results.of_day(name, "2026-03-10"), result)
    save_result(
        results.of_day("metrics", "2026-03-10"), replace(result, judgement=Judgement("metrics", NOW, findings=others))
    )
    with site.open_run() as run:
        save_result(results.of_day(Results.CENSUS, "2026-03-10"), run.census())


def notify(site, mail=None, send=True):
    site.configure(mail=mail)
    with site.open_run(now=NOW) as run:
        return notify_owners(run, ["freshness", "sweep", "metrics"], [], send=send and bool(mail))


def summaries(notified):
    return {row.digest.name: row.digest.summary for row in notified.rows}


@pytest.fixture
def shop(site):
    site.add(used_pair(), late("ledger", "finance"), late("scores", "risk"), late("stray"))
    site.add(table("shop.old_copy", owner="finance", created=900, modified=800), usage("shop.old_copy", range(1, 120)))
    site.add(operation("shop.old_copy", 800), group(FINANCE, displayName="Finance", email="finance@example.com"))
    site.add(
        group(RISK, members=["urn:li:corpuser:listed", "urn:li:corpuser:by-id@example.com"]),
        user("listed"),
        user("synced", groupMembership={"groups": [RISK]}),
        user("native", nativeGroupMembership={"nativeGroups": [RISK]}),
        user("left", active=False, groupMembership={"groups": [RISK]}),
        user("forged", email="x@example.com\r\nBcc: y@example.com", groupMembership={"groups": [RISK]}),
        user("outsider"),
    )
    store_results(
        site, Finding("metrics", "m", Severity.WARNING, "revenue differs", urn("shop.mart"), owners=(FINANCE,))
    )
    return site


def test_each_owner_gets_one_mail_with_only_their_own(shop):
    with serve_smtp() as server:
        notified = notify(shop, server.settings(unowned_to="platform@example.com"))
    assert summaries(notified) == {
        "Finance": "1 incident, 1 staged table, 1 metric finding",
        "risk": "1 incident",
        "Unowned assets": "1 incident",
    }
    finance, risk, unowned = server.mails
    assert finance.recipients == ["finance@example.com"]
    assert risk.recipients == [f"{name}@example.com" for name in ("by-id", "listed", "native", "synced")]
    assert unowned.recipients == ["platform@example.com"] and "late.stray is stale" in unowned.body()
    assert finance.message["Subject"] == "Custodian, for Finance: 1 incident, 1 staged table, 1 metric finding"
    for body in (finance.body(), finance.body("html")):
        assert all(each in body for each in ("late.ledger is stale", "shop.old_copy", "revenue differs"))
        assert "late.scores" not in body


def test_what_people_have_settled_since_the_run_is_left_out(shop):
    incident, info = next(each for each in shop.incidents().items() if "scores" in each[1]["title"])
    shop.add([Write(incident, "incidentInfo", {**info, "status": {"state": "RESOLVED", "lastUpdated": STAMP}})])
    shop.add(removed("late.stray"), table("shop.old_copy", deprecation={"deprecated": True, "note": "", "actor": RISK}))
    assert summaries(notify(shop)) == {"Finance": "1 incident, 1 metric finding"}


@pytest.mark.parametrize(("clock", "summary"), [({"column": "at"}, "1 incident, 1 other finding"), ({}, None)])
def test_an_open_incident_is_listed_until_a_measurement_shows_recovery(shop, clock, summary):
    shop.add(operation("late.scores", days=0.1))
    shop.configure(freshness=[{"match": "late.*", "every": "24h", **(clock or {"clock": "operation"})}])
    result, _ = shop.detect(detect_freshness, write=False)
    save_result(Results(shop.settings.storage_url).of_day("freshness", "2026-03-10"), result)
    assert summaries(notify(shop)).get("risk") == summary


def test_a_warning_about_a_retired_table_still_reaches_its_owner(site):
    site.add(table("shop.old", deprecation={"deprecated": True, "note": "", "actor": RISK}))
    store_results(site, Finding("sweep", "notice:old", Severity.WARNING, "was read", urn("shop.old"), owners=(RISK,)))
    assert summaries(notify(site))["risk"] == "1 other finding"


def test_a_refused_address_stops_no_other_and_a_repeat_mails_only_it(shop):
    with serve_smtp() as server:
        server.unknown = {"finance@example.com", "listed@example.com"}
        first = notify(shop, server.settings())
        assert [row.outcome for row in first.rows] == ["failed", "failed", "no address"]
        assert "finance@example.com (550 No such mailbox)" in first.problems[0]
        assert len(server.mails[0].recipients) == 3
        server.unknown, server.mails = set(), []
        notify(shop, server.settings())
        assert [row.outcome for row in notify(shop, server.settings()).rows][:2] == ["already sent today"] * 2
    assert [mail.recipients for mail in server.mails] == [["finance@example.com"], ["listed@example.com"]]


def test_an_owner_with_no_address_is_passed_to_whoever_gets_the_unowned(site):
    site.add(late("a", "ghost"), late("b", "named"))
    store_results(site)
    with serve_smtp() as server:
        notify(site, server.settings(unowned_to="platform@example.com", addresses={"Named": "named@example.com"}))
    named, unowned = server.mails
    assert named.recipients == ["named@example.com"]
    assert "ghost, for whom no address is known" in unowned.body() and "late.b" not in unowned.body()


@pytest.mark.parametrize(
    "name", ["Büro <script>\r\nBcc: x@example.com", "=?utf-8?q?a=0D=0ABcc:_x@example.com?= <script>"]
)
def test_catalogue_text_adds_no_header_and_no_markup(site, name):
    site.add(late("<script>", "finance"), group(FINANCE, displayName=name, email="finance@example.com"))
    store_results(site)
    with serve_smtp() as server:
        (row,) = notify(site, server.settings()).rows
    (mail,) = server.mails
    assert mail.recipients == ["finance@example.com"] and "Bcc" not in mail.message
    assert "\n" not in mail.message["Subject"] and "<script>" in mail.message["Subject"]
    assert "<script>" not in mail.body("html") + Path(row.path).read_text()
    assert "late.&lt;script&gt; is stale" in mail.body("html")


@pytest.mark.parametrize(("offer", "tls"), [("starttls", "auto"), ("implicit_tls", "implicit")])
def test_tls_is_used_where_offered_and_its_certificate_is_checked(shop, offer, tls):
    certificate, context = make_certificate(shop.folder)
    with serve_smtp(**{offer: context}, password="s3cret") as server:
        login = server.settings(tls=tls, username="custodian", password="s3cret")
        assert "certificate that is not trusted" in notify(shop, login).problems[0]
        assert server.logins == []
        (problem,) = notify(shop, {**login, "ca_file": str(certificate), "password": "wr0ng"}).problems
        assert "refused the login (535)" in problem and "wr0ng" not in problem
        assert notify(shop, {**login, "ca_file": str(certificate)}).problems == []
    assert [mail.encrypted for mail in server.mails] == [True, True]


def test_a_password_never_goes_in_the_clear_unasked(shop):
    with serve_smtp(password="s3cret") as server:
        (problem,) = notify(shop, server.settings(username="custodian", password="s3cret")).problems
    assert "offers no TLS" in problem and server.logins == server.mails == []


def test_the_command_mails_only_with_settings_and_send(site):
    site.add(late("ledger", "finance"), late("stray"), group(FINANCE, email="finance@example.com"))
    site.configure(freshness=RULES)
    assert "Run `custodian run` first" in site.cli("notify").stderr
    site.cli("run", "--only", "freshness")
    refused = site.cli("notify", "--send")
    assert refused.status == 2 and "Set mail.host" in refused.stderr
    with serve_smtp() as server:
        site.configure(mail=server.settings())
        shown = site.cli("notify")
        assert shown.status == 0 and server.mails == []
        assert all(each in shown.stdout for each in ("late.ledger is stale", "Unowned assets", "late.stray is stale"))
        assert site.cli("notify", "--send", "--owner", "finance").status == 0
        assert len(server.mails) == 1
    site.configure(mail=server.settings(port=free_port(), unowned_to="platform@example.com"))
    away = site.cli("notify", "--send")
    assert away.status == 1 and "Check mail.host" in away.stderr and "already sent today" in away.stdout
