import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.rejection import reject, restore, withdraw
from tests.support.aspects import dashboard, table, tags
from tests.support.retirement import (
    CANDIDATE_TAG,
    OLD,
    TWIN,
    decide,
    is_deprecated,
    persons_deprecation,
    row_of,
    snapshot,
    stage,
    sweep,
)


def test_a_rejection_is_remembered_in_the_catalogue_until_it_runs_out(any_site):
    site = any_site
    stage(site, twin=True)
    decide(site, reject, {"old": "Year-end audit"}, "analyst")
    assert site.tags(OLD) == site.tags(TWIN) == []
    site.forget_local_state()
    site.add([Write(OLD, "globalTags", tags("pii"))])
    for days in (1, 179):
        row = row_of(sweep(site, days), TWIN)
        assert (row.verdict, row.reasons) == ("SPARED", ("kept",))
    assert row.evidence[0].startswith("Kept by analyst on") and row.evidence[0].endswith(": Year-end audit.")
    assert row_of(sweep(site, 181)).verdict == "CANDIDATE"


def test_a_rejected_table_cannot_be_approved_until_the_rejection_is_withdrawn(site):
    stage(site)
    decide(site, reject, {"old": "wrong table"}, "analyst")
    with pytest.raises(Refused, match="Kept by analyst"):
        decide(site, approve, ["old"], "steward")
    decide(site, withdraw, ["old"], "analyst")
    scores = sweep(site)
    assert site.tags(OLD) == [CANDIDATE_TAG] and scores.lessons.decided == 0


def test_a_rejection_can_be_extended_and_still_counts_once(site):
    stage(site)
    decide(site, reject, {"old": "audit"}, "analyst", length="7d")
    decide(site, reject, {"old": "the audit runs late"}, "analyst", length="60d")
    scores = sweep(site, 30)
    assert row_of(scores).verdict == "SPARED"
    assert (scores.lessons.approved, scores.lessons.decided) == (0, 1)


def test_restore_lifts_the_deprecation_and_counts_as_a_rejection(any_site):
    site = any_site
    stage(site, twin=True)
    decide(site, approve, ["old"], "steward")
    site.add(dashboard("late", OLD))
    site.forget_local_state()
    assert not decide(site, restore, ["old"], "analyst").problem
    lifted = {"deprecated": False, "note": "", "actor": "urn:li:corpuser:analyst"}
    assert site.aspect(OLD, "deprecation") == site.aspect(TWIN, "deprecation") == lifted
    site.add(dashboard("late"))
    scores = sweep(site, 1)
    assert row_of(scores).reasons == ("kept",) and scores.retirements == ()
    assert (scores.lessons.approved, scores.lessons.decided) == (0, 1)


@pytest.mark.parametrize("names", [[OLD], [OLD, TWIN]])
def test_restore_reaches_a_sibling_whose_link_was_wiped(site, names):
    stage(site, twin=True)
    decide(site, approve, ["old"], "steward")
    site.add([Write(TWIN, "siblings", {"siblings": [], "primary": True})])
    assert not decide(site, restore, names, "analyst").problem
    assert not is_deprecated(site, OLD) and not is_deprecated(site, TWIN)


def test_a_former_sibling_stays_kept_when_the_table_is_decided_again(site):
    stage(site, twin=True)
    decide(site, reject, {"old": "audit"}, "analyst")
    site.add([Write(TWIN, "siblings", {"siblings": [], "primary": True})])
    decide(site, withdraw, [OLD], "analyst")
    scores = sweep(site)
    assert (row_of(scores, OLD).verdict, row_of(scores, TWIN).reasons) == ("CANDIDATE", ("kept",))


def test_restore_puts_back_the_note_that_the_approval_wrote_over(site):
    stage(site)
    site.add(earlier := persons_deprecation(OLD, "Brought back for the 2024 audit.", deprecated=False))
    decide(site, approve, ["old"], "analyst")
    decide(site, restore, ["old"], "analyst")
    assert site.aspect(OLD, "deprecation") == earlier[0].value


@pytest.mark.parametrize(
    "edit", [{"note": "Ours now."}, {"actor": "urn:li:corpuser:analyst"}, {"decommissionTime": 4102444800000}]
)
def test_restore_leaves_a_deprecation_that_someone_changed(site, edit):
    stage(site)
    decide(site, approve, ["old"], "steward")
    site.add([Write(OLD, "deprecation", site.aspect(OLD, "deprecation") | edit)])
    with pytest.raises(Refused, match="undoes only its own"):
        decide(site, restore, ["old"], "steward")
    assert is_deprecated(site)


@pytest.mark.parametrize(
    ("decision", "names", "cause"),
    [
        (restore, ["other", "old"], "shop.public.old .* is not retired"),
        (restore, ["theirs"], "written or changed by steward"),
        (restore, ["nowhere"], "Nothing in the catalogue is named"),
        (reject, {"old": "x", "other": "x"}, "already retired. `custodian restore`"),
        (reject, {"shop.source": "x"}, "not staged, and is no candidate: IN_USE"),
        (withdraw, ["old"], "is not being kept"),
    ],
)
def test_the_wrong_table_is_refused_and_nothing_changes(site, decision, names, cause):
    stage(site)
    site.add(table("shop.theirs"), persons_deprecation(table("shop.theirs")[0].urn))
    decide(site, approve, ["other"], "steward")
    before = snapshot(site)
    with pytest.raises(Refused, match=cause):
        decide(site, decision, names, "analyst")
    assert snapshot(site) == before


@pytest.mark.parametrize(
    ("why", "terms", "cause"),
    [
        (" \n", {}, "reason is empty"),
        ("x", {"until": "2001-01-01"}, "has passed"),
        ("x", {"until": "next week"}, "is not a time"),
        ("x", {"length": "7"}, "with a unit"),
        ("x", {"until": "2999-01-01", "length": "7d"}, "Keep one"),
    ],
)
def test_bad_terms_are_usage_errors(site, why, terms, cause):
    with pytest.raises(UsageError, match=cause):
        decide(site, reject, {"old": why}, "analyst", **terms)


def test_on_a_server_with_no_documents_a_rejection_says_where_it_is_kept(remote_site):
    remote_site.gms.version = "v1.3.0"
    stage(remote_site)
    decided = decide(remote_site, reject, {"old": "audit"}, "analyst")
    assert "tag the table custodian.keep" in decided.receipts.notices[0]
    assert row_of(sweep(remote_site, 1)).reasons == ("kept",)
