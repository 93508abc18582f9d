"""What is watched for drift, and the baselines on record."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.drift.model.baselines import TableBaselines
from custodian_dagster.detectors.drift.rules.monitors import Monitor, find_monitors
from custodian_dagster.detectors.freshness.measure.declarations import read_declarations
from custodian_dagster.detectors.freshness.model.verdicts import Declaration
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Record

if TYPE_CHECKING:
    pass

RECORD = "drift_baseline"


def read_monitors(estate: Estate, run: Run) -> tuple[list[Monitor], bool]:
    """The monitors, and whether there can be no others that a gap hides."""
    problems = []

    def declarations() -> Mapping[str, Declaration]:
        declared, problem = read_declarations(estate, run.settings)
        problems.append(problem)
        return declared.tables

    monitors = find_monitors(estate, run.settings.drift, run.settings.drift_options, declarations)
    return monitors, estate.coverage.complete and not any(problems)


def read_baselines(run: Run) -> dict[str, TableBaselines]:
    return run.records.typed(RECORD, TableBaselines)


def baseline_record(owner: str, name: str, baselines: TableBaselines) -> Record:
    return Record(RECORD, owner, msgspec.to_builtins(baselines), f"Custodian record: drift reference of {name}")
