import re
import subprocess
import sys
from pathlib import Path

from upath import UPath

from tests.support.aspects import table, urn, used_pair
from tests.support.report import Report


def test_the_demos_report_shows_each_detectors_evidence(built_demo):
    report = Report.at(Path(built_demo.json["report"]))
    assert f"{len(built_demo.json['findings'])} findings need a person" in report.text("header")
    assert "did not run" not in report.text("header")
    assert "shop.main.orders_backup_old duckdb candidate 1.00 262.1 kB" in report.text("sweep")
    assert (
        re.search(r"datasets are (\d+) tables", report.text("coverage"))[1]
        == re.search(r"among (\d+) tables", report.text("sweep"))[1]
    )
    assert "Legal hold" in report.text("sweep")
    assert "shop.main.raw_shipments with 3 echoes Promise at most 24 h old Measured newest row" in report.text(
        "freshness"
    )
    assert "years_employed breaking" in report.text("schema")
    assert any("sentiment" in attributes["alt"] for tag, attributes in report.elements if tag == "img")
    assert "credit_risk failing" in report.text("models")
    assert "status IN ('completed', 'refunded')" in report.text("metrics")
    assert "Counterexample. On these" in report.text("metrics")
    assert [row["outcome"] for row in report.sheet("writes")] == ["verified"] * built_demo.json["writes"]["verified"]
    assert {row["urn"] for row in report.sheet("sweep")} == {row["urn"] for row in built_demo.json["deadness"]}


def test_each_run_has_its_own_report_in_object_storage_with_only_its_own_detectors(site):
    site.add(used_pair(), table("shop.old", modified=400))
    site.configure(storage=f"memory://{site.folder.name}")
    first, second = (site.cli("run", "--only", name, "--json").json["report"] for name in ("sweep", "freshness"))
    assert first.startswith(f"memory://{site.folder.name}/reports/")
    assert "dry run" in Report.at(UPath(first)).text("header")
    assert "shop.old" in Report.at(UPath(first)).text("sweep")
    assert Report.at(UPath(second)).sections == ["findings", "coverage", "freshness", "writes"]


def test_a_partial_census_still_gets_a_report_that_says_so(remote_site):
    remote_site.add(used_pair())
    remote_site.gms.faults.forbidden_urns = {urn("shop.source")}
    done = remote_site.cli("sweep", "--json")
    report = Report.at(Path(done.json["report"]))
    assert done.status == 1
    assert "No all-clear: the census is partial" in report.text("header")
    assert all(b"t0ken-of-the-tests" not in content for content in report.files.values())


def test_the_report_loads_no_heavy_library():
    heavy = "dagster", "datahub", "duckdb", "litellm", "pandas", "scipy", "sqlalchemy", "sqlglot"
    code = f"import sys, custodian_dagster.reporting.html.folders; print(sorted(sys.modules.keys() & {heavy}))"
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True).stdout == "[]\n"
