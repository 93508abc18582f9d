from dataclasses import replace
from datetime import timedelta

import pytest
from filelock import FileLock, Timeout

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detectors.registry import ownership
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.retirement import NoticeState
from custodian_dagster.model.times import from_millis, to_millis
from custodian_dagster.model.writes import Outcome
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.rejection import restore
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import save_result
from custodian_dagster.writeback.apply import write_findings
from tests.changes.test_incremental import take_whole
from tests.support.aspects import PERSON, dashboard, removed, table, tags, urn, used_pair
from tests.support.retirement import (
    CANDIDATE_TAG,
    OLD,
    OTHER,
    TWIN,
    decide,
    is_deprecated,
    now,
    persons_deprecation,
    row_of,
    snapshot,
    stage,
    sweep,
    usage_on,
)

SCHEMA = "urn:li:container:public"


def refused(site, names, by="steward", error=Refused, **options):
    before = snapshot(site)
    with pytest.raises(error) as caught:
        decide(site, approve, names, by, **options)
    assert snapshot(site) == before
    return str(caught.value)


def test_approval_deprecates_the_table_and_its_sibling(any_site):
    site = any_site
    stage(site, twin=True)
    decided = decide(site, approve, ["old", TWIN], "steward", replacement="shop.mart", why="see *ticket*")
    assert not decided.problem
    assert {receipt.outcome for receipt in decided.receipts.rows} == {Outcome.VERIFIED}
    for member in (OLD, TWIN):
        written = site.aspect(member, "deprecation")
        assert (written["deprecated"], written["actor"], written["replacement"]) == (True, PERSON, urn("shop.mart"))
        assert abs(from_millis(written["decommissionTime"]) - now(30)) < timedelta(minutes=5)
        assert "Nothing consumes it." in written["note"] and r"see \*ticket\*" in written["note"]
        assert site.tags(member) == [] and site.properties(member) == {}
    assert not is_deprecated(site, OTHER) and site.tags(OTHER) == [CANDIDATE_TAG]
    assert row_of(sweep(site)).verdict == "RETIRED"
    assert "already retired. Approved by steward" in refused(site, ["old"], "analyst")


def test_a_dashboard_that_the_index_does_not_show_yet_refuses_the_approval(remote_site):
    stage(remote_site)
    remote_site.add(dashboard("late", OLD))
    remote_site.gms.faults.unindexed = {"urn:li:dashboard:(looker,late)"}
    assert "no longer a candidate: IN_USE (has_consumer). Feeds late (dashboard)." in refused(remote_site, ["old"])


@pytest.mark.parametrize(
    ("change", "name", "cause"),
    [
        pytest.param([], "olde", "Nothing in the catalogue is named 'olde'. Did you mean old?", id="unknown"),
        pytest.param(table("lake.public.old"), "old", "ambiguous: 2 match", id="ambiguous"),
        pytest.param(table("shop.new"), "shop.new", "is not staged", id="unstaged"),
        pytest.param(table("shop.new", globalTags=tags(CANDIDATE_TAG)), "shop.new", "is not staged", id="hand-tagged"),
        pytest.param([], "shop.source", "not staged, and is no candidate: IN_USE", id="in-use"),
        pytest.param([Write(TWIN, "globalTags", tags("Legal Hold"))], "old", "SPARED (legal_hold)", id="sibling-held"),
        pytest.param(usage_on(OLD, [-1], 3), "old", "SPARED (recently_read)", id="read-since"),
        pytest.param(persons_deprecation(TWIN), "old", "already deprecated by steward", id="someone-elses"),
        pytest.param(removed(OLD), OLD, "soft-deleted", id="deleted"),
        pytest.param([], "urn:li:dashboard:(looker,sales)", "is no table", id="a-dashboard"),
    ],
)
def test_one_bad_table_names_its_cause_and_stops_them_all(site, change, name, cause):
    stage(site, twin=True)
    site.add(change)
    assert cause in refused(site, [OTHER, name])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        pytest.param(dashboard("late", OLD), "Feeds late (dashboard)", id="a-new-dashboard"),
        pytest.param(dashboard("sales", "shop.mart", OLD), "Feeds sales (dashboard)", id="a-known-dashboard"),
        pytest.param(table("shop.mart", reads=["shop.source", OLD]), "Feeds shop.mart", id="a-known-table"),
        pytest.param([Write(SCHEMA, "globalTags", tags("legal_hold"))], "SPARED (legal_hold)", id="a-held-schema"),
    ],
)
def test_a_need_that_the_change_log_does_not_tell_of_refuses_the_approval(remote_site, change, cause):
    stage(remote_site)
    remote_site.add([Write(OLD, "container", {"container": SCHEMA}), Write(SCHEMA, "globalTags", tags())])
    census = take_whole(remote_site)
    remote_site.add(change)
    later = replace(census, log_offset=remote_site.catalog.changes(None).offset)
    save_result(Results(remote_site.settings.storage_url).latest(Results.CENSUS), later)
    assert cause in refused(remote_site, ["old"])


