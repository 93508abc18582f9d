"""Reading an assertion of any type."""

from custodian_dagster.catalog.protocol import Json

_FRESHNESS = {"pass": {"type": "SUCCESS"}, "warn": {"type": "SUCCESS", "severity": "LOW"}, "error": {"type": "FAILURE"}}


def assertion_details(info: Json) -> Json:
    return next((value for name, value in info.items() if name.endswith("Assertion")), {})


def asserted_on(info: Json) -> str:
    details = assertion_details(info)
    return str(details.get("entity") or details.get("dataset") or info.get("entityUrn") or "")


def assertion_name(info: Json) -> str:
    details = assertion_details(info)
    names = (
        info.get("description"),
        *(details.get(field) for field in ("nativeType", "logic", "type")),
        info.get("type"),
    )
    return next((name for name in names if isinstance(name, str) and name.strip()), "")


def result_of(event: Json) -> Json:
    """DataHub's dbt source records as a failure any freshness status that it does not know, such as Fusion's `Pass`."""
    result: Json = event.get("result", {})
    native = result.get("nativeResults", {})
    if "max_loaded_at" not in native or (status := native.get("status")) in (None, "runtime error"):
        return result
    return {**result, **_FRESHNESS[status.lower()]} if status.lower() in _FRESHNESS else {}
