"""Keeps each search for rows from run to run, under a digest of all that it depends on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version

import msgspec

from custodian_dagster import __version__
from custodian_dagster.detection.run import Run
from custodian_dagster.metrics.engine import ColumnRef, Difference
from custodian_dagster.metrics.proofs import Proof, Prover
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.model.urns import digest

_STATE_KEY = "metrics/proofs"
_VERSIONS = __version__, version("sqlglot"), version("duckdb")


class KeptProofs:
    def __init__(self, library: Library, run: Run) -> None:
        self._library = library
        self._stored: dict[str, object] = run.state.read(_STATE_KEY) or {}
        # A run that sees every metric forgets what it did not ask for.
        self._kept = dict(self._stored) if run.is_scoped else {}

    @property
    def keep(self) -> Mapping[str, object]:
        return {_STATE_KEY: self._kept} if self._kept != self._stored else {}

    def prove(
        self, prover: Prover, pair: tuple[ColumnRef, ColumnRef], differences: Sequence[Difference], wanted: int
    ) -> Proof:
        key = self._digest(pair, differences, wanted)
        with suppress(KeyError, msgspec.ValidationError):
            proof = msgspec.convert(self._stored[key], Proof)
            self._kept[key] = self._stored[key]
            return proof
        proof, is_settled = prover.prove_in_time(pair, differences, wanted)
        if is_settled:
            self._kept[key] = msgspec.json.decode(msgspec.json.encode(proof))
        return proof

    def _digest(self, pair: tuple[ColumnRef, ColumnRef], differences: Sequence[Difference], wanted: int) -> str:
        project, own = self._library.project, [ref.model for ref in pair]
        models = sorted({*own, *self._library.ancestors(*own)})
        tables = {table for name in models for table in project.tables(name)}
        inputs = (
            (_VERSIONS, pair, differences, wanted),
            [self._library.models[name] for name in models],
            [table for table in self._library.source.tables if table.name in tables],
            # The settings, and tests on other models, add to what these say of themselves.
            [(project.keys_of(name), project.facts_of(name)) for name in (*models, *sorted(tables))],
        )
        return digest(msgspec.json.encode(inputs).decode())
