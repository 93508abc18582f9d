"""Small SVG charts. Each carries its own background, so that it reads the same on a light and a dark page."""

import base64
import math
from collections.abc import Sequence
from html import escape

from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.render.blocks import Bar, Chart, Timeline

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 560, 168, 52, 58, 24
_INK, _FAINT, _GRID, _REFERENCE, _CURRENT = "#1f2937", "#6b7280", "#e5e7eb", "#9aa5b5", "#d9480f"
_BAND = "#d7e6f7"


def _escaped(text: str) -> str:
    """XML allows fewer characters than text has."""
    legal = one_line(text).encode(errors="replace").decode().translate({0xFFFE: "?", 0xFFFF: "?"})
    return escape(legal)


def _text(x: float, y: float, text: str, attributes: str = "", fill: str = _INK) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{fill}" {attributes}>{_escaped(text)}</text>'


def _rectangle(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" rx="1.5" fill="{fill}"/>'


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _frame(title: str, description: str, height: int) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="system-ui, sans-serif" font-size="11">',
        f"<title>{_escaped(f'{title}: {description}')}</title>",
        f'<rect x="0.5" y="0.5" width="{_WIDTH - 1}" height="{height - 1}" rx="6" fill="#fff" stroke="{_GRID}"/>',
        _text(14, 22, shorten(title, 62), 'font-size="13" font-weight="600"'),
    ]


def distribution_chart(title: str, bars: Sequence[Bar], reference: str = "reference", current: str = "current") -> str:
    """The share of rows in each range or category, the reference above the judged day."""
    height = _TOP + _ROW * len(bars) + 10
    largest = max((max(bar.reference, bar.current) for bar in bars), default=0)
    scale = (_WIDTH - _LEFT - _RIGHT) / (math.ceil(largest * 10) / 10 or 1)
    reference = shorten(reference, 44)
    second = 44 + 6.6 * len(reference)
    parts = [
        *_frame(title, f"{reference} against {current}", height),
        _rectangle(14, 33, 10, 10, _REFERENCE) + _text(29, 42, reference, fill=_FAINT),
        _rectangle(second, 33, 10, 10, _CURRENT) + _text(second + 15, 42, shorten(current, 28), fill=_FAINT),
        _rectangle(_LEFT - 1, _TOP - 2, 1, _ROW * len(bars), _GRID),
    ]
    for row, bar in enumerate(bars):
        top = _TOP + row * _ROW
        parts.append(_text(_LEFT - 8, top + 14, shorten(bar.label, 23), 'text-anchor="end"'))
        for y, share, fill, ink in (
            (top, bar.reference, _REFERENCE, _FAINT),
            (top + 10, bar.current, _CURRENT, _CURRENT),
        ):
            parts.append(_rectangle(_LEFT, y, share * scale, 9, fill))
            parts.append(_text(_LEFT + share * scale + 4, y + 8, _percent(share), 'font-size="9"', ink))
    return "".join(parts) + "</svg>"


def timeline_chart(chart: Timeline) -> str:
    """A point for each day on the band that was expected of it. Those outside it, or marked, stand out."""
    readings, left, height, bottom = chart.readings, 70, 220, 194
    largest = max([1, *(each.value for each in readings)])
    # One very wide band must not flatten the days.
    top = min(2 * largest, max([1.1 * largest, *(each.band[1] or 0 for each in readings if each.band)]))
    step = (_WIDTH - left - 16) / ((readings[-1].day - readings[0].day).days + 1)

    def y(value: float) -> float:
        return bottom - (bottom - _TOP) * min(value, top) / top

    parts = [
        *_frame(chart.title, f"{chart.unit} against the expected band", height),
        _rectangle(14, 33, 10, 10, _BAND) + _text(29, 42, "expected", fill=_FAINT),
        _rectangle(92, 37, 10, 2, _INK) + _text(107, 42, chart.unit, fill=_FAINT),
        _text(left, bottom + 16, str(readings[0].day), fill=_FAINT),
        _text(_WIDTH - 16, bottom + 16, str(readings[-1].day), 'text-anchor="end"', _FAINT),
    ]
    points, dots = [], []
    for day, value, band, is_marked in readings:
        x = left + step * (day - readings[0].day).days
        low, high = (band[0], top if band[1] is None else band[1]) if band else (0, 0)
        if band:
            parts.append(_rectangle(x, y(high), step + 0.5, round(y(low) - y(high), 1), _BAND))
        points.append(f"{x + step / 2:.1f},{y(value):.1f}")
        if is_marked or (band and not low <= value <= high):
            dots.append(f'<circle cx="{x + step / 2:.1f}" cy="{y(value):.1f}" r="3.5" fill="{_CURRENT}"/>')
    for value in dict.fromkeys((0, largest // 2, largest)):
        parts.append(_rectangle(left, y(value), _WIDTH - left - 16, 1, _GRID))
        parts.append(_text(left - 6, y(value) + 4, f"{value:,}", 'text-anchor="end" font-size="10"', _FAINT))
    line = f'<polyline points="{" ".join(points)}" fill="none" stroke="{_INK}" stroke-width="1.3"/>'
    return "".join([*parts, line, *dots]) + "</svg>"


def data_uri(svg: str) -> str:
    """For the `src` of an image, or for Markdown."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def chart_uri(chart: Chart | Timeline) -> str:
    if isinstance(chart, Timeline):
        return data_uri(timeline_chart(chart))
    return data_uri(distribution_chart(chart.title, chart.bars, chart.reference, chart.current))
