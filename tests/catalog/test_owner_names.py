from types import SimpleNamespace

from custodian_dagster.catalog.census import take_census
from custodian_dagster.catalog.facts_usage import usage_reader
from custodian_dagster.catalog.profiles import OwnerNames
from custodian_dagster.catalog.protocol import Write
from tests.support.aspects import NOW, table


def test_the_owners_of_a_view_cost_one_request_and_none_until_one_is_shown(embedded, gms, remote):
    teams = [f"urn:li:corpGroup:team{number:02}" for number in range(30)]
    for number, team in enumerate(teams):
        profile = {"displayName": f"Team {number}", "admins": [], "members": [], "groups": []}
        embedded.load([*table(f"t{number}", owner=f"team{number:02}"), Write(team, "corpGroupInfo", profile)])
    estate = take_census(embedded, usage_reader(), NOW, lambda *_: None)
    rows = [SimpleNamespace(urn=None), SimpleNamespace(urn="urn:li:dataset:gone"), *estate.datasets]

    name = OwnerNames(remote).for_view(rows, estate)
    assert gms.requests["batch_get"] == 0
    assert [*map(name, teams)] == [f"Team {number}" for number in range(30)]
    assert gms.requests["batch_get"] == 1
