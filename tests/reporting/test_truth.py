"""What the report says at its top, in its findings and in its sheets."""

from dataclasses import replace
from datetime import timedelta

import pytest

from custodian_dagster.detection.snoozes import Snooze
from custodian_dagster.detectors.freshness.model.verdicts import Reason, State
from custodian_dagster.detectors.pipelines.model import PipelineRow, PipelinesResult
from custodian_dagster.detectors.sweep.detector import detect_sweep
from custodian_dagster.detectors.sweep.model.deadness import Verdict
from custodian_dagster.detectors.volume.model.verdicts import VolumeResult, VolumeRow, VolumeState
from custodian_dagster.metrics.rows import RealGap
from custodian_dagster.model.damage import Symptom
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.findings import Finding, Judgement, Severity
from custodian_dagster.model.run_reports import RunKind, RunState
from custodian_dagster.render.tables import Tone
from custodian_dagster.reporting.html.page import report_sections
from tests.support.aspects import NOW, table, urn, used_pair
from tests.support.metrics import discovered_rows
from tests.support.report import Report, dataset, deadness, everywhere, freshness, measured, subject_of, swept

TEAM = "urn:li:corpGroup:b2fd91.4f1c"


def top(subject):
    sections = report_sections(subject)
    return sections[0].headline, {each.name: each.figure[::2] for each in sections if each.figure}


def bare(name):
    return replace(freshness(name, State.UNMEASURED), reason=Reason.NO_PROMISE, promise=None, age_hours=None)


def test_orphans_are_the_headline_and_no_green_zero():
    subject = subject_of([], swept(*(deadness(f"t{each}", Verdict.ORPHAN) for each in range(17))))
    assert top(subject) == ("No alerts, but 17 orphan tables", {"sweep": (17, Tone.WARNING)})


def test_notes_do_not_take_the_headline_from_the_orphans():
    result = swept(deadness("t", Verdict.ORPHAN))
    for severity, also in ((Severity.INFO, ", beside 1 orphan table"), (Severity.WARNING, "")):
        judgement = replace(result.judgement, findings=(Finding("sweep", "c", severity, "A note"),))
        assert top(subject_of([], replace(result, judgement=judgement)))[0] == f"1 finding needs a person{also}"


def test_rivals_of_undeclared_metrics_are_the_headline_beside_what_was_not_judged():
    found = everywhere("sales").results["metrics"]
    revenue = "select sum(amount) as revenue from orders"
    rows = discovered_rows(a=revenue, b=f"{revenue} where status = 'paid'", web=f"{revenue} where channel = 'web'")
    subject = subject_of([], replace(found, rows=tuple(rows)))
    assert top(subject) == ("No alerts, but 1 dispute over an undeclared metric", {"metrics": (1, Tone.INFO)})
    assert "Not judged 1 definition that cannot be read as SQL" in Report.of(subject).text("header")


def test_a_divergence_that_is_set_aside_is_listed_with_its_reason_and_is_no_headline():
    revenue = "select sum(amount) as revenue from orders"
    rows = discovered_rows(a=revenue, web=f"{revenue} where channel = 'web'")
    subject = subject_of([], replace(everywhere("sales").results["metrics"], rows=tuple(rows), unread=()))
    assert top(subject) == ("Nothing that was judged needs a person", {"metrics": (0, Tone.GOOD)})
    assert "web.revenue a.revenue The models' names suggest that it is meant." in Report.of(subject).text("metrics")


def test_the_headline_tells_a_clean_estate_from_one_that_was_judged_in_part_or_not_at_all():
    fresh = freshness("orders", State.FRESH)
    assert top(subject_of([], measured(fresh)))[0] == "Nothing that was judged needs a person"
    assert top(subject_of([], measured(fresh, bare("t"))))[0] == "No findings, but not everything could be judged"
    assert top(subject_of([], measured(bare("t"))))[0] == "Nothing could be judged"


def test_volume_and_pipelines_say_what_they_left_open():
    young = VolumeRow(urn("t"), "t", VolumeState.LEARNING, NOW.date())
    warned = PipelineRow(urn("t"), RunKind.TEST, "not_null", RunState.SUCCEEDED, None, NOW, warned=True)
    volume = VolumeResult((young,), Judgement("volume", NOW))
    report = Report.of(subject_of([], volume, PipelinesResult((warned,), Judgement("pipelines", NOW), ("cut off",))))
    assert "No alerts, but 1 test that warned" in report.text("header")
    assert "Not judged 1 row count 1 source of run results that cannot be read" in report.text("header")
    assert "cut off" in report.text("pipelines")


