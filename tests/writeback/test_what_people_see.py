"""A write that is stored and read back must also show in DataHub as it was meant."""

import pytest

from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.freshness.model.labels import FRESHNESS_EVIDENCE, STALE
from custodian_dagster.model.findings import Assertion, Document, Judgement, Mark, Record, Term
from custodian_dagster.model.labels import SOURCE
from custodian_dagster.model.text import markdown_inline
from custodian_dagster.model.writes import Outcome
from custodian_dagster.retirement.purge import purge
from tests.support.aspects import NOW, ago, removed, table, urn
from tests.support.gms import EDITOR_TYPES

T = urn("shop.t")
STALE_MARK = Mark(T, (STALE,), {FRESHNESS_EVIDENCE: "STALE"})


@pytest.fixture
def site(remote_site):
    remote_site.add(table("shop.t"))
    return remote_site


def written(site, **parts):
    """The receipts of one run, after which another has nothing to write."""
    judgement = Judgement("freshness", NOW, frozenset([T]), **parts)
    _, receipts = site.detect(lambda estate, run: judgement)
    assert {row.outcome for row in receipts.rows} <= {Outcome.VERIFIED}
    assert site.detect(lambda estate, run: judgement)[1].rows == ()
    return receipts


def asserted(site, result):
    written(site, assertions=(Assertion(T, T, "Freshness", "Data is fresh", result),))
    return site.gms.health(T)


def test_a_withdrawn_assertion_leaves_the_badge_and_can_come_back(site):
    assert asserted(site, "FAILURE") == "FAIL"
    written(site)
    assert site.gms.health(T) is None
    assert asserted(site, "SUCCESS") == "PASS"


def test_an_assertion_that_was_only_soft_deleted_is_taken_off_the_badge(site):
    asserted(site, "FAILURE")
    site.add(removed(*site.catalog.list_urns("assertion")))
    assert site.gms.health(T) == "FAIL"
    written(site)
    assert site.gms.health(T) is None


def test_a_withdrawal_that_was_cut_short_is_finished(site):
    asserted(site, "FAILURE")
    [ours] = site.catalog.list_urns("assertion")
    site.add([Write(ours, "assertionInfo", {"type": "CUSTOM"})])
    written(site)
    assert site.aspect(ours, "status") == {"removed": True}


def test_a_purge_clears_the_badge(site):
    asserted(site, "FAILURE")
    with site.open_run() as run:
        assert not purge(run, run.catalog).problem
    assert site.gms.health(T) is None


@pytest.mark.parametrize(
    ("before", "learning"),
    [(None, None), ("SUCCESS", "PASS"), ("FAILURE", "FAIL"), ("ERROR", None), ("INIT", None)],
)
def test_learning_is_no_failure_and_ends_none(site, before, learning):
    asserted(site, None)
    [ours] = site.catalog.list_urns("assertion")
    if before:
        site.add([Write(ours, "assertionRunEvent", {"timestampMillis": ago(1), "result": {"type": before}})])
    assert asserted(site, "INIT") == learning
    assert asserted(site, "SUCCESS") == "PASS"
    assert not (site.aspect(ours, "status") or {}).get("removed")


@pytest.mark.parametrize("version", ["v1.4.0", "v1.6.0"])
def test_documents_are_listed_and_records_are_not(site, version):
    site.gms.version = version
    page = Document("sweep", "summary", "Summary", "Text")
    written(site, documents=(page,), records=(Record("kind", "key", {"a": 1}),))
    assert site.gms.sidebar() == ["Summary"]
    site.add([Write(page.urn, "documentSettings", {"showInGlobalContext": False})])
    assert written(site, documents=(page,)).rows == (), "a person hid it"


@pytest.mark.parametrize(
    "text", ["注文" * 40_000, "```sql\n" + "select 'größe'\n" * 9000 + "```"], ids=["line", "code"]
)
def test_a_long_text_fits_the_index_and_only_our_part_is_cut(site, text):
    page, term = Document("metric", "m", "Metric", text), Term("m", "m", text)
    written(site, documents=(page,), terms=(term,))
    assert 30_000 < len(site.aspect(term.urn, "glossaryTermInfo")["definition"].encode()) <= 32_000
    info, note = site.aspect(page.urn, "documentInfo"), "Ask Jörg. " * 1000 + "End."
    site.add([Write(page.urn, "documentInfo", {**info, "contents": {"text": f"{info['contents']['text']}\n\n{note}"}})])
    written(site, documents=(page,), terms=(term,))
    shown = site.aspect(page.urn, "documentInfo")["contents"]["text"]
    assert (site.gms.sidebar(), shown.count("```") % 2, shown[:20]) == (["Metric"], 0, text[:20])
    assert shown.endswith(note)
    assert shown.count("The rest is left out") == 1


def test_properties_show_in_the_summary_and_our_platform_has_a_name(site):
    written(site, marks=(STALE_MARK,))
    shown = {"showInAssetSummary": True, "hideInAssetSummaryWhenEmpty": True}
    assert site.aspect(FRESHNESS_EVIDENCE, "structuredPropertySettings") == shown
    assert site.aspect(SOURCE, "dataPlatformInfo")["displayName"] == "Custodian"
    site.add([Write(FRESHNESS_EVIDENCE, "structuredPropertySettings", {"isHidden": True})])
    assert written(site, marks=(STALE_MARK,)).rows == ()


def test_an_account_that_may_not_name_our_platform_still_succeeds(site):
    site.gms.faults.writable_types = EDITOR_TYPES
    [notice] = written(site, marks=(STALE_MARK,)).notices
    assert "Edit Entity privilege on all dataPlatform entities" in notice
    assert site.tags(T) == ["custodian.stale"]


def test_a_hard_deleted_property_is_defined_again(site):
    site.gms.version = "null"
    written(site, marks=(STALE_MARK,))
    site.add([Deletion(FRESHNESS_EVIDENCE), Deletion(T, "structuredProperties")])
    written(site, marks=(STALE_MARK,))
    assert site.properties(T) == {"custodian.freshness_evidence": "STALE"}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("See #12! R&D pays $5 | 6 > 5 for old_orders", "See #12! R&D pays $5 | 6 > 5 for old_orders"),
        (r"a ![a](b) <i> *c* &lt; &#x41; \#", r"a !\[a\](b) \<i> \*c\* \&lt; \&#x41; \\#"),
        ("# a", r"\# a"),
    ],
)
def test_a_deprecation_note_escapes_only_what_would_be_markup(text, note):
    assert markdown_inline(text) == note
