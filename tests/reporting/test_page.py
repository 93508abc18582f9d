import re
from dataclasses import replace
from datetime import timedelta

import pytest

from custodian_dagster.detectors.freshness.model.verdicts import State
from custodian_dagster.detectors.sweep.model.deadness import Verdict
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.model.retirement import Lessons, Notice, NoticeState, Share
from custodian_dagster.model.writes import Outcome, Receipt
from custodian_dagster.render.tables import MOST_ROWS, Tone
from custodian_dagster.reporting.html.page import report_sections
from tests.support.aspects import NOW, urn
from tests.support.report import (
    HOSTILE,
    HUB,
    Report,
    dataset,
    deadness,
    everywhere,
    freshness,
    measured,
    subject_of,
    swept,
)

ORDERS = [dataset("orders")]
HEALTHY = (swept(deadness("orders", Verdict.IN_USE)), measured(freshness("orders", State.FRESH)))


def tones(subject):
    return {section.name: section.figure.tone for section in report_sections(subject) if section.figure}


def test_a_healthy_run_is_green_only_for_the_detectors_that_ran():
    subject = subject_of(ORDERS, *HEALTHY)
    report = Report.of(subject)
    assert tones(subject) == {"sweep": Tone.GOOD, "freshness": Tone.GOOD}
    assert "Nothing that was judged needs a person" in report.text("header")
    assert "Not in this run: volume, schemas, drift, pipelines, metrics." in report.text("header")
    assert report.text("header").count("did not run") == 5
    assert "custodian run --only volume,schema,drift,pipelines,metrics" in report.text("coverage")
    assert report.sections == ["findings", "coverage", "sweep", "freshness", "writes"]


def test_a_partial_census_gets_no_all_clear():
    subject = subject_of(ORDERS, *HEALTHY, gap="page 3 was refused")
    header = Report.of(subject).text("header")
    assert Tone.GOOD not in tones(subject).values()
    assert "No all-clear: the census is partial" in header
    assert "page 3 was refused" in header
    assert "Nothing that was judged" not in header


def test_what_was_not_measured_is_neither_zero_nor_green():
    blind = freshness("payments", State.UNMEASURED, age_hours=None)
    assert "\N{EN DASH} none could be measured" in Report.of(subject_of(ORDERS, measured(blind))).text("header")
    assert tones(subject_of(ORDERS, measured(blind, freshness("orders", State.FRESH)))) == {"freshness": Tone.UNKNOWN}


def test_a_failed_write_is_at_the_top_of_the_page_and_of_the_receipts():
    fine = [Receipt(urn("orders"), "orders", "globalTags", "add tag", Outcome.VERIFIED)] * (MOST_ROWS + 1)
    failed = Receipt(urn("lost"), "lost", "globalTags", "add tag", Outcome.FAILED, "the tag was not found")
    report = Report.of(subject_of(ORDERS, *HEALTHY, receipts=[*fine, failed]))
    assert "No findings, but 1 write failed" in report.text("header")
    assert "Readback lost globalTags add tag the tag was not found" in report.text("writes")
    assert len(report.sheet("writes")) == MOST_ROWS + 2


def test_findings_go_by_severity_and_snoozed_ones_are_not_counted():
    findings = (
        Finding("sweep", "a", Severity.INFO, "minor"),
        Finding("sweep", "b", Severity.CRITICAL, "asleep", snoozed_until=NOW + timedelta(days=1)),
        Finding("sweep", "c", Severity.CRITICAL, "grave", next_step="Run `custodian approve`."),
    )
    report = Report.of(subject_of(ORDERS, swept(findings=findings)))
    assert "2 findings need a person 1 critical 1 info" in report.text("header")
    assert re.search("grave.*minor.*Snoozed 1.*asleep until 2026-03-11 12:00Z", report.text("findings"))
    assert "<code>custodian approve</code>" in report.html


def test_a_scope_is_stated():
    assert "The scope is platform duckdb." in Report.of(subject_of(ORDERS, *HEALTHY, scope="platform duckdb")).text(
        "header"
    )