@pytest.mark.parametrize(
    ("facts", "name"),
    [
        ({"properties": {"urn:li:structuredProperty:9f2": ("Daily",)}}, "Data Freshness SLA"),
        ({"custom_properties": {"sla_hours": "6"}}, "sla_hours"),
        ({"custom_properties": {"updateFrequency": "weekly"}}, "updateFrequency"),
        ({"custom_properties": {"sla": "gold"}}, None),
        ({"custom_properties": {"retention": "7 days", "slack_reminder": "daily"}}, None),
    ],
)
def test_a_property_that_holds_promises_comes_with_the_setting_that_uses_it(facts, name):
    definition = Entity("urn:li:structuredProperty:9f2", "structuredProperty", "Data Freshness SLA")
    report = Report.of(subject_of([replace(dataset("t"), **facts), definition], measured(bare("t"))))
    hint = f'freshness_options: {{promise_property: ["{name}"]}}'
    assert hint in report.text("freshness") if name else "promise_property" not in report.html


def test_the_sweeps_sheet_counts_siblings_once_and_names_the_owner():
    row = deadness("old", size=48_200_000_000)
    twin = replace(row, urn=urn("old", "dbt"))
    subject = subject_of([replace(dataset("old"), owners=(TEAM,))], swept(twin, row))
    report = Report.of(replace(subject, owner_name={TEAM: "Data platform"}.get))
    assert "48.2 GB" in report.text("header")
    assert [(each["size_bytes"], each["sibling_of"]) for each in report.sheet("sweep")] == [
        ("", row.urn),
        ("48200000000", ""),
    ]
    assert report.sheet("sweep")[1]["owner"] == "Data platform"


def test_the_metrics_sheet_has_the_real_gap():
    found = everywhere("sales").results["metrics"]
    found = replace(found, rows=(found.rows[0], replace(found.rows[1], real_gap=RealGap(200, 150))))
    sheet = Report.of(subject_of([], found)).sheet("metrics")
    assert [(each["real_gap"], each["real_total"]) for each in sheet] == [("", ""), ("-0.25", "150")]


def test_notes_of_one_kind_are_one_entry_and_warnings_never_are():
    def findings(count, severity, title):
        names = [f"shop.t{each}" for each in range(count)]
        return [Finding("freshness", title + name, severity, title.format(name), urn(name)) for name in names]

    found = (
        *findings(54, Severity.INFO, "{} has a freshness promise that cannot be checked"),
        *findings(3, Severity.INFO, "The rows of {} cannot be counted"),
        *findings(3, Severity.WARNING, "{} is stale"),
    )
    text = Report.of(subject_of([], measured(findings=found))).text("findings")
    assert "Each of 54 tables has a freshness promise that cannot be checked 54 notes" in text
    assert "The rows of each of 3 tables cannot be counted" in text
    assert "tables is stale" not in text and "shop.t53 has a freshness promise" in text


def test_a_finding_names_its_owner_its_symptoms_and_who_snoozed_it():
    until, symptom = NOW + timedelta(days=1), Symptom("freshness", "c", "mart is stale", urn("mart"), urn("raw"))
    root = Finding("pipelines", "c", Severity.CRITICAL, "raw failed", urn("raw"), owners=(TEAM,), snoozed_until=until)
    result = measured(freshness("mart"), findings=(replace(root, symptoms=(symptom,)),))
    subject = subject_of(
        [dataset("raw"), dataset("mart")], replace(result, judgement=replace(result.judgement, symptoms=(symptom,)))
    )
    snoozes = [Snooze("*", urn("raw"), until, "ana", "vendor outage")]
    report = Report.of(replace(subject, snoozes=snoozes, owner_name={TEAM: "Data platform"}.get))
    for words in ("and 1 symptom", "Data platform", "Snoozed by ana until 2026-03-11 12:00Z: vendor outage"):
        assert words in report.text("findings")
    assert "It began in mart is stale raw postgres" in report.text("freshness")
    anchors = {each["href"][1:] for tag, each in report.elements if each.get("href", "").startswith("#")}
    assert anchors <= set(report.sections)


def test_a_receipt_holds_all_that_was_written(site):
    site.add(used_pair(), table("shop.orders_backup_old", modified=400))
    scores, receipts = site.detect(detect_sweep)
    reason = site.properties(urn("shop.orders_backup_old"))["custodian.reason"]
    assert len(reason) > 120
    assert reason in Report.of(subject_of([], scores, receipts=receipts.rows)).text("writes")
