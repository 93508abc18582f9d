"""A data team's days: the nightly load, `dbt build`, and Custodian's command, all in this process on a moved clock."""

import gc
import io
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext, redirect_stdout
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import time_machine
import yaml
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner

from tests.support.postgres import USER, postgres_server
from tests.support.site import custodian
from tests.support.slack import FakeSlack, Posted, serve_slack
from tests.support.warehouses import ScratchWarehouse


class Team:
    def __init__(self, folder: Path, warehouse: ScratchWarehouse, slack: FakeSlack, clock, today: date) -> None:
        self.folder, self.warehouse, self.today = folder, warehouse, today
        self._slack, self._clock, self._manifest = slack, clock, None
        self.failed: set[str] = set()
        """The models and tests that failed in the last build."""

    @property
    def yesterday(self) -> date:
        return self.today - timedelta(days=1)

    def set_up(self) -> None:
        """Where the warehouse, the project and Slack are, and then all that `init` proposes, unedited."""
        warehouse = self.warehouse
        if warehouse.engine == "duckdb":
            output = {"path": str(warehouse.file)}
        else:
            output = {"host": "127.0.0.1", "port": postgres_server().port, "user": USER, "password": ""}
            output["dbname"] = warehouse.database
        output |= {"type": warehouse.engine, "schema": warehouse.schema, "threads": 1}
        profile = yaml.safe_load((self.folder / "dbt_project.yml").read_text())["profile"]
        self._save("profiles.yml", {profile: {"target": "prod", "outputs": {"prod": output}}})
        settings = {
            "ignore_environment": True,
            "write": True,
            "warehouses": [{"platform": warehouse.engine, "url": warehouse.url}],
            "dbt": {"manifest": "target/manifest.json"},
            "slack": {"webhook_url": self._slack.webhook()},
        }
        self._save("custodian.yaml", settings)
        self.build()
        if self.failed:
            raise SystemExit(f"The project does not build. See {self.folder / 'logs'}.")
        self.ingest()
        self._at(6)
        self._custodian("init", "--output", "proposed.yaml")
        self._save("custodian.yaml", settings | yaml.safe_load((self.folder / "proposed.yaml").read_text()))
        # dbt and Dagster are loaded for good, and need not be searched for garbage again and again.
        gc.freeze()

    def next_day(self) -> None:
        self.today += timedelta(days=1)
        self._at(2)

    def edit(self, file: str, old: str, new: str) -> None:
        text = (self.folder / file).read_text()
        assert old in text, f"{file} lacks {old}"
        (self.folder / file).write_text(text.replace(old, new))
        self._manifest = None

    def build(self) -> None:
        self._at(3)
        self.failed = {each.node.unique_id for each in self._dbt("build") if each.status in ("error", "fail")}

    def ingest(self) -> None:
        """Through DataHub's own dbt source."""
        self._dbt("docs", "generate", "--target-path", "docs")
        self._custodian("catalog", "load", "docs")

    def run(self, hour: int, only: str = "") -> list[Posted]:
        """What it posted to Slack."""
        self._at(hour)
        before = len(self._slack.posts)
        self._custodian("run", "--json", *(["--only", only] if only else []))
        return self._slack.posts[before:]

    def _at(self, hour: int) -> None:
        self._clock.move_to(datetime.combine(self.today, time(), UTC) + timedelta(hours=hour))

    def _save(self, name: str, content: dict) -> None:
        (self.folder / name).write_text(yaml.safe_dump(content, sort_keys=False))

    def _custodian(self, *arguments: str) -> None:
        if (printed := custodian(*arguments)).status:
            raise SystemExit(f"custodian {arguments[0]} failed on {self.today}:\n{printed.stderr}")

    def _dbt(self, *arguments: str):
        quiet = ("--log-level", "none", "--log-level-file", "error", "--no-send-anonymous-usage-stats")
        with redirect_stdout(io.StringIO()):
            self._manifest = self._manifest or dbtRunner().invoke(["parse", *quiet]).result
            done = dbtRunner(self._manifest).invoke([*arguments, *quiet])
        # dbt would hold the file for as long as its process lives.
        DuckDBConnectionManager.close_all_connections()
        if done.exception:
            raise SystemExit(f"dbt {arguments[0]} failed on {self.today}: {done.exception}")
        return done.result


@contextmanager
def team_in(folder: Path, engine: str, today: date) -> Iterator[Team]:
    """`folder` holds a dbt project."""
    warehouse = ScratchWarehouse(engine, folder)
    with (
        chdir(folder),
        serve_slack() as slack,
        time_machine.travel(datetime.combine(today, time(2), UTC)) as clock,
        # Opening Dagster's SQLite files for every event would be most of a day's cost.
        dg.DagsterInstance.ephemeral() as instance,
        patch("custodian_dagster.defs.instance.open_instance", lambda settings: nullcontext(instance)),
    ):
        yield Team(folder, warehouse, slack, clock, today)
