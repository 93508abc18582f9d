"""Real detectors, the folding, the write path and the alert ledger in a row, without Dagster. And dbt's files."""

import json
from dataclasses import replace
from datetime import timedelta

from custodian_dagster.alerts.ledger import Ledger
from custodian_dagster.alerts.outcome import CheckOutcome, RunOutcome
from custodian_dagster.alerts.transitions import note_run
from custodian_dagster.detection.causes.folding import fold_run
from custodian_dagster.detection.collect import collect_findings
from custodian_dagster.detection.snoozes import with_snoozes
from custodian_dagster.detectors.registry import all_detectors, ownership
from custodian_dagster.writeback.apply import preview, write_findings
from custodian_dagster.writeback.plan import plan_writes
from tests.support.aspects import NOW


class Watch:
    """Each run is a minute after the last, and gives its alerts' headlines."""

    def __init__(self, site):
        self.site, self.ledger, self.time, self.results = site, Ledger(), NOW, {}

    def wait(self, **length):
        self.time += timedelta(**length)

    def run(self, *names, write=True, silent=False, **options):
        self.wait(minutes=1)
        with self.site.open_run(self.time, write=write, **options) as run:
            estate, judgements, checks = run.census_to_judge(), [], []
            for name in names:
                detector = all_detectors()[name]
                result = detector.run(estate, run)
                judgements.append(replace(with_snoozes(result.judgement, estate, run), started_at=run.now))
                self.results[name] = result = replace(result, judgement=judgements[-1])
                failed = tuple(each.text for each in detector.check.failures(result, estate))
                checks.append(
                    CheckOutcome(detector.check.name, detector.asset, not failed, failures=failed, detector=name)
                )
            self.findings = collect_findings(fold_run(judgements, estate, run), estate, run.now, ownership())
            plan = plan_writes(self.findings, run.catalog, run.state, run.settings.daily_limits, run.now)
            self.receipts = (
                write_findings(self.findings, run.catalog, run.state, run.settings, plan) if write else preview(plan)
            )
        assert not self.receipts.having("failed")
        self.ledger.outbox = []
        if not silent:
            outcome = RunOutcome(
                "run", "daily", run.now, self.findings, self.receipts.incidents, tuple(checks), census=lambda: estate
            )
            note_run(self.ledger, replace(outcome, scoped=bool(run.scope)), run.settings.slack)
        return [alert.headline for alert in self.ledger.outbox]

    @property
    def facts(self):
        [alert] = self.ledger.outbox
        return dict(alert.facts)

    @property
    def open_incidents(self):
        return sorted(each["title"] for each in self.site.incidents().values() if each["status"]["state"] == "ACTIVE")


class DbtFiles:
    """A manifest in `target`, and the results of one invocation after another."""

    def __init__(self, watch, schema="main", **models):
        """`models` gives the parents of each."""
        self._watch, self._schema, self.nodes, self._runs = watch, schema, {}, 0
        self.folder = watch.site.folder / "target"
        self.folder.mkdir(exist_ok=True)
        for name, parents in models.items():
            self.add(f"model.shop.{name}", parents, original_file_path=f"models/{name}.sql")

    def add(self, key, parents, **fields):
        about = {"name": key.split(".")[2], "schema": self._schema, **fields}
        self.nodes[key] = {**about, "depends_on": {"nodes": [f"model.shop.{name}" for name in parents]}}
        self.save()

    def add_test(self, kind, model, column, *others):
        about = {"attached_node": f"model.shop.{model}", "column_name": column, "test_metadata": {"name": kind}}
        self.add(f"test.shop.{kind}_{model}.1f", [*others, model], **about)

    def save(self):
        (self.folder / "manifest.json").write_text(
            json.dumps({"metadata": {"adapter_type": "duckdb"}, "nodes": self.nodes})
        )

    def ran(self, which="build", **statuses):
        """By name, a status or the fields of its result."""
        self._watch.wait(minutes=1)
        self._runs += 1
        keys = {node["name"]: key for key, node in self.nodes.items()}
        results = [
            {"unique_id": keys[name], **({"status": given} if isinstance(given, str) else given)}
            for name, given in statuses.items()
        ]
        about = {"generated_at": self._watch.time.isoformat(), "invocation_id": f"run-{self._runs}"}
        content = {"metadata": about, "args": {"which": which}, "results": results}
        (self.folder / "run_results.json").write_text(json.dumps(content))


def error(message):
    return {"status": "error", "message": message}


def failed_on(rows, status="fail"):
    return {"status": status, "failures": rows, "message": f"Got {rows} results, configured to fail if != 0"}