QUERY, RUN = "urn:li:query:q", "urn:li:dataProcessInstance:r"
SHOUTED = OLD.replace(".old", ".OLD")


@pytest.mark.parametrize(
    ("known", "urn_used", "aspect", "row", "cause"),
    [
        pytest.param(
            [Write(QUERY, "querySubjects", {"subjects": [{"entity": OLD}]})],
            *(QUERY, "queryUsageStatistics", {"queryCount": 2}, "recently_read"),
            id="a-saved-query",
        ),
        pytest.param(
            [
                Write(RUN, "dataProcessInstanceInput", {"inputs": [OLD]}),
                Write(RUN, "dataProcessInstanceRunEvent", {"timestampMillis": to_millis(now(-900))}),
            ],
            *(RUN, "dataProcessInstanceRunEvent", {"status": "STARTED"}, "has_consumer"),
            id="an-old-run",
        ),
        pytest.param(
            table(SHOUTED),
            *(SHOUTED, "datasetUsageStatistics", {"totalSqlQueries": 2}, "possible_consumer"),
            id="another-letter-case",
        ),
    ],
)
def test_use_since_the_census_refuses_the_approval_though_no_log_has_it(site, known, urn_used, aspect, row, cause):
    site.add(known)
    stage(site) if urn_used != SHOUTED else (site.add(used_pair(), table(OLD)), sweep(site))
    take_whole(site)
    site.add([Write(urn_used, aspect, {**row, "timestampMillis": to_millis(now(-0.5))})])
    assert cause in refused(site, [OLD])


def test_a_consumer_that_left_since_the_census_still_refuses_the_approval(site):
    stage(site)
    site.add(dashboard("late", OLD))
    site.detect(detect_sweep, now(), write=False)
    take_whole(site)
    site.add([Write("urn:li:dashboard:(looker,late)", "status", {"removed": True})])
    assert "SPARED" in refused(site, ["old"])


def test_every_objection_is_named_at_once(site):
    stage(site)
    message = refused(site, ["nowhere", "shop.source", "old"], replacement="old")
    assert all(part in message for part in ("'nowhere'", "IN_USE", "is itself to be retired"))


def test_a_partial_census_approves_nothing(remote_site):
    stage(remote_site)
    remote_site.gms.faults.forbidden_urns = {"urn:li:dashboard:(looker,sales)"}
    assert "the census is partial" in refused(remote_site, ["old"])


@pytest.mark.parametrize("name", ["", "  ", "urn:li:corpGroup:finance", "Custodian", "a\x1b[2Jb", "x" * 400])
def test_the_approver_must_be_a_persons_name(site, name):
    refused(site, ["old"], name, UsageError)


def test_only_listed_approvers_approve_and_the_list_spells_the_actor(site):
    stage(site)
    site.configure(retirement={"approvers": ["Data.Steward"], "notice": "45d"})
    assert "analyst is not in retirement.approvers" in refused(site, ["old"], "analyst")
    decide(site, approve, ["old"], "data.steward")
    written = site.aspect(OLD, "deprecation")
    assert written["actor"] == "urn:li:corpuser:Data.Steward"
    assert abs(from_millis(written["decommissionTime"]) - now(45)) < timedelta(minutes=5)


def test_a_table_staged_as_of_the_past_is_judged_on_the_real_clock(site):
    site.add(used_pair(), table(OLD), table(OTHER))
    site.detect(detect_sweep, now(-200))
    site.add(usage_on(OTHER, [-2], 1))
    assert "recently_read" in refused(site, ["other"])
    decide(site, approve, ["old"], "steward")
    assert from_millis(site.aspect(OLD, "deprecation")["decommissionTime"]) > now(29)


def test_staging_outlasts_a_wiped_tag_and_the_local_folder(any_site):
    stage(any_site)
    any_site.add([Write(OLD, "globalTags", tags("pii"))])
    any_site.forget_local_state()
    decide(any_site, approve, ["old"], "steward")
    assert is_deprecated(any_site) and any_site.tags(OLD) == ["pii"]


def test_no_number_of_sweeps_deprecates(site):
    stage(site)
    for days in (1, 31, 200, 1000):
        assert row_of(sweep(site, days)).verdict == "CANDIDATE"
    assert not [write for write in snapshot(site) if write.aspect == "deprecation"]


def test_a_sweep_that_began_before_the_approval_does_not_stage_the_table_again(site):
    stage(site)
    with site.open_run(now(), write=True) as run:
        estate = run.census()
        findings = collect_findings([detect_sweep(estate, run).result.judgement], estate, run.now, ownership())
        decide(site, approve, ["old"], "steward")
        receipts = write_findings(findings, run.catalog, run.state, run.settings)
    assert "a person's decision" in receipts.notices[0]
    assert site.tags(OLD) == []


