"""`docs generate` and `docs serve` on real databases."""

import json
import re
import signal
from http.client import HTTPConnection

import pytest
from harness import site

ORDERS, RAW = "model.trial.orders", "seed.trial.raw"


def listed(project, field):
    return {node["name"]: node[field] for node in site(project)["index"]["nodes"] if field in node}


def statuses(project):
    return {name: outcome["status"] for name, outcome in listed(project, "outcome").items()}


@pytest.fixture
def shop(project):
    project.write(
        {
            "seeds/raw.csv": "id,email\n1,zq@example.com\n7310942,xw@example.com\n",
            "models/orders.sql": "{{ config(materialized='table') }} select id as order_id from {{ ref('raw') }}",
            "models/recent.sql": "select * from {{ ref('orders') }}",
            "models/schema.yml": """
                models: [{name: orders, columns: [{name: order_id, data_tests: [unique]}]}]
                sources: [{name: till, schema: analytics, tables: [{name: sales, identifier: raw}]}]
            """,
        }
    )
    return project


def test_a_partly_built_project(shop):
    shop.run("build --exclude recent")
    shop.query("delete from analytics.orders where order_id = 1")
    assert "Not built, so without types or row counts: recent." in shop.run("docs generate").lines
    catalog = shop.artifact("catalog.json")
    assert set(catalog["nodes"]) == {ORDERS, RAW} and set(catalog["sources"]) == {"source.trial.till.sales"}
    assert catalog["nodes"][ORDERS]["metadata"]["type"] == "BASE TABLE"
    [column] = catalog["nodes"][ORDERS]["columns"].values()
    assert (column["name"], column["type"].lower(), column["index"]) == ("order_id", "integer", 1)
    assert listed(shop, "rows") == {"orders": 1, "raw": 2, "sales": 2}
    assert site(shop)["lineage"]["model.trial.recent"]["columns"] == [
        ["order_id", "passthrough", [[ORDERS, "order_id"]]]
    ]
    assert '"orders"' in shop.artifact("manifest.json")["nodes"]["model.trial.recent"]["compiled_code"]


def test_flags(shop):
    shop.run("build")
    shop.run("docs generate --select orders --static")
    assert list(shop.artifact("catalog.json")["nodes"]) == [ORDERS]
    assert (shop.root / "target/static_index.html").exists()
    (shop.root / "target/manifest.json").unlink()
    shop.run("docs generate --no-compile --empty-catalog")
    assert shop.artifact("catalog.json")["nodes"] == site(shop)["lineage"] == {}
    assert not (shop.root / "target/manifest.json").exists()


def test_the_last_runs_results_outlast_docs_generate(shop):
    shop.run("build")
    shop.run("docs generate")
    shop.run("docs generate")
    assert statuses(shop)["orders"] == "success" and shop.artifact("run_results.json")["args"]["which"] == "generate"
    shop.run("docs generate --target prod")
    assert statuses(shop) == {}


def test_results_of_separate_commands_are_all_shown(shop):
    for command in ("seed", "run -s orders", "test", "compile", "docs generate"):
        shop.run(command)
    assert statuses(shop) == {"raw": "success", "orders": "success", "unique_orders_order_id": "pass"}


def test_no_row_value_or_secret_reaches_the_site(shop):
    shop.write(
        {
            "macros/rows.sql": """
                {% macro newest(table) %}
                {% set ask = context['run_' ~ 'query'] %}
                {{ return(ask('select id, email from ' ~ table ~ ' order by id desc')[0] if execute else [0, '']) }}
                {% endmacro %}
            """,
            "models/inner_part.sql": """
                {{ config(materialized='ephemeral') }} {% set id, email = newest(ref('raw')) %}
                select {{ id }} as id, '{{ email }}' as a, $${{ email }}$$ as b, 'written' as c -- {{ email }}
            """,
            "models/outer_part.sql": "select *, '{{ env_var('TOKEN') }}' as d from {{ ref('inner_part') }}",
            "models/failing.sql": "{{ config(materialized='table') }} select cast(email as int) as x from {{ ref('raw') }}",
            "models/plain.sql": "select '{{ env_var('TOKEN') }}' as d",
        }
    )
    secrets = {"TOKEN": "t0p-Secret-9", "DBT_ENV_SECRET_TOKEN": "t0p-Secret-9"}
    shop.run("build", code=1, env=secrets)
    shop.run("docs generate", env=secrets)
    published = site(shop)
    assert "'written'" in published["details-0"]["model.trial.outer_part"]["compiled"]
    assert not re.findall("zq@|xw@|7310942|t0p-Secret", json.dumps(published))


