"""A dependency of one of a team's own Dagster assets."""

from typing import NamedTuple


class AssetInput(NamedTuple):
    asset: str
    key: tuple[str, ...]
    """The key of the asset that it depends on."""
    table: str | None = None
    """That asset's table, as a name or an urn, where its metadata gives one."""
