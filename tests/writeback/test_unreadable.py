"""Entities that the account may not read: people's are no obstacle, and our own are never written over."""

import pytest

from custodian_dagster.catalog.protocol import Forbidden, Write
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.model.findings import Document, Judgement, Record
from custodian_dagster.model.labels import own_prefix
from custodian_dagster.model.writes import Outcome
from custodian_dagster.retirement.rejection import reject
from tests.support.aspects import NOW, table, used_pair
from tests.support.retirement import CANDIDATE_TAG, OLD, OTHER, decide, now, snapshot, stage, sweep


@pytest.fixture
def hidden_decision(remote_site):
    """The record which says that OLD is to be kept may not be read."""
    stage(remote_site)
    decide(remote_site, reject, {OLD: "Year-end audit"}, "steward")
    (record,) = (urn for urn in remote_site.catalog.list_urns("document") if ".record.decision" in urn)
    remote_site.gms.faults.forbidden_urns = {record}


def test_peoples_unreadable_entities_on_either_side_of_ours_change_nothing(remote_site):
    site = remote_site
    hidden = {f"urn:li:{kind}:{name}" for kind in ("document", "incident") for name in ("board-minutes", "salaries")}
    site.add(used_pair(), table(OLD), [Write(urn, "globalTags", {"tags": []}) for urn in hidden])
    site.gms.faults.forbidden_urns = hidden
    sweep(site)
    assert site.tags(OLD) == [CANDIDATE_TAG]
    decide(site, reject, {OLD: "Year-end audit"}, "steward")
    assert site.cli("sweep", "--write").status == 0
    assert site.tags(OLD) == []
    assert site.cli("explain").status == 0


def test_an_unreadable_record_is_a_named_gap_and_nothing_is_written(remote_site, hidden_decision):
    before = snapshot(remote_site)
    printed = remote_site.cli("sweep", "--write", "--json")
    assert printed.status == 1 and printed.json["coverage"]["complete"] is False
    assert own_prefix("document", "record") in printed.stderr and "View Entity Page" in printed.stderr
    assert {row["verdict"] for row in printed.json["deadness"] if row["urn"] == OLD} == {"UNKNOWN"}
    assert snapshot(remote_site) == before


def test_no_decision_or_other_record_is_written_beside_an_unreadable_one(remote_site, hidden_decision):
    before = snapshot(remote_site)
    filing = Judgement("investigation", now(), records=(Record("case", OTHER, {"open": True}),))
    with pytest.raises(Forbidden, match="Nothing was written"):
        decide(remote_site, reject, {OTHER: "Needed"}, "steward")
    with pytest.raises(Forbidden, match="Nothing was written"):
        remote_site.detect(lambda estate, run: filing)
    assert "View Entity Page" in remote_site.cli("accept", OTHER, "--by", "steward").stderr
    assert snapshot(remote_site) == before


def test_without_the_count_a_refused_document_may_be_ours(remote_site):
    site = remote_site
    site.add(used_pair(), table(OLD), [Write("urn:li:document:salaries", "status", {"removed": False})])
    site.gms.faults.forbidden_urns = {"urn:li:document:salaries"}
    site.gms.faults.before_request = lambda route: site.gms.faults.statuses.update(
        count=[403] if site.gms.requests["list_urns"] else []
    )
    _, receipts = site.detect(detect_sweep)
    assert receipts.rows == () and "measured but not written" in receipts.notices[0]


def test_an_unreadable_document_of_ours_is_left_and_the_others_are_written(remote_site):
    pages = tuple(Document("sweep", key, f"Page {key}", "Text.") for key in "abc")
    remote_site.add(used_pair(), [Write(pages[1].urn, "status", {"removed": False})])
    remote_site.gms.faults.forbidden_urns = {pages[1].urn}
    _, receipts = remote_site.detect(lambda estate, run: Judgement("sweep", NOW, documents=pages))
    assert {(each.name, each.outcome) for each in receipts.rows} == {(f"Page {key}", Outcome.VERIFIED) for key in "ac"}
    assert receipts.notices[0].startswith("The document 'Page b' is left as it is.")
