"""Holds on a column's own entity, which its table's schema does not show."""

import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.sweep.model.deadness import Verdict
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.retirement import NoticeState
from custodian_dagster.retirement.approval import approve
from tests.support.aspects import STAMP, tags
from tests.support.retirement import OLD, OTHER, TWIN, decide, is_deprecated, row_of, stage, sweep

PROPERTY = {"properties": [{"propertyUrn": "urn:li:structuredProperty:legal_hold", "values": [{"string": "true"}]}]}
TERM = {"terms": [{"urn": "urn:li:glossaryTerm:Retention7y"}], "auditStamp": STAMP}


def on_column(table, aspect, value):
    return [Write(f"urn:li:schemaField:({table},[version=2.0].[type=string].amount %28net%29)", aspect, value)]


@pytest.mark.parametrize(
    ("holder", "aspect", "value", "reason"),
    [(OLD, "globalTags", tags("legal_hold"), "legal_hold"), (TWIN, "glossaryTerms", TERM, "retention")],
)
def test_a_tag_or_term_stops_the_approval_and_unstages_the_table(any_site, holder, aspect, value, reason):
    site = any_site
    stage(site, twin=True)
    site.add(on_column(holder, aspect, value), on_column(OTHER, "globalTags", tags("pii")))
    with pytest.raises(Refused, match=f"no longer a candidate.*{reason}"):
        decide(site, approve, [OLD], "steward")
    scores = sweep(site)
    assert (row_of(scores).verdict, row_of(scores, OTHER).verdict) == (Verdict.SPARED, Verdict.CANDIDATE)
    assert site.tags(OLD) == [] and not is_deprecated(site)


@pytest.mark.parametrize(("aspect", "value"), [("globalTags", tags("legal_hold")), ("structuredProperties", PROPERTY)])
def test_a_hold_added_during_the_notice_holds_the_table(site, aspect, value):
    stage(site)
    decide(site, approve, [OLD], "steward")
    site.add(on_column(OLD, aspect, value))
    assert [notice.state for notice in sweep(site, 1).retirements] == [NoticeState.HELD]


def test_a_structured_property_stops_the_approval_until_it_is_false(any_site):
    def hold(value):
        entry = {"propertyUrn": "urn:li:structuredProperty:legal_hold", "values": [{"string": value}]}
        return on_column(OLD, "structuredProperties", {"properties": [entry]})

    site = any_site
    stage(site)
    site.add(hold("true"))
    with pytest.raises(Refused, match=r"property legal_hold = true on its column amount \(net\)"):
        decide(site, approve, [OLD], "steward")
    site.add(hold("false"))
    decide(site, approve, [OLD], "steward")
    assert is_deprecated(site)


def test_a_column_that_may_not_be_read_stops_the_approval(remote_site):
    stage(remote_site)
    (label,) = on_column(OLD, "globalTags", tags("legal_hold"))
    remote_site.add([label])
    remote_site.gms.faults.forbidden_urns = {label.urn}
    with pytest.raises(Refused, match=r"census is partial.*schemaField"):
        decide(remote_site, approve, [OLD], "steward")
