"""An incident's life, and the impact tags and assertions that go with it."""

from dataclasses import replace
from datetime import timedelta

import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.findings import Assertion, Finding, Judgement, Severity
from custodian_dagster.model.writes import Outcome
from custodian_dagster.writeback import apply
from tests.support.aspects import NOW, PERSON, STAMP, dashboard, removed, table, urn

T = urn("shop.t")
BOARD = "urn:li:dashboard:(looker,sales)"
IMPACTED = ["custodian.incident_impacted"]
STALE = Finding(
    "freshness",
    T,
    Severity.WARNING,
    "shop.t is stale",
    T,
    facts=(("Measured", "newest row 2026-03-01 [x](http://evil)"),),
    affected=(BOARD,),
    incident_type="FRESHNESS",
    impacted=(BOARD,),
    evidence="03-01",
)


@pytest.fixture
def site(site):
    site.add(table(T), dashboard("sales", T))
    return site


def report(site, *findings, as_of=NOW, detector="freshness", judged=(T,), **fields):
    judgement = Judgement(detector, as_of, frozenset(judged), findings, **fields)
    _, receipts = site.detect(lambda estate, run: judgement, as_of)
    assert not receipts.having(Outcome.FAILED)
    return receipts


def incident(site):
    (info,) = site.incidents().values()
    return info


def edit(site, **fields):
    site.add([Write(STALE.incident_urn, "incidentInfo", {**incident(site), **fields})])


def test_it_opens_once_resolves_and_opens_again(remote_site):
    site = remote_site
    site.add(table(T), dashboard("sales", T))
    assert [each.is_new for each in report(site, STALE).incidents] == [True]
    assert "sales (dashboard)" in incident(site)["description"] and "[x](" not in incident(site)["description"]
    assert site.tags(BOARD) == IMPACTED
    site.forget_local_state()
    assert report(site, STALE).rows == ()

    report(site)
    assert (incident(site)["status"]["state"], site.tags(BOARD)) == ("RESOLVED", [])
    assert report(site).rows == ()

    report(site, STALE)
    assert incident(site)["status"]["state"] == "ACTIVE"
    assert [word in incident(site)["description"] for word in ("opened.", "resolved:", "opened again.")] == [True] * 3


@pytest.mark.parametrize("fields", [{"judged": ()}, {"undecided": frozenset({T})}, {"detector": "drift"}], ids=str)
def test_only_a_measurement_resolves(site, fields):
    report(site, STALE)
    assert report(site, **fields).rows == ()
    assert (incident(site)["status"]["state"], site.tags(BOARD)) == ("ACTIVE", IMPACTED)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (removed(T), "deleted"),
        ([Write(T, "deprecation", {"deprecated": True, "note": "", "actor": PERSON})], "retired"),
    ],
)
def test_it_closes_with_its_table(site, change, reason):
    report(site, STALE)
    site.add(change)
    report(site, STALE, judged=())
    assert incident(site)["status"]["message"] == f"Closed by Custodian: its table was {reason}."


def test_a_persons_resolution_stands_until_the_evidence_changes(site):
    report(site, STALE)
    edit(site, status={"state": "RESOLVED", "message": "Known; the vendor is late", "lastUpdated": STAMP})
    report(site, replace(STALE, severity=Severity.CRITICAL))
    assert (incident(site)["status"]["state"], site.tags(BOARD)) == ("RESOLVED", [])
    report(site, replace(STALE, evidence="03-05"))
    assert incident(site)["status"]["state"] == "ACTIVE"
    assert "Note by steward: Known; the vendor is late" in incident(site)["description"]


def test_peoples_edits_survive_every_rewrite(site):
    report(site, STALE)
    assignees = [{"actor": PERSON, "assignedAt": STAMP}]
    edit(
        site,
        assignees=assignees,
        priority=1,
        title="Vendor outage",
        description=incident(site)["description"] + "\n\nTicket 81.",
    )
    report(site, replace(STALE, severity=Severity.CRITICAL, facts=(("Measured", "worse"),)))
    report(site)
    report(site, STALE)
    info = incident(site)
    assert (info["assignees"], info["priority"], info["title"]) == (assignees, 1, "Vendor outage")
    assert info["description"].endswith("Ticket 81.") and info["description"].count("Measured") == 1


