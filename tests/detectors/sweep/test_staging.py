"""Staging and unstaging, on both catalogues."""

from datetime import UTC, datetime, timedelta

import pytest

from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.detectors.sweep.measure.ledger import read_ledger
from custodian_dagster.model.scope import Scope
from custodian_dagster.model.writes import Outcome
from tests.support.aspects import MIDNIGHT, NOW, dashboard, removed, table, tags, urn, usage, used_pair

T = urn("shop.t")
TWIN = urn("shop.t", "dbt")
STAGED = "custodian.deprecation_candidate"


def sweep(site, *arguments, **options):
    scores, receipts = site.detect(detect_sweep, *arguments, **options)
    assert not receipts.having(Outcome.FAILED)
    return {row.urn: row for row in scores.rows}, receipts


def summary(site):
    (document,) = [each for each in site.catalog.list_urns("document") if "custodian.sweep." in each]
    return site.aspect(document, "documentInfo")["contents"]["text"]


def staged_since(site):
    with site.open_run() as run:
        return {key: staging.since for key, staging in read_ledger(run.records).staged.items()}


def test_staging_marks_each_sibling_and_spares_peoples_metadata(any_site):
    theirs = {"properties": [{"propertyUrn": "urn:li:structuredProperty:tier", "values": [{"string": "gold"}]}]}
    definition = {"qualifiedName": "tier", "valueType": "urn:li:dataType:datahub.string", "entityTypes": []}
    any_site.add(used_pair(), table(T, reads=[TWIN], globalTags=tags("pii"), structuredProperties=theirs), table(TWIN))
    any_site.add([Write("urn:li:structuredProperty:tier", "propertyDefinition", definition)])
    sweep(any_site)
    assert (any_site.tags(T), any_site.tags(TWIN)) == ([STAGED, "pii"], [STAGED])
    assert any_site.properties(T)["custodian.deadness_score"] == 0.8
    assert "usage is not observed" in any_site.properties(T)["custodian.reason"]
    assert "shop.t (postgres) | 0.80" in summary(any_site)

    any_site.add(dashboard("d", T))
    sweep(any_site)
    assert (any_site.tags(T), any_site.properties(T)) == (["pii"], {"tier": "gold"})
    assert "Staged for retirement: 0 tables" in summary(any_site)


def test_a_dry_run_plans_the_same_and_a_repeat_plans_nothing(any_site):
    any_site.add(used_pair(), table(T), usage(T, range(1, 9)))
    _, dry = sweep(any_site, write=False)
    assert any_site.tags(T) == []
    _, real = sweep(any_site)
    assert [(each.urn, each.summary) for each in dry.rows] == [(each.urn, each.summary) for each in real.rows]
    assert sweep(any_site)[1].rows == ()
    any_site.forget_local_state()
    assert sweep(any_site, NOW + timedelta(days=1))[1].rows == ()


@pytest.mark.parametrize(
    "change",
    [usage(T, [1], 2), table(T, custom={"legal_hold": "true"}), removed(T), table(T, owner="finance")],
    ids=["read", "hold", "deleted", "owner"],
)
def test_what_unstages(site, change):
    site.add(used_pair(), table(T))
    sweep(site)
    site.add(change)
    sweep(site)
    assert (site.tags(T), site.properties(T), staged_since(site)) == ([], {}, {})


def test_a_consumer_that_comes_back_unstages(site):
    site.add(used_pair(), table(T), table("shop.child", reads=[T]), removed("shop.child"))
    sweep(site)
    assert site.tags(T) == [STAGED]
    site.add(removed("shop.child", False))
    sweep(site)
    assert site.tags(T) == []


def test_a_tag_added_in_mid_write_survives(remote_site):
    remote_site.add(used_pair(), table(T))

    def person_adds_a_tag(writes):
        if any(write.aspect == "globalTags" for write in writes):
            remote_site.add([Write(T, "globalTags", tags("pii"))])

    remote_site.gms.faults.before_write = person_adds_a_tag
    sweep(remote_site)
    assert remote_site.tags(T) == [STAGED, "pii"]


