"""Starting and ending a snooze."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from custodian_dagster.catalog.protocol import Catalog
from custodian_dagster.detection.looking_up import look_up
from custodian_dagster.detection.recent_decisions import note_decision
from custodian_dagster.detection.run import Run
from custodian_dagster.detection.snoozes import EVERY_DETECTOR, Snooze, read_snoozes, snooze_record
from custodian_dagster.detectors.registry import DETECTORS
from custodian_dagster.model.errors import Refused, UsageError
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Record
from custodian_dagster.model.retirement import user_name
from custodian_dagster.model.text import moment
from custodian_dagster.retirement.echoes import alerting_roots
from custodian_dagster.retirement.people import actor_urn, reason_text
from custodian_dagster.retirement.rejection import end_of
from custodian_dagster.retirement.review import ONLY_LOCAL, Decided, Review, Writer, deciding, has_failed
from custodian_dagster.writeback.pages import plan_records


def snooze(
    run: Run,
    catalog: Catalog,
    names: Sequence[str],
    by: str,
    why: str,
    *,
    until: str = "",
    length: str = "",
    only: Sequence[str] = (),
) -> Decided:
    person, why = user_name(actor_urn(by)), reason_text(why, required=True)
    detectors = _detectors(only) or [EVERY_DETECTOR]
    if not until and not length:
        raise UsageError("A snooze needs an end. Give a date with --until, or a length of time with --for, such as 7d.")
    with deciding(run, catalog, (), lambda run: look_up(run, names)) as (review, writer):
        end, estate = end_of(until, length, review.now, timedelta(), is_long=False), review.estate
        urns = dict.fromkeys(estate.lineage.primary(estate.resolve(name).urn) for name in names)
        if is_echo := any(alerting_roots(review.run, estate, urns, detectors if only else (), ()).values()):
            estate = look_up(review.run, names, with_others=True)
        records = [snooze_record(estate, urn, detector, end, person, why) for urn in urns for detector in detectors]
        which = f"The {' and '.join(detectors)} findings" if only else "All findings"
        snoozes = [each for each in read_snoozes(review.run.records) if each.until > review.now]
        snoozes += (Snooze(detector, urn, end, person, why) for urn in urns for detector in detectors)
        roots = alerting_roots(review.run, estate, urns, detectors if only else (), snoozes) if is_echo else {}
        return _write(review, writer, records, [_told(estate, urn, which, end, roots.get(urn, [])) for urn in urns])


def _told(estate: Estate, urn: str, which: str, end: datetime, roots: Sequence[str]) -> str:
    if not roots:
        return f"{which} on {estate.label(urn)} are quiet until {moment(end)}."
    return (
        f"{estate.label(urn)} is an echo of {' and '.join(map(estate.name, roots))}, where the alert goes on. "
        f"To stop that, snooze {' '.join(map(estate.argument, roots))}. "
        f"This snooze, until {moment(end)}, covers only faults that begin on {estate.name(urn)}."
    )


def end_snooze(run: Run, catalog: Catalog, names: Sequence[str], *, only: Sequence[str] = ()) -> Decided:
    detectors = _detectors(only)
    with deciding(run, catalog, (), lambda run: look_up(run, names)) as (review, writer):
        estate, snoozes = review.estate, read_snoozes(review.run.records)
        records, lines = [], []
        for name in names:
            # By its urn, the snooze of a table that has since been deleted can be ended too.
            urn = name if any(each.urn == name for each in snoozes) else estate.resolve(name).urn
            theirs = [each for each in snoozes if each.urn in estate.lineage.siblings(urn)]
            ending = [each for each in theirs if not detectors or each.detector in detectors]
            if not ending:
                others = " Leave out --only to end the snoozes that it has." if theirs else ""
                raise Refused(f"{estate.label(urn)} has no such snooze, so nothing was changed.{others}")
            records += [snooze_record(estate, each.urn, each.detector, None, "", "") for each in ending]
            rest = (
                " Its other snoozes stand."
                if any(each.until > review.now for each in theirs if each not in ending)
                else ""
            )
            lines.append(f"The snooze on {estate.label(urn)} is ended.{rest}")
        return _write(review, writer, list({record.key: record for record in records}.values()), lines)


def _detectors(only: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in only))
    if unknown := [name for name in names if name not in DETECTORS]:
        raise UsageError(f"There is no detector {unknown[0]!r}. Choose from {', '.join(DETECTORS)}.")
    return names


def _write(review: Review, writer: Writer, records: Sequence[Record], lines: Sequence[str]) -> Decided:
    if not records:
        raise UsageError("No table is named. Give its urn, or its name as DataHub shows it.")
    draft = replace(review.draft(()), detector="")
    plan_records(draft, records)
    if not draft.records.in_catalog:
        draft.notices.append(ONLY_LOCAL)
    if has_failed(writer.apply(draft)):
        return Decided((), writer.receipts, "The snooze is not changed as asked. Give the command again.")
    _note(review, records)
    return Decided(tuple(lines), writer.receipts)


def _note(review: Review, records: Sequence[Record]) -> None:
    for record in records:
        detector, _, urn = record.key.partition(" ")
        until = datetime.fromisoformat(record.data["until"]) if record.data else None
        detectors = DETECTORS if detector == EVERY_DETECTOR else [detector]
        note_decision(review.run.state, review.estate.lineage.siblings(urn), detectors, is_snooze=True, until=until)
