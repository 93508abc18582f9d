"""A manifest's generic tests, and whether each proves what it tests."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Node = Mapping[str, Any]

_CALL = re.compile(r"\b(ref|source)\s*\((.*?)\)", re.S)
_NO_TOLERANCE = ("!=0", ">0", "<>0", ">=1")
_CONDITIONS = ("where", "row_condition", "from_condition", "to_condition", "ignore_row_if")
_IDLE_CONDITIONS = ("", "1=1", "true", "all_values_are_missing")


@dataclass(frozen=True)
class GenericTest:
    name: str
    arguments: Node
    subject: str | None
    """The id of the node that it tests."""
    parents: tuple[str, ...]
    proves: bool
    """A run in which it does not hold would fail."""
    failed: bool


def generic_tests(manifest: Node, nodes: Mapping[str, Node], failed: Collection[str]) -> Iterator[GenericTest]:
    """Those that cover every row. A test on part of the rows says nothing about the rest."""
    for test_id, test in manifest["nodes"].items():
        metadata, config = test.get("test_metadata") or {}, test.get("config") or {}
        if test["resource_type"] != "test" or not metadata or not config.get("enabled", True):
            continue
        arguments = metadata.get("kwargs") or {}
        arguments = {**arguments, **(arguments.get("arguments") or {})}
        if config.get("where") or is_partial(arguments):
            continue
        parents = tuple((test.get("depends_on") or {}).get("nodes") or ())
        subject = test.get("attached_node") or node_called(arguments.get("model"), parents, nodes)
        proves = _fails_on_any_row({**arguments, **config}) and test_id not in failed
        subject = subject or (parents[-1] if parents else None)
        yield GenericTest(str(metadata.get("name")), arguments, subject, parents, proves, test_id in failed)


def is_partial(arguments: Node) -> bool:
    return any(_squeezed(arguments.get(name) or "") not in _IDLE_CONDITIONS for name in _CONDITIONS)


def _fails_on_any_row(config: Node) -> bool:
    return (
        _squeezed(config.get("severity") or "error") == "error"
        and all(_squeezed(config.get(limit) or "!=0") in _NO_TOLERANCE for limit in ("warn_if", "error_if"))
        and config.get("limit") != 0
    )


def _squeezed(setting: object) -> str:
    return "".join(str(setting).lower().split())


def names_called(text: object) -> tuple[str, list[str]]:
    """`ref` or `source`, and the names in the first such call of the text."""
    call = _CALL.search(str(text))
    return (call[1], re.findall(r"(?:^|,)\s*['\"]([^'\"]+)['\"]", call[2])) if call else ("", [])


def node_called(text: object, among: Collection[str], nodes: Mapping[str, Node]) -> str | None:
    """The one node that a `ref(…)` or `source(…)` in the text means."""
    function, names = names_called(text)
    owner = "source_name" if function == "source" else "package_name"
    found = [
        node_id
        for node_id in (among if names else ())
        if (node := nodes.get(node_id))
        and (node["resource_type"] == "source") == (function == "source")
        and node["name"] == names[-1]
        and names[:-1] in ([], [node.get(owner)])
    ]
    return found[0] if len(found) == 1 else None


def failed_tests(run_results: Node) -> set[str]:
    """One that could not run, or that warned, has not passed either."""
    results = run_results.get("results") or ()
    words = {each["unique_id"]: str(each.get("status")).casefold().replace("_", " ") for each in results}
    return {key for key, word in words.items() if word in ("fail", "failed", "error", "warn", "runtime error")}