def test_what_ingestion_wiped_is_put_back_with_no_clock_reset(any_site):
    any_site.add(used_pair(), table(T))
    sweep(any_site, now=datetime.now(UTC) - timedelta(days=9))
    since = staged_since(any_site)
    any_site.add([Write(T, "globalTags", tags("pii")), Write(T, "structuredProperties", {"properties": []})])
    any_site.forget_local_state()
    _, receipts = sweep(any_site)
    assert any_site.tags(T) == [STAGED, "pii"]
    assert {each.urn for each in receipts.rows} == {T}
    assert staged_since(any_site) == since


def test_a_read_is_remembered_after_datahub_and_local_state_forget_it(site):
    site.add(used_pair(), table(T), usage(T, [10], 3), usage(T, range(1, 10)))
    sweep(site)
    later = timedelta(days=58)
    site.add([Deletion(T, "datasetUsageStatistics")], usage(T, range(1, 31), midnight=MIDNIGHT + later))
    site.forget_local_state()
    assert sweep(site, NOW + later)[0][T].reasons == ("recently_read",)


def test_short_windows_add_up_to_a_full_one(site):
    site.add(used_pair(), table(T, owner="a", description="x", modified=200))
    verdicts = []
    for days in (0, 25, 50, 75):
        later = timedelta(days=days)
        site.add([Deletion(T, "datasetUsageStatistics")], usage(T, range(1, 31), midnight=MIDNIGHT + later))
        site.forget_local_state()
        verdicts.append(sweep(site, NOW + later)[0][T].verdict)
    assert verdicts == ["ORPHAN", "ORPHAN", "ORPHAN", "CANDIDATE"]


def test_a_scope_limits_what_changes_but_not_the_lineage(site):
    other = urn("lake.t", "hive")
    site.add(used_pair(), table(T), table("shop.fed"), table(other, reads=["shop.fed"]))
    rows, _ = sweep(site, scope=Scope(platforms=("Postgres",)))
    assert other not in rows and rows[urn("shop.fed")].verdict == "IN_USE"
    assert (site.tags(T), site.tags(other)) == ([STAGED], [])
    site.add(dashboard("d", T))
    sweep(site, scope=Scope(names=("lake.*",)))
    assert (site.tags(T), site.tags(other)) == ([STAGED], [STAGED])
    assert "Staged for retirement: 2 tables" in summary(site)


def test_stagings_are_capped_for_each_day(site):
    site.configure(daily_limits={"stagings": 2})
    names = [urn(f"shop.t{n}") for n in range(5)]
    site.add(used_pair(), *map(table, names))
    yesterday = datetime.now(UTC) - timedelta(days=1)
    _, receipts = sweep(site, now=yesterday)
    assert "holds back 3 candidates" in receipts.notices[0] and "Over the daily limit: 3" in summary(site)
    assert sweep(site, now=yesterday)[1].rows == ()
    sweep(site)
    assert [bool(site.tags(name)) for name in names] == [True] * 4 + [False]


def test_an_older_result_is_not_written(site):
    site.add(used_pair())
    sweep(site)
    site.add(table(T))
    rows, receipts = sweep(site, NOW - timedelta(hours=1))
    assert rows[T].verdict == "CANDIDATE" and receipts.rows == ()
    assert "measured but not written" in receipts.notices[0]


def test_a_partial_census_stages_nothing_and_unstages_only_on_evidence(remote_site):
    site, other, new = remote_site, urn("shop.other"), urn("shop.new")
    site.add(used_pair(), table(T), table(other))
    sweep(site)
    site.add(table(new), table("shop.secret"), dashboard("d", other))
    site.gms.faults.forbidden_urns = {urn("shop.secret")}
    rows, _ = sweep(site)
    assert (rows[T].verdict, rows[new].reasons) == ("UNKNOWN", ("partial_census",))
    assert [site.tags(each) for each in (T, new, other)] == [[STAGED], [], []]


def test_a_server_with_no_documents_still_stages(remote_site):
    remote_site.gms.version = "v1.3.0"
    remote_site.add(used_pair(), table(T))
    _, receipts = sweep(remote_site)
    assert remote_site.tags(T) == [STAGED] and "older than 1.4" in receipts.notices[0]
    assert list(staged_since(remote_site)) == [T]
    assert sweep(remote_site)[1].rows == ()
