"""A sharded detector as a graph: one step plans, dynamic steps read the shards, and one step judges."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import dagster as dg

from custodian_dagster.defs.detector_steps import DetectorSteps
from custodian_dagster.defs.failures import clear_failures
from custodian_dagster.defs.parquet_io import IO_MANAGER
from custodian_dagster.defs.resources import RESOURCE, Context
from custodian_dagster.defs.shard_io import in_one_process, shard_output
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.detection.recent_decisions import with_decisions
from custodian_dagster.detection.shards import Sharding
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import counted

AnySharding = Sharding[Any, Any, Any, Any]


def read_shards(context: Context, wiring: Wiring, sharding: AnySharding, shards: Sequence[Any]) -> list[Any]:
    def report(error: Exception) -> None:
        context.log.warning("A shard failed.", exc_info=error)

    return sharding.read_all(shards, wiring.settings.deployment, wiring.progress, report)


def fanned_out_asset(steps: DetectorSteps, sharding: AnySharding) -> dg.AssetsDefinition:
    wiring, detector = steps.wiring, steps.detector
    planning, reading = _planning_op(steps, sharding), _reading_op(steps, sharding)
    judging = _judging_op(steps, sharding)
    waited_for = {key.path[-1]: dg.AssetIn(key, dagster_type=dg.Nothing) for key in steps.waits_for}

    @dg.graph_asset(
        key=wiring.key(detector.asset),
        group_name="custodian_detectors",
        partitions_def=wiring.partitions,
        description=detector.description,
        kinds=set(detector.kinds),
        ins={**steps.inputs, **waited_for},
        check_specs=steps.check_specs,
    )
    def fanned_out(**inputs: Any) -> Any:
        plan, shards = planning(**inputs)
        given = {name: inputs[name] for name in steps.inputs}
        judged = judging(plan=plan, outcomes=shards.map(reading).collect(), **given)
        return (
            {"result": judged[0], steps.check_specs[0].get_python_identifier(): judged[1]}
            if steps.check_specs
            else judged
        )

    return fanned_out


def _planning_op(steps: DetectorSteps, sharding: AnySharding) -> dg.OpDefinition:
    @dg.op(
        name=f"plan_{steps.detector.name}_shards",
        ins={name: dg.In() for name in steps.inputs} | {key.path[-1]: dg.In(dg.Nothing) for key in steps.waits_for},
        out={
            "plan": dg.Out(**shard_output(steps.detector.name, "plan")),
            "shards": dg.DynamicOut(**shard_output(steps.detector.name, "shards")),
        },
        required_resource_keys={RESOURCE},
    )
    def plan_shards(context: dg.OpExecutionContext, estate: Estate, **earlier: Any) -> Iterator[Any]:
        """Settles what to read, and splits it by warehouse and table."""
        with clear_failures():
            run = steps.begin(context, earlier)
            plan = sharding.plan(with_decisions(estate, run), run)
        shards = sharding.shards(plan)
        groups = sharding.split(shards)
        # Steps in one process take turns, whereas the shards of one step can be read side by side.
        if groups and in_one_process(context.job_def):
            groups = {"all": list(range(len(shards)))}
        yield dg.Output(plan, "plan", metadata={"shards": len(shards), "steps": len(groups)})
        for name, numbers in groups.items():
            key = re.sub(r"\W+", "_", name, flags=re.ASCII)[-60:]
            yield dg.DynamicOutput({number: shards[number] for number in numbers}, key, "shards")

    return plan_shards


def _reading_op(steps: DetectorSteps, sharding: AnySharding) -> dg.OpDefinition:
    deployment = steps.wiring.settings.deployment
    tries = deployment.shard_retries + 1

    # A step that fails takes the run with it, so one more attempt is allowed, which reads nothing and cannot crash.
    @dg.op(
        name=f"read_{steps.detector.name}_shard",
        out=dg.Out(**shard_output(steps.detector.name, "outcomes")),
        retry_policy=dg.RetryPolicy(max_retries=tries, delay=deployment.shard_retry_delay.total_seconds()),
    )
    def read_shard(context: dg.OpExecutionContext, shards: Any) -> Any:
        """Reads some tables of one warehouse. It needs neither the census nor the catalogue."""
        if context.retry_number >= tries:
            why = f"the step that reads its shard was lost {counted(tries, 'time')}"
            context.log.warning(f"These tables are UNMEASURED: {why}.")
            return {number: sharding.give_up(shard, why) for number, shard in shards.items()}
        return dict(zip(shards, read_shards(context, steps.wiring, sharding, list(shards.values())), strict=True))

    return read_shard


def _judging_op(steps: DetectorSteps, sharding: AnySharding) -> dg.OpDefinition:
    check = {"check": dg.Out(dg.Nothing)} if steps.check_specs else {}

    @dg.op(
        name=f"judge_{steps.detector.name}",
        ins={name: dg.In() for name in ("plan", "outcomes", *steps.inputs)},
        out={"result": dg.Out(io_manager_key=IO_MANAGER), **check},
        required_resource_keys={RESOURCE},
    )
    def judge_shards(
        context: dg.OpExecutionContext, plan: Any, outcomes: Any, estate: Estate, **earlier: Any
    ) -> Iterator[Any]:
        """Judges what all the shards read."""
        # Shards keep their place in the plan, so no result depends on how they were spread.
        read = {number: outcome for step in outcomes for number, outcome in step.items()}
        in_order = [read[number] for number in range(len(sharding.shards(plan)))]
        with clear_failures():
            run = steps.begin(context, earlier)
            verdict = steps.verdict(context, estate, run, partial(sharding.conclude, plan, in_order))
        yield dg.Output(verdict.result, "result", metadata=verdict.metadata)
        yield from verdict.checks

    return judge_shards
