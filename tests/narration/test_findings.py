import subprocess
import sys
from dataclasses import replace

import pytest

from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detectors.registry import ownership
from custodian_dagster.model.findings import Finding, Judgement, Severity
from custodian_dagster.narration.cautions import cached_caution
from custodian_dagster.narration.findings import narrate
from custodian_dagster.storage.state import StateStore
from custodian_dagster.writeback.apply import write_findings
from tests.support.aspects import NOW, table, urn
from tests.support.llm import KEY, Silence, Status

ORDERS, OLD = urn("shop.orders"), urn("shop.old")
STALE = Finding(
    "freshness",
    ORDERS,
    Severity.CRITICAL,
    "shop.orders is stale",
    ORDERS,
    (("Promise", "every 24 h"),),
    incident_type="FRESHNESS",
)
UNUSED = Finding("sweep", OLD, Severity.INFO, "shop.old looks unused", OLD)
GOOD = {"text": "Orders missed its promise of a load every 24 h."}


@pytest.fixture
def tell(site, model):
    site.add(table("shop.orders"), table("shop.old", description="Copy from 2019.\nKept for the\nauditors until 2031."))

    def tell(*found, use_llm=True, **llm):
        site.configure(llm=model.settings(**llm))
        with site.open_run(use_llm=use_llm) as run:
            estate = run.census()
            judgements = [Judgement(each.detector, NOW, findings=(each,)) for each in found]
            findings = narrate(collect_findings(judgements, estate, run.now, ownership()), estate, run)
            return findings, write_findings(findings, run.catalog, run.state, run.settings)

    return tell


def test_prose_reaches_the_incident_and_changes_nothing_else(site, model, tell):
    model.script(GOOD)
    findings, receipts = tell(STALE)
    assert findings.rows == [replace(STALE, narrative=GOOD["text"])]
    assert GOOD["text"] in site.incidents()[STALE.incident_urn]["description"]
    assert receipts.notices == ("Language model: 120 tokens in 1 call.",)


@pytest.mark.parametrize("use_llm", [True, False])
def test_an_unchanged_finding_costs_no_call_and_no_rewrite(model, tell, use_llm):
    model.script(GOOD, Status(500))
    tell(STALE)
    findings, receipts = tell(STALE, use_llm=use_llm)
    assert (findings.rows[0].narrative, receipts.rows, len(model.requests)) == (GOOD["text"], (), 1)


def test_prose_does_not_outlive_its_evidence(model, tell):
    model.script(GOOD)
    tell(STALE)
    findings, _ = tell(replace(STALE, facts=(("Promise", "every 6 h"),)), use_llm=False)
    assert findings.rows[0].narrative == ""


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("not json", "was not valid JSON"),
        ({"summary": "Other fields than were asked."}, "did not have the asked fields"),
        ({"text": ""}, "was empty"),
        ({"text": "Orders is 96 hours late."}, "a figure that is not in the evidence"),
        ({"text": "See https://example.com/fix for the fix."}, "a link that is not in the evidence"),
        (Status(429), "rate-limited (429)"),
        (Status(401), "did not accept the key"),
        (Status(500), "failed (InternalServerError)"),
        (Silence(), "timed out"),
    ],
)
def test_a_failure_falls_back_to_the_template_and_says_so(model, tell, capfd, reply, said):
    model.script(reply)
    findings, receipts = tell(STALE, timeout="0.5s" if isinstance(reply, Silence) else "60s")
    assert findings.rows == [STALE]
    assert said in receipts.notices[0]
    assert receipts.notices[0].endswith("Fell back to the template for 1 text.")
    printed = capfd.readouterr()
    assert printed.out == ""
    assert KEY not in receipts.notices[0] + printed.err


@pytest.mark.parametrize("first", [Status(429), "not json"])
def test_a_fallback_answers_when_the_model_does_not(model, tell, first):
    model.script(first, GOOD)
    findings, _ = tell(STALE, fallbacks=["openai/second"])
    assert findings.rows[0].narrative == GOOD["text"]
    assert [request["model"] for request in model.requests] == ["first", "second"]


def test_a_short_retry_after_is_honoured(model, tell):
    model.script(Status(429, {"Retry-After": "0"}), GOOD)
    assert tell(STALE)[0].rows[0].narrative == GOOD["text"]


def test_a_model_that_is_down_is_called_once_in_a_run(model, tell):
    _, receipts = tell(STALE, replace(STALE, detector="schema"), UNUSED)
    assert len(model.requests) == 1
    assert "for 3 texts" in receipts.notices[0]


def test_the_budget_goes_to_the_most_severe(model, tell):
    model.script(GOOD)
    findings, receipts = tell(replace(STALE, detector="schema", severity=Severity.WARNING), STALE, tokens_per_run=520)
    assert [bool(each.narrative) for each in findings.rows] == [True, False]
    assert "llm.tokens_per_run (520) has no room" in receipts.notices[0]


def test_no_warehouse_value_is_sent(model, tell):
    model.script({"text": "Something has changed in this table."})
    drift = replace(STALE, detector="drift", facts=(("country", "new category 'Atlantis'"),), next_step="Atlantis")
    facts = (("Filter", "it leaves out refunds"), ("On real data", "918273 against 5"))
    metric = Finding("metrics", "m", Severity.WARNING, "kpi.sales is not the canonical revenue (filter)", ORDERS, facts)
    findings, _ = tell(drift, metric)
    assert all(each.narrative for each in findings.rows)
    assert "it leaves out refunds" in model.sent
    assert "Atlantis" not in model.sent
    assert "918273" not in model.sent


@pytest.mark.parametrize(
    ("quote", "kept"),
    [("Kept for the auditors until 2031.", True), ("Kept for the regulators.", False), ("Kept", False), (None, False)],
)
def test_a_caution_is_kept_only_if_its_quote_is_there(site, model, tell, quote, kept):
    model.script({"quote": quote})
    findings, _ = tell(UNUSED)
    caution = cached_caution(StateStore(site.settings.storage_url), OLD)
    if kept:
        assert caution.quote == "Kept for the\nauditors until 2031."
        assert (
            findings.rows[0].narrative
            == "A language model points to its description: “Kept for the auditors until 2031.”"
        )
    else:
        assert (caution, findings.rows) == (None, [UNUSED])


def test_narration_loads_no_heavy_library():
    code = (
        "import sys, custodian_dagster.narration.findings; print({'litellm', 'openai', 'dagster'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
