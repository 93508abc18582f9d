# The instance that Custodian sets up under CUSTODIAN_HOME, on SQLite.
telemetry:
  enabled: false
nux:
  enabled: false
# Steps log through Dagster's events. Capturing stdout as well would garble the command line's progress bars.
compute_logs:
  module: custodian_dagster.defs.tick_logs
  class: TickLogs
# Else every event of every run is printed too. The UI still has them all.
python_logs:
  python_log_level: INFO
run_monitoring:
  enabled: true
# A run that was killed stays STARTED until its time limit, and must not hold a place that the next one needs.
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
