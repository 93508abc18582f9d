"""A clock that is behind must not make a warehouse's counters look quiet for longer than they were."""

from datetime import timedelta

from custodian_dagster.detectors.sweep.rules.use import compare_counters
from custodian_dagster.model.warehouse_statistics import Count, Counters, OwnReads
from tests.support.aspects import NOW


def test_no_quiet_time_is_counted_from_a_reading_that_went_back_in_time():
    counters, reading = Counters("server", "", {"public.t": Count("1", 5, 5)}), None
    for days in (0, -365, 1, 2):
        reading = compare_counters(reading, counters, OwnReads(), NOW + timedelta(days=days))
    assert reading.tables["public.t"].use.quiet == (NOW + timedelta(days=1), NOW + timedelta(days=2))
