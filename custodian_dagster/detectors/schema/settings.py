"""The settings under `schema_options:`."""

from custodian_dagster.model.settings_base import Names, SettingsGroup


class SchemaOptions(SettingsGroup):
    """Which schemas are watched."""

    exclude: Names = ()
    """Globs on dataset names, or urns, whose schemas may change freely."""
    ignore_columns: Names = ()
    """Names or globs of columns whose changes do not count, such as a loader's `_airbyte_*`."""
    warehouse: bool = True
    """Read the columns in each configured warehouse, so that a break is seen before the next ingestion."""
