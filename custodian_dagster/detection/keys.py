"""Keys and other facts that a census does not hold: dbt tests that ingestion stored as assertions, and foreign keys."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from custodian_dagster.catalog.protocol import CatalogReader, Json
from custodian_dagster.metrics.engine import Fact, FactKind
from custodian_dagster.metrics.sources.dbt_facts import tested_fact
from custodian_dagster.metrics.sources.dbt_keys import Key, key_of
from custodian_dagster.metrics.sources.dbt_tests import is_partial, names_called
from custodian_dagster.model.labels import is_own
from custodian_dagster.model.urns import simple_field_path

_TESTS_BY_OPERATOR = {"NOT_NULL": "not_null", "IN": "accepted_values"}


def tested_keys(catalog: CatalogReader) -> dict[str, list[Key]]:
    """By dataset urn."""
    return IngestedTests(catalog).keys()


class IngestedTests:
    def __init__(self, catalog: CatalogReader) -> None:
        self._catalog = catalog

    def keys(self) -> dict[str, list[Key]]:
        keys = defaultdict(list)
        for test, _ in self._standing:
            arguments = test.get("nativeParameters") or {}
            if "combination_of_columns" in arguments:
                key = key_of(re.findall(r"\w+", arguments["combination_of_columns"]))
            elif test.get("aggregation") == "UNIQUE_PROPOTION" and test.get("operator") == "EQUAL_TO":
                key = key_of(arguments.get("column_name"))
            else:
                continue
            if key:
                keys[_dataset(test)].append(key)
        return keys

    def facts(self) -> dict[str, list[Fact]]:
        """A test of two datasets is stored once on each, and only the one that it is written on gains the fact."""
        siblings: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for test, properties in self._standing:
            node = properties.get("dbt_test_upstream_unique_id", "")
            siblings[properties.get("dbt_unique_id", "")].append((node, _dataset(test)))
        facts = defaultdict(list)
        for test, properties in self._standing:
            arguments = dict(test.get("nativeParameters") or {})
            with suppress(ValueError, SyntaxError, RecursionError):
                arguments["values"] = ast.literal_eval(arguments.get("values", ""))
            if "columns" in arguments:
                arguments["column_name"] = arguments["columns"].split(",")  # a constraint
            datasets = siblings[properties.get("dbt_unique_id", "")]
            name = "relationships" if "to" in arguments else _TESTS_BY_OPERATOR.get(test.get("operator", ""), "")
            if name == "relationships" and _called(arguments.get("model"), datasets) != _dataset(test):
                continue
            if fact := tested_fact(name, arguments, lambda text: _called(text, datasets)):  # noqa: B023
                facts[_dataset(test)].append(fact)
        return facts

    @cached_property
    def _standing(self) -> list[tuple[Json, Json]]:
        """Each test that covers all rows and has not failed its last run, with its custom properties."""
        urns = [urn for urn in self._catalog.list_urns("assertion") if not is_own(urn)]
        tests = {}
        for urn, entity in sorted(self._catalog.get(urns, ["assertionInfo", "status"]).items()):
            info = entity.aspects.get("assertionInfo") or {}
            test = info.get("customAssertion") or info.get("datasetAssertion") or {}
            arguments = test.get("nativeParameters") or {}
            if arguments and not (entity.aspects.get("status") or {}).get("removed") and not is_partial(arguments):
                tests[urn] = test, info.get("customProperties") or {}
        runs = self._catalog.get(list(tests), ["assertionRunEvent"]) if tests else {}
        return [
            test for urn, test in tests.items() if not (urn in runs and any(map(_failed, runs[urn].aspects.values())))
        ]


def _dataset(test: Json) -> str:
    return str(test.get("entity") or test.get("dataset"))


def _failed(run: Json) -> bool:
    """DataHub calls a test that warned a success, and notes its failing rows beside that."""
    result = run.get("result") or {}
    return result.get("type") in ("FAILURE", "ERROR") or "failures" in (result.get("nativeResults") or {})


def _called(text: object, datasets: list[tuple[str, str]]) -> str | None:
    """Of these node ids with their urns, the urn that a `ref(…)` or `source(…)` means."""
    function, names = names_called(text)
    found = {
        urn
        for node, urn in datasets
        if names and node.startswith("source.") == (function == "source") and f".{'.'.join(names)}." in f"{node}."
    }
    return found.pop() if len(found) == 1 else None


def foreign_keys(catalog: CatalogReader, urns: list[str]) -> dict[str, list[Fact]]:
    schemas = catalog.get(urns, ["schemaMetadata"]) if urns else {}
    return {urn: list(_references(entity.aspects.get("schemaMetadata") or {})) for urn, entity in schemas.items()}


def _references(schema: Json) -> Iterator[Fact]:
    for key in schema.get("foreignKeys") or ():
        own, theirs = (tuple(map(_field, key.get(side) or ())) for side in ("sourceFields", "foreignFields"))
        if own and len(own) == len(theirs) and key.get("foreignDataset"):
            yield Fact(FactKind.REFERENCE, "", own, key["foreignDataset"], theirs)


def _field(urn: str) -> str:
    return simple_field_path(urn.rpartition("),")[2].removesuffix(")")).lower()
