"""The IO manager for plans, shards and their outcomes."""

from typing import Any, Literal

import dagster as dg

from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.settings import Settings
from custodian_dagster.storage.files import Location
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.shard_files import load_shard_file, save_shard_file

SHARD_IO = "custodian_shard_io"


def shard_output(detector: str, part: Literal["plan", "shards", "outcomes"]) -> dict[str, Any]:
    """The arguments of an `Out`, by which the next step knows what type to read."""
    return {"io_manager_key": SHARD_IO, "metadata": {"detector": detector, "part": part}}


def in_one_process(job: dg.JobDefinition) -> bool:
    # Dagster's default, `multi_or_in_process_executor`, starts a process for each step.
    return job.executor_def.name in ("in_process", "execute_in_process_executor")


def shard_io_manager(settings: Settings) -> dg.IOManagerDefinition:
    @dg.io_manager(description="Shards: in memory within one process, and else in files with no secret in them.")
    def shard_io() -> ShardIOManager:
        return ShardIOManager(settings)

    return shard_io


class ShardIOManager(dg.IOManager):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held: dict[Location, Any] = {}

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        with clear_failures():
            if in_one_process(context.step_context.job_def):
                self._held[self._path(context)] = obj
            else:
                save_shard_file(self._path(context), obj, self._settings)

    def load_input(self, context: dg.InputContext) -> Any:
        assert context.upstream_output is not None
        with clear_failures():
            if (path := self._path(context.upstream_output)) in self._held:
                return self._held[path]
            if in_one_process(context.step_context.job_def):
                raise dg.Failure("Shards last only as long as their run. Start a new run, or re-execute all steps.")
            declared = context.upstream_output.definition_metadata
            sharding: Any = all_detectors()[declared["detector"]].detect
            plan, shard, outcome = sharding.types()
            shapes = {"plan": plan, "shards": dict[int, shard], "outcomes": dict[int, outcome]}  # type: ignore[valid-type]
            return load_shard_file(path, self._settings, shapes[declared["part"]])

    def _path(self, context: dg.OutputContext) -> Location:
        run_id, *rest = context.get_identifier()
        return Results(self._settings.storage_url).of_run(run_id, ".".join(rest), ".msgpack")
