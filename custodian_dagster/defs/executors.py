"""The executor that `deployment.executor` names."""

import sys
from importlib.util import find_spec

import dagster as dg

from custodian_dagster.model.errors import SettingsError
from custodian_dagster.settings.deployment import DeploymentSettings

# Imports cost more than most steps do, so they are done once where forking is safe.
_FORKED = {"forkserver": {"preload_modules": ["custodian_dagster.definitions"]}}
_START_METHOD = _FORKED if sys.platform == "linux" else {"spawn": {}}


def chosen_executor(deployment: DeploymentSettings) -> dg.ExecutorDefinition:
    if deployment.executor == "multiprocess":
        config = {"max_concurrent": deployment.processes, "start_method": _START_METHOD}
        return dg.multiprocess_executor.configured(config, name="multiprocess")
    if deployment.executor == "celery":
        return _celery_executor(deployment)
    return dg.in_process_executor


def require_celery() -> None:
    if find_spec("dagster_celery") is None or find_spec("redis") is None:
        raise SettingsError("deployment.executor: Celery is not installed. Install custodian-dagster[celery].")


def _celery_executor(deployment: DeploymentSettings) -> dg.ExecutorDefinition:
    require_celery()

    # The broker's URL is held here and not in the run's config, where its password would be stored and shown.
    @dg.executor(name="celery", requirements=dg.multiple_process_executor_requirements())
    def celery(context: dg.InitExecutorContext) -> dg.Executor:
        from custodian_dagster.defs.celery_executor import WatchfulCeleryExecutor

        if type(context.instance.run_storage).__module__.startswith("dagster._core.storage.runs."):
            raise SettingsError(
                "Celery's workers cannot share a Dagster instance on SQLite. "
                "Point DAGSTER_HOME at a folder that holds deploy/dagster.yaml."
            )
        return WatchfulCeleryExecutor(deployment)

    return celery
