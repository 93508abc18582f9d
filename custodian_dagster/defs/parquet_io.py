"""The IO manager: one Parquet file for each asset and day."""

from collections.abc import Set
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.resources import RESOURCE
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.estate import Estate
from custodian_dagster.settings import Settings
from custodian_dagster.storage.files import file_exists
from custodian_dagster.storage.latest_census import load_latest, save_census, with_later_changes, with_unchanged
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.past_days import holds_later, is_history
from custodian_dagster.storage.results import load_result, save_result

IO_MANAGER = "custodian_io"
STORED_AT = "dagster/uri"
"""The UI keeps this key out of the metadata table, which a long path would stretch off the page."""


def parquet_io_manager(settings: Settings, detectors: Set[dg.AssetKey]) -> dg.IOManagerDefinition:
    @dg.io_manager(required_resource_keys={RESOURCE}, description="Custodian's results, as Parquet.")
    def parquet_io(context: dg.InitResourceContext) -> ParquetIOManager:
        return ParquetIOManager(settings, detectors, scoped=bool(getattr(context.resources, RESOURCE).scope))

    return parquet_io


def _is_merged(result: Any) -> bool:
    return isinstance(result, Estate) and result.coverage.merged is not None


class ParquetIOManager(dg.IOManager):
    """What covers only some tables, or only some detectors, is kept under the run's id and never replaces a day's.

    So is what would replace a past day's view of the catalogue, or a result about a later time.
    """

    def __init__(self, settings: Settings, detectors: Set[dg.AssetKey], *, scoped: bool) -> None:
        self._settings = settings
        self._detectors = detectors
        self._scoped = scoped
        # Steps in one process share results, which saves decoding the census and building its graph for each.
        self._loaded: dict[str, Any] = {}

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        with clear_failures():
            if not context.has_asset_key or not context.has_asset_partitions:
                path = self._step_path(context)
            else:
                asset = context.asset_key.path[-1]
                path = self._results.of_day(asset, context.asset_partition_key)
                if self._is_partial(context.asset_key, context.step_context) or _is_merged(obj):
                    path = self._results.of_run(context.run_id, asset)
                elif self._stays(context, obj):
                    path = self._results.of_run(context.run_id, asset)
                    context.add_output_metadata({"stored": "With this run only. The day keeps what was seen then."})
                context.add_output_metadata({STORED_AT: dg.MetadataValue.path(str(path))})
            (save_census if isinstance(obj, Estate) else save_result)(path, obj)
        self._loaded[str(path)] = obj

    def load_input(self, context: dg.InputContext) -> Any:
        with clear_failures():
            if context.has_asset_key and context.asset_key.path[-1] == Results.LATEST_CENSUS:
                return load_latest(self._results)
            if not context.has_asset_key or not context.has_asset_partitions:
                assert context.upstream_output is not None
                return self._load([self._step_path(context.upstream_output)], "An earlier step")
            key, day, step = context.asset_key, context.asset_partition_key, context.step_context
            asset, run = key.path[-1], step.dagster_run
            paths = [self._results.of_run(each, asset) for each in (run.run_id, run.parent_run_id) if each]
            if not self._is_partial(key, step):
                paths.append(self._results.of_day(asset, day))
            if key in self._detectors:
                # With no detector in this run, what the day already has is what was asked for.
                running, kinds = self._running(step), {each.asset: each.result for each in all_detectors().values()}
                return self._load(paths, None, kinds[asset]) if key in running or not running else None
            if asset == Results.CENSUS and not any(str(each) in self._loaded or file_exists(each) for each in paths):
                paths = list(filter(None, [self._results.latest(asset)]))
            result = self._load(paths, f"{asset} for {day}")
            if asset == Results.CENSUS and key not in step.job_def.asset_layer.selected_asset_keys:
                return self._up_to_date(result)
            return result

    def _up_to_date(self, census: Estate) -> Estate:
        """A run that reuses the last census must not undo what a run about later changes has written."""
        if self._loaded.get(str(self._results.latest(Results.CENSUS))) is not census:
            return census
        if Results.LATEST_CENSUS not in self._loaded:
            self._loaded[Results.LATEST_CENSUS] = with_later_changes(self._results, census)
        latest: Estate = self._loaded[Results.LATEST_CENSUS]
        return latest

    def _stays(self, context: dg.OutputContext, obj: Any) -> bool:
        asset, day, results = context.asset_key.path[-1], context.asset_partition_key, self._results
        detector = next((each for each in all_detectors().values() if each.asset == asset), None)
        if detector and holds_later(results.of_day(asset, day), obj.judgement.as_of):
            return True
        if detector and detector.measures_the_past:
            return False
        record = context.step_context.instance.get_run_record_by_id(context.run_id)
        if is_history(results, asset, day, record.create_timestamp.astimezone(UTC) if record else datetime.now(UTC)):
            return True
        # What sums up the detectors goes where they went.
        sources = () if detector or asset == Results.CENSUS else self._running(context.step_context)
        return any(file_exists(results.of_run(context.run_id, key.path[-1])) for key in sources)

    def _running(self, step: Any) -> Set[dg.AssetKey]:
        return self._detectors & set(step.job_def.asset_layer.selected_asset_keys)

    def _is_partial(self, key: dg.AssetKey, step: Any) -> bool:
        if key.path[-1] == Results.CENSUS:
            return False
        return self._scoped or (key not in self._detectors and 0 < len(self._running(step)) < len(self._detectors))

    @property
    def _results(self) -> Results:
        return Results(self._settings.storage_url)

    def _step_path(self, context: dg.OutputContext) -> Any:
        run_id, *rest = context.get_identifier()
        return self._results.of_run(run_id, ".".join(rest))

    def _load(self, paths: list[Any], required_as: str | None, kind: type | None = None) -> Any:
        for path in paths:
            if str(path) not in self._loaded and (result := load_result(path, kind)) is not None:
                self._loaded[str(path)] = with_unchanged(self._results, result) if _is_merged(result) else result
            if str(path) in self._loaded:
                return self._loaded[str(path)]
        if required_as:
            raise dg.Failure(f"{required_as} has no stored result. Materialize it first, or run the daily job.")
        return None
