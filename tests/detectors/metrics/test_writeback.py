from dataclasses import replace

import pytest

from custodian_dagster.detectors.metrics.acceptance import accept_metric
from custodian_dagster.detectors.metrics.detector import detect_metrics
from custodian_dagster.model.errors import Refused
from custodian_dagster.model.estate import Coverage, TypeCoverage
from custodian_dagster.model.scope import Scope
from tests.support.aspects import tags, urn
from tests.support.metrics import view, write_manifest

PAID = "select sum(amount) as revenue from wh.raw.orders where status = 'paid'"
EVERYTHING = "select sum(amount) as revenue from wh.raw.orders"
FCT, RIVAL = urn("wh.marts.fct"), urn("wh.marts.rival")
REVENUE = {"name": "revenue", "canonical": "fct.revenue", "description": "Paid orders, <b>before</b> tax."}
CANONICAL, NONCONFORMING = ["custodian.metric_canonical"], ["custodian.metric_nonconforming"]


def declare(site, **settings):
    site.add(view(FCT, PAID), view(RIVAL, EVERYTHING))
    site.configure(metrics=[REVENUE], **settings)
    return site.detect(detect_metrics)


def accept(site, table="rival", metric="revenue"):
    site.detect(lambda estate, run: accept_metric(estate, run, table, metric, by="finance", why="Gross on purpose"))


def test_writes_the_term_tags_property_and_evidence_once(any_site):
    site = any_site
    result, receipts = declare(site)
    (term,), (document,) = result.judgement.terms, result.judgement.documents
    assert {receipt.outcome for receipt in receipts.rows} == {"verified"}
    assert (site.tags(FCT), site.tags(RIVAL)) == (CANONICAL, NONCONFORMING)
    assert site.properties(FCT) == site.properties(term.urn) == {"custodian.canonical_sql": PAID}
    assert [each["urn"] for each in site.aspect(FCT, "glossaryTerms")["terms"]] == [term.urn]
    definition = site.aspect(term.urn, "glossaryTermInfo")["definition"]
    assert PAID in definition
    assert "<b>" not in definition
    page = site.aspect(document.urn, "documentInfo")
    assert [each["asset"] for each in page["relatedAssets"]] == [FCT, RIVAL]
    assert "```diff\n- " in page["contents"]["text"]
    assert "against the canonical" in page["contents"]["text"]
    assert site.detect(detect_metrics)[1].rows == ()


def test_a_repaired_model_loses_its_tag_and_keeps_peoples(site):
    declare(site)
    present = site.aspect(RIVAL, "globalTags")["tags"]
    site.add(view(RIVAL, PAID, globalTags={"tags": present + tags("pii")["tags"]}))
    result, _ = site.detect(detect_metrics)
    assert site.tags(RIVAL) == ["pii"]
    assert list(site.catalog.list_urns("document")) == [result.judgement.documents[0].urn]
    assert "DIVERGENT" not in site.aspect(result.judgement.documents[0].urn, "documentInfo")["contents"]["text"]


def test_a_renamed_column_loses_its_tag(site):
    declare(site)
    site.add(view(RIVAL, EVERYTHING.replace("revenue", "gross_order_value")))
    site.detect(detect_metrics)
    assert site.tags(RIVAL) == []


@pytest.mark.parametrize(
    ("changed", "sql"),
    [
        pytest.param(RIVAL, "select sum(amount as revenue", id="rival-does-not-parse"),
        pytest.param(RIVAL, PAID.replace("amount", "to_euros(amount)"), id="rival-is-unknown"),
        pytest.param(FCT, "select sum(amount as revenue", id="canonical-does-not-parse"),
        pytest.param(FCT, PAID.replace("revenue", "takings"), id="canonical-column-is-gone"),
    ],
)
def test_nothing_comes_off_without_a_verdict(site, changed, sql):
    term = declare(site)[0].judgement.terms[0]
    site.add(view(changed, sql))
    result, _ = site.detect(detect_metrics)
    assert (site.tags(FCT), site.tags(RIVAL)) == (CANONICAL, NONCONFORMING)
    assert not (site.aspect(term.urn, "status") or {}).get("removed")
    assert bool(result.without_canonical) == (changed == FCT)


def test_a_partial_census_or_another_scope_changes_nothing(site):
    declare(site)
    site.add(view(RIVAL, PAID), view("wh.other.unrelated", "select 1 as one"))
    gap = Coverage({"dataset": TypeCoverage(9, 3, "page 2 failed")})
    assert site.detect(lambda estate, run: detect_metrics(replace(estate, coverage=gap), run))[1].rows == ()
    result, receipts = site.detect(detect_metrics, scope=Scope(names=("wh.other.*",)))
    assert (result.rows, receipts.rows) == ((), ())


