"""Keeping the size of the last good census in the catalogue, so that lost local state hides no collapse."""

from custodian_dagster.model.census_size import KEY, RECORD, GoodCensus, Sizes
from custodian_dagster.model.findings import Record
from custodian_dagster.model.times import is_ahead
from custodian_dagster.writeback.draft import Draft
from custodian_dagster.writeback.pages import plan_records

# Tables come and go each day, and that alone is worth no write.
_TOLERANCE = 0.1


def plan_census_record(draft: Draft) -> None:
    if (good := draft.findings.good_census) is None:
        return
    recorded = draft.records.typed(RECORD, GoodCensus).get(KEY)
    if recorded and recorded.observed_at > good.observed_at and not is_ahead(recorded.observed_at, draft.now):
        return
    if _differ(recorded.sizes if recorded else {}, good.sizes):
        plan_records(draft, [census_record(good)])


def census_record(good: GoodCensus) -> Record:
    data = {name: getattr(good, name) for name in ("observed_at", "sizes", "accepted")}
    return Record(RECORD, KEY, data, "Custodian record: the size of the last good census")


def _differ(before: Sizes, now: Sizes) -> bool:
    old, new = (
        {(measure, platform): count for measure, counts in sizes.items() for platform, count in counts.items()}
        for sizes in (before, now)
    )
    return old.keys() != new.keys() or any(abs(new[key] - count) > _TOLERANCE * count for key, count in old.items())
