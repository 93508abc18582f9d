"""A benchmark's figures, and the table that shows them."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    ours: str
    peer: str
    """The peer or floor, and what it measured in the same run."""
    result: str
    target: str = ""
    met: bool | None = None


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def render(figures: Iterable[Figure]) -> str:
    rows = [("Benchmark", "Custodian", "Peer or floor", "Result", "Target"), ("---",) * 5]
    rows += [(*each[:4], each.target + {True: ": met", False: ": **missed**", None: ""}[each.met]) for each in figures]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def ranged(values: Sequence[float], unit: str = "", digits: int = 1) -> str:
    """The median, with the least and the most: `4.2 s (4.0 to 4.9)`."""
    middle, least, most = (f"{value:,.{digits}f}" for value in (median(values), min(values), max(values)))
    text = f"{middle}{'' if unit in ('', 'x') else ' '}{unit}"
    return f"{text} ({least} to {most})" if len(values) > 1 else f"{text} (one run)"


def command_cost(command: Sequence[object], environment: Mapping[str, str], folder: object) -> Cost:
    """Runs a command to its end, with its output thrown away."""
    start = time.perf_counter()
    arguments = [str(part) for part in command]
    process = subprocess.Popen(
        arguments, env={**clean_environment(), **environment}, cwd=str(folder), stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def clean_environment() -> dict[str, str]:
    """Without whatever would point a benchmark at a real server or channel."""
    outside = ("CUSTODIAN_", "DAGSTER_HOME", "DATAHUB_GMS_", "SLACK_")
    return {name: value for name, value in os.environ.items() if not name.startswith(outside)}


def wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
