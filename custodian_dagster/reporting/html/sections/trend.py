"""Whether things are getting better, week by week."""

from collections.abc import Callable, Sequence
from statistics import median

from custodian_dagster.model.text import byte_size, counted
from custodian_dagster.render.blocks import Column, Columns, Group, Place, only
from custodian_dagster.render.section import Section, sheet
from custodian_dagster.render.tables import Cell, number, table
from custodian_dagster.reporting.trend import Week

_FEWEST_TO_DRAW = 3
_HEADER = ("Week of", "Days stored", "Open causes", "New", "Recovered", "Time to recovery", "Retired")
_FIELDS = ("week", "days", "open_causes", "new_causes", "recovered", "median_days_to_recovery", "bytes_retired")
_MEANING = "A cause is a warning or worse that no other explains. Times are medians."


def section(weeks: Sequence[Week]) -> Section:
    charts = [
        _chart("Open causes", weeks, lambda week: _count(week, week.open_causes)),
        _chart("Time to recovery", weeks, _recovery),
        _chart("Storage retired", weeks, _retired),
    ]
    is_drawn = len(weeks) >= _FEWEST_TO_DRAW
    listed = Group("By week", _MEANING, [table(_HEADER, weeks[::-1], _cells)], open=not is_drawn)
    rows = sheet(
        _FIELDS,
        weeks,
        week=lambda week: week.start,
        open_causes=lambda week: _count(week, week.open_causes).order,
        new_causes=lambda week: _count(week, week.new_causes).order,
        recovered=lambda week: _count(week, len(week.recoveries)).order,
        median_days_to_recovery=lambda week: _recovery(week).order,
        bytes_retired=lambda week: _retired(week).order,
    )
    return Section(
        "trend", "Trend", _headline(weeks), blocks=[only(Place.REPORT, *charts * is_drawn), listed], sheet=rows
    )


def _headline(weeks: Sequence[Week]) -> str:
    known = [each for each in weeks if each.days]
    if not known:
        return "No result of these weeks is stored."
    *earlier, last = known
    against = f", against {earlier[-1].open_causes:,} in the week of {earlier[-1].start}" if earlier else ""
    took = [days for each in weeks for days in each.recoveries]
    recovered = f"{len(took):,} recovered, in a median of {_days(median(took))}" if took else "none has recovered"
    return f"{counted(last.open_causes, 'open cause')}{against}. Since the week of {known[0].start}, {recovered}."


def _days(days: float) -> str:
    return f"{days:g} {'day' if days == 1 else 'days'}"


def _chart(title: str, weeks: Sequence[Week], cell: Callable[[Week], Cell]) -> Columns:
    return Columns(title, [Column(str(each.start), cell(each).order, cell(each).text) for each in weeks])


def _count(week: Week, count: int) -> Cell:
    return number(count if week.days else None)


def _recovery(week: Week) -> Cell:
    return number(median(week.recoveries), _days(median(week.recoveries))) if week.recoveries else number(None)


def _retired(week: Week) -> Cell:
    if (retired := week.retired) is None:
        return number(None)
    tables = counted(retired.tables, "table") if retired.tables >= 0 else f"{-retired.tables:,} restored"
    if retired.unsized and not retired.size_bytes:
        return number(None, "unknown", tables)
    size = byte_size(retired.size_bytes) + " or more" * (retired.unsized > 0)
    return number(retired.size_bytes, size, tables) if any(retired) else number(0, "nothing")


def _cells(week: Week) -> list[Cell | str]:
    counts = (_count(week, each) for each in (week.open_causes, week.new_causes, len(week.recoveries)))
    return [Cell(str(week.start), kind="brief"), number(week.days), *counts, _recovery(week), _retired(week)]
