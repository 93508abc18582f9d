"""The comparison engine. `project` is the way in, `comparing` tries the ways to decide, and `judging` gives verdicts.

The stages are `planning`, `tracing`, `deciding` and `explaining`. Each may import only those before it, and `algebra`.
"""

from typing import TYPE_CHECKING

from custodian_dagster.metrics.engine.inputs import Limits, Model, Table
from custodian_dagster.metrics.engine.results import (
    ColumnFacts,
    ColumnRef,
    Comparison,
    Difference,
    Fact,
    FactKind,
    Fragment,
    Kind,
    Pattern,
    Unknown,
    Verdict,
)

if TYPE_CHECKING:
    from custodian_dagster.metrics.engine.project import Project
else:

    def __getattr__(name: str) -> type:
        # Project loads sqlglot, which code that only handles results does not need.
        if name != "Project":
            raise AttributeError(name)
        from custodian_dagster.metrics.engine.project import Project

        return Project


__all__ = [
    "ColumnFacts",
    "ColumnRef",
    "Comparison",
    "Difference",
    "Fact",
    "FactKind",
    "Fragment",
    "Kind",
    "Limits",
    "Model",
    "Pattern",
    "Project",
    "Table",
    "Unknown",
    "Verdict",
]
