"""A suggested command acts on what the command that printed it acted on."""

import re
import shlex
import subprocess

import pytest

VARS = """--vars '{"day": 2025-01-06, "who": "it'"'"'s $HOME; a: b"}'"""


def suggestion(ran):
    """Its arguments, as a shell reads them."""
    (command,) = re.findall(r"`sqlmill ([^`]+)`", ran.output)
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    return shlex.join(words.splitlines())


def test_prune_names_the_target(duckdb_project):
    project = duckdb_project
    project.write({"models/m.sql": "select 1 as n", "models/old.sql": "select 1 as n"})
    project.run("run")
    project.run("run -t prod")
    (project.root / "models/old.sql").unlink()
    project.run(suggestion(project.run("prune -t prod")).replace("SCHEMA.NAME ...", "old"))
    assert (set(project.relations("prod")), set(project.relations())) == ({"m"}, {"m", "old"})


def test_folders_and_vars_survive_the_shell(duckdb_project):
    project = duckdb_project
    project.write(
        {
            "my shop/dbt_project.yml": "name: trial\nprofile: trial",
            "my shop/models/m.sql": "{{ config(materialised='table') }} {{ print(var('who') ~ var('day').year) }} select 1",
        }
    )
    ran = project.run(f"parse --project-dir 'my shop' --profiles-dir . {VARS}")
    assert "it's $HOME; a: b2025" in project.run(suggestion(ran), 1).output


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        ("docs serve --target-path 'out put'", {}, "docs generate --target-path 'out put'"),
        ("parse -t prod", {"packages.yml": "packages: [{local: lib}]"}, "deps --target prod"),
    ],
)
def test_an_error_that_stops_the_command(duckdb_project, command, files, expected):
    duckdb_project.write(files)
    assert suggestion(duckdb_project.run(command, 2)) == expected


def test_a_nodes_error_in_a_retry_has_the_flags_of_the_first_run(duckdb_project):
    project = duckdb_project
    project.write(
        {
            "models/first.sql": "select 1 as id",
            "models/parent.sql": "{{ config(materialized='table') }} select * from {{ ref('first') }}",
            "models/m.sql": "{{ config(materialized='incremental', unique_key='id') }} select * from {{ ref('parent') }}",
        }
    )
    project.run("run -t prod")
    project.run("run -t prod -s parent --empty")
    assert suggestion(project.run("run -t prod -s m", 1)) == "build --target prod --select +parent"
    project.run(suggestion(project.run("retry", 1)))


def test_a_run_afresh_keeps_the_selection(duckdb_project):
    project = duckdb_project
    project.write({"models/good.sql": "select 1", "models/bad.sql": "select nonsense", "models/other.sql": "select 1"})
    project.run("run -s good 'b*'", 1)
    assert suggestion(project.run("retry -t prod", 2)) == "run --target prod --select good 'b*'"


def test_a_fix_keeps_to_the_nodes_that_were_checked(duckdb_project):
    slip = "{{ config(materialised='table') }} select 1 as n"
    duckdb_project.write({"models/a.sql": slip, "models/b.sql": slip})
    duckdb_project.run(suggestion(duckdb_project.run("check -s a", 1)))
    assert ["materialized" in (duckdb_project.root / f"models/{name}.sql").read_text() for name in "ab"] == [
        True,
        False,
    ]


def test_secrets_stay_out(duckdb_project):
    duckdb_project.write({"packages.yml": "packages: [{local: lib}]"})
    flags = ["--vars", """{DBT_ENV_SECRET_A: "first'hidden", copy: "other'hidden"}"""]
    ran = duckdb_project.run(f"parse {shlex.join(flags)}", 2, env={"DBT_ENV_SECRET_B": "other'hidden"})
    assert "--vars" in suggestion(ran) and "hidden" not in ran.output