def test_an_edit_inside_our_text_is_kept_below_it(site):
    report(site, STALE)
    edit(site, description="Ask finance first. " + incident(site)["description"])
    report(site, replace(STALE, facts=(("Measured", "worse"),)))
    assert "worse" in incident(site)["description"] and "Ask finance first." in incident(site)["description"]


def test_an_edit_between_plan_and_write_is_not_overwritten(remote_site):
    site = remote_site
    site.add(table(T), dashboard("sales", T))
    report(site, STALE)
    site.gms.faults.before_write = lambda writes: (
        edit(site, title="Mine") if writes[0].aspect == "incidentInfo" else None
    )
    _, receipts = site.detect(lambda estate, run: Judgement("freshness", NOW, frozenset({T})))
    assert [each.aspect for each in receipts.having(Outcome.FAILED)] == ["incidentInfo"]
    site.gms.faults.before_write = None
    report(site)
    assert (incident(site)["title"], incident(site)["status"]["state"]) == ("Mine", "RESOLVED")


def test_an_impact_tag_stays_while_any_cause_holds_it(site):
    report(site, STALE)
    report(site, detector="investigation", impacts={T: (BOARD,)})
    report(site)
    assert site.tags(BOARD) == IMPACTED
    report(site, detector="investigation", impacts={T: ()})
    assert site.tags(BOARD) == []


def test_floods_are_capped_worst_first_with_one_summary(site):
    site.configure(daily_limits={"incidents": 2, "impact_tags": 1})
    urns = [urn(f"shop.t{n}") for n in range(4)]
    site.add(*map(table, urns))
    findings = [replace(STALE, cause=each, urn=each, title=f"Stale {each[-7]}", impacted=(each,)) for each in urns]
    findings[3] = replace(findings[3], severity=Severity.CRITICAL)
    receipts = report(site, *findings, judged=urns)
    assert sorted(info["title"] for info in site.incidents().values()) == ["Stale 0", "Stale 3"]
    assert [each for each in urns if site.tags(each)] == [urns[3]]
    assert len(receipts.notices) == 2
    assert len([each for each in site.catalog.list_urns("document") if ".overflow." in each]) == 1
    assert report(site, *findings, judged=urns).rows == ()


def test_an_assertion_has_one_result_a_day_unless_it_changes(site):
    passing = Assertion("rule", T, "Freshness", "every 24 h", "SUCCESS")
    failing = replace(passing, result="FAILURE")
    for hours, assertion in ((0, passing), (1, passing), (2, failing), (3, failing), (24, failing)):
        report(site, as_of=NOW + timedelta(hours=hours), assertions=(assertion,))
    (key,) = site.catalog.list_urns("assertion")
    rows = site.catalog.timeseries([key], "assertionRunEvent")[key]
    assert [row["result"]["type"] for row in rows] == ["FAILURE", "FAILURE", "SUCCESS"]
    report(site, as_of=NOW + timedelta(days=2))
    assert site.aspect(key, "status") == {"removed": True}


@pytest.mark.parametrize(("lag", "wait", "outcome"), [(0.3, 60, Outcome.VERIFIED), (600, 0.3, Outcome.PENDING)])
def test_index_lag_is_no_mismatch(remote_site, monkeypatch, lag, wait, outcome):
    remote_site.add(table(T))
    remote_site.gms.faults.index_lag = lag
    monkeypatch.setattr(apply, "INDEX_WAIT_SECONDS", wait)
    receipts = report(remote_site, assertions=(Assertion("rule", T, "Freshness", "daily", "SUCCESS"),))
    assert [each.outcome for each in receipts.rows if each.aspect == "assertionRunEvent"] == [outcome]
