"""The native engine beside dbt-snowflake."""

import re
from collections import Counter

import pytest
from engines.comparison import Comparison, Step, play, run_hosted

ROWS = "select id, name, moment from {{ ref('people') }}"
INCREMENTAL = "materialized='incremental'"
DYNAMIC = "materialized='dynamic_table', snowflake_warehouse='large'"
CONFIGS = {
    "a_view": "materialized='view'",
    "secure_view": "secure=true, copy_grants=true, grants={'select': ['bi']}",
    "a_table": "materialized='table'",
    "clustered": "materialized='table', cluster_by=['id'], automatic_clustering=true, transient=false",
    "routed": "materialized='table', query_tag='mine', snowflake_warehouse='large', post_hook='select 7'",
    "described": "materialized='table', persist_docs={'relation': true, 'columns': true}",
    "described_view": "persist_docs={'relation': true, 'columns': true}",
    "contracted": "materialized='table', contract={'enforced': true}",
    "appended": INCREMENTAL,
    "merged": f"{INCREMENTAL}, unique_key='id'",
    "widened": f"{INCREMENTAL}, unique_key='id', on_schema_change='append_new_columns'",
    "deleted": f"{INCREMENTAL}, unique_key='id', incremental_strategy='delete+insert'",
    "overwritten": f"{INCREMENTAL}, incremental_strategy='insert_overwrite'",
    "lagging": f"{DYNAMIC}, target_lag='5 minutes'",
    "on_demand": DYNAMIC,
    "retuned": f"{DYNAMIC}, target_lag='1 hour', refresh_warehouse='small', snowflake_initialization_warehouse='huge', "
    "cluster_by=['id'], immutable_where='id < 0', transient=true, copy_grants=true, refresh_mode='full', "
    "initialize='on_schedule', persist_docs={'relation': true, 'columns': true}, grants={'select': ['bi']}",
}
BATCHED = "incremental_strategy='microbatch', event_time='moment', batch_size='day', begin='2024-01-01'"
PROJECT = {
    **{f"models/{name}.sql": f"{{{{ config({config}) }}}} {ROWS}" for name, config in CONFIGS.items()},
    "models/batched.sql": f"{{{{ config({INCREMENTAL}, {BATCHED}) }}}} {ROWS}",
    "seeds/people.csv": "id,name,moment\n1,Ann,2024-01-01 10:00:00\n2,Bo,2024-01-01 11:00:00\n",
    "snapshots/history.sql": "{% snapshot history %}{{ config(unique_key='id', strategy='timestamp', "
    f"updated_at='moment') }}}}{ROWS}{{% endsnapshot %}}",
    "models/properties.yml": """
        seeds: [{name: people, config: {event_time: moment}}]
        models:
          - {name: a_table, columns: [{name: id, data_tests: [unique, not_null]}]}
          - {name: described, description: People, columns: [{name: id, description: The key}]}
          - {name: described_view, description: People, columns: [{name: id, description: The key}]}
          - {name: retuned, description: People, columns: [{name: id, description: The key}]}
          - name: contracted
            columns:
              - {name: id, data_type: integer, constraints: [{type: not_null}]}
              - {name: name, data_type: text}
              - {name: moment, data_type: timestamp_ntz}
    """,
}
CHANGES = {
    "seeds/people.csv": "id,name,moment\n2,Bob,2024-01-01 12:00:00\n3,Cy,2024-01-01 13:00:00\n",
    "models/widened.sql": PROJECT["models/widened.sql"].replace("moment", "moment, 1 as a, 2 as b"),
    "models/retuned.sql": PROJECT["models/retuned.sql"]
    .replace("'1 hour'", "'downstream'")
    .replace("['id']", "['id', 'name']")
    .replace("snowflake_initialization_warehouse='huge', ", "")
    .replace("id < 0", "id < 1"),
}
SOURCES = """
    sources:
      - name: prod
        config: {freshness: {warn_after: {count: 1, period: day}}}
        tables: [{name: a_table}, {name: merged}, {name: appended, config: {loaded_at_field: moment}}]
"""
BUILD = "build --target prod --event-time-start 2024-01-01 --event-time-end 2024-01-02 --target-path state"
STEPS = [
    Step("first", BUILD, PROJECT),
    Step("again", BUILD, CHANGES),
    Step("freshness", "source freshness --target prod --target-path state", {"models/sources.yml": SOURCES}),
    Step("docs", "docs generate --no-compile --target prod --target-path state"),
    Step("clone", "clone --state state --select a_view a_table clustered merged lagging", {"models/sources.yml": ""}),
]


def stored(project):
    kinds = {schema: project.relations(schema) for schema in ("prod", "analytics")}
    return {
        (schema, name, kind): sorted(project.query(f"select id, name, moment from {schema}.{name}"))
        for schema in kinds
        for name, kind in kinds[schema].items()
        if "__dbt_tmp" not in name  # the emulator has no temporary tables, so dbt's outlive their session
    }


@pytest.fixture(scope="module")
def comparison(server, tmp_path_factory):
    return Comparison(server, tmp_path_factory, STEPS, stored)


def test_both_store_the_same_rows(comparison):
    assert comparison.found["sqlmill"] == comparison.found["dbt"]


def test_every_difference_is_accounted_for(comparison):
    assert "\n".join(comparison.unaccounted("snowflake")) == ""


def test_the_hosted_adapter_stores_the_same_rows(comparison, server, tmp_path_factory):
    assert play(server, tmp_path_factory.mktemp("hosted"), STEPS, run_hosted, stored)[1] == comparison.found["sqlmill"]


def needing_a_warehouse(lines):
    """How many of each node's statements read or write rows."""
    works = re.compile(r"(insert|merge|update|delete|copy|select|with) |create [a-z ]*table .* as \(|.* refresh$")
    counts = Counter()
    for line, count in lines.items():
        label, sql = line.split(": ", 1)
        if works.match(sql) and not re.search(r"limit 0$|^select current_warehouse", sql):
            counts[label.replace("freshness prod", "freshness -")] += count
    return counts


def test_no_node_uses_a_warehouse_more_often_than_under_dbt(comparison):
    assert needing_a_warehouse(comparison.sent["sqlmill"]) - needing_a_warehouse(comparison.sent["dbt"]) == {
        "docs -": 1,  # the two views that dbt joins
    }


def test_a_build_sends_fewer_statements_than_under_dbt(comparison):
    ours, theirs = (
        Counter(line.split()[0] for line in comparison.sent[side].elements()) for side in ("sqlmill", "dbt")
    )
    assert ours["first"] < theirs["first"] and ours["again"] < theirs["again"]
