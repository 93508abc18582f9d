"""Reading an assertion of any type."""

from custodian_dagster.catalog.protocol import Json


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
