"""What only DuckDB has: files as sources and as models, Python models, and the file lock."""

import duckdb
import pytest


@pytest.fixture
def project(duckdb_project):
    return duckdb_project


def test_a_source_can_be_a_file(project):
    project.write(
        {
            "data/it's items.csv": "id\n4\n",
            "models/s.yml": """sources: [{name: files, meta: {external_location: "data/it's {name}.csv"}, tables: [{name: items}]}]""",
            "models/m.sql": "{{ config(materialized='table') }} select * from {{ source('files', 'items') }}",
        }
    )
    project.run("run")
    assert project.column("select id from analytics.m") == [4]


@pytest.mark.parametrize("extension", ["parquet", "csv", "json"])
def test_an_external_model_keeps_its_values(project, extension):
    location = project.root / f"out/m.{extension}"
    project.write(
        {
            "models/m.sql": f"{{{{ config(materialized='external', location='{location}') }}}} select 1 as id, '12' as code"
        }
    )
    project.run("run")
    assert location.exists()
    assert project.query("select * from analytics.m") == [(1, "12")]


def test_a_python_model(project):
    project.write(
        {
            "models/a.sql": "select 1 as id",
            "models/m.py": """
                def model(dbt, session):
                    dbt.config(materialized="incremental")
                    return dbt.ref("a").project(f"id + {int(dbt.is_incremental)} as id")
                """,
        }
    )
    project.run("run")
    project.run("run")
    assert project.column("select id from analytics.m order by id") == [1, 2]
    project.write({"models/m.py": "\ndef model(dbt, session):\n    return 1 / 0\n"})
    assert "models/m.py:3: ZeroDivisionError" in project.run("run", code=1).output


def test_attach_and_settings(project, tmp_path):
    with duckdb.connect(tmp_path / "other.duckdb") as other:
        other.execute("create table t as select 1 as n")
    project.write_profile(
        attach=[{"path": str(tmp_path / "other.duckdb"), "read_only": True}], settings={"integer_division": True}
    )
    project.write({"models/m.sql": "{{ config(materialized='table') }} select n + 7 / 2 as n from other.t"})
    project.run("run")
    assert project.column("select n from analytics.m") == [4]


def test_a_hook_may_end_the_transaction(project):
    project.write(
        {
            "models/m.sql": "{{ config(materialized='table', pre_hook='begin', post_hook=['commit;', 'select 1']) }} select 1 as n"
        }
    )
    project.run("run")
    assert project.column("select n from analytics.m") == [1]


def test_a_locked_file_is_one_line_that_names_the_holder(project):
    project.write({"models/m.sql": "select 1"})
    with project.warehouse.connect():
        lines = project.start("run --quiet").communicate()[0].splitlines()
    assert len(lines) == 1
    assert "is locked by" in lines[0]
    assert "PID" in lines[0]


def test_a_database_in_memory_finds_unselected_external_parents(project):
    project.write_profile(path=":memory:")
    project.configure(
        """on-run-start: "{{ register_upstream_external_models() }}"\nmodels: {+materialized: external}"""
    )
    project.write({"models/a.sql": "select 1 as n", "models/b.sql": "select n + 1 as n from {{ ref('a') }}"})
    project.run("run --select a")
    project.run("run --select b")
    assert project.column(f"select n from '{project.root}/b.parquet'") == [2]
