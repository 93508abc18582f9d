"""Reads the model-labelled pairs in tests/metrics/engine/pairs.

A block is a canonical query followed by its candidates, one a line, each after its label:

    @ dialect                  (until the next one)
    canonical SQL
    = conforming SQL
    filter+aggregation: divergent SQL
    ? SQL that cannot be decided

A label that ends in `!` is not checked by execution: DuckDB lacks the dialect's meaning, the groups cannot be added
up, or the difference needs more rows than the random databases hold. The pairs in facts.txt are under `rides.FACTS`.
"""

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "metrics" / "engine" / "pairs"


@dataclass(frozen=True)
class Pair:
    id: str
    dialect: str
    canonical: str
    candidate: str
    verdict: str
    patterns: frozenset
    runs: bool
    has_facts: bool


def load_pairs():
    pairs = []
    for path in sorted(FOLDER.glob("*.txt")):
        dialect, canonical = "duckdb", None
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line.startswith("@"):
                dialect = line[1:].strip()
            elif not line or line.startswith("#"):
                canonical = None
            elif canonical is None:
                canonical = line
            else:
                label, candidate = line.split(" ", 1)
                verdict = {"=": "CONFORMING", "?": "UNKNOWN"}.get(label[0], "DIVERGENT")
                patterns = frozenset(label.rstrip(":!").split("+") if verdict == "DIVERGENT" else ())
                runs = "!" not in label and verdict != "UNKNOWN"
                pairs.append(
                    Pair(
                        f"{path.stem}-{number}",
                        dialect,
                        canonical,
                        candidate,
                        verdict,
                        patterns,
                        runs,
                        path.stem == "facts",
                    )
                )
    return pairs
