"""The same verdict on the demo, wherever it is asked for."""

import json
import re
import subprocess
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from custodian_dagster.assistant.bounds import bounded
from tests.support.slack import serve_slack

ROOT = Path(__file__).parents[2]
REVENUE = "select sum(amount) as total from stg_orders where status = 'completed'"


def test_python_answers_without_dagster_and_the_report_agrees(demo_site):
    script = """
import json, sys
from custodian_dagster.api import table_status
answers = map(table_status, sys.argv[1:])
print(json.dumps([[each.status, [[problem.name, problem.hops] for problem in each.problems]] for each in answers]))
print(*{"dagster", "sqlglot", "pyarrow", "datahub"} & set(sys.modules))
"""
    names = ("raw_shipments", "fct_deliveries", "raw_stock_counts")
    done = subprocess.run([sys.executable, "-c", script, *names], capture_output=True, text=True)
    answers, heavy = done.stdout.splitlines()
    source = "shop.main.raw_shipments"
    assert json.loads(answers) == [["BROKEN", [[source, 0]]], ["AT_RISK", [[source, 3]]], ["OK", []]]
    assert not heavy
    page = max((demo_site.folder / "reports").glob("*/report.html")).read_text()
    section = page.partition('<section id="status"')[2].partition("</section>")[0]
    shown = [re.search(rf'main\.{name} <.*?class="badge \w+">([^<]*)', section)[1] for name in names]
    assert shown == ["broken", "at risk", "ok"]
    assert re.findall(r"<details[^>]* open>\s*<summary><h3[^>]*>([\w ]+?) <", section) == ["At risk"]


def test_slack_tells_the_verdict(shop):
    with serve_slack() as slack:
        shop.configure(slack={"webhook_url": slack.webhook()})
        for change in (shop.stall, shop.mend):
            change()
            assert shop.site.cli("run", "--only", "freshness", "--write").status == 0
        assert [re.search(r"\*Table status:\* (.*)", each.text)[1] for each in slack.posts] == ["BROKEN", "OK"]


def test_the_sdks_client_calls_each_tool(demo_site):
    def files():
        return {path: path.stat().st_mtime_ns for path in (demo_site.folder / "embedded").rglob("*")}

    # With no warehouse, a tool that needed one would fail.
    (demo_site.folder / "dbt_project" / "shop.duckdb").unlink()
    before, wire = files(), demo_site.folder / "stdout"
    command = f'"{sys.executable}" -m custodian_dagster mcp | tee "{wire}"'
    server = StdioServerParameters(command="sh", args=["-c", command], env={"PYTHONPATH": str(ROOT)})

    async def talk():
        async with Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            tools = (await client.list_tools()).tools
            assert [each.name for each in tools if each.annotations.read_only_hint] == [
                "table_status",
                "open_incidents",
                "metric_definition",
                "check_metric_sql",
            ]
            answer = await call("table_status", table="fct_deliveries")
            assert answer == demo_site.cli("status", "fct_deliveries", "--json").json["tables"][0]
            assert "Did you mean fct_deliveries" in await call("table_status", table="fct_deliverys")

            found = await call("open_incidents", limit=2)
            assert len(found["incidents"]) == 2 == found["total"] - found["incidents_omitted"]
            titles = {each["title"] for each in (await call("open_incidents"))["incidents"]}
            incidents = [
                each["title"] for each in demo_site.incidents().values() if each["status"]["state"] == "ACTIVE"
            ]
            assert incidents and all(any(each.startswith(title) for title in titles) for each in incidents)
            assert (await call("open_incidents", table="raw_stock_counts"))["total"] == 0

            metric = await call("metric_definition", metric="Sales")
            assert (metric["canonical"], metric["declared"]) == ("fct_revenue.revenue", True)
            assert "status = 'completed'" in metric["sql"]
            assert "revenue" in await call("metric_definition", metric="revnue")

            async def check(sql):
                answer = await call("check_metric_sql", metric="revenue", sql=sql)
                return answer if isinstance(answer, str) else (answer["verdict"], answer["patterns"])

            assert await check(REVENUE) == ("CONFORMING", [])
            assert await check("select sum(revenue) from shop.main.fct_revenue") == ("CONFORMING", [])
            assert await check("select status, sum(amount) as x from stg_orders group by 1") == (
                "DIVERGENT",
                ["filter"],
            )
            assert await check("drop table stg_orders") == await check("select (") == ("UNKNOWN", [])
            assert "Say which column" in await check("select sum(amount) a, count(*) b from stg_orders")
            assert "at most 50000" in await check("x" * 50_001)

    anyio.run(talk)
    assert {json.loads(line)["jsonrpc"] for line in wire.read_text().splitlines()} == {"2.0"}
    assert files() == before


def test_an_answer_is_bounded_and_says_so():
    problem = {"title": "\x1b" + "x" * 5000, "owners": ["y" * 500] * 100}
    answer = bounded({"problems": [problem] * 1000})
    assert len(json.dumps(answer)) < 41_000
    assert len(answer["problems"]) + answer["problems_omitted"] == 1000
    assert answer["problems"][0]["title"] == "\ufffd" + "x" * 998 + "…"
