import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.detectors.sweep.findings.notices import is_about_notice
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.times import to_millis
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.rejection import restore
from tests.support.aspects import PERSON, dashboard, removed, table, tags, urn, used_pair
from tests.support.retirement import (
    CANDIDATE_TAG,
    OLD,
    TWIN,
    decide,
    is_deprecated,
    now,
    persons_deprecation,
    row_of,
    stage,
    sweep,
    usage_on,
)

QUIET = usage_on(OLD, range(-5, 32))
DROP = 'DROP TABLE "shop"."public"."old";'


@pytest.fixture
def retired(site):
    stage(site, twin=True)
    decide(site, approve, ["old"], "steward")
    return site


def watched(site, days):
    scores = sweep(site, days)
    [notice] = scores.retirements
    return notice, [finding for finding in scores.judgement.findings if is_about_notice(finding)]


def test_a_quiet_notice_ends_in_a_drop_statement_and_not_a_day_sooner(any_site):
    site = any_site
    stage(site, twin=True)
    decide(site, approve, ["old"], "steward")
    site.add(QUIET)
    notice, alarms = watched(site, 29)
    assert (notice.state, notice.drop_statement, alarms) == ("RUNNING", None, [])
    site.forget_local_state()
    notice, alarms = watched(site, 32)
    assert (notice.state, notice.drop_statement, alarms) == ("CLEAR", DROP, [])
    assert "Remove it from the dbt project first." in notice.detail
    assert site.detect(detect_sweep, now(32), now=now(32))[1].rows == ()


@pytest.mark.parametrize(
    ("change", "state", "detail"),
    [
        pytest.param(usage_on(OLD, [12], 1), "DISTURBED", "after the approval", id="read-on-day-12"),
        pytest.param(usage_on(TWIN, [12], 1), "DISTURBED", "after the approval", id="read-of-the-sibling"),
        pytest.param(usage_on(OLD, [0], 1), "DISTURBED", "spans the approval", id="read-that-day"),
        pytest.param(usage_on(OLD, [-2], 1), "DISTURBED", "reported only after", id="read-reported-late"),
        pytest.param(usage_on(OLD, [31], 1), "DISTURBED", "after the approval", id="read-after-the-notice"),
        pytest.param(dashboard("late", TWIN), "DISTURBED", "now feeds late (dashboard)", id="new-consumer"),
        pytest.param(dashboard("late", "SHOP.public.OLD"), "DISTURBED", "another letter case", id="folded-name"),
        pytest.param(
            [Write(OLD, "datasetProperties", {"created": {"time": to_millis(now(1))}})],
            "DISTURBED",
            "created again",
            id="recreated",
        ),
        pytest.param([Write(OLD, "globalTags", tags("legal-hold"))], "HELD", "Legal hold", id="hold"),
        pytest.param([Write(TWIN, "globalTags", tags("custodian.keep"))], "HELD", "custodian.keep", id="keep-tag"),
        pytest.param(persons_deprecation(OLD, "", False), "INTERRUPTED", "missing from", id="lifted-from-one"),
    ],
)
def test_trouble_withholds_the_drop_and_tells_the_approver(retired, change, state, detail):
    retired.add(QUIET, change)
    notice, [alarm] = watched(retired, 32)
    assert (notice.state, notice.drop_statement) == (state, None)
    assert detail in notice.detail
    assert (alarm.urn, alarm.owners[0], alarm.severity) == (OLD, PERSON, "warning")


def test_a_read_is_not_forgotten_when_it_leaves_the_window_and_the_local_folder(retired):
    retired.add(usage_on(OLD, [12], 1), usage_on(OLD, [13]))
    assert watched(retired, 14)[0].state == "DISTURBED"
    retired.forget_local_state()
    retired.add(usage_on(OLD, [12]), usage_on(OLD, range(14, 300)))
    assert watched(retired, 300)[0].state == "DISTURBED"


@pytest.mark.parametrize(
    ("days", "when", "cause"),
    [
        pytest.param([], 32, "its usage is not measured", id="no-usage"),
        pytest.param(range(5, 32), 32, "without a break only from", id="began-late"),
        pytest.param([*range(-5, 10), *range(20, 32)], 32, "without a break only from", id="a-hole"),
        pytest.param([*range(-5, 10), *range(11, 32)], 32, "without a break only from", id="one-missing-day"),
        pytest.param(range(-5, 20), 32, "has not been measured since", id="stopped-early"),
        pytest.param(range(-5, 32), 60, "has not been measured since", id="stopped-after-the-notice"),
    ],
)
def test_without_usage_throughout_the_notice_was_not_observed(retired, days, when, cause):
    retired.add(usage_on(OLD, days))
    notice, alarms = watched(retired, when)
    assert (notice.state, notice.drop_statement, alarms) == ("UNOBSERVED", None, [])
    assert notice.detail.startswith("The notice was not observed") and cause in notice.detail


@pytest.mark.parametrize("last_day", [29, 30], ids=["not-ingested", "bucket-still-open"])
def test_the_last_days_usage_is_waited_for(retired, last_day):
    retired.add(usage_on(OLD, range(-5, last_day + 1)))
    notice, _ = watched(retired, 30.00001)
    assert (notice.state, notice.drop_statement) == ("RUNNING", None) and "still to come" in notice.detail


def test_a_partial_census_gives_no_drop(remote_site):
    stage(remote_site)
    decide(remote_site, approve, ["old"], "steward")
    remote_site.add(QUIET)
    remote_site.gms.faults.forbidden_urns = {"urn:li:dashboard:(looker,sales)"}
    notice, _ = watched(remote_site, 32)
    assert (notice.state, notice.drop_statement) == ("UNOBSERVED", None) and "partial" in notice.detail


