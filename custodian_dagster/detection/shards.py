"""A detector whose reading splits into shards that can run anywhere, and fail alone."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from custodian_dagster.catalog.census import Progress
from custodian_dagster.detection.run import Run, no_progress
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import counted
from custodian_dagster.settings.deployment import DeploymentSettings
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.concurrency import useful_connections

Plan = TypeVar("Plan")
Shard = TypeVar("Shard")
Outcome = TypeVar("Outcome")
Result = TypeVar("Result")

_STEPS_FOR_FILES = 4


def _raise(error: Exception) -> None:
    """With no log to hold the cause of a failed shard, it must not be swallowed."""
    raise error


def shard_failure(source: str, why: str) -> str:
    return f"Cannot read {source}: {why}. The run's log in Dagster has the cause."


@dataclass(frozen=True)
class Sharding(Generic[Plan, Shard, Outcome, Result]):
    """Called like any other detector, it runs in one piece. Dagster runs the same parts as steps."""

    activity: str
    plan: Callable[[Estate, Run], Plan]
    shards: Callable[[Plan], Sequence[Shard]]
    warehouse: Callable[[Shard], WarehouseSettings | None]
    read: Callable[[Shard], Outcome]
    was_cut_off: Callable[[Outcome], bool]
    """Whether the connection failed. A query that was refused or timed out would only do so again."""
    give_up: Callable[[Shard, str], Outcome]
    """An outcome that leaves the shard's tables UNMEASURED with this explanation, and changes nothing on them."""
    conclude: Callable[[Plan, Sequence[Outcome], Estate, Run], Result]
    threads: int = 1
    types: Callable[[], tuple[Any, Any, Any]] = lambda: (Any, Any, Any)
    """Of the plan, a shard and an outcome, as msgspec reads them in another process. Called late, so it may import."""

    def __call__(self, estate: Estate, run: Run) -> Result:
        plan = self.plan(estate, run)
        return self.conclude(plan, self.read_all(self.shards(plan), run.settings.deployment, run.progress), estate, run)

    def split(self, shards: Sequence[Shard]) -> dict[str, list[int]]:
        """The shards of each step, by its name. A warehouse gets no more steps than it allows connections."""
        by_warehouse: dict[WarehouseSettings | None, list[int]] = defaultdict(list)
        for number, shard in enumerate(shards):
            by_warehouse[self.warehouse(shard)].append(number)
        steps: dict[str, list[int]] = {}
        for warehouse, numbers in by_warehouse.items():
            most = useful_connections(warehouse) if warehouse else _STEPS_FOR_FILES
            name = (warehouse.name or warehouse.platform) if warehouse else "files"
            for first in range(min(most, len(numbers))):
                steps[f"{name} {len(steps) + 1}"] = numbers[first::most]
        return steps

    def read_all(
        self,
        shards: Sequence[Shard],
        policy: DeploymentSettings,
        progress: Progress = no_progress,
        report: Callable[[Exception], None] = _raise,
    ) -> list[Outcome]:
        """An outcome for each shard. Only those that fail are read again."""
        outcomes: dict[int, Outcome] = {}
        waiting = list(range(len(shards)))

        def attempt(number: int) -> tuple[Outcome, bool]:
            try:
                outcome = self.read(shards[number])
            except Exception as error:
                report(error)
                # Only its kind: the text of an error that nobody foresaw may quote a password or a row.
                tries = counted(policy.shard_retries + 1, "try", "tries")
                why = f"its shard failed with an unexpected {type(error).__name__}, after {tries}"
                return self.give_up(shards[number], why), True
            return outcome, self.was_cut_off(outcome)

        for retry in range(policy.shard_retries + 1):
            if retry and waiting:
                time.sleep(policy.shard_retry_delay.total_seconds())
            failed = []
            with ThreadPoolExecutor(self.threads) as pool:
                answers = (pool.map if self.threads > 1 else map)(attempt, waiting)
                for number, (outcome, has_failed) in zip(waiting, answers, strict=True):
                    outcomes[number] = outcome
                    failed += [number] if has_failed else []
                    progress(self.activity, len(outcomes), len(shards))
            waiting = failed
        return [outcomes[number] for number in range(len(shards))]
