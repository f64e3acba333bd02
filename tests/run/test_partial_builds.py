import shutil

import pytest

SNAPSHOT = 'snapshots: [{name: s, relation: "%s", config: {unique_key: id, strategy: check, check_cols: all, hard_deletes: invalidate}}]'
SAMPLE = "--sample '{start: 2024-01-02 12:00:00, end: 2024-02-01}'"


@pytest.fixture
def built(project):
    project.write(
        {
            "seeds/raw.csv": "id,happened\n1,2024-01-02 06:00:00\n2,2024-01-02 18:00:00\n",
            "seeds/raw.yml": "seeds: [{name: raw, config: {event_time: happened}}]",
            "models/a.sql": "{{ config(materialized='table', persist_docs={'relation': true}) }} select * from {{ ref('raw') }}",
            "models/a.yml": "models: [{name: a, description: People}]",
            "models/b.sql": "{{ config(materialized='table') }} select * from {{ ref('inlined') }}",
            "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('a') }}",
            "models/c.sql": "select * from {{ ref('b') }}",
            "snapshots/s.yml": SNAPSHOT % "ref('c')",
        }
    )
    project.run("build")
    return project


@pytest.mark.parametrize(
    "commands",
    [
        ["run --empty"],
        ["run --empty --select b"],
        [f"run {SAMPLE}"],
        ["seed --empty", "run"],
        ["run --empty --select a", "run --select b", "run --select a"],
    ],
    ids=str,
)
def test_missing_rows_are_never_taken_for_deleted(built, commands):
    for command in commands:
        built.run(command)
    shutil.rmtree(built.root / "target")
    assert "was last built under --" in built.run("snapshot", code=1).output
    built.run("build --exclude s")
    built.run("snapshot")
    assert built.column("select dbt_valid_to from analytics.s") == [None, None]


def test_a_source_that_the_project_builds_counts_too(built):
    built.write(
        {
            "models/own.yml": "sources: [{name: own, schema: analytics, tables: [{name: b}]}]",
            "snapshots/s.yml": SNAPSHOT % "source('own', 'b')",
        }
    )
    built.run("run --empty")
    built.run("snapshot", code=1)


def test_a_description_is_kept_and_the_record_goes(built):
    def comments():
        built.run("docs generate")
        nodes = built.artifact("catalog.json")["nodes"]
        return [nodes[key]["metadata"]["comment"] or "" for key in ("model.trial.a", "seed.trial.raw")]

    built.run("build --empty")
    record = "Rows are missing, as it was built under --empty."
    assert comments() == [f"{record} People", record]
    built.run("build")
    assert comments() == ["People", ""]


@pytest.mark.parametrize(
    "config",
    ["unique_key='day'", "unique_key='day', incremental_strategy='merge'", "pre_hook='{{ clear(this) }}'"],
)
def test_a_sample_changes_no_stored_total(built, config):
    built.write(
        {
            "macros/clear.sql": "{% macro clear(table) %}{% if is_incremental() %}delete from {{ table }}{% endif %}{% endmacro %}",
            "models/totals.sql": f"{{{{ config(materialized='incremental', {config}) }}}} select cast(happened as date) as day, count(*) as n from {{{{ ref('a') }}}} group by 1",
        }
    )
    built.run("run")
    built.run(f"run {SAMPLE}")
    assert built.column("select n from analytics.totals") == [2]
