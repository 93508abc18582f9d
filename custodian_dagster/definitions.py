"""The Dagster code location."""

from collections.abc import Sequence

import dagster as dg

from custodian_dagster.defs.assembly import all_definitions
from custodian_dagster.defs.dbt import is_loaded_already
from custodian_dagster.defs.table_checks import Assets, table_checks
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.settings import Settings, load_settings


def build_definitions(
    settings: Settings | None = None, *, key_prefix: Sequence[str] = (), dbt_models: bool | None = None
) -> dg.Definitions:
    """Custodian's definitions, to merge into a code location of your own. They set no executor or launcher.

    Jobs, sensors and resources are named `custodian…`. Give `key_prefix` if an asset's key clashes with one of yours.
    The dbt project's models are among them, unless `dbt_models` is false or you have already made assets of them.
    """
    prefix = (key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix)
    settings = settings or load_settings()
    if dbt_models is None:
        dbt_models = bool(settings.dbt.project_dir) and not is_loaded_already(settings)
    return all_definitions(Wiring(settings, prefix, merged=True), dbt_models=dbt_models)


def build_table_checks(
    settings: Settings | None, assets: Assets, blocking: bool = False, *, at_risk_blocks: bool = False
) -> list[dg.AssetChecksDefinition]:
    """The check `custodian_status` for assets of your own. It needs none of Custodian's other definitions.

    `assets` maps each key to its table. Assets that name their table, as dagster-dbt's do, may be given as they are.
    With `blocking`, a problem on the table stops what lies downstream in that run, unless it is snoozed.
    `at_risk_blocks` does the same for a problem upstream.
    """
    return table_checks(settings or load_settings(), assets, blocking=blocking, at_risk_blocks=at_risk_blocks)


@dg.definitions
def defs() -> dg.Definitions:
    """Built when Dagster loads the location, so that importing this module reads no settings."""
    wiring = Wiring(load_settings())
    return dg.Definitions.merge(all_definitions(wiring), dg.Definitions(executor=wiring.executor))
