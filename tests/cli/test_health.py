"""`custodian health`."""

from custodian_dagster.model.text import sentences
from tests.support.aspects import table, usage, used_pair


def by_subject(printed):
    return {each["subject"]: (each["status"], each["detail"]) for each in printed.json}


def test_it_measures_the_estate_and_changes_nothing(remote_site):
    remote_site.add(used_pair(), table("shop.alone"), table("shop.read"), usage("shop.read", [1], 2))
    before = list(remote_site.catalog.dump())
    printed = remote_site.cli("health", "--json")
    found = by_subject(printed)
    assert printed.status == 0
    assert (found["Lineage"], found["Usage"]) == (("ok", "2 of 4 tables (50%)."), ("ok", "1 of 4 tables (25%)."))
    assert (found["Edit entities"][0], found["Define properties"][0], found["Freshness promises"][0]) == (
        "ok",
        "ok",
        "warning",
    )
    assert list(remote_site.catalog.dump()) == before


def test_it_names_every_problem_at_once(remote_site):
    remote_site.add(used_pair())
    remote_site.configure(
        write=True, warehouses=[{"platform": "sqlite", "url": "sqlite:///absent.db"}], dbt={"manifest": "m.json"}
    )
    remote_site.gms.version = "v1.3.0"
    remote_site.gms.faults.forbidden_writes = remote_site.gms.faults.forbidden_events = True
    printed = remote_site.cli("health", "--json")
    found = by_subject(printed)
    assert printed.status == 1
    failed = {subject for subject, (status, _) in found.items() if status == "failed"}
    assert failed == {"Edit entities", "Define properties", "Warehouse sqlite absent.db", "dbt"}
    assert "EDIT_ENTITY" in found["Edit entities"][1] and "GET_METADATA_CHANGE_LOG_EVENTS" in found["Follow changes"][1]
    assert found["Documents"][0] == "warning"


def test_gaps_are_told_as_sentences():
    assert sentences(["One is missing.", "So is another", "A third", "A fourth"], 2) == (
        "One is missing. So is another. And 2 more."
    )


def test_a_wrong_token(remote_site, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "wrong")
    printed = remote_site.cli("health")
    assert printed.status == 1 and "DATAHUB_GMS_TOKEN" in printed.stderr


def test_it_says_how_much_the_scope_takes_in(site):
    site.add(used_pair(), table("other.alone"))
    site.configure(scope={"names": "shop.*"})
    assert by_subject(site.cli("health", "--json"))["Scope"] == ("ok", "2 of 3 datasets (name shop.*).")
    site.configure(scope={"envs": "PRD"})
    printed = site.cli("health")
    assert printed.status == 1 and "No dataset is in the scope (environment PRD)" in printed.stderr
