# The Dagster instance on PostgreSQL. Set DAGSTER_HOME to the folder that holds this file, on every machine.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
telemetry:
  enabled: false
nux:
  enabled: false
# Steps log through Dagster's events, which reach PostgreSQL. Captured stdout would stay on a worker's disk.
compute_logs:
  module: custodian_dagster.defs.tick_logs
  class: TickLogs
# Else every event of every run is printed too. The UI still has them all.
python_logs:
  python_log_level: INFO
# This ends a run after deployment.max_runtime.
run_monitoring:
  enabled: true
# A run that was killed stays STARTED until then, and must not hold a place that the next one needs.
# Writers take turns by Custodian's own lock, so no pool is needed: a killed run would keep its slot.
concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - {key: dagster/backfill, limit: 4}
retention:
  sensor:
    purge_after_days: {skipped: 3, success: 30, failure: 30}
  schedule:
    purge_after_days: 90
