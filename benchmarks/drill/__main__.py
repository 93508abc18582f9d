"""The drill, on DuckDB and PostgreSQL. Each message is printed to stderr as Slack got it.

A day is a load at 02:00, `dbt build` at 03:00 and `custodian run` at 06:00. When what fails in dbt changes, the
detectors that the failure sensor wakes run first, at 04:00. Broken days have an hourly freshness run too.
Slack is the tests' stand-in, Dagster's instance is in memory, and the catalogue is the embedded one, filled by
DataHub's dbt source.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.drill import bakery
from benchmarks.drill.scoring import healthy_days, play
from benchmarks.drill.team import team_in
from benchmarks.table import Figure, render
from custodian_dagster.model.text import counted
from tests.support.postgres import find_binaries

HEALTHY_DAYS = 30


def drill(engine: str) -> list[Figure]:
    with TemporaryDirectory() as name:
        folder = shutil.copytree(Path(__file__).with_name("project"), Path(name, "bakery"))
        with team_in(folder, engine, bakery.FIRST_DAY) as team:
            bakery.open_for_business(team)
            team.set_up()
            false_alarms = len(healthy_days(team, bakery.load, HEALTHY_DAYS))
            scores = [play(team, breakage, bakery.load) for breakage in bakery.BREAKAGES]
    right = sum(score.is_right for score in scores)
    wrong = "; ".join(score.breakage.name for score in scores if not score.is_right)
    sent = (sum(len(score.alerts) for score in scores), sum(len(score.afterwards) for score in scores))
    return [
        Figure(
            f"Drill on {engine}: {HEALTHY_DAYS} healthy days after `init`",
            counted(false_alarms, "alert"),
            "",
            "silent" if not false_alarms else "not silent",
            "none",
            not false_alarms,
        ),
        Figure(
            f"Drill on {engine}: breakages told once, on their table, with their cause, and then resolved once",
            f"{counted(sent[0], 'alert')}, {sent[1]} after the repairs",
            f"{sum(len(each.alerts) for each in bakery.BREAKAGES)} faults",
            f"{right} of {len(scores)}" + (f"; not: {wrong}" if wrong else ""),
            "all",
            right == len(scores),
        ),
    ]


def figures(engines: list[str]) -> list[Figure]:
    skipped = Figure("Drill on postgres", "", "", "not run: PostgreSQL is not installed")
    return [each for name in engines for each in (drill(name) if name == "duckdb" or find_binaries() else [skipped])]


if __name__ == "__main__":
    print(render(figures(sys.argv[1:] or ["duckdb", "postgres"])))