def test_the_notice_follows_the_real_clock_and_not_as_of(retired):
    retired.add(QUIET)
    scores, _ = retired.detect(detect_sweep, now(-200), now=now(32), write=False)
    assert scores.retirements[0].drop_statement == DROP


def test_other_peoples_deprecations_get_no_drop(retired):
    copied = Write(urn("shop.public.other"), "deprecation", retired.aspect(OLD, "deprecation"))
    retired.add(QUIET, usage_on("shop.public.other", range(-5, 32)), [copied], persons_deprecation(OLD))
    notice, alarms = watched(retired, 32)
    assert (notice.urn, notice.state, notice.drop_statement, alarms) == (OLD, "TAKEN_OVER", None, [])


@pytest.mark.parametrize("answer", [approve, restore])
def test_a_wiped_deprecation_is_put_back_only_by_a_person(retired, answer):
    retired.add(persons_deprecation(OLD, "", False), persons_deprecation(TWIN, "", False))
    notice, [alarm] = watched(retired, 0)
    assert notice.state == "INTERRUPTED" and "custodian approve" in alarm.next_step
    assert not is_deprecated(retired) and retired.tags(OLD) == [CANDIDATE_TAG]
    decide(retired, answer, ["old"], "steward")
    assert is_deprecated(retired) == (answer is approve)
    assert [finding for finding in sweep(retired).judgement.findings if finding.urn == OLD] == []


def test_a_dropped_table_leaves_the_watch(retired):
    retired.add(removed(OLD), removed(TWIN))
    assert sweep(retired, 32).retirements == ()


def test_a_table_stays_in_use_until_its_unread_view_is_gone(site):
    view = urn("shop.public.old_view")
    site.add(used_pair(), table(OLD), table(view, reads=[OLD], subTypes={"typeNames": ["View"]}))
    sweep(site)
    with pytest.raises(Refused, match="IN_USE"):
        decide(site, approve, ["old_view", "old"], "steward")
    decide(site, approve, ["old_view"], "steward")
    site.add(usage_on(view, range(-5, 32)))
    scores = sweep(site, 32)
    assert row_of(scores).verdict == "IN_USE"
    assert scores.retirements[0].drop_statement == 'DROP VIEW "shop"."public"."old_view";'
    site.add(removed(view))
    assert row_of(sweep(site, 32)).reasons == ("lost_consumer",)
    assert row_of(sweep(site, 40)).verdict == "CANDIDATE"


@pytest.mark.parametrize(("names", "states"), [(["old"], ["RUNNING"]), (["old", "loop"], ["CLEAR", "CLEAR"])])
def test_a_dead_cycle_is_dropped_whole_or_not_at_all(site, names, states):
    site.add(used_pair(), table(OLD, reads=["shop.loop"]), table("shop.loop", reads=[OLD]))
    sweep(site)
    decide(site, approve, names, "steward")
    site.add(QUIET, usage_on("shop.loop", range(-5, 32)))
    assert [notice.state for notice in sweep(site, 32).retirements] == states


@pytest.mark.parametrize(
    ("platform", "properties", "statement"),
    [
        ("snowflake", {"name": "Old", "qualifiedName": "SHOP.PUBLIC.Old"}, 'DROP TABLE "SHOP"."PUBLIC"."Old";'),
        ("kafka", {}, None),
        ("dbt", {}, None),
    ],
)
def test_the_statement_follows_the_platform_and_the_sources_spelling(site, platform, properties, statement):
    dataset = urn("shop.public.old", platform)
    site.add([Write(dataset, "datasetProperties", properties)], usage_on(dataset, range(-5, 0)))
    sweep(site)
    decide(site, approve, ["old"], "steward")
    site.add(usage_on(dataset, range(32)))
    notice, _ = watched(site, 32)
    assert (notice.state, notice.drop_statement) == ("CLEAR", statement)


def test_a_missing_day_withholds_the_statement_until_it_is_ingested(retired):
    retired.add(usage_on(OLD, [day for day in range(-5, 32) if day not in (-3, 10)]))
    assert watched(retired, 32)[0].state == "UNOBSERVED"
    retired.add(usage_on(OLD, [10]))
    assert watched(retired, 32)[0].drop_statement == DROP


@pytest.mark.parametrize(
    ("notice", "measured", "state"), [("30d", [], "UNOBSERVED"), ("60d", range(-5, 32), "RUNNING")], ids=str
)
def test_a_cycle_waits_for_the_usage_and_the_notice_of_each_table(site, notice, measured, state):
    site.add(used_pair(), table(OLD, reads=["shop.loop"]), table("shop.loop", reads=[OLD]))
    sweep(site)
    decide(site, approve, ["old"], "steward")
    decide(site, approve, ["loop"], "steward", notice=notice)
    site.add(QUIET, usage_on("shop.loop", measured))
    assert [(each.state, each.drop_statement) for each in sweep(site, 32).retirements] == [(state, None)] * 2


def test_two_warehouse_tables_that_are_siblings_get_no_statement(site):
    site.add(table(urn("shop.public.old", "trino"), siblings={"siblings": [OLD], "primary": True}))
    stage(site)
    decide(site, approve, [OLD], "steward")
    site.add(QUIET)
    notice, _ = watched(site, 32)
    assert notice.drop_statement is None and "several warehouse tables" in notice.detail
