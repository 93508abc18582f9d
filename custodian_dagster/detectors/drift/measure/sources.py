"""Where a monitor's rows come from. Files and data frames go through DuckDB, so the same SQL counts them all."""

import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from sqlglot import exp

from custodian_dagster.detectors.drift.measure.queries import columns_of_query, parse_query, with_sqlite_kinds
from custodian_dagster.detectors.drift.model.verdicts import NotMeasurable
from custodian_dagster.detectors.drift.settings import DriftRule
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.connection import Warehouse
from custodian_dagster.warehouse.locate import Located
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Column, Table


class QuerySource(msgspec.Struct, frozen=True, tag=True):
    warehouse: WarehouseSettings
    sql: str


class FileSource(msgspec.Struct, frozen=True, tag=True):
    path: Path


class AdapterSource(msgspec.Struct, frozen=True, tag=True):
    function: str
    folder: Path
    arguments: Mapping[str, Any] = {}
    """Beyond the rule's own. These go into a shard's file as they are, so they must hold no secret."""


Source = Located | QuerySource | FileSource | AdapterSource


@dataclass(frozen=True, slots=True)
class Relation:
    """An open source."""

    warehouse: Warehouse
    expression: exp.Expr
    columns: tuple[Column, ...]
    partition_grain: str = "day"

    def column(self, name: str) -> Column | None:
        table = Table("", "", "", columns=self.columns, partition_grain=self.partition_grain)
        return table.column(name, self.warehouse.dialect)


@contextmanager
def open_source(source: Source, rule: DriftRule, start: datetime, end: datetime) -> Iterator[Relation]:
    """Rows from `start` up to `end` will be read. Raises `NotMeasurable`, `QueryFailed` or `WarehouseDown`."""
    if isinstance(source, Located | QuerySource):
        with open_warehouse(source.warehouse) as warehouse:
            if isinstance(source, Located):
                table = source.table
                relation = Relation(warehouse, table.expression(), table.columns, table.partition_grain)
            else:
                query = parse_query(source.sql, warehouse.dialect)
                relation = Relation(warehouse, query.subquery("features"), columns_of_query(warehouse, query))
            yield replace(relation, columns=with_sqlite_kinds(warehouse, relation.expression, relation.columns))
        return

    from custodian_dagster.detectors.drift.measure.scratch import ScratchDuckDb

    with TemporaryDirectory(prefix="custodian-") as folder, closing(ScratchDuckDb(Path(folder))) as scratch:
        if isinstance(source, FileSource):
            scratch.load_files(source.path, rule)
        else:
            scratch.load_frame(
                _call_adapter(source, {**rule.arguments, **source.arguments}, start, end), source.function
            )
        table = scratch.loaded_table()
        yield Relation(scratch, table.expression(), table.columns)


def _call_adapter(source: AdapterSource, arguments: Mapping[str, Any], start: datetime, end: datetime) -> object:
    module, _, name = source.function.partition(":")
    if str(source.folder) not in sys.path:
        sys.path.append(str(source.folder))
    importlib.invalidate_caches()
    try:
        # Standard output may be carrying the run's JSON.
        with redirect_stdout(sys.stderr):
            function = getattr(importlib.import_module(module), name)
            parameters = inspect.signature(function).parameters
            takes_any = any(each.kind is inspect.Parameter.VAR_KEYWORD for each in parameters.values())
            window = {
                key: value for key, value in {"start": start, "end": end}.items() if takes_any or key in parameters
            }
            return function(**{**window, **arguments})
    except (Exception, SystemExit) as error:
        message = str(error)
        # Arguments often carry credentials, which errors like to quote.
        for text in sorted(_texts(arguments), key=len, reverse=True):
            message = message.replace(text, "***") if len(text) > 3 else message
        detail = f"the adapter {source.function} raised {type(error).__name__}: {shorten(one_line(message), 300)}"
        raise NotMeasurable("adapter_failed", detail) from None


def _texts(value: object) -> list[str]:
    if isinstance(value, Mapping | list):
        return [text for item in (value.values() if isinstance(value, Mapping) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []
