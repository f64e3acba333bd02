"""A node that reads another's table without ref() waits for it."""

import pytest

READINGS = {
    "schema": "select * from analytics.zone",
    "quoted": 'select z.* from (select 1) as one, "analytics"."ZONE" as z',
    "target": "select * from {{ target.schema }}.zone",
    "var": "select * from {{ var('place') }}",
    "macro": "select * from {{ zone_table() }}",
    "loop": "{% for name in ['zone'] %}select * from analytics.{{ name }}{% endfor %}",
    "lookup": "select * from {{ adapter.get_relation(this.database, this.schema, 'zone') }}",
    "source": "select * from {{ source('own', 'zone') }}",
    "ephemeral": "select * from {{ ref('inlined') }}",
    "hook": "{{ config(pre_hook='select * from analytics.zone') }} select 1 as id",
}


@pytest.mark.parametrize("command", ["run", "build", "build --test-first"])
def test_a_reader_waits(duckdb_project, command):
    """With one thread and no waits, the readers would go first: their chains are longer."""
    duckdb_project.configure("vars: {place: analytics.zone}")
    duckdb_project.write({f"models/by_{name}.sql": sql for name, sql in READINGS.items()})
    duckdb_project.write(
        {
            "models/zone.sql": "{{ config(materialized='table') }} select 1 as id",
            "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from analytics.zone",
            "models/end_1.sql": " union all ".join(f"select id from {{{{ ref('by_{name}') }}}}" for name in READINGS),
            "models/end_2.sql": "select * from {{ ref('end_1') }}",
            "macros/m.sql": "{% macro zone_table() %}analytics.zone{% endmacro %}",
            "models/p.yml": """
                sources: [{name: own, schema: analytics, tables: [{name: zone}]}]
                models: [{name: zone, columns: [{name: id, data_tests: [unique]}]}]
            """,
        }
    )
    duckdb_project.run(f"{command} --threads 1")
    assert duckdb_project.column("select count(*) from analytics.end_2") == [len(READINGS)]


def test_a_wait_makes_no_cycle_and_passes_on_no_failure(duckdb_project):
    duckdb_project.query("create schema analytics; create table analytics.child as select 1 as id")
    duckdb_project.query("create table analytics.broken as select 5 as id")
    duckdb_project.configure("models: {+materialized: table}")
    duckdb_project.write(
        {
            "models/parent.sql": "select id + 1 as id from analytics.child",
            "models/child.sql": "select * from {{ ref('parent') }}",
            "models/one.sql": "select 1 as id, 'analytics.other' as mate",
            "models/other.sql": "select 1 as id, 'analytics.one' as mate",
            "models/broken.sql": "select nothing",
            "models/reader.sql": "select * from analytics.broken",
        }
    )
    duckdb_project.run("run", code=1)
    statuses = duckdb_project.statuses()
    assert statuses.pop("broken") == "error"
    assert statuses == dict.fromkeys(["parent", "child", "one", "other", "reader"], "success")
    assert duckdb_project.query("select child.id, reader.id from analytics.child, analytics.reader") == [(2, 5)]


def test_a_cte_or_a_comment_is_no_reading(duckdb_project):
    duckdb_project.write(
        {
            "models/zone.sql": "select 1 as id",
            "models/first.sql": "with zone as (select 1 as id) select zone.id from zone -- not analytics.zone",
            "models/second.sql": "select * from {{ ref('first') }}",
        }
    )
    duckdb_project.run("run --threads 1")
    assert next(iter(duckdb_project.statuses())) == "first"
