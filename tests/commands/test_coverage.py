import json

import pytest

from sqlmill import api

SEED = {"seeds/raw.csv": "id,amount,state,spare\n1,2,a,b\n"}


def test_what_is_untested_undocumented_and_unused(duckdb_project):
    project = duckdb_project
    properties = """
        models:
          - name: orders
            description: Orders.
            columns:
              - {name: ID, description: The key., data_tests: [unique]}
              - {name: gone, description: Not a column.}
        sources:
          - name: shop
            tables:
              - {name: t, columns: [{name: id, data_tests: [{relationships: {arguments: {to: "ref('totals')", field: total}}}]}]}
    """
    project.write(
        SEED
        | {
            "models/orders.sql": "select id, amount from {{ ref('raw') }} where state = 'a'",
            "models/totals.sql": "select sum(amount) as total from {{ ref('orders') }}",
            "models/schema.yml": properties,
        }
    )
    assert project.run("coverage").stdout.endswith(
        """\
orders  models/orders.sql
  untested: amount
  undocumented: amount
  unused: id

totals  models/totals.sql
  no test; no description; nothing uses it
  untested: total
  undocumented: total

raw  seeds/raw.csv
  no test; no description
  untested: id, amount, state, spare
  undocumented: id, amount, state, spare
  unused: spare

shop.t  models/schema.yml
  no description; nothing uses it; not all of its columns are known
  undocumented: id

Nodes:   2 of 4 (50%) tested, 1 of 4 (25%) documented
Columns: 2 of 8 (25%) tested, 1 of 8 (12%) documented
"""
    )
    project.run("coverage --fail-under 12.5 tested-nodes=50")
    assert (
        "documented_nodes is 1 of 4 (25%), which is under 30%" in project.run("coverage --fail-under 30", code=1).output
    )
    report = json.loads(project.run("coverage -s orders --fail-under 100 --output json", code=1).stdout)
    assert report["missed"] == {"tested_columns": 100, "documented_columns": 100}
    assert report["nodes"][0]["columns"][0] == {"name": "id", "tested": True, "documented": True, "use": "unused"}
    for wrong in ("tested=5", "101", "high", "5 --select absent"):
        project.run(f"coverage --fail-under {wrong}", code=2)


SEMANTIC = "{name: s, model: ref('m'), entities: [{name: id, type: primary}], dimensions: [{name: d, type: categorical, expr: upper(spare)}]}"
CHILD = {"models/c.sql": "select id from {{ ref('m') }}"}
PURGE = {"macros/p.sql": "{% macro purge(table) %}delete from {{ table }} where spare is null{% endmacro %}"}


def hooked(sql):
    return {"models/c.sql": f'{{{{ config(post_hook="{sql}") }}}}' + CHILD["models/c.sql"]}


@pytest.mark.parametrize(
    ("files", "node", "column"),
    [
        ({}, "unused", "unused"),
        ({"tests/t.sql": "select spare from {{ ref('m') }}"}, "unused", "unused"),
        ({"models/c.sql": "select id from {{ ref('m') }}"}, "used", "unused"),
        ({"models/c.sql": "select count(*) as n from (select distinct * from {{ ref('m') }})"}, "used", "used"),
        ({"models/c.sql": "select to_json(t) as j from {{ ref('m') }} t"}, "used", "used"),
        ({"analyses/a.sql": "select id from {{ ref('m') }} order by spare limit 1"}, "used", "used"),
        ({"models/p.yml": "models: [{name: m, config: {access: public}}]"}, "used", "used"),
        (
            {"models/p.yml": "exposures: [{name: e, type: dashboard, owner: {name: a}, depends_on: [ref('m')]}]"},
            "used",
            "used",
        ),
        ({"models/p.yml": f"semantic_models: [{SEMANTIC}]"}, "used", "used"),
        (
            {
                "models/p.yml": "sources: [{name: s, schema: analytics, tables: [{name: m}]}]",
                "models/c.sql": "select spare from {{ source('s', 'm') }}",
            },
            "used",
            "used",
        ),
        ({"models/p.yml": "models: [{name: m, config: {unique_key: spare}}]"}, "unused", "used"),
        ({"models/c.sql": "select id from {{ ref('m') }} !! what"}, "used", "unknown"),
        ({"models/c.py": "def model(dbt, session):\n    return dbt.ref('m')"}, "used", "unknown"),
        (
            {"models/c.sql": "select id from {{ ref('m') }} {% if is_incremental() %} where spare > 'a' {% endif %}"},
            "used",
            "unknown",
        ),
        ({"models/p.yml": "models: [{name: m, constraints: [{type: unique, columns: [spare]}]}]"}, "unused", "used"),
        (
            CHILD
            | {
                "models/p.yml": "models: [{name: c, constraints: [{type: foreign_key, columns: [id], to: ref('m'), to_columns: [spare]}]}]"
            },
            "used",
            "used",
        ),
        (PURGE | {"models/p.yml": "models: [{name: m, config: {post_hook: '{{ purge(this) }}'}}]"}, "unused", "used"),
        (PURGE | hooked("{{ purge(ref('m')) }}"), "used", "unknown"),
        (hooked("insert into kept select * from {{ ref('m') }}"), "used", "unknown"),
        (
            {"models/c.sql": "{% if false %} select * {% else %} select id {% endif %} from {{ ref('m') }}"},
            "used",
            "unknown",
        ),
        ({"models/c.sql": "{{ config(enabled=false) }} select spare from analytics.m"}, "unknown", "unknown"),
        (
            {"macros/o.sql": "{% macro o() %}select spare from {{ target.schema }}.m{% endmacro %}"},
            "unknown",
            "unknown",
        ),
        (
            {
                "dbt_project.yml": """{name: trial, profile: trial, vars: {t: "{{ ref('m') }}"}}""",
                "models/c.sql": "{{ config(enabled=false) }} select spare from {{ var('t') }}",
            },
            "unknown",
            "unknown",
        ),
        ({"models/c.sql": "select spare from analytics.m"}, "unknown", "unknown"),
        ({"models/c.sql": "{{ config(enabled=false) }} select spare from {{ ref('m') }}"}, "unknown", "unknown"),
        ({"models/c.sql": "select 1 as a {% if false %} from {{ ref('m') }} {% endif %}"}, "unknown", "unknown"),
        (
            {"macros/o.sql": "{% macro o() %}{{ run_query('select * from ' ~ ref('m')) }}{% endmacro %}"},
            "unknown",
            "unknown",
        ),
    ],
)
def test_what_counts_as_a_use(duckdb_project, files, node, column):
    duckdb_project.write(SEED | {"models/m.sql": "select id, spare from {{ ref('raw') }}"} | files)
    (found,) = api.coverage(duckdb_project.options(select=["m"], introspect=False)).nodes
    assert (found.use, found.columns[1].use) == (node, column)