def test_the_page_stays_the_same_size_while_the_csv_grows():
    def report(count):
        names = [f"table_{number:05}" for number in range(count)]
        findings = tuple(Finding("sweep", name, Severity.WARNING, name, urn(name)) for name in names)
        results = swept(*map(deadness, names), findings=findings), measured(*map(freshness, names))
        return Report.of(subject_of([dataset(name) for name in names], *results))

    small, large = report(400), report(4000)
    assert len(large.html) < len(small.html) * 1.01
    assert "The first 250 of 4,000 rows are on this page. sweep.csv has them all." in large.text("sweep")
    assert [len(large.sheet(name)) for name in ("findings", "sweep", "freshness")] == [4000] * 3


def test_an_unknown_size_is_not_added_as_zero():
    report = Report.of(subject_of(ORDERS, swept(deadness("orders", size=2_000_000), deadness("other"))))
    assert "2.0 MB or more" in report.text("header")
    assert [row["size_bytes"] for row in report.sheet("sweep")] == ["2000000", ""]


@pytest.mark.parametrize("text", [HOSTILE, "注文 \ud83d", "x" * 100_000], ids=["markup", "half-an-emoji", "endless"])
def test_text_from_outside_never_changes_the_pages_structure(text):
    def structure(report):
        return [(tag, sorted(attributes)) for tag, attributes in report.elements if tag != "code"]

    report = Report.of(everywhere(text))
    assert structure(report) == structure(Report.of(everywhere("plain")))
    assert not re.search("[\x1b\u202e]", report.html)
    assert "x" * 2001 not in report.html
    for part in ("header", *report.sections):
        assert text[:2] in report.text(part)


def test_links_lead_only_to_datahub_dagster_the_page_and_its_files():
    report = Report.of(everywhere("javascript:alert(1)"))
    targets = {attributes["href"] for tag, attributes in report.elements if tag == "a"}
    local = {*(f"#{name}" for name in report.sections), *report.files} - {"report.html"}
    assert {each for each in targets if not each.startswith(f"{HUB}/")} == local | {
        "http://127.0.0.1:3000/runs/0123456789"
    }
    assert (
        f"{HUB}/dataset/urn:li:dataset:%28urn:li:dataPlatform:postgres,orders,PROD%29"
        in Report.of(everywhere("orders")).html
    )


def test_namesakes_in_two_environments_are_told_apart():
    twin = replace(dataset("orders"), urn=urn("orders", env="DEV"))
    row = replace(deadness("orders"), urn=twin.urn, table=twin.urn)
    assert "orders postgres · DEV" in Report.of(subject_of([*ORDERS, twin], swept(row))).text("sweep")


def test_a_retired_table_shows_its_notice_and_the_statement_that_drops_it():
    statement = 'DROP TABLE "shop"."<old>";'
    notice = Notice(urn("orders"), "orders", NoticeState.CLEAR, "Quiet.", "urn:li:corpuser:steward", NOW, NOW)
    lessons = Lessons(3, 4, by_score=(Share("0.90 to 1.00", 3, 4), Share("under 0.90", 0, 0)))
    scores = replace(swept(), retirements=(replace(notice, drop_statement=statement),), lessons=lessons)
    text = Report.of(subject_of(ORDERS, scores)).text("sweep")
    assert "orders postgres clear 2026-03-10 steward" in text
    assert statement in text
    assert "0.90 to 1.00 3 of 4 (75%)" in text


def test_a_rival_of_an_undeclared_metric_comes_with_the_setting_that_settles_it():
    subject = everywhere("sales")
    assert "To settle one" not in Report.of(subject).text("metrics")
    found = subject.results["metrics"]
    found = replace(found, rows=tuple(replace(row, declared=False) for row in found.rows))
    text = Report.of(replace(subject, results={"metrics": found})).text("metrics")
    assert "metrics: [{name: sales, canonical: sales.sales}]" in text
    assert "Real gap" not in text
