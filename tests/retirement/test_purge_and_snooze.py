from dataclasses import replace

import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.freshness.model.labels import FRESHNESS_EVIDENCE, STALE
from custodian_dagster.detectors.metrics.model import CANONICAL_SQL
from custodian_dagster.detectors.sweep.model.labels import REASON
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.findings import Assertion, Document, Finding, Judgement, Mark, Severity, Term
from custodian_dagster.model.labels import SOURCE
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.purge import preview_purge, purge
from custodian_dagster.retirement.rejection import reject
from custodian_dagster.retirement.snoozing import end_snooze, snooze
from tests.support.aspects import STAMP, removed, table, tags, urn
from tests.support.retirement import (
    CANDIDATE_TAG,
    OLD,
    OTHER,
    TWIN,
    decide,
    is_deprecated,
    now,
    row_of,
    snapshot,
    stage,
    sweep,
    usage_on,
)

SOURCE_TABLE, DASHBOARD = urn("shop.source"), "urn:li:dashboard:(looker,sales)"
POST_MORTEM = Document("postmortem", "one", "Why sales was late", "The load stalled.")
TERM = Term("revenue", "Revenue", "The sum of paid orders.")


def stale(estate, run, target=SOURCE_TABLE):
    finding = Finding("freshness", target, Severity.WARNING, "stale", target, incident_type="FRESHNESS")
    return Judgement(
        "freshness",
        run.as_of,
        frozenset([target]),
        (replace(finding, impacted=(DASHBOARD,)),),
        (Mark(target, (STALE,), {FRESHNESS_EVIDENCE: "newest row long ago"}),),
        assertions=(Assertion("rule", target, "Freshness", "daily", None),),
        documents=(POST_MORTEM,),
    )


def metric(estate, run):
    marks = (Mark(SOURCE_TABLE, terms=(TERM.urn,)), Mark(TERM.urn, properties={CANONICAL_SQL: "select 1"}))
    return Judgement("metrics", run.as_of, frozenset([SOURCE_TABLE]), marks=marks, terms=(TERM,))


def install(site):
    site.detect(stale, now())
    site.detect(metric, now())
    return sweep(site)


def labels(site):
    return {each: (site.tags(each), site.properties(each)) for each in (OLD, SOURCE_TABLE, DASHBOARD, TERM.urn)}


def live_documents(site):
    urns = site.catalog.list_urns("document")
    return {each for each in urns if not (site.aspect(each, "status") or {}).get("removed")}


def states(site):
    return [info["status"]["state"] for info in site.incidents().values()]


def test_purge_removes_only_our_writes_and_a_reinstall_works(any_site):
    site = any_site
    stage(site)
    site.add(table("shop.kept"), table(SOURCE_TABLE, globalTags=tags("pii", "custodian.keep")))
    install(site)
    decide(site, approve, ["other"], "steward")
    decide(site, reject, {"shop.kept": "audit"}, "analyst")
    installed, before, documents = labels(site), snapshot(site), live_documents(site)

    with site.open_run() as run:
        previewed = preview_purge(run).receipts
    assert snapshot(site) == before
    purged = decide(site, purge)
    assert not purged.problem
    assert [(each.urn, each.summary) for each in purged.receipts.rows] == [(e.urn, e.summary) for e in previewed.rows]
    assert labels(site) == dict.fromkeys(installed, ([], {})) | {SOURCE_TABLE: (["custodian.keep", "pii"], {})}
    assert site.aspect(SOURCE_TABLE, "glossaryTerms")["terms"] == []
    assert states(site) == ["RESOLVED"]
    assert [site.aspect(each, "status") for each in site.catalog.list_urns("assertion")] == [{"removed": True}]
    assert {each.split(".")[-2] for each in documents - live_documents(site)} == {"sweep", "impact"}
    assert POST_MORTEM.urn in live_documents(site) and is_deprecated(site, OTHER)
    assert site.aspect(REASON, "propertyDefinition") and not site.aspect(REASON, "status")
    assert decide(site, purge).receipts.rows == ()
    with pytest.raises(Refused, match="not staged"):
        decide(site, approve, ["old"], "steward")

    site.forget_local_state()
    scores = install(site)
    assert labels(site) == installed and states(site) == ["ACTIVE"] and live_documents(site) == documents
    assert row_of(scores, urn("shop.kept")).reasons == ("kept",) and scores.retirements[0].urn == OTHER


def test_purge_finds_our_tags_beyond_the_census_and_leaves_a_persons_copy(site):
    stage(site)
    ours = {"tags": [{"tag": STALE, "attribution": {**STAMP, "source": SOURCE}}]}
    holders = ["urn:li:dataFlow:(airflow,load,PROD)", f"urn:li:schemaField:({OLD},id)", "urn:li:notebook:(hex,1)"]
    site.add([Write(each, "globalTags", ours) for each in holders], removed(OLD))
    site.add(table("shop.theirs", globalTags=tags(CANDIDATE_TAG)))
    decided = decide(site, purge)
    assert [site.tags(each) for each in (*holders, OLD)] == [[]] * 4
    assert site.tags(urn("shop.theirs")) == [CANDIDATE_TAG] and "On 1 entity" in decided.receipts.notices[0]


def test_purge_keeps_the_reads_that_datahub_has_forgotten(site):
    stage(site)
    site.add(usage_on(OLD, [-60], 1))
    sweep(site)
    decide(site, purge)
    site.forget_local_state()
    site.add(usage_on(OLD, [-60, -1]))
    assert row_of(sweep(site)).reasons == ("recently_read",)


def test_a_purge_that_could_not_see_everything_says_so_on_an_old_server_too(remote_site):
    remote_site.gms.version = "v1.3.0"
    stage(remote_site)
    remote_site.gms.faults.forbidden_urns = {OTHER}
    decided = decide(remote_site, purge)
    assert "may still carry labels" in decided.problem and f"after {OLD}" in decided.problem
    assert (remote_site.tags(OLD), remote_site.tags(OTHER)) == ([], [CANDIDATE_TAG])


def test_a_snooze_holds_back_the_incident_until_it_ends(any_site):
    site = any_site
    stage(site, twin=True)
    decide(site, snooze, [TWIN], "analyst", "backfill under way", length="7d")
    site.forget_local_state()
    site.detect(lambda estate, run: stale(estate, run, OLD), now(6), now=now(6))
    assert states(site) == []
    site.detect(lambda estate, run: stale(estate, run, OLD), now(8), now=now(8))
    assert states(site) == ["ACTIVE"]


def test_a_snooze_covers_only_the_named_detectors_and_can_be_cleared(site):
    stage(site)
    decide(site, snooze, ["shop.source"], "analyst", "known", until="2999-01-01", only=["Freshness", "drift"])
    assert "other snoozes stand" in decide(site, end_snooze, ["shop.source"], only=["drift"]).lines[0]
    site.detect(stale)
    assert states(site) == []
    decide(site, end_snooze, ["shop.source"])
    decide(site, snooze, ["shop.source"], "analyst", "known", length="1d", only=["schema"])
    site.detect(stale)
    assert states(site) == ["ACTIVE"]
    with pytest.raises(Refused, match="no such snooze"):
        decide(site, end_snooze, ["old"])


@pytest.mark.parametrize(
    ("terms", "cause"), [({}, "needs an end"), ({"length": "1d", "only": ["fresh"]}, "no detector 'fresh'")]
)
def test_a_bad_snooze_is_a_usage_error(site, terms, cause):
    with pytest.raises(UsageError, match=cause):
        decide(site, snooze, ["old"], "analyst", "known", **terms)
