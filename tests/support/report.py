"""Reports of made-up results, and reading a report without a browser."""

import csv
import io
from dataclasses import replace
from html.parser import HTMLParser

from custodian_dagster.detectors.drift.model.verdicts import Bar, DriftResult, DriftRow, DriftState, Health, ModelHealth
from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult, FreshnessRow, Reason, State
from custodian_dagster.detectors.schema.model import Change, SchemaResult, SchemaRow
from custodian_dagster.detectors.sweep.model.deadness import Deadness, DeadnessScores, Verdict
from custodian_dagster.metrics import Difference, Fragment, Pattern, Unknown
from custodian_dagster.metrics import Verdict as MetricVerdict
from custodian_dagster.metrics.counterexamples.results import Counterexample, Search, TableRows
from custodian_dagster.metrics.rows import MetricRow, MetricsResult, Unread
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Coverage, Estate, TypeCoverage
from custodian_dagster.model.findings import Finding, Findings, Judgement, Severity
from custodian_dagster.model.writes import Outcome, Receipt, Receipts
from custodian_dagster.reporting.html.page import PAGE, report_files, report_sections
from custodian_dagster.reporting.html.subject import Subject
from custodian_dagster.settings import Settings
from tests.support.aspects import NOW, urn

HOSTILE = '=1+1 <img src=x onerror="document.title=1"></script></style>" autofocus x="{{ 7*7 }}`<b>`\u202e\x1b[2J'
HUB = "https://hub.example"


def dataset(name, *reads):
    return Entity(urn(name), "dataset", name, platform="postgres", upstreams=tuple(map(urn, reads)))


def deadness(name, verdict=Verdict.CANDIDATE, size=None, evidence="Nothing consumes it."):
    return Deadness(urn(name), name, urn(name), verdict, 0.9, {}, ("no_downstream",), (evidence,), size_bytes=size)


def freshness(name, state=State.STALE, root=None, **fields):
    reason = Reason.TOO_OLD if state is State.STALE else Reason.ON_TIME
    fields = {"promise": "every 24 h", "age_hours": 72.0, "root": root and urn(root), **fields}
    return FreshnessRow(urn(name), name, state, reason, table=urn(name), **fields)


def swept(*rows, findings=()):
    return DeadnessScores(rows, Judgement("sweep", NOW, findings=findings), {})


def measured(*rows, findings=()):
    return FreshnessResult(rows, Judgement("freshness", NOW, findings=findings))


def subject_of(entities, *results, gap=None, receipts=(), scope=""):
    coverage = Coverage({"dataset": TypeCoverage(len(entities) + bool(gap), len(entities), gap)})
    return Subject(
        Settings.model_validate({"datahub": {"ui_url": HUB}}),
        Estate(tuple(entities), NOW, coverage, "a catalogue"),
        Findings(tuple(result.judgement for result in results), NOW),
        Receipts(tuple(receipts), written=True),
        {result.judgement.detector: result for result in results},
        "0123456789",
        scope,
    )


def everywhere(text):
    """A subject that has this text in every place where the catalogue, a warehouse or a model has a say."""
    table, echo, part = urn(text), f"{text} echo", Fragment(text, text)
    finding = Finding("sweep", text, Severity.CRITICAL, text, table, ((text, text),), text, (table,), (text,))
    difference = Difference(Pattern.FILTER, text, part, part)
    example = Search(Counterexample((TableRows(text, (text,), ((text,),)),), 1, 2))
    canonical = MetricRow(text, True, text, text, table, True, MetricVerdict.CONFORMING, model=text, expression=part)
    rival = replace(canonical, canonical=False, verdict=MetricVerdict.DIVERGENT, found_by=text)
    rival = replace(rival, differences=(difference,), unknowns=(Unknown(text, text),), counterexample=example)
    drifted = DriftRow(table, text, text, DriftState.DRIFTED, NOW.date(), values=text, bars=(Bar(text, 0.1, 0.9),))
    model = ModelHealth(f"urn:li:mlModel:{text}", text, *[Health.FAILING] * 4, problems=(text,), gaps=(text,))
    return subject_of(
        [dataset(text), dataset(echo, text)],
        swept(deadness(text, evidence=text), findings=(replace(finding, narrative=text),)),
        measured(freshness(text, evidence=text, promise=text, attribution=text), freshness(echo, root=text)),
        SchemaResult((SchemaRow(table, text, Change.REMOVED, Severity.CRITICAL, text),), Judgement("schema", NOW), 1),
        DriftResult((drifted,), Judgement("drift", NOW, notices=(text,)), (model,)),
        MetricsResult((canonical, rival), Judgement("metrics", NOW), 3, (Unread(text, text),)),
        gap=text,
        receipts=[Receipt(table, text, text, text, Outcome.FAILED, text)],
        scope=text,
    )


class Report(HTMLParser):
    def __init__(self, files):
        super().__init__()
        self.files, self.html = files, files[PAGE].decode()
        self.elements, self._texts, self._part = [], {}, None
        self.feed(self.html)

    @classmethod
    def of(cls, subject):
        return cls(dict(report_files(subject, report_sections(subject))))

    @classmethod
    def at(cls, page):
        return cls({path.name: path.read_bytes() for path in page.parent.iterdir()})

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag in ("header", "section", "footer"):
            self._part = dict(attributes).get("id", tag)

    def handle_data(self, text):
        self._texts.setdefault(self._part, []).append(text)

    @property
    def sections(self):
        return [attributes["id"] for tag, attributes in self.elements if tag == "section"]

    def text(self, part):
        """Of `header`, or of the section with this id."""
        return " ".join(" ".join(self._texts[part]).split())

    def sheet(self, name):
        return list(csv.DictReader(io.StringIO(self.files[f"{name}.csv"].decode("utf-8-sig"), newline="")))

    def save(self, folder):
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return (folder / PAGE).as_uri()
