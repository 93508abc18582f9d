"""The decisions and snoozes that stand, as text or JSON."""

from dataclasses import asdict
from typing import Any

from custodian_dagster.cli.deciding import looking, source_of
from custodian_dagster.cli.terminal import heading, print_json, say, show_table
from custodian_dagster.detection.snoozes import EVERY_DETECTOR, read_snoozes
from custodian_dagster.detectors.sweep.detector import DETECTOR
from custodian_dagster.detectors.sweep.view import notice_groups, retirement_json
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.retirement import Lessons
from custodian_dagster.model.text import byte_size, counted, moment
from custodian_dagster.model.times import day
from custodian_dagster.model.urns import short_name
from custodian_dagster.render.section import Subject
from custodian_dagster.render.terminal import show_blocks
from custodian_dagster.reporting.headlines import census_headline
from custodian_dagster.retirement.review import Review
from custodian_dagster.settings import Settings


def list_snoozes(settings: Settings, as_json: bool) -> None:
    with looking(settings) as run:
        snoozes, source = [each for each in read_snoozes(run.records) if each.until > run.now], source_of(run)
    if as_json:
        print_json({"snoozes": [asdict(each) for each in snoozes]})
        return
    say(f"{counted(len(snoozes), 'snooze') if snoozes else 'No snooze'} in {source}.")
    rows = [
        [
            short_name(each.urn),
            "all" if each.detector == EVERY_DETECTOR else each.detector,
            moment(each.until),
            each.by,
            each.why,
        ]
        for each in snoozes
    ]
    show_table(["Table", "Findings", "Until", "By", "Why"], rows, limit=None)


def list_decisions(settings: Settings, as_json: bool) -> None:
    with looking(settings) as run:
        review = Review(run)
        estate, scores = review.estate, DETECTOR.run(review.estate, review.run)
        staged = [row for row in scores.tables if row.urn in review.staged]
    kept = [each for each in review.decisions.standing if each.keeps(review.now) and estate.lineage.is_live(each.table)]
    kept.sort(key=lambda decision: (decision.until, decision.table))
    if as_json:
        document: dict[str, Any] = {
            "complete": estate.coverage.complete,
            "staged": [
                {"urn": row.urn, "verdict": row.verdict, "score": row.score, "evidence": row.evidence} for row in staged
            ],
            "kept": [
                {
                    "urn": each.table,
                    "choice": each.choice,
                    "by": each.actor,
                    "at": each.at,
                    "until": each.until,
                    "why": each.why,
                }
                for each in kept
            ],
        }
        print_json(document | retirement_json(scores))
    else:
        say(census_headline(estate))
        heading("Staged", f"{counted(len(staged), 'table')} waiting for `custodian approve` or `custodian reject`.")
        rows = [
            [estate.label(row.urn), row.verdict, f"{row.score:.2f}", byte_size(row.size_bytes), " ".join(row.evidence)]
            for row in staged
        ]
        show_table(["Table", "Verdict now", "Score", "Size", "Evidence"], rows, limit=None)
        show_blocks(notice_groups(scores.retirements, Subject(None, estate).entity), limit=None)
        if kept:
            heading("Kept", f"{counted(len(kept), 'table')}.")
            rows = [
                [estate.label(each.table), each.choice, each.by, day(each.until or each.at), each.why] for each in kept
            ]
            show_table(["Table", "Decision", "By", "Until", "Why"], rows, limit=None)
        _show_lessons(scores.lessons)
    if gaps := estate.coverage.gaps:
        raise CustodianError(f"The census is partial, so this may not be all. {gaps[0].rstrip('.')}.")


def _show_lessons(lessons: Lessons) -> None:
    heading("Decisions", lessons.headline)
    shares = [[f"score {each.label}", each.text] for each in lessons.by_score]
    show_table(["Candidates", "Approved"], shares + [[each.label, each.text] for each in lessons.by_signal], limit=None)
    for suggestion in lessons.suggestions:
        say(suggestion.text)
