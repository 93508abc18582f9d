"""Unique keys from the dbt tests that ingestion has stored in the catalogue as assertions."""

import re
from collections import defaultdict

from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.metrics.sources.dbt_keys import Key, key_of
from custodian_dagster.model.labels import is_own


def tested_keys(catalog: CatalogReader) -> dict[str, list[Key]]:
    """By dataset urn."""
    keys = defaultdict(list)
    urns = [urn for urn in catalog.list_urns("assertion") if not is_own(urn)]
    for _, entity in sorted(catalog.get(urns, ["assertionInfo", "status"]).items()):
        info = entity.aspects.get("assertionInfo") or {}
        test = info.get("customAssertion") or info.get("datasetAssertion") or {}
        arguments = test.get("nativeParameters") or {}
        if (entity.aspects.get("status") or {}).get("removed") or "row_condition" in arguments:
            continue
        if "combination_of_columns" in arguments:
            key = key_of(re.findall(r"\w+", arguments["combination_of_columns"]))
        elif test.get("aggregation") == "UNIQUE_PROPOTION" and test.get("operator") == "EQUAL_TO":
            key = key_of(arguments.get("column_name"))
        else:
            continue
        if key:
            keys[str(test.get("entity") or test.get("dataset"))].append(key)
    return keys
