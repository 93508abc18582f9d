from xml.etree import ElementTree

import pytest

from custodian_dagster.detectors.drift.model.verdicts import Bar
from custodian_dagster.render.charts import distribution_chart

SVG = "{http://www.w3.org/2000/svg}"


def test_bars_are_drawn_to_scale():
    chart = ElementTree.fromstring(distribution_chart("x", [Bar("a", 0.8, 0.2), Bar("b", 0.2, 0.8)]))
    widths = [float(rect.get("width")) for rect in chart.iter(f"{SVG}rect") if rect.get("height") == "9"]
    assert [width / widths[1] for width in widths] == pytest.approx([4, 1, 1, 4])


def test_labels_stay_text():
    chart = ElementTree.fromstring(distribution_chart('<b>"&\x00', [Bar("</text><script>\uffff", 1, 0)]))
    texts = [text.text for text in chart.iter(f"{SVG}text")]
    assert texts[0] == '<b>"&\ufffd'
    assert "</text><script>?" in texts
    assert {element.tag.removeprefix(SVG) for element in chart.iter()} == {"svg", "title", "rect", "text"}
