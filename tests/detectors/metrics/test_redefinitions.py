import pytest

from custodian_dagster.detectors.metrics.acceptance import accept_metric
from custodian_dagster.detectors.metrics.detector import detect_metrics
from custodian_dagster.metrics.counterexamples.search import Finder
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.errors import Refused
from tests.support.aspects import removed, urn
from tests.support.metrics import view

STG = "select amount, status from wh.raw.orders where not is_test"
PAID = "select sum(amount) as revenue from wh.marts.stg where status = 'paid'"
PLACED = PAID.replace("'paid'", "'placed'")
FCT = urn("wh.marts.fct")
WARNING = "nobody has accepted the change"


@pytest.fixture
def shop(site):
    site.add(view("wh.marts.stg", STG), view(FCT, PAID), view("wh.marts.board", PAID))
    site.configure(metrics=[{"name": "revenue", "canonical": "fct.revenue"}])
    return site


def look(site, **options):
    """The findings that would alert, and the glossary term's text."""
    judgement = site.detect(detect_metrics, **options)[0].judgement
    term = site.aspect(judgement.terms[0].urn, "glossaryTermInfo") or {}
    return [each for each in judgement.findings if each.severity != "info"], term.get("definition", "")


def accept(site):
    site.detect(lambda estate, run: accept_metric(estate, run, "fct", "revenue", by="finance"))


def test_the_term_shows_every_filter_of_the_definition(shop):
    assert "WHERE status = 'paid'    -- in fct\nWHERE NOT is_test    -- in stg" in look(shop)[1]


def test_a_collapse_makes_no_news_of_what_the_change_left_behind(shop):
    shop.configure(metrics=[{"name": "revenue", "canonical": "fct.revenue"}], census={"collapse_at_least": 1})
    shop.add(view("wh.a.one", "select 1 as x"), view("wh.a.two", "select 2 as y"))
    look(shop)
    shop.add(view(FCT, PLACED))
    look(shop)
    shop.add(removed("wh.a.one"), removed("wh.a.two"))
    assert [each.severity for each in shop.detect(detect_metrics)[0].judgement.findings] == ["info"]


def test_a_new_meaning_is_one_finding_until_it_is_accepted(shop):
    look(shop)
    shop.add(view(FCT, PLACED))
    (finding,), term = look(shop)
    facts = dict(finding.facts)
    assert (finding.title, finding.urn) == ("The definition of revenue has changed (filter)", FCT)
    assert (facts["Before"], facts["After"]) == ("status = 'paid' (in fct)", "status = 'placed' (in fct)")
    assert facts["Still as before"] == "board.revenue"
    assert WARNING in term
    assert shop.detect(detect_metrics)[1].rows == ()

    shop.forget_local_state()
    shop.add(view(FCT, PLACED.replace("status = 'placed'", "status in ('placed')")))
    assert [each.cause for each in look(shop)[0]] == [finding.cause]

    accept(shop)
    assert (
        WARNING
        not in shop.aspect(shop.aspect(FCT, "glossaryTerms")["terms"][0]["urn"], "glossaryTermInfo")["definition"]
    )
    judgement = shop.detect(detect_metrics)[0].judgement
    assert [each.title for each in judgement.findings] == ["board.revenue is not the canonical revenue (filter)"]
    assert judgement.closings[FCT] == Closing(Ending.ACCEPTED, "finance accepted the new definition.")
    with pytest.raises(Refused, match="is the canonical"):
        accept(shop)


def test_a_second_change_is_news_again_and_an_undone_one_is_over(shop):
    look(shop)
    causes = set()
    for sql in (PLACED, PAID.replace("'paid'", "'shipped'")):
        shop.add(view(FCT, sql))
        causes |= {each.cause for each in look(shop)[0]}
    assert len(causes) == 2
    shop.add(view(FCT, PAID))
    findings, term = look(shop)
    assert (findings, WARNING in term) == ([], False)


def test_rows_are_searched_for_again_only_when_what_they_rest_on_changes(shop, monkeypatch):
    searches, find = [], Finder.find
    monkeypatch.setattr(Finder, "find", lambda *given: searches.append(given) or find(*given))

    def example():
        searches.clear()
        return shop.detect(detect_metrics)[0].rows[1].counterexample.found, bool(searches)

    shop.add(view("wh.marts.board", PLACED))
    first, _ = example()
    assert first.canonical != first.candidate
    assert example() == (first, False)
    shop.add(view("wh.marts.stg", f"{STG} and amount > 500"))
    later, has_searched = example()
    assert has_searched
    assert max(later.canonical or 0, later.candidate or 0) > 500


def test_a_rewrite_is_silent(shop):
    look(shop)
    shop.add(view(FCT, "select sum(case when status = 'paid' then amount end) as revenue from wh.marts.stg"))
    result, _ = shop.detect(detect_metrics)
    assert result.judgement.findings == ()
    assert WARNING not in result.judgement.terms[0].markdown


def test_a_change_upstream_is_seen_without_ever_writing(shop):
    look(shop, write=False)
    shop.add(view("wh.marts.stg", STG.partition(" where")[0]))
    for _ in range(2):
        (finding,), _ = look(shop, write=False)
        assert dict(finding.facts)["Before"] == "NOT is_test (in stg)"


def test_the_term_remembers_when_the_state_is_lost(shop):
    look(shop)
    shop.forget_local_state()
    assert look(shop)[0] == []
    shop.forget_local_state()
    shop.add(view(FCT, PLACED))
    assert "The definition of revenue has changed (filter)" in [each.title for each in look(shop)[0]]


def test_an_edit_that_cannot_be_decided_is_noted_and_alerts_nobody(shop):
    look(shop)
    shop.add(view(FCT, PAID.replace("amount", "to_euros(amount)")))
    judgement = shop.detect(detect_metrics)[0].judgement
    assert [(each.title, each.severity) for each in judgement.findings] == [
        ("The definition of revenue may have changed", "info")
    ]
    assert WARNING in judgement.terms[0].markdown
