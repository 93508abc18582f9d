"""DataHub's showcase catalogue and the outputs of its connectors."""

import json
import os
from pathlib import Path

import pytest

from custodian_dagster.catalog_files import load_paths
from custodian_dagster.detectors.sweep.detector import detect_sweep

DATA = Path(os.environ.get("CUSTODIAN_TEST_DATA", "absent")).absolute()
EXPECTED = json.loads((DATA / "exports_expected.json").read_text()) if DATA.exists() else {}

pytestmark = [pytest.mark.outside_data, pytest.mark.skipif(not DATA.exists(), reason="CUSTODIAN_TEST_DATA is not set")]


def test_the_showcase_has_no_candidate(any_site):
    load_paths(any_site.catalog, [DATA / "showcase-ecommerce"])
    printed = any_site.cli("sweep", "--as-of", "2026-02-01", "--write", "--json")
    assert printed.status == 0
    assert printed.json["coverage"]["entities"]["dataset"] == {"declared": 67, "read": 67}
    unconsumed = [row for row in printed.json["deadness"] if row["verdict"] != "IN_USE"]
    assert sorted(
        (row["urn"].rpartition(".")[2], row["verdict"], row["score"], row["reasons"][0]) for row in unconsumed
    ) == [
        ("order_details_replica,PROD)", "SPARED", 0.80, "retention"),
        *[("order_history,PROD)", "SPARED", 0.65, "retention")] * 2,
    ]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_connectors_output(site, name):
    load_paths(site.catalog, [DATA / "exports" / name])
    scores, _ = site.detect(detect_sweep)
    assert len(scores.rows) == EXPECTED[name]["datasets"]
    assert set(EXPECTED[name]["in_use_at_least"]) <= {row.urn for row in scores.rows if row.verdict == "IN_USE"}
    assert site.detect(detect_sweep)[1].rows == ()