def test_no_hook_var_or_environment_value_reaches_the_site(duckdb_project):
    project = duckdb_project
    project.configure("""
        vars: {region: zqregion, limit: 4871, filter: "id != zqcolumn", marks: "#!?", nested: "{{ env_var('PLACE') }}"}
        on-run-end: select 'zqhook'
        models: {+meta: {team: "{{ env_var('PLACE') }}", kind: plain}, +post-hook: select 'zqhook'}
    """)
    project.write(
        {
            "macros/m.sql": """
                {% macro place() %}{{ env_var('PLACE') | upper }}{% endmacro %}
                {% macro configured() %}{{ config(tags=[var('region')], pre_hook="select 'zqhook'") }}{% endmacro %}
            """,
            "models/a.sql": """
                {% set first %} select 'zqhook' {% endset %}{% set others = ["select '%} zqhook'"] %}
                {% do others.append("select 'zqhook'") %}{% set all = [first] + others %}
                {{ config(materialized='table', post_hook=["select ')zqhook', 1", {'sql': 'select 2 as zqhook'}],
                          pre_hook=all, meta={'cap': var('limit')}, cluster_by=var('region'), own='zqcustom') }}
                select 1 as id, 'written' as b, '{{ var('region') }}' as c, {{ var('limit') }} as d, '{{ place() }}' as e,
                  '{{ var('nested') }}' as f, '{{ var('marks') }}' as g, '{{ var('given') }}' as h -- {{ var('region') }}
            """,
            "models/b.sql": """{{ config({'post-hook': "select 'zqhook'"}) }}{{ configured() }}
                select id from {{ ref('a') }} as t_{{ var('region') }} where {{ var('filter') }}""",
            "models/c.sql": "select * from {{ source('till', 'sales') }}",
            "models/docs.md": "{% docs __overview__ %}In {{ env_var('PLACE') }}.{% enddocs %}",
            "models/more.yml": "models: [{name: c, description: \"{{ doc('__overview__') }}\"}]",
            "models/p.py": "def model(dbt, session):\n    dbt.config(post_hook='select 1 as zqhook')\n    return 1",
            "models/schema.yml": """
                models:
                  - name: a
                    description: "Sales in {{ var('region') }},\\nby day."
                    columns:
                      - name: id
                        description: "From {{ env_var('PLACE') }}"
                        data_tests:
                          - unique: {config: {where: "c = '{{ env_var('PLACE') }}'"}}
                          - accepted_values: {values: ["{{ var('region') }}", "env_var('PLACE')", open]}
                          - relationships: {to: ref('b'), field: id, config: {where: "d = {{ var('limit') }}"}}
                sources:
                  - name: till
                    loader: "{{ env_var('PLACE') }}"
                    config: {freshness: {warn_after: {count: "{{ var('limit') | as_number }}", period: day}}}
                    tables: [{name: sales, config: {meta: {external_location: "{{ env_var('PLACE') }}/{name}.csv"}}}]
                exposures:
                  - {name: board, type: dashboard, url: "https://{{ env_var('PLACE') }}/a", owner: {name: "{{ var('region') }}"}}
            """,
        }
    )
    project.run("docs generate --vars '{given: zqgiven}'", env={"PLACE": "zqplace"})
    published = site(project)
    del published["index"]["generatedAt"]
    assert not re.findall(r"(?i).{0,40}(?:zq|4,?871|#!\?)", json.dumps(published))
    details = published["details-0"]
    a = details["model.trial.a"]
    assert "materialized='table', post_hook=…" in a["code"] and "'written' as b, '…' as c, … as d" in a["compiled"]
    assert (a["description"], a["meta"]["kind"]) == ("<p>Sales in …,\nby day.</p>\n", "plain")
    tests = [node["compiled"] for key, node in details.items() if key.startswith("test.")]
    assert sorted(sql.count("…") for sql in tests) == [1, 1, 2]  # and the built-in tests' own words stay


def test_a_hidden_ephemeral_models_sql_is_not_in_its_childrens(duckdb_project):
    project = duckdb_project
    hidden = "{{ config(materialized='ephemeral', docs={'show': false}) }} select 1 as id, 'zqhidden' as mark"
    project.write(
        {
            "models/hidden.sql": hidden,
            "models/between.sql": "{{ config(materialized='ephemeral') }} select id, 'shown' as b from {{ ref('hidden') }}",
            "models/child.sql": "select * from {{ ref('between') }}",
            "tests/t.sql": "select * from {{ ref('hidden') }}, {{ ref('child') }}",
        }
    )
    project.run("docs generate")
    published = site(project)
    assert "zqhidden" not in json.dumps(published)
    assert "'shown'" in published["details-0"]["model.trial.child"]["compiled"]


def test_a_mistake_in_one_model_still_gives_a_site(shop):
    shop.write({"models/broken.sql": "select {{ zzz() }}"})
    assert "models/broken.sql:1: 'zzz' is undefined" in shop.run("docs generate", code=1).stderr
    assert "compiled" in site(shop)["details-0"][ORDERS]


def test_a_table_that_may_not_be_read_costs_only_its_own_count(postgres_project):
    project = postgres_project
    project.write({f"models/{name}.sql": "{{ config(materialized='table') }} select 1 as x" for name in "ab"})
    project.run("run")
    project.query("create role docs_reader; grant usage on schema analytics to docs_reader")
    project.query("grant select on analytics.a to docs_reader")
    project.write_profile(role="docs_reader")
    project.run("docs generate")
    assert listed(project, "rows") == {"a": 1}


def test_serving(duckdb_project):
    project = duckdb_project
    project.configure("target-path: \"{{ env_var('OUT', 'target') }}\"")
    project.write({"models/a.sql": "select 1 as x"})
    assert "Run `sqlmill docs generate` first" in project.run("docs serve --no-browser --port 0", code=2).stderr
    project.run("docs generate")
    with project.start("docs serve --no-browser --port 0") as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
            for path, status in {"/": 200, "/manifest.json": 404}.items():
                connection = HTTPConnection("127.0.0.1", port)
                connection.request("GET", path)
                assert connection.getresponse().status == status
                connection.close()
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
