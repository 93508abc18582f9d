"""Every benchmark, or those named, as one table: `python -m benchmarks [NAME…]`."""

import subprocess
import sys

from benchmarks.table import render

NAMES = (
    "sweep_speed",
    "incremental",
    "status_speed",
    "many_causes",
    "requests_made",
    "startup",
    "sensor_tick",
    "freshness_speed",
    "volume_speed",
    "volume_decisions",
    "drift_speed",
    "drift_decisions",
    "metric_discovery",
    "metric_diff",
    "note_reading",
    "drill",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {unknown.pop()}. Choose from {', '.join(NAMES)}.")
header = render([]).splitlines()
print(*header, sep="\n", flush=True)
for name in sys.argv[1:] or NAMES:
    # A process for each, so that none inherits another's memory or caches.
    done = subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], stdout=subprocess.PIPE, text=True, check=True)
    print(*(row for row in done.stdout.splitlines() if row.startswith("|") and row not in header), sep="\n", flush=True)
