"""The root that each echo had in the last whole census, which stands while the catalogue cannot show it."""

from collections.abc import Collection, Mapping

from custodian_dagster.detection.run import Run
from custodian_dagster.model.estate import Estate


class KnownRoots:
    """An echo's key is the detector's own, such as an urn."""

    def __init__(self, detector: str, estate: Estate, run: Run) -> None:
        self._key, self._is_whole = f"roots/{detector}", estate.coverage.complete
        self._stored: dict[str, str] = run.state.read(self._key, dict[str, str]) or {}
        self._is_scoped, self._lineage = bool(run.scope), estate.lineage

    @property
    def standing(self) -> Mapping[str, str]:
        return {} if self._is_whole else self._stored

    def to_keep(self, roots: Mapping[str, str], judged: Collection[str] = ()) -> dict[str, object]:
        """A scoped run replaces only the keys that it has `judged`. An echo's twin may be all that is left of it."""
        if not self._is_whole:
            return {}
        stored = self._stored if self._is_scoped else {}
        known = {key: root for key, root in stored.items() if self._lineage.primary(key) not in judged}
        known.update((twin, root) for key, root in roots.items() for twin in self._lineage.siblings(key))
        return {} if known == self._stored else {self._key: known}
