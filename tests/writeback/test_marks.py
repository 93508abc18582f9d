"""Labels: the planner converges, touches only what is ours and was judged, and proves each write."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from custodian_dagster.catalog.embedded import EmbeddedCatalog
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.freshness.model.labels import FRESHNESS_EVIDENCE, STALE
from custodian_dagster.detectors.registry import ownership
from custodian_dagster.model.findings import Findings, Judgement, Mark
from custodian_dagster.model.labels import IMPACT, SOURCE
from custodian_dagster.model.writes import Outcome
from custodian_dagster.settings import Settings
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.apply import write_findings
from custodian_dagster.writeback.plan import plan_writes
from tests.support.aspects import NOW, table, tags, urn
from tests.support.gms import HttpError

T = urn("shop.t")
URNS = [T, urn("shop.ü/~x"), urn("shop.v")]
_OWN_TAGS = list(ownership()["freshness"].tags)
_ALL_TAGS = [tag for owned in (IMPACT, *ownership().values()) for tag in owned.tags]
_ENTRIES = st.lists(
    st.tuples(
        st.sampled_from(["urn:li:tag:pii", "urn:li:tag:a/b", *_ALL_TAGS]),
        st.sampled_from(["", "urn:li:x:y", SOURCE]),
    ),
    unique=True,
    max_size=5,
)
_WANTS = st.dictionaries(
    st.sampled_from(URNS), st.tuples(st.lists(st.sampled_from(_OWN_TAGS), max_size=2), st.none() | st.text(max_size=9))
)


def marking(*marks, judged=None):
    judgement = Judgement(
        "freshness", NOW, frozenset(mark.urn for mark in marks) if judged is None else judged, marks=marks
    )
    return lambda estate, run: judgement


def entries(catalog, key):
    found = catalog.get([key], ["globalTags"])[key].aspects["globalTags"]["tags"]
    return {(entry["tag"], entry.get("attribution", {}).get("source", "")) for entry in found}


@settings(max_examples=40)
@given(st.lists(_ENTRIES, min_size=3, max_size=3), st.lists(_WANTS, min_size=1, max_size=3))
def test_a_plan_converges_and_changes_only_our_entries(existing, rounds):
    with tempfile.TemporaryDirectory() as folder, EmbeddedCatalog(Path(folder) / "c.db") as catalog:
        config = Settings(home=folder)
        state = StateStore(config.storage_url)
        for key, pairs in zip(URNS, existing, strict=True):
            found = [{"tag": tag, **({"attribution": {"source": source}} if source else {})} for tag, source in pairs]
            catalog.load([Write(key, "globalTags", {"tags": found})])
        for wants in rounds:
            before = {key: entries(catalog, key) for key in URNS}
            marks = [
                Mark(key, tuple(wanted), {} if text is None else {FRESHNESS_EVIDENCE: text})
                for key, (wanted, text) in wants.items()
            ]
            findings = Findings((marking(*marks)(None, None),), NOW)
            receipts = write_findings(findings, catalog, state, config)
            assert {each.outcome for each in receipts.rows} <= {Outcome.VERIFIED}
            assert plan_writes(findings, catalog, state, config.daily_limits, NOW).rows == ()
            for key in URNS:
                after = entries(catalog, key)
                changed = before[key] ^ after
                assert all(key in wants and tag in _OWN_TAGS and source == SOURCE for tag, source in changed)
                if key in wants:
                    assert {tag for tag, source in after if source == SOURCE} & set(_OWN_TAGS) <= set(wants[key][0])
                    assert set(wants[key][0]) <= {tag for tag, _ in after}


def test_nothing_is_written_to_what_does_not_exist_or_was_not_judged(any_site):
    any_site.add(table(T))
    any_site.detect(marking(Mark(urn("ghost"), (STALE,)), Mark(T, (STALE,)), judged=frozenset({urn("ghost")})))
    assert list(any_site.catalog.list_urns("dataset")) == [T]
    assert any_site.tags(T) == []


def test_moving_evidence_is_rewritten_only_with_the_state(site):
    site.add(table(T))
    for wanted, text in (((STALE,), "late"), ((), "loaded Monday"), ((), "loaded Tuesday")):
        site.detect(marking(Mark(T, wanted, {FRESHNESS_EVIDENCE: text}, keep_values=True)))
    assert site.properties(T) == {"custodian.freshness_evidence": "loaded Monday"}


def test_a_value_too_long_for_the_server_is_cut(remote_site):
    remote_site.add(table(T))
    detector = marking(Mark(T, (), {FRESHNESS_EVIDENCE: "é" * 40_000}))
    assert not remote_site.detect(detector)[1].having(Outcome.FAILED)
    assert remote_site.properties(T)["custodian.freshness_evidence"] == "é" * 16_000 + "…"
    assert remote_site.detect(detector)[1].rows == ()


def test_a_refused_write_costs_the_others_nothing(remote_site):
    site = remote_site
    site.add(*map(table, URNS))
    limited = {"allowedValues": [{"value": {"string": "ok"}}], "valueType": "urn:li:dataType:datahub.string"}
    site.add(
        [
            Write(
                FRESHNESS_EVIDENCE,
                "propertyDefinition",
                {"qualifiedName": "x", "entityTypes": ["urn:li:entityType:datahub.dataset"], **limited},
            )
        ]
    )
    marks = [Mark(key, (), {FRESHNESS_EVIDENCE: "no" if key == T else "ok"}) for key in URNS]
    _, receipts = site.detect(marking(*marks))
    assert [each.urn for each in receipts.having(Outcome.FAILED)] == [T]
    assert [bool(site.properties(key)) for key in URNS] == [False, True, True]


def test_a_plan_made_before_another_write_is_made_again(site):
    site.add(table(T))
    findings = Findings((marking(Mark(T))(None, None),), NOW)
    with site.open_run() as run:
        stale_plan = plan_writes(findings, run.catalog, run.state, run.settings.daily_limits, NOW)
        site.detect(marking(Mark(T, (STALE,))), now=NOW)
        write_findings(findings, run.catalog, run.state, run.settings, stale_plan)
    assert stale_plan.rows == () and site.tags(T) == []


def test_a_tag_of_ours_is_still_removed_after_ingestion_strips_its_source(any_site):
    site, theirs = any_site, URNS[2]
    site.add(table(T))
    site.detect(marking(Mark(T, (STALE,))))
    site.add(*(table(key, globalTags=tags("custodian.stale", "pii")) for key in (T, theirs)))
    assert site.detect(marking(Mark(T, (STALE,))))[1].rows == ()
    _, receipts = site.detect(marking(Mark(T), Mark(theirs)))
    assert [(each.urn, each.outcome) for each in receipts.rows] == [(T, Outcome.VERIFIED)]
    assert (site.tags(T), site.tags(theirs)) == (["pii"], ["custodian.stale", "pii"])
    site.add(table(T, globalTags=tags("custodian.stale")))
    assert site.detect(marking(Mark(T)))[1].rows == ()


def test_a_dropped_removal_of_a_stripped_tag_fails_and_is_sent_again(remote_site):
    site = remote_site
    site.add(table(T))
    site.detect(marking(Mark(T, (STALE,))))
    site.add(table(T, globalTags=tags("custodian.stale")))
    for dropped, outcome in ((True, Outcome.FAILED), (False, Outcome.VERIFIED)):
        site.gms.faults.drop_writes = dropped
        assert [each.outcome for each in site.detect(marking(Mark(T)))[1].rows] == [outcome]


@pytest.mark.parametrize("version", ["v1.3.0", "v1.5.0", "v1.6.0"])
def test_a_tables_first_term_is_attached_on_every_release(remote_site, version):
    remote_site.gms.version = version
    remote_site.add(table(T))
    term = "urn:li:glossaryTerm:custodian.metric.revenue"
    judgement = Judgement("metrics", NOW, frozenset([T]), marks=(Mark(T, terms=(term,)),))
    _, receipts = remote_site.detect(lambda estate, run: judgement)
    assert [(each.aspect, each.outcome) for each in receipts.rows if each.urn == T] == [
        ("glossaryTerms", Outcome.VERIFIED)
    ]
    assert [entry["urn"] for entry in remote_site.aspect(T, "glossaryTerms")["terms"]] == [term]


def test_one_patch_that_fails_with_a_server_error_does_not_take_its_batch_with_it(remote_site):
    def fail_on_one(writes):
        if any(write.urn == T for write in writes):
            raise HttpError(500, "Internal server error occurred")

    remote_site.add(*map(table, URNS))
    remote_site.gms.faults.before_write = fail_on_one
    _, receipts = remote_site.detect(marking(*(Mark(each, (STALE,)) for each in URNS)))
    assert [each.urn for each in receipts.having(Outcome.FAILED)] == [T]
    assert [remote_site.tags(each) for each in URNS] == [[], ["custodian.stale"], ["custodian.stale"]]


def test_a_value_of_many_lines_is_one_line_of_the_plan_and_is_stored_whole(site):
    site.add(table(T))
    _, receipts = site.detect(marking(Mark(T, (), {FRESHNESS_EVIDENCE: "late\n  again"})))
    assert [each.summary for each in receipts.rows if each.urn == T] == [
        "set custodian.freshness_evidence = late again"
    ]
    assert site.properties(T) == {"custodian.freshness_evidence": "late\n  again"}
