"""What dbt's `run_results.json` says of each model and test, as dbt Core and dbt Fusion write it."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from custodian_dagster.model.damage import Harm
from custodian_dagster.model.run_reports import RunKind, RunReport, RunState, TableName
from custodian_dagster.model.text import shorten, some_of

Json = Mapping[str, Any]

RUN_RESULTS = "run_results.json"
SOURCE = "dbt"
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError)
# Others, such as `compile` and `docs generate`, report each model as a success without building it.
_BUILDING_COMMANDS = ("build", "run", "test", "seed", "snapshot", "retry")
_KINDS = {
    **dict.fromkeys(("model", "seed", "snapshot"), RunKind.MODEL),
    **dict.fromkeys(("test", "unit_test"), RunKind.TEST),
    **dict.fromkeys(("operation", "function"), RunKind.JOB),
}
_STATES = {
    **dict.fromkeys(("success", "succeeded", "pass", "passed", "warn", "reused", "no op"), RunState.SUCCEEDED),
    **dict.fromkeys(("error", "fail", "failed", "runtime error", "partial success"), RunState.FAILED),
    "skipped": RunState.SKIPPED,
}
_HARMS = {
    "unique": (Harm.MORE_ROWS,),
    "relationships": (Harm.FEWER_ROWS,),
    "recen": (Harm.LATE,),
    "fresh": (Harm.LATE,),
    "row_count": (Harm.MORE_ROWS, Harm.FEWER_ROWS),
    "rowcount": (Harm.MORE_ROWS, Harm.FEWER_ROWS),
    "volume": (Harm.MORE_ROWS, Harm.FEWER_ROWS),
    "null": (Harm.BAD_VALUES,),
    "accepted": (Harm.BAD_VALUES,),
    "in_set": (Harm.BAD_VALUES,),
}


def harms_of_test(test_type: str) -> tuple[Harm, ...]:
    """What a failure shows, from a name such as `unique` or `expect_column_values_to_not_be_null`."""
    name = test_type.casefold()
    return next((harms for word, harms in _HARMS.items() if word in name), (Harm.WRONG_RESULTS,))


def ran_anything(results: Json) -> bool:
    arguments = results.get("args") or {}
    command = arguments.get("which") or arguments.get("command")
    return not command or status_word(command) in _BUILDING_COMMANDS


def status_word(status: object) -> str:
    return str(status).strip().casefold().replace("_", " ").replace("-", " ")


def state_of(result: Json, results: Json) -> RunState | None:
    """Of one of the results. None for a status that is not known, which is neither a success nor a failure."""
    arguments, state = results.get("args") or {}, _STATES.get(word := status_word(result.get("status")))
    # A test passes on no rows, whatever the table held.
    is_vacuous = (arguments.get("empty") or arguments.get("sample")) and result["unique_id"].startswith("test.")
    return RunState.SKIPPED if is_vacuous and state is RunState.SUCCEEDED and word != "warn" else state


def unknown_statuses(results: Json, place: object) -> list[str]:
    """A notice, if any result says what is not known."""
    unknown = [
        f"{each['unique_id']} ({shorten(repr(each.get('status')), 40)})"
        for each in (results["results"] if ran_anything(results) else ())
        if each["unique_id"].partition(".")[0] in _KINDS and not state_of(each, results)
    ]
    left = f"{place} has a status that Custodian does not know for {some_of(unknown, 3)}. It counts as no result."
    return [left] if unknown else []


def dbt_nodes(manifest: Json) -> dict[str, Json]:
    parts = ("nodes", "sources", "unit_tests", "functions")
    return {key: node for part in parts for key, node in (manifest.get(part) or {}).items()}


def reports_of(results: Json, manifest: Json) -> list[RunReport]:
    """Errors are as dbt wrote them. Raises one of `MALFORMED` for what is no such file."""
    if not ran_anything(results):
        return []
    invocation = _Invocation(results, manifest)
    reports = filter(None, map(invocation.report, results["results"]))
    return invocation.with_blockers(list(reports))


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class _Invocation:
    def __init__(self, results: Json, manifest: Json) -> None:
        self._results = results
        self._nodes = dbt_nodes(manifest)
        self._platform = (manifest.get("metadata") or {}).get("adapter_type") or ""
        self._ended_at = _time(results["metadata"]["generated_at"])
        self._id = results["metadata"].get("invocation_id") or ""
        self._fails_fast = bool((results.get("args") or {}).get("fail_fast"))

    def report(self, result: Json) -> RunReport | None:
        key = result["unique_id"]
        status = status_word(result.get("status"))
        kind, state = _KINDS.get(key.partition(".")[0]), state_of(result, self._results)
        if not (kind and state):
            return None
        node = self._nodes.get(key, {})
        ends = [_time(end) for step in result.get("timing") or () if (end := step.get("completed_at"))]
        is_warning = kind is RunKind.TEST and status == "warn"
        report = RunReport(
            key,
            kind,
            node.get("name") or key.split(".")[:3][-1],
            RunState.FAILED if is_warning else state,
            max(ends, default=self._ended_at),
            SOURCE,
            self._tables([key]) if kind is RunKind.MODEL else (),
            self._id,
            error=(str(result.get("message") or "") or None) if is_warning or state is RunState.FAILED else None,
            file=node.get("original_file_path") or "",
            is_warning=is_warning,
        )
        if kind is not RunKind.TEST:
            return report
        # Fusion calls a test that found rows an error too. One that could not run has no count.
        rows = int(result["failures"]) if result.get("failures") else None
        return self._as_test(replace(report, failing_rows=rows), node, ran=bool(rows) or "error" not in status)

    def _as_test(self, report: RunReport, node: Json, *, ran: bool) -> RunReport:
        parents = self._parents(report.key)
        tested = node.get("attached_node") or next(iter(parents[-1:]), "")
        about = node.get("test_metadata") or {}
        harms = harms_of_test(about.get("name") or "") if ran else (Harm.NOT_BUILT,)
        reads = parents if len(parents) > 1 else []
        if ran and about.get("name") == "relationships":
            # Orphans come of rows that the other table lacks.
            reads = [key for key in parents if key != tested]
        if report.key.startswith("unit_test."):
            # It runs on rows of its own, so no fault in the data explains it.
            harms, reads = (Harm.NOT_BUILT,), []
            tested = next((key for key in parents if self._nodes.get(key, {}).get("name") == node.get("model")), tested)
        column = node.get("column_name") or (about.get("kwargs") or {}).get("column_name")
        return replace(
            report,
            tables=self._tables([tested]),
            harms=harms,
            columns=(column.strip('"`'),) if isinstance(column, str) else (),
            reads=self._tables(reads),
        )

    def _parents(self, key: str) -> list[str]:
        return list((self._nodes.get(key, {}).get("depends_on") or {}).get("nodes") or ())

    def _tables(self, keys: list[str]) -> tuple[TableName, ...]:
        return tuple(TableName(self._relation(key), key, self._platform) for key in keys if key)

    def _relation(self, key: str) -> str:
        node = self._nodes.get(key, {})
        name = node.get("identifier") or node.get("alias") or node.get("name")
        return ".".join(filter(None, (node.get("database"), node.get("schema"), name)))

    def with_blockers(self, reports: list[RunReport]) -> list[RunReport]:
        """dbt does not say why it skipped. Fusion also skips what it could reuse, which nothing blocked."""
        failed = sorted(
            (each for each in reports if each.state is RunState.FAILED and not each.is_warning),
            key=lambda each: (each.kind is RunKind.TEST, each.at),
        )
        blockers: dict[str, str] = {}
        skipped = {each.key for each in reports if each.state is RunState.SKIPPED}
        children: dict[str, list[str]] = {}
        for key in self._nodes if failed and skipped else ():
            for parent in self._parents(key):
                children.setdefault(parent, []).append(key)
        for failure in failed:
            for key in self._held_up_by(failure, children, blockers):
                blockers[key] = failure.key
        stops_all = (each.key for each in failed if self._fails_fast or "on-run-start" in each.key)
        otherwise = next(stops_all, "")
        return [
            replace(each, blocked_by=blockers.get(each.key, otherwise)) if each.key in skipped else each
            for each in reports
        ]

    def _held_up_by(self, failure: RunReport, children: dict[str, list[str]], taken: dict[str, str]) -> Iterator[str]:
        pending = deque([failure.key])
        if failure.key.startswith("unit_test."):
            pending += (table.unique_id for table in failure.tables)
        elif failure.kind is RunKind.TEST:
            pending += (child for key in self._parents(failure.key) for child in children.get(key, ()))
        while pending:
            if (key := pending.popleft()) not in taken:
                yield key
                pending += children.get(key, ())
