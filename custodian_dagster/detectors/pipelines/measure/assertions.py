"""The latest results of other tools' assertions in DataHub."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from custodian_dagster.catalog.assertions import asserted_on, assertion_details, assertion_name, result_of
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader, CatalogUnreachable, Json, StoredEntity
from custodian_dagster.catalog.scan import scan
from custodian_dagster.dbt.run_results import SOURCE, harms_of_test
from custodian_dagster.model.damage import Harm, words_of
from custodian_dagster.model.labels import is_own
from custodian_dagster.model.run_reports import Reports, RunKind, RunReport, RunState, TableName
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.model.times import from_millis
from custodian_dagster.model.urns import entity_type, simple_field_path, split_field_urn

_INFO, _EVENT = "assertionInfo", "assertionRunEvent"
_STATES = {"SUCCESS": RunState.SUCCEEDED, "FAILURE": RunState.FAILED, "ERROR": RunState.FAILED}
_HARMS = {
    "FRESHNESS": (Harm.LATE,),
    "VOLUME": (Harm.MORE_ROWS, Harm.FEWER_ROWS),
    "DATA_SCHEMA": (Harm.COLUMNS_LOST, Harm.COLUMNS_RETYPED),
}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


def read_assertions(catalog: CatalogReader, known: Iterable[str] = ()) -> tuple[Reports, set[str]]:
    """The reports, and the keys of the assertions that have been deleted, those `known` before included."""
    stored: list[StoredEntity] = []
    problem = scan(catalog, "assertion", [_INFO, "status", "dataPlatformInstance"], stored.extend).problem
    theirs = [each for each in stored if not is_own(each.urn) and _INFO in each.aspects]
    live = {each.urn: each for each in theirs if not each.aspects.get("status", {}).get("removed")}
    vanished = set() if problem else {key for key in known if entity_type(key) == "assertion"}
    try:
        # The newest result costs the server a query for each, so it is not asked for ours.
        results = catalog.get(list(live), [_EVENT]) if live else {}
    except CatalogUnreachable:
        raise
    except CatalogError as error:
        results, problem = {}, str(error)
    by_key = defaultdict(list)
    for urn, result in sorted(results.items()):
        try:
            if report := _report(live[urn], result.aspects.get(_EVENT, {})):
                by_key[report.key].append((report, live[urn].aspects[_INFO]))
        except _MALFORMED:
            problem = f"{urn} does not have DataHub's shape. Ingest it again"
    deleted = vanished.union(map(_key, theirs)) - {_key(each) for each in live.values()}
    problem = problem and f"Not every assertion could be read: {problem}."
    return Reports([_as_one(parts) for parts in by_key.values()], problem), deleted


def _key(assertion: StoredEntity) -> str:
    key = str(assertion.aspects[_INFO].get("customProperties", {}).get("dbt_unique_id", ""))
    return key if key.startswith("test.") else assertion.urn


def _report(assertion: StoredEntity, event: Json) -> RunReport | None:
    info, result = assertion.aspects[_INFO], result_of(event)
    state, at = _STATES.get(result.get("type", "")), from_millis(event.get("timestampMillis"))
    if not (state and at):
        return None
    key, details, native = _key(assertion), assertion_details(info), result.get("nativeResults", {})
    is_dbt = key != assertion.urn
    rows = int(count) if (count := str(native.get("failures", result.get("unexpectedCount", "")))).isdigit() else None
    # dbt's source records a warning as a success with rows.
    is_warning = result.get("severity") == "LOW" or bool(is_dbt and rows and state is RunState.SUCCEEDED)
    state = RunState.FAILED if is_warning and (rows or "max_loaded_at" in native) else state
    name = details.get("nativeType") if is_dbt else None
    kinds = " ".join(str(details.get(field, "")) for field in ("aggregation", "operator", "type"))
    harms = _HARMS.get(info.get("type", "")) or harms_of_test(f"{kinds} {details.get('nativeType', '')[:40]}")
    fields = [*details.get("fields", ()), *filter(None, [details.get("field")])]
    error = result.get("error", {})
    message = native.get("message") or error.get("displayMessage") or error.get("properties", {}).get("message")
    platform = assertion.aspects.get("dataPlatformInstance", {}).get("platform", "").rpartition(":")[2]
    return RunReport(
        key,
        RunKind.TEST,
        shorten(one_line(name or assertion_name(info) or assertion.urn), 150),
        state,
        at,
        SOURCE if is_dbt else platform or "DataHub",
        (TableName(split_field_urn(asserted_on(info) or event.get("asserteeUrn", ""))[0]),),
        event.get("runId", "") if is_dbt else "",
        url=result.get("externalUrl") or info.get("externalUrl"),
        error=(message or error.get("type")) if state is RunState.FAILED else None,
        failing_rows=rows or None,
        is_warning=is_warning,
        harms=(Harm.NOT_BUILT,) if result["type"] == "ERROR" and not rows else harms,
        columns=tuple(dict.fromkeys(simple_field_path(path) for urn in fields if (path := split_field_urn(urn)[1]))),
    )


def _as_one(parts: list[tuple[RunReport, Json]]) -> RunReport:
    """A dbt test that reads several tables is an assertion on each. Its `model` argument names the one it tests."""

    def is_tested(part: tuple[RunReport, Json]) -> bool:
        table = part[1].get("customProperties", {}).get("dbt_test_upstream_unique_id", "").rpartition(".")[2]
        return table.casefold() in words_of(assertion_details(part[1]).get("nativeParameters", {}).get("model", ""))

    if len(parts) == 1:
        return parts[0][0]
    report = max(parts, key=lambda part: (part[0].at, is_tested(part)))[0]
    tables = tuple(table for each, _ in parts for table in each.tables)
    are_orphans = report.harms == (Harm.FEWER_ROWS,)
    return replace(report, reads=tuple(table for table in tables if not (are_orphans and table in report.tables)))