def test_removing_the_declaration_removes_what_it_wrote(site):
    judgement = declare(site)[0].judgement
    site.configure()
    result, _ = site.detect(detect_metrics)
    assert [(row.declared, row.verdict) for row in result.rows] == [(False, "CONFORMING"), (False, "DIVERGENT")]
    assert (site.tags(FCT), site.tags(RIVAL), site.properties(FCT)) == ([], [], {})
    assert site.aspect(FCT, "glossaryTerms")["terms"] == []
    assert all(site.aspect(page.urn, "status")["removed"] for page in (*judgement.terms, *judgement.documents))
    assert site.detect(detect_metrics)[1].rows == ()


def test_an_accepted_difference_holds_until_a_definition_changes(site):
    declare(site)
    accept(site)
    assert site.tags(RIVAL) == []
    site.forget_local_state()
    site.add(view(RIVAL, "SELECT SUM(o.amount) AS revenue -- tidied\nFROM wh.raw.orders AS o"))
    result, _ = site.detect(detect_metrics)
    assert (result.rows[1].verdict, result.rows[1].accepted, result.judgement.findings) == ("DIVERGENT", True, ())
    assert site.tags(RIVAL) == []

    site.add(view(FCT, PAID + " and amount > 0"))
    result, _ = site.detect(detect_metrics)
    assert (result.rows[1].acceptance.lapsed, site.tags(RIVAL)) == (True, NONCONFORMING)


@pytest.mark.parametrize("mode", ["--write", "--dry-run"])
def test_status_drops_a_table_once_all_of_its_differences_are_accepted(site, mode):
    def two(sql):
        return sql.replace(" from", ", count(*) as orders from")

    def status(name):
        return site.cli("status", name, "--json").json["tables"][0]["status"]

    site.add(view(FCT, two(PAID)), view(RIVAL, two(EVERYTHING)))
    site.configure(metrics=[REVENUE, {"name": "orders", "canonical": "fct.orders"}])
    assert site.cli("run", "--only", "metrics", mode).status == 0
    assert site.cli("accept", "rival", "--metric", "revenue").status == 0 and status("rival") == "BROKEN"
    assert site.cli("accept", "rival", "--metric", "orders").status == 0 and status("rival") == "UNKNOWN"

    site.add(view(FCT, two(PAID).replace("sum(amount)", "sum(amount + tax)")))
    assert site.cli("run", "--only", "metrics", mode).status == 0 and status("fct") == "BROKEN"
    assert site.cli("accept", "fct", "--metric", "revenue").status == 0 and status("fct") == "UNKNOWN"


@pytest.mark.parametrize(
    ("table", "metric", "message"), [("fct", "revenue", "is the canonical"), ("rival", "gmv", "It has: revenue")]
)
def test_only_a_divergence_can_be_accepted(site, table, metric, message):
    declare(site)
    with pytest.raises(Refused, match=message):
        accept(site, table, metric)


def test_a_manifest_and_an_empty_catalogue_are_enough(site):
    write_manifest(site.folder, {"fct": PAID, "rival": EVERYTHING})
    site.configure(dbt={"manifest": "manifest.json"}, metrics=[REVENUE])
    printed = site.cli("run", "--only", "metrics", "--json", "--fail-on", "warning")
    assert printed.status == 3
    assert printed.json["checks"]["metrics_conform"] is False
    rival = printed.json["metrics"][1]
    expected = {"metric": "revenue", "declared": True, "asset": "rival", "column": "revenue", "urn": None}
    assert rival.items() >= (expected | {"canonical": False, "verdict": "DIVERGENT", "patterns": ["filter"]}).items()
    assert rival["counterexample"]["found"]["tables"][0]["table"] == "wh.raw.orders"

    site.configure(dbt={"manifest": "manifest.json"})
    printed = site.cli("run", "--only", "metrics")
    assert printed.status == 0
    assert "rival.revenue against fct.revenue [filter]" in printed.stdout
    assert "Nothing to write" in printed.stdout


def test_the_command_accepts_a_model_that_only_the_manifest_knows(site):
    write_manifest(site.folder, {"fct": PAID, "rival": EVERYTHING})
    site.configure(dbt={"manifest": "manifest.json"}, metrics=[REVENUE])
    printed = site.cli("accept", "rival", "--metric", "revenue", "--by", "finance")
    assert (printed.status, printed.stderr) == (0, "")
    with site.open_run() as run:
        assert detect_metrics(run.census(may_be_empty=True), run).result.rows[1].acceptance.by == "finance"
