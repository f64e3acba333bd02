"""The native engine beside dbt-bigquery."""

import pytest
from engines.comparison import Comparison, Step, play, run_hosted

ROWS = "select id, name, day from {{ ref('people') }}"
INCREMENTAL, BY_DAY = "materialized='incremental'", "partition_by={'field': 'day', 'granularity': 'day'}"
OVERWRITE = f"{INCREMENTAL}, incremental_strategy='insert_overwrite'"
BY_TENS = "partition_by={'field': 'id', 'data_type': 'int64', 'range': {'start': 0, 'end': 90, 'interval': 10}}"
BATCHED = "incremental_strategy='microbatch', event_time='day', batch_size='day', begin='2024-01-01'"
CONFIGS = {
    "a_view": "labels={'team': 'it'}, grant_access_to=[{'project': 'trial-project', 'dataset': 'prod'}]",
    "a_table": "materialized='table', job_execution_timeout_seconds=90, post_hook='select 7'",
    "laid_out": f"materialized='table', {BY_DAY}, cluster_by=['id'], hours_to_expiration=9, labels={{'team': 'it'}}",
    "described": "materialized='table', persist_docs={'relation': true, 'columns': true}",
    "contracted": "materialized='table', contract={'enforced': true}",
    "kept_view": "materialized='materialized_view', cluster_by='id'",
    "copied": "materialized='copy'",
    "appended": INCREMENTAL,
    "merged": f"{INCREMENTAL}, unique_key='id'",
    "widened": f"{INCREMENTAL}, unique_key='id', on_schema_change='append_new_columns'",
    "by_days": f"{OVERWRITE}, {BY_DAY}",
    "by_tens": f"{OVERWRITE}, {BY_TENS}",
    "listed": f"{OVERWRITE}, {BY_DAY}, partitions=[\"date '2024-01-01'\"]",
    "batched": f"{INCREMENTAL}, {BATCHED}, {BY_DAY}",
}
PROJECT = {
    **{f"models/{name}.sql": f"{{{{ config({config}) }}}} {ROWS}" for name, config in CONFIGS.items()},
    "dbt_project.yml": "{name: trial, profile: trial, query-comment: {job-label: true}}",
    "seeds/people.csv": "id,name,day\n1,Ann,2024-01-01\n2,Bo,2024-01-01\n",
    "snapshots/history.sql": "{% snapshot history %}{{ config(unique_key='id', strategy='check', "
    f"check_cols=['name']) }}}}{ROWS}{{% endsnapshot %}}",
    "models/properties.yml": """
        seeds: [{name: people, config: {event_time: day}}]
        models:
          - name: a_table
            columns:
              - {name: id, data_tests: [not_null]}
              - {name: day, data_tests: [unique: {config: {severity: warn}}]}
          - {name: described, description: People, columns: [{name: id, description: The key}]}
          - name: contracted
            columns:
              - {name: id, data_type: int64, constraints: [{type: not_null}, {type: primary_key}]}
              - {name: name, data_type: string}
              - {name: day, data_type: date}
    """,
}
CHANGES = {
    "seeds/people.csv": "id,name,day\n2,Bob,2024-01-01\n3,Cy,2024-01-01\n",
    "models/widened.sql": PROJECT["models/widened.sql"].replace("day from", "day, 1 as a, 2 as b from"),
}
BUILD = "build --target prod --event-time-start 2024-01-01 --event-time-end 2024-01-02"
STEPS = [
    Step("first", BUILD, PROJECT),
    Step("again", f"{BUILD} --target-path state", CHANGES),
    Step("clone", "clone --state state --select a_view laid_out merged"),
]


def stored(project):
    """Each relation's rows, and what the API says of it. That shows the changes which were no jobs."""
    client = project.warehouse.client
    views = filter(None, (entry.view for entry in client.get_dataset("prod").access_entries))
    # dbt also authorizes a view's clone, which reads only the original and so needs no access.
    found = {"authorized": [view.table_id for view in views if view.dataset_id == "prod"]}
    for name in (f"{schema}.{name}" for schema in ("prod", "analytics") for name in project.relations(schema)):
        table = client.get_table(name)
        found[name] = (
            sorted(project.query(f"select id, name, day from {name}")),
            [(field.name, field.field_type, field.mode, field.description) for field in table.schema],
            (table.table_type, table.description or None, table.labels, table.expires is None),
            (table.time_partitioning, table.range_partitioning, table.clustering_fields),
        )
    return found


@pytest.fixture(scope="module")
def comparison(server, tmp_path_factory):
    return Comparison(server, tmp_path_factory, STEPS, stored)


def test_both_store_the_same_tables(comparison):
    assert comparison.found["sqlmill"] == comparison.found["dbt"]


def test_every_difference_is_accounted_for(comparison):
    assert "\n".join(comparison.unaccounted("bigquery")) == ""


def test_the_hosted_adapter_stores_the_same_tables(comparison, server, tmp_path_factory):
    assert play(server, tmp_path_factory.mktemp("hosted"), STEPS, run_hosted, stored)[1] == comparison.found["sqlmill"]


def test_on_the_hosted_adapter_a_failing_test_is_one_job(server, tmp_path_factory):
    step = Step("only", "test", {"tests/warns.sql": "{{ config(severity='warn') }} select 1 as id"})
    sent, _ = play(server, tmp_path_factory.mktemp("hosted"), [step], run_hosted, lambda project: None)
    assert len([line for line in sent.elements() if line.startswith("only warns: ") and "1 as id" in line]) == 1
