"""Which fault explains which, on a small estate: raw → stg → mart ← other, and lone."""

from dataclasses import replace
from datetime import timedelta

import pytest

from custodian_dagster.detection.causes.rules import find_causes
from custodian_dagster.detection.causes.sightings import Sighting
from custodian_dagster.model.damage import Damage, Harm, words_of
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Finding, Severity
from tests.support.aspects import NOW, urn

PARENTS = {"raw": [], "stg": ["raw"], "other": [], "mart": ["stg", "other"], "lone": [], "a": ["b"], "b": ["a"]}
ESTATE = Estate(
    tuple(Entity(urn(name), "dataset", name, upstreams=tuple(map(urn, above))) for name, above in PARENTS.items()), NOW
)
LOST, RETYPED, UNBUILT, LATE, MORE, FEWER, BAD, WRONG, SHIFTED, UNREADABLE = Harm


def seen(table, harm, *, days_ago=0, error="", test=False, tables=(), stops=(), **damage):
    began = NOW - timedelta(days=days_ago)
    damage |= {"tables": tuple(map(urn, tables)), "stops": tuple(map(urn, stops)), "mentions": words_of(error)}
    damage = Damage((harm,), began, began, is_test=test, is_secondhand=test, **damage)
    kind = None if harm is UNREADABLE else "CUSTOM"
    finding = Finding(harm.value, table, Severity.WARNING, "", urn(table), incident_type=kind, damage=damage)
    return Sighting(finding, NOW, NOW, NOW)


ONE_FAULT = {
    "a failed model leaves its child stale": (seen("stg", UNBUILT), seen("mart", LATE)),
    "and itself": (seen("stg", UNBUILT), seen("stg", LATE)),
    "for as long as it fails": (seen("stg", UNBUILT, days_ago=9), seen("mart", FEWER)),
    "and takes its views with it": (seen("stg", UNBUILT), seen("mart", UNREADABLE)),
    "a short load shifts features": (seen("raw", FEWER), seen("mart", SHIFTED)),
    "and totals": (seen("raw", FEWER), seen("stg", WRONG)),
    "and leaves orphans elsewhere": (seen("raw", FEWER), seen("lone", FEWER, test=True, tables=["stg"])),
    "and fails a test across a join": (seen("raw", FEWER), seen("mart", WRONG, test=True)),
    "a measurement tells more than a test": (seen("raw", MORE), seen("raw", MORE, test=True)),
    "a stalled table is short too": (seen("raw", LATE), seen("raw", FEWER)),
    "the error names the column": (
        seen("raw", LOST, days_ago=6, columns=("Tax",)),
        seen("stg", UNBUILT, error="no tax"),
    ),
    "no error is recorded": (seen("raw", LOST, columns=("tax",)), seen("stg", UNBUILT)),
    "the error names the table": (seen("raw", UNBUILT), seen("stg", UNBUILT, error='relation "raw" is missing')),
    "a test holds up a build": (seen("stg", BAD, test=True, stops=["mart"]), seen("mart", LATE)),
    "a column is handed down": (seen("stg", BAD, test=True, columns=("x",)), seen("mart", SHIFTED, columns=("X",))),
    "two tests meet one load": (seen("stg", MORE, test=True), seen("stg", BAD, test=True)),
}
TWO_FAULTS = {
    "no lineage between them": (seen("lone", UNBUILT), seen("mart", LATE)),
    "harm does not flow up": (seen("mart", UNBUILT), seen("raw", LATE)),
    "it was stale before the model failed": (seen("stg", UNBUILT), seen("mart", LATE, days_ago=5)),
    "an old break explains nothing new": (seen("raw", LOST, days_ago=20), seen("mart", LATE)),
    "nor does an old short load": (seen("raw", FEWER, days_ago=20), seen("mart", SHIFTED)),
    "the error is about another column": (seen("raw", LOST, columns=("tax",)), seen("stg", UNBUILT, error="no taxes")),
    "or about no table upstream": (seen("raw", UNBUILT), seen("stg", UNBUILT, error="syntax error")),
    "a short load breaks no SQL": (seen("raw", FEWER), seen("stg", UNBUILT)),
    "nor any single value": (seen("raw", FEWER), seen("mart", BAD, test=True)),
    "nor a test of rows that are only copied": (seen("raw", FEWER), seen("stg", WRONG, test=True)),
    "nor does it double rows": (seen("raw", FEWER), seen("mart", MORE)),
    "a test that stops nothing": (seen("stg", BAD, test=True), seen("mart", LATE)),
    "a test that cannot run": (seen("stg", UNBUILT, test=True), seen("mart", LATE)),
    "other columns": (seen("stg", SHIFTED, columns=("x",)), seen("mart", SHIFTED, columns=("x", "y"))),
    "tests of different days": (seen("stg", MORE, test=True, days_ago=1), seen("stg", BAD, test=True)),
    "its own detector found no cause": (seen("raw", LATE), seen("stg", LATE, is_traced=True)),
}


@pytest.mark.parametrize(("cause", "effect"), ONE_FAULT.values(), ids=ONE_FAULT)
def test_one_fault(cause, effect):
    assert find_causes(ESTATE, {"1": cause, "2": effect}) == {"2": "1"}
    assert find_causes(ESTATE, {"2": cause, "1": effect}) == {"1": "2"}


@pytest.mark.parametrize(("one", "other"), TWO_FAULTS.values(), ids=TWO_FAULTS)
def test_two_faults(one, other):
    assert find_causes(ESTATE, {"1": one, "2": other}) == {}


def test_a_chain_leads_to_where_it_began():
    chain = {"1": seen("mart", LATE), "2": seen("stg", UNBUILT, error="tax"), "3": seen("raw", LOST, columns=("tax",))}
    assert find_causes(ESTATE, chain) == {"1": "3", "2": "3"}


def test_of_faults_that_explain_each_other_one_is_told():
    assert find_causes(ESTATE, {"1": seen("a", UNBUILT), "2": seen("b", UNBUILT)}) == {"2": "1"}


def inlining(**parents):
    """Names that begin with `eph` are ephemeral models."""
    properties = {name: {"materialization": "ephemeral" if name.startswith("eph") else "table"} for name in parents}
    rows = (
        Entity(urn(name), "dataset", name, upstreams=tuple(map(urn, above)), custom_properties=properties[name])
        for name, above in parents.items()
    )
    return Estate(tuple(rows), NOW)


def failed(table, error="column totl does not exist LINE 7: select", **more):
    each = seen(table, UNBUILT, error=error, **more)
    gist = f"Database Error in model {table} (models/{table}.sql) {error} compiled code at target/{table}.sql"
    return replace(each, finding=replace(each.finding, gist=gist))


def test_an_error_in_an_ephemeral_model_is_one_fault_wherever_it_shows():
    estate = inlining(eph=[], eph_2=["eph"], stored=["eph"], x=["eph"], y=["eph_2"], z=["stored"], other=[])
    same_error = failed("y", "column totl does not exist LINE 31: select")
    assert find_causes(estate, {"1": failed("x"), "2": same_error}) == {"2": "1"}
    across = failed("other", test=True, tables=["other", "eph"])
    assert find_causes(estate, {"1": across, "2": failed("eph", test=True), "3": failed("x")}) == {"1": "2", "3": "2"}
    for unrelated in (failed("y", "division by zero"), failed("y", days_ago=2), failed("z"), failed("other")):
        assert find_causes(estate, {"1": failed("x"), "2": unrelated}) == {}