def test_the_writers_lock_is_held_from_the_census_on(remote_site):
    stage(remote_site)
    free = []

    def try_lock(route):
        try:
            with FileLock(remote_site.settings.home / "write.lock", timeout=0):
                free.append(route)
        except Timeout:
            free.append(None)

    remote_site.gms.faults.before_request = try_lock
    decide(remote_site, approve, ["old"], "steward")
    assert set(free) == {None}


def test_a_deprecation_that_arrives_during_the_write_is_not_overwritten(remote_site):
    site = remote_site
    stage(site, twin=True)
    site.gms.faults.before_write = lambda _: site.add(persons_deprecation(TWIN))
    decided = decide(site, approve, ["old"], "analyst")
    site.gms.faults.before_write = None
    assert "unfinished" in decided.problem and decided.lines == ()
    assert site.aspect(TWIN, "deprecation")["note"] == "Moved to the lake."
    undone = decide(site, restore, ["old"], "analyst")
    assert not is_deprecated(site, OLD) and is_deprecated(site, TWIN)
    assert "stays deprecated: steward wrote that" in undone.receipts.notices[0]


def test_a_failure_on_one_sibling_is_reported_and_a_retry_completes_it(remote_site):
    site = remote_site
    stage(site, twin=True)
    # Any change to the aspect fails our conditional write.
    site.gms.faults.before_write = lambda _: site.add(persons_deprecation(TWIN, "", deprecated=False))
    decided = decide(site, approve, ["old", "other"], "steward")
    site.gms.faults.before_write = None
    assert [receipt.urn for receipt in decided.receipts.having(Outcome.FAILED)] == [TWIN]
    assert [line.split()[0] for line in decided.lines] == ["shop.public.other"]
    assert sweep(site).retirements[0].state is NoticeState.INTERRUPTED
    assert not decide(site, approve, ["old"], "steward").problem
    assert is_deprecated(site, OLD) and is_deprecated(site, TWIN)
    assert {notice.state for notice in sweep(site).retirements} == {NoticeState.RUNNING}


def test_dropped_writes_leave_the_table_staged_and_claim_nothing(remote_site):
    stage(remote_site)
    before = snapshot(remote_site)
    remote_site.gms.faults.drop_writes = True
    decided = decide(remote_site, approve, ["old"], "steward")
    assert decided.problem and decided.lines == () and snapshot(remote_site) == before


def test_a_retry_of_the_bookkeeping_keeps_the_first_approver(remote_site):
    site = remote_site
    stage(site)

    def drop_all_but_the_deprecation(writes):
        site.gms.faults.drop_writes = writes[0].aspect != "deprecation"

    site.gms.faults.before_write = drop_all_but_the_deprecation
    assert decide(site, approve, ["old"], "steward").problem
    site.gms.faults.before_write, site.gms.faults.drop_writes = None, False
    written = site.aspect(OLD, "deprecation")
    assert "Approved by steward" in decide(site, approve, ["old"], "analyst").lines[0]
    assert site.aspect(OLD, "deprecation") == written and site.tags(OLD) == []
    assert sweep(site).lessons.approved == 1


def test_a_server_with_no_documents_loses_nothing_that_matters_with_the_local_folder(remote_site):
    site = remote_site
    site.gms.version = "v1.3.0"
    stage(site)
    site.add(table("shop.new", globalTags=tags(CANDIDATE_TAG)))
    site.forget_local_state()
    assert "is not staged" in refused(site, ["shop.new"])
    decided = decide(site, approve, ["old"], "steward")
    assert not decided.problem and "older than 1.4" in decided.receipts.notices[0]
    site.forget_local_state()
    site.add(dashboard("late", OLD))
    [notice] = sweep(site).retirements
    assert (notice.state, notice.approver) == (NoticeState.DISTURBED, PERSON)
    assert not decide(site, restore, ["old"], "steward").problem
    assert not is_deprecated(site)


def test_a_retry_removes_a_tag_that_the_first_try_left(remote_site):
    site = remote_site
    stage(site)
    site.gms.faults.before_write = lambda writes: setattr(
        site.gms.faults, "drop_writes", writes[0].aspect == "globalTags"
    )
    assert decide(site, approve, ["old"], "steward").problem
    site.gms.faults.before_write, site.gms.faults.drop_writes = None, False
    assert not decide(site, approve, ["old"], "steward").problem
    assert site.tags(OLD) == [] and "already retired" in refused(site, ["old"])


def test_a_candidate_tag_stripped_of_its_source_is_removed_without_local_state(any_site):
    site = any_site
    stage(site)
    site.add(*(table(each, globalTags=tags(CANDIDATE_TAG, "pii")) for each in (OLD, OTHER)), dashboard("new", OTHER))
    site.forget_local_state()
    decide(site, approve, ["old"], "steward")
    sweep(site)
    assert site.tags(OLD) == site.tags(OTHER) == ["pii"]
