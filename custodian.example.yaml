# yaml-language-server: $schema=docs/custodian.schema.json
# Copy this to custodian.yaml and keep what you need. Every key is optional; the schema above lists them all.

write: false                  # runs only show their plan until this is true
schedule: "0 6 * * *"
timezone: Europe/Berlin

datahub:                      # the server and its token come from .env
  ui_url: https://datahub.example.com

scope:                        # start small: lineage is still read whole
  envs: PROD

warehouses:                   # read-only; give Custodian an account with "custodian" in its name
  - {platform: postgres, url: "${WAREHOUSE_URL}"}
  - {platform: duckdb, url: "duckdb:///features.duckdb"}

sweep:
  ignore_users: [profiler]    # their queries are no use of a table

retirement:
  approvers: [steward]        # DataHub user names; by default anyone
  notice: 30d

freshness:                    # the first rule that fits a table wins
  - {match: public.orders, column: loaded_at, every: 24h}
  - {match: "finance.*", column: booked_on, due: "0 7 * * 1-5", timezone: Europe/Berlin, holidays: DE}

volume:                       # tables with a known time column are counted anyway
  - {match: public.orders, key: [id], by: [store_id]}

drift:                        # the last complete day against the 28 before it
  - {match: features.main.risk, time_column: scored_at}

dbt:
  manifest: target/manifest.json

keys:                         # unique keys that no dbt test states
  orders: [order_id]

metrics:                      # only a declared metric is written back
  - {name: revenue, canonical: fct_revenue.revenue, aliases: [total_revenue, sales]}

# llm: {model: gemini/gemini-2.5-flash}    # drafts prose; no verdict depends on it
