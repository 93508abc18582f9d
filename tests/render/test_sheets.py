import csv
import io

import pytest

from custodian_dagster.render.section import Sheet
from custodian_dagster.render.sheets import csv_bytes
from tests.support.report import HOSTILE, Report, everywhere


def read_back(*cells):
    content = csv_bytes(Sheet(["header"], [cells]))
    assert content.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))[1]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "\n=1", "  =1", "\uff1d1"])
def test_a_formula_becomes_text(text):
    assert read_back(text) == [f"'{text}"]


def test_other_values_come_back_as_they_were():
    assert read_back('a,"b"\nc;=1', "注文", -0.5, 0, None) == ['a,"b"\nc;=1', "注文", "-0.5", "0", ""]


def test_no_file_of_a_report_holds_a_formula():
    report = Report.of(everywhere(HOSTILE))
    names = [name.removesuffix(".csv") for name in report.files if name.endswith(".csv")]
    assert len(names) == 8
    for name in names:
        cells = [cell for row in report.sheet(name) for cell in row.values()]
        assert any(cell.startswith("'=1+1") for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)
