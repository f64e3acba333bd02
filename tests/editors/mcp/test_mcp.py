"""`sqlmill mcp`, driven over its standard streams by the MCP library's own client."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

SHOP = Path(__file__).parents[2] / "metrics/shop"
FILES = {
    "seeds/raw.csv": "id,amount\n1,5\n2,7\n",
    "models/orders.sql": "{{ config(materialized='table') }} with kept as (select * from {{ ref('raw') }}) select id, amount from kept",
    "models/totals.sql": "select sum(amount) as total from {{ ref('orders') }}",
    "models/schema.yml": """
        models:
          - name: orders
            description: One row for each order.
            columns: [{name: id, description: The key., data_tests: [unique]}]
        sources: [{name: shop, schema: analytics, tables: [{name: raw}]}]
    """,
}


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def __call__(self, tool, fails=False, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        (content,) = result.content
        assert bool(result.is_error) == fails, content.text
        assert "sqlmill failed" not in content.text and len(content.text) < 13_500
        return content.text


@contextmanager
def serving(project, *flags, **env):
    arguments = ["-m", "sqlmill", "mcp", *flags]
    server = StdioServerParameters(command=sys.executable, args=arguments, cwd=project.root, env=os.environ | env)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Agent(portal, client)


def test_each_tool_answers_from_the_files_as_they_are_now(duckdb_project, repository):
    project = duckdb_project
    project.write(FILES)
    project.run("build")
    repository(project.root).commit()
    results = project.artifact("run_results.json")
    with serving(project) as agent:
        tools = agent.tools()
        assert list(tools) == ["list", "describe", "lineage", "compile", "check", "show", "metrics", "review"]
        assert all(tool.annotations.read_only_hint and tool.description for tool in tools.values())

        assert agent("list", select=["orders+"]).splitlines() == [
            "2 nodes.",
            "orders (model, table) models/orders.sql - One row for each order.",
            "totals (model, view) models/totals.sql",
        ]
        assert "unique_orders_id (test)" in agent("list", resource_types=["test"])
        assert agent("describe", name="orders").endswith(
            "parents: raw\nchildren: totals\ncolumns:\n  id INTEGER [unique] - The key.\n  amount INTEGER"
        )
        assert "Did you mean 'orders'?" in agent("describe", name="ordres", fails=True)
        assert agent("lineage", name="orders.amount").splitlines() == [
            *("Comes from:", "  orders.amount <- raw.amount [seed]"),
            *("Used by:", "  orders.amount -> totals.total [computed]"),
        ]
        assert agent("compile", name="totals").endswith('."analytics"."orders"')
        assert agent("compile", sql="select {{ 1 + 1 }}") == "select 2"
        assert agent("show", name="totals") == '["total"]\n[12]\n1 row.'
        assert agent("show", name="orders", cte="kept") == agent("show", name="shop.raw")
        assert "either name or sql" in agent("show", fails=True)
        assert agent("check").startswith("Checked 5 nodes: 0 errors")
        assert agent("metrics") == "The project has no metrics."
        assert "No model, seed" in agent("review")

        project.write({"models/orders.sql": FILES["models/orders.sql"].replace("id, amount", "id, amount * 2 as paid")})
        assert "models/totals.sql:1: " in agent("check")
        assert agent("show", name="orders", limit=1) == '["id","paid"]\n[1,10]\n[Cut after 1 row. There are more.]'
        review = agent("review")
        assert (
            "orders (model): changed: its SQL; reach columns: +paid, -amount" in review and "totals (model)" in review
        )
        assert "--allow-review-builds" in agent("review", build=True, fails=True)

        project.write({"models/broken.sql": "{% if %}"})
        assert "models/broken.sql:1" in agent("list", fails=True)
        assert "models/broken.sql:1" in agent("check")
        (project.root / "models/broken.sql").unlink()
        assert project.artifact("run_results.json") == results
        project.run("run --select orders")  # so the server holds no lock on the file


def test_packages_semantic_models_history_and_variables(duckdb_project):
    project = duckdb_project
    project.write(
        {
            ".env": "WHO=first\nGONE=1\nSET=file",
            "dbt_packages/p/dbt_project.yml": "name: p",
            "dbt_packages/p/models/theirs.sql": "{{ config(materialized='incremental') }} select 1 as id",
            "models/s.yml": "semantic_models: [{name: s, model: ref('theirs'), entities: [{name: id, type: primary}]}]",
        }
    )
    with serving(project, SET="shell") as agent:
        assert agent("list").splitlines()[1:3] == [
            "theirs (model, incremental) dbt_packages/p/models/theirs.sql",
            "s (semantic_model) models/s.yml",
        ]
        assert "parents: theirs" in agent("describe", name="s")
        assert "For its stored rows" in agent("show", name="theirs")
        sql = "{{ env_var('WHO') }} {{ env_var('GONE', 'gone') }} {{ env_var('SET') }}"
        assert agent("compile", sql=sql).startswith("first 1 shell")
        project.write({".env": "WHO=second\nSET=file"})
        assert agent("compile", sql=sql).startswith("second gone shell")


def test_nothing_writes(project, repository):
    wipe = "delete from analytics.raw"
    project.write(FILES)
    project.run("build")
    project.query("create sequence analytics.s")
    repository(project.root).commit()
    project.configure(f"on-run-start: ['{wipe}']\nmodels: {{+pre-hook: '{wipe}'}}")
    project.write(
        {
            "models/wiping.sql": f"{{% do run_query('{wipe}') %}} select 1 as id",
            "models/headed.sql": f"{{{{ config(sql_header='{wipe};') }}}} select 1 as id",
        }
    )
    before = project.relations()
    with serving(project) as agent:
        for sql in [
            wipe,
            f"select 1; {wipe}",
            f"with gone as ({wipe} returning id) select * from gone",
            "select nextval('analytics.s')",
            f"copy analytics.raw to '{project.root}/out.csv'",
            f"attach '{project.root}/other.duckdb' as other",
            "{% call statement() %}drop table analytics.raw{% endcall %} select 1",
        ]:
            text = agent("show", sql=sql, fails=True)
            assert "only reads" in text or (sql.startswith("attach") and "syntax error" in text), text
        agent("show", sql=f"select 1) as a; {wipe}; select * from (select 1", fails=True)
        for tool, name in [("compile", "wiping"), ("show", "wiping"), ("show", "headed")]:
            assert "only reads" in agent(tool, name=name, fails=True)
        assert "wiping.sql: Not fully checked" in agent("check")
        assert "wiping (model): added" in agent("review")
        assert "there may be others" in agent("describe", name="wiping")
        assert agent("show", name="orders").endswith("2 rows.")
    assert project.column("select count(*) from analytics.raw") == [2]
    assert project.column("select nextval('analytics.s')") == [1]
    assert project.relations() == before
    assert not project.query("select 1 from information_schema.schemata where schema_name like 'sqlmill%'")
    assert not list(project.root.glob("o*.*"))


def test_metrics_and_a_review_that_builds(duckdb_project, repository):
    project = duckdb_project
    for folder in ("seeds", "models"):
        shutil.copytree(SHOP / folder, project.root / folder)
    shutil.copy(SHOP / "older/metrics.yml", project.root / "models")
    project.write({"models/one.sql": "select 1 as id"})
    project.run("build")
    repository(project.root).commit()
    expected = json.loads(project.run("metrics query orders --group-by metric_time__month --output json").stdout)
    with serving(project, "--allow-review-builds") as agent:
        assert "\norders (simple)" in agent("metrics")
        assert "\n  metric_time (time, day, " in agent("metrics", metrics=["orders"], options_only=True)
        lines = agent("metrics", metrics=["orders"], group_by=["metric_time__month"], limit=2).splitlines()
        assert [json.loads(line) for line in lines[1:3]] == [list(row.values()) for row in expected[:2]]
        assert lines[3].startswith("[Cut")
        assert "only reads" in agent("metrics", metrics=["orders"], where=["true; drop table t"], fails=True)

        project.write({"models/one.sql": "select 2 as id"})
        assert not agent.tools()["review"].annotations.read_only_hint
        assert "Data changes in 1 model: one" in agent("review", build=True)
    assert project.column("select id from analytics.one") == [1]


def test_answers_are_bounded_and_masked(duckdb_project):
    project, secret = duckdb_project, 'Zq9"hunter2-s3cret'
    project.write({"models/long.sql": "{% for n in range(3000) %}select {{ n }} union all\n{% endfor %}select 0"})
    with serving(project, DBT_ENV_SECRET_TOKEN=secret) as agent:
        whole, offset = "", 0
        while "[Cut at" in (text := agent("compile", name="long", offset=offset)):
            whole += text.rpartition("[Cut at")[0]
            offset = int(text.rpartition("offset=")[2].rstrip(".]"))
        assert whole + text == "".join(f"select {n} union all\n" for n in range(3000)) + "select 0"

        *rows, more, cut = agent("show", sql="select repeat('x', 999) from range(999)", limit=200).splitlines()
        assert more == f"[Cut after {len(rows) - 1} rows. There are more.]" and "values that end with …" in cut
        assert (
            agent("show", sql="select null, 'null', 'nan'::double, 1.10").splitlines()[1] == '[null,"null","nan",1.10]'
        )
        agent("show", sql="select 1", limit=201, fails=True)

        for sql in (
            f"select '{secret}' as a",
            f"select repeat('x', 190) || '{secret}' as a",
            f"select ['{secret}'] as a",
        ):
            assert "Zq9" not in agent("show", sql=sql) + agent("compile", sql=sql)
        assert "*****" in agent("show", sql=f"select '{secret}'::int", fails=True)


def test_credentials_that_no_command_uses_are_masked_too(duckdb_project):
    profiles = json.loads((duckdb_project.root / "profiles.yml").read_text())
    profiles["trial"]["outputs"]["live"] = {"type": "postgres", "host": "db-7", "password": "Zq9-live"}
    variables = "API_TOKEN=Zq9-token\nDATABASE_URL=postgres://ann:Zq9-url@db-7/shop\nREGION=north-7\n"
    duckdb_project.write({"profiles.yml": json.dumps(profiles), ".env": variables})
    with serving(duckdb_project) as agent:
        lines = "select unnest(string_split(content, ',')) from read_text(['.env', 'profiles.yml'])"
        said = agent("show", sql=lines, limit=99) + agent("compile", sql="{{ env_var('API_TOKEN') }}")
    assert "Zq9" not in said and said.count("*****") == 4 and "north-7" in said


def test_a_slow_call_is_stopped(duckdb_project):
    with serving(duckdb_project, "--timeout", "0.01") as agent:
        assert "stopped after 0.01 seconds" in agent(
            "show", sql="select sum(range) from range(1e15::bigint)", fails=True
        )
        assert "show" in agent.tools()


def test_only_the_protocol_is_printed(duckdb_project):
    duckdb_project.write({"models/m.sql": "{{ print('noise') }}{{ log('noise', info=true) }} select 1"})
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "compile", "arguments": {"name": "m"}}},
    ]
    command, pipe = [sys.executable, "-m", "sqlmill", "mcp", "--debug"], subprocess.PIPE
    with subprocess.Popen(command, cwd=duckdb_project.root, stdin=pipe, stdout=pipe, text=True) as server:
        answers = []
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
            answers += [json.loads(server.stdout.readline())] if "id" in message else []
        assert server.communicate()[0] == ""
    assert answers[1]["result"]["content"][0]["text"] == "select 1" and server.returncode == 0
