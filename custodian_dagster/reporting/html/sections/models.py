"""The health of what each ML model reads."""

from collections import Counter
from functools import partial

from custodian_dagster.detectors.drift.model.verdicts import DriftResult, Health, ModelHealth
from custodian_dagster.reporting.drift_headlines import models_headline
from custodian_dagster.reporting.html.parts import Cell, Section, Sheet, Tone, badge, figure, shares, table
from custodian_dagster.reporting.html.subject import Subject

_MOST_LINES = 10
_TONES = {Health.FAILING: Tone.CRITICAL, Health.UNKNOWN: Tone.UNKNOWN, Health.HEALTHY: Tone.GOOD}


def section(subject: Subject, result: DriftResult) -> Section:
    counts = Counter(model.state for model in result.models)
    rows = (
        (it.name, it.state, it.freshness, it.schema, it.drift, "\n".join(it.problems), "\n".join(it.gaps), it.urn)
        for it in result.models
    )
    return Section(
        "models",
        "Models",
        models_headline(result),
        figure(
            counts[Health.FAILING],
            counts[Health.HEALTHY],
            "failing",
            Tone.CRITICAL,
            unknown=counts[Health.UNKNOWN],
            idle="unknown",
        ),
        shares(counts, _TONES),
        {"models": table(["Model", "Freshness", "Schema", "Drift", "Why"], result.models, partial(_cells, subject))},
        Sheet(("name", "state", "freshness", "schema", "drift", "problems", "gaps", "urn"), rows),
    )


def _cells(subject: Subject, model: ModelHealth) -> list[Cell | str]:
    gaps = "\n".join(f"Not judged: {gap}" for gap in model.gaps[:_MOST_LINES])
    if len(model.gaps) > _MOST_LINES:
        gaps += f"\nAnd {len(model.gaps) - _MOST_LINES:,} more."
    return [
        Cell(model.name, url=subject.url(model.urn), kind="name"),
        *(badge(state, _TONES[state]) for state in (model.freshness, model.schema, model.drift)),
        Cell("\n".join(model.problems[:_MOST_LINES]), gaps),
    ]
