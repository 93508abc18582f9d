"""dbt's artifacts in the one spelling that DataHub's dbt source knows: it takes any other status for a failure."""

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.dbt.columns import catalogued
from custodian_dagster.dbt.run_results import state_of, status_word
from custodian_dagster.model.run_reports import RunState


def respelled(artifacts: dict[str, Json]) -> dict[str, Json]:
    """By the name of each file. The given ones are not changed."""
    spell = {"manifest": _manifest, "catalog": _catalog, "sources": _sources, "run_results": _run_results}
    return {name: document | spell[name](document) for name, document in artifacts.items()}


def _manifest(manifest: Json) -> Json:
    return {
        section: {key: spell(node) for key, node in (manifest.get(section) or {}).items()}
        for section, spell in (("nodes", _node), ("sources", _node), ("exposures", _exposure))
    }


def _node(node: Json) -> Json:
    """Fusion leaves out what dbt Core writes as null."""
    columns = {name: {"name": name, "data_type": None, **each} for name, each in (node.get("columns") or {}).items()}
    return {"database": None, "original_file_path": "", **node, "columns": columns}


def _exposure(exposure: Json) -> Json:
    owner = exposure.get("owner") or {}
    emails = owner.get("email")
    return {**exposure, "owner": {**owner, "email": next(iter(emails), None)}} if isinstance(emails, list) else exposure


def _catalog(catalog: Json) -> Json:
    return {"nodes": catalogued(catalog), "sources": {}}


def _sources(sources: Json) -> Json:
    results = ({**each, "status": status_word(each.get("status"))} for each in sources["results"])
    return {"results": [each for each in results if each["status"] in ("pass", "warn", "error")]}


def _run_results(results: Json) -> Json:
    spelled = (
        {**each, "status": status, "message": None if each.get("message") is None else str(each["message"])}
        for each in results["results"]
        if (status := _status(each, results))
    )
    return {"results": list(spelled)}


def _status(result: Json, results: Json) -> str | None:
    word, state = status_word(result.get("status")), state_of(result, results)
    if state not in (RunState.SUCCEEDED, RunState.FAILED):
        return None
    if not result["unique_id"].startswith("test."):
        return "success" if state is RunState.SUCCEEDED else "error"
    if state is RunState.SUCCEEDED:
        return "warn" if word == "warn" else "pass"
    return "error" if "error" in word and not result.get("failures") else "fail"
