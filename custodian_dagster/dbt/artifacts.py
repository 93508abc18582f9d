"""Reading the JSON files that dbt writes."""

import json
from pathlib import Path
from typing import Any

from custodian_dagster.model.errors import SettingsError


def read_artifact(path: Path, remedy: str = "Run `dbt compile`, or correct `dbt` in the settings") -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. {remedy}.") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid JSON ({error}). {remedy}.") from error
    if not isinstance(content, dict):
        raise SettingsError(f"{path} does not hold a JSON object. {remedy}.")
    return content
