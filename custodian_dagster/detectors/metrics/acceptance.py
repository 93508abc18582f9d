"""Taking a difference between two definitions of a metric as intended, until either changes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.metrics.audit import ACCEPTANCE, Audit, acceptance_key
from custodian_dagster.detectors.metrics.findings import NAME
from custodian_dagster.detectors.metrics.model import METRIC_NONCONFORMING
from custodian_dagster.metrics.discovery.members import Member, Metric
from custodian_dagster.metrics.engine import Verdict
from custodian_dagster.metrics.sources.recipes import Recipe
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Judgement, Record
from custodian_dagster.model.text import markdown_text, moment, one_line, some_of


@dataclass(frozen=True)
class AcceptedMetric:
    judgement: Judgement
    """The records to keep, and the removal of `metric_nonconforming` where nothing else earns it."""
    sentences: tuple[str, ...]
    keep: Mapping[str, object] = field(default_factory=dict)
    settled: frozenset[str] = frozenset()


def accept_metric(estate: Estate, run: Run, table: str, metric: str, *, by: str, why: str = "") -> AcceptedMetric:
    """`table` names a model, view or query, which need not be in the catalogue."""
    by, why = one_line(by), one_line(why)
    if not by:
        raise UsageError("Say who accepts the difference, with --by NAME.")
    audit = Audit(estate, run)
    signature, name = f"{by} ({why})" if why else by, metric.strip().casefold()
    for recipe in audit.found.by_period:
        if recipe.name.casefold() == name and (table == recipe.label or audit.library.find(table).name == recipe.host):
            if not audit.change_of(recipe):
                raise Refused(f"The definition of {recipe.name} is the agreed one, so there is nothing to accept.")
            return _accept_definition(audit, estate, run, recipe, signature)
    asset = audit.library.find(table)
    for each in audit.found.metrics:
        canonical = audit.library.assets[each.canonical.model]
        is_meant = each.name.casefold() == name and asset.name in (canonical.name, canonical.host)
        if is_meant and audit.change_of(each):
            return _accept_definition(audit, estate, run, each, signature)
    found, members = _divergent_members(audit, asset.name, metric)
    records, sentences = [], []
    for rival in dict.fromkeys(member.copy_of or member.ref for member in members):
        data = {"by": by, "why": why, "at": moment(run.now), "fingerprints": audit.fingerprints(found.canonical, rival)}
        sentences.append(f"{rival} may differ from {found.canonical} until either definition changes.")
        records.append(
            Record(
                ACCEPTANCE,
                acceptance_key(found.canonical, rival),
                data,
                f"Custodian: an accepted difference in {found.name}",
                markdown_text(f"{sentences[-1]} Accepted by {by}{f': {why}' if why else '.'}"),
                audit.library.assets[rival.model].urns,
            )
        )
    rejudged = audit.result({record.key: record.data or {} for record in records}, with_proof=False)
    keys = {record.key for record in records}
    accepted = {
        urn
        for member in found.members
        if acceptance_key(found.canonical, member.copy_of or member.ref) in keys
        for urn in audit.library.assets[member.ref.model].urns
    }
    tagged = {urn for urn in accepted if METRIC_NONCONFORMING in estate.entities[urn].tags}
    marks = tuple(mark for mark in rejudged.judgement.marks if mark.urn in tagged)
    judged = frozenset(mark.urn for mark in marks)
    judgement = Judgement(NAME, run.now, judged, marks=marks, records=tuple(records))
    return AcceptedMetric(judgement, tuple(sentences), settled=_settled(estate, accepted, rejudged.judgement))


def _settled(estate: Estate, urns: Iterable[str], rejudged: Judgement) -> frozenset[str]:
    """A table may still differ in another metric."""
    left = {finding.urn for finding in rejudged.findings}
    return frozenset(urn for urn in urns if left.isdisjoint(estate.lineage.siblings(urn)))


def _accept_definition(
    audit: Audit, estate: Estate, run: Run, metric: Metric | Recipe, signature: str
) -> AcceptedMetric:
    """The new definition becomes the agreed one, and its term loses the warning."""
    audit.definitions.accept(metric, signature)
    record, keep = audit.definitions.records[metric.name.casefold()], audit.definitions.keep
    rejudged = audit.result(with_proof=False).judgement
    terms = tuple(term for term in rejudged.terms if term.key == metric.name.casefold())
    marks = tuple(mark for mark in rejudged.marks for term in terms if mark.urn == term.urn)
    judged = frozenset(mark.urn for mark in marks)
    judgement = Judgement(NAME, run.now, judged, marks=marks, terms=terms, records=(record,))
    place, host = (
        (metric.label, metric.host) if isinstance(metric, Recipe) else (str(metric.canonical), metric.canonical.model)
    )
    settled = judged | _settled(estate, audit.library.assets[host].urns, rejudged)
    return AcceptedMetric(judgement, (f"{place} as it is now defines {metric.name}.",), keep, settled)


def _divergent_members(audit: Audit, model: str, name: str) -> tuple[Metric, list[Member]]:
    own = [metric for metric in audit.found.metrics if any(member.ref.model == model for member in metric.members)]
    metric = next((metric for metric in own if metric.name.casefold() == name.strip().casefold()), None)
    if metric is None:
        hint = f"It has: {some_of([metric.name for metric in own], 10)}." if own else "It has no metric with a rival."
        raise Refused(f"{model} does not compute a metric named {name!r}. {hint}")
    members = [member for member in metric.members if member.ref.model == model]
    if divergent := [member for member in members if member.comparison.verdict is Verdict.DIVERGENT]:
        return metric, divergent
    for member in members:
        if member.comparison.verdict is Verdict.UNKNOWN:
            raise Refused(
                f"{member.ref} is UNKNOWN, so there is no difference to accept. {member.comparison.settled_by}"
            )
    state = "is the canonical" if members[0].ref == metric.canonical else "conforms to the canonical"
    raise Refused(f"{members[0].ref} {state} definition of {metric.name}, so there is no difference to accept.")
