"""The root that each echo had in the last whole census, which stands while the catalogue cannot show it."""

from collections.abc import Collection, Mapping

from custodian_dagster.detection.run import Run
from custodian_dagster.model.estate import Estate


class KnownRoots:
    """An echo's key is the detector's own, such as an urn."""

    def __init__(self, detector: str, estate: Estate, run: Run) -> None:
        self._key, self._is_whole = f"roots/{detector}", estate.coverage.complete
        self._stored: dict[str, str] = run.state.read(self._key, dict[str, str]) or {}
        self._is_scoped = bool(run.scope)

    @property
    def standing(self) -> Mapping[str, str]:
        return {} if self._is_whole else self._stored

    def to_keep(self, roots: Mapping[str, str], judged: Collection[str] = ()) -> dict[str, object]:
        """A scoped run replaces only the keys that it has `judged`."""
        if not self._is_whole:
            return {}
        others = {key: root for key, root in self._stored.items() if self._is_scoped and key not in judged}
        return {} if (known := others | dict(roots)) == self._stored else {self._key: known}
