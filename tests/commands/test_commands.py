"""The command line and the Python API."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sqlmill import api
from sqlmill.cli.app import COMMANDS
from sqlmill.cli.flags import COMMON
from sqlmill.history.runs import run_in
from sqlmill.history.store import History

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def project(duckdb_project):
    duckdb_project.write(
        {
            "models/a.sql": "select '{{ target.name }}' as name",
            "models/b.sql": "select * from {{ ref('a') }}",
            "models/c.sql": "select 1",
        }
    )
    return duckdb_project


@pytest.mark.parametrize(
    "line", ["ls -s a b", "ls --models a b", "ls -m 'a b'", "--quiet --target dev list --select=a --select b"]
)
def test_flags_in_each_of_dbts_forms(project, line):
    assert project.run(line).lines == ["trial.a", "trial.b"]


@pytest.mark.parametrize("variable", ["DBT_TARGET", "DBT_ENGINE_TARGET"])
def test_a_variable_stands_for_its_flag(project, variable):
    assert project.run("compile -q -s a", env={variable: "prod"}).lines == ["select 'prod' as name"]
    assert project.run("compile -q -s a -t dev", env={variable: "prod"}).lines == ["select 'dev' as name"]


def test_dot_env_and_vars_files(project):
    project.write({".env": "COLOUR=red\n", "vars.yml": "vars: {size: 3}"})
    assert project.run("compile -q --inline \"{{ env_var('COLOUR') }} {{ var('size') }}\"").lines == ["red 3"]


def test_ls_as_json(project):
    (line,) = project.run("ls -s b --output json --output-keys name config.materialized").lines
    assert json.loads(line) == {"name": "b", "config.materialized": "view"}


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("biuld", "'build'"),
        ("source", "source freshness"),
        ("run --selct a", "--select"),
        ("run --vars '{a:1}'", "space after"),
    ],
)
def test_a_wrong_command_line_exits_2_with_a_hint(project, line, hint):
    assert hint in project.run(line, code=2).stderr


def test_the_api_can_be_called_twice_with_different_options(project):
    first, second = (api.run(project.options(target=target, select=["a"])) for target in ("dev", "prod"))
    assert [outcome.results[0].node.schema for outcome in (first, second)] == ["analytics", "prod"]
    assert project.column("select name from prod.a") == ["prod"]
    with pytest.raises(api.SqlmillError, match="staging"):
        api.run(project.options(target="staging"))


def test_the_log_holds_every_statement(project):
    project.run("run -s c")
    assert 'create view "trial"."analytics"."c"' in (project.root / "logs/dbt.log").read_text()


def test_artifacts_have_dbts_versions_and_ids(project):
    project.write(
        {
            "models/s.yml": "models: [{name: a, columns: [{name: name, tests: [unique, accepted_values: {values: [dev]}]}]}]"
        }
    )
    project.run("build")
    manifest = project.artifact("manifest.json")
    assert manifest["metadata"]["dbt_schema_version"].endswith("/manifest/v12.json")
    assert project.artifact("run_results.json")["metadata"]["dbt_schema_version"].endswith("/run-results/v6.json")
    assert manifest["child_map"]["model.trial.a"] == [
        "model.trial.b",
        "test.trial.accepted_values_a_name__dev.a43a4d49b0",
        "test.trial.unique_a_name.aaa8fa30d4",
    ]


def test_parse_loads_no_driver_and_no_sql_parser(project):
    script = "import sys; from sqlmill import api; api.parse(); print({'duckdb', 'psycopg', 'sqlglot', 'agate', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.root, text=True) == "set()\n"


def test_a_terminal_gets_live_progress(project):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "sqlmill", "run"], cwd=project.root, stdout=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    while b"TOTAL=" not in shown:
        shown += os.read(ours, 4096)
    assert process.wait() == 0
    os.close(ours)
    assert b"All nodes" in shown


def test_init_makes_a_project_that_builds(project):
    project.run("init shop")
    assert (project.root / "shop/AGENTS.md").read_text().startswith("# shop\n")
    assert "PASS=8 WARN=0 ERROR=0" in project.run("build --project-dir shop").output
    assert "not empty" in project.run("init shop", code=2).output


def test_init_for_postgres_takes_its_password_from_the_environment(postgres_project):
    output = postgres_project.warehouse.output
    postgres_project.run("init shop --engine postgres")
    env = {
        "PGHOST": output["host"],
        "PGPORT": str(output["port"]),
        "PGUSER": output["user"],
        "PGDATABASE": output["dbname"],
    }
    assert "DBT_ENV_SECRET_PASSWORD" in postgres_project.run("build --project-dir shop", code=2, env=env).output
    postgres_project.run("build --project-dir shop", env=env | {"DBT_ENV_SECRET_PASSWORD": "made-up-1"})
    assert postgres_project.column("select count(*) from analytics.customers") == [3]


def test_deps_installs_a_local_package_whose_macros_then_work(project):
    project.write(
        {
            "packages.yml": "packages: [{local: vendor/tools}]",
            "vendor/tools/dbt_project.yml": "name: tools",
            "vendor/tools/macros/m.sql": "{% macro answer() %}42{% endmacro %}",
        }
    )
    assert "sqlmill deps" in project.run("parse", code=2).output
    project.run("deps")
    assert project.run("compile -q --inline '{{ tools.answer() }}'").lines == ["42"]


def test_clean_deletes_the_target_folder(project):
    project.run("compile")
    project.run("clean")
    assert not (project.root / "target").exists()


def test_a_password_reaches_no_file(postgres_project, tmp_path):
    project, password = postgres_project, "made-up-5x8w"
    project.write_profile(password=password)
    project.write(
        {
            "models/m.sql": "{{ config(post_hook=\"select '\" ~ env_var('SAME') ~ \"'::integer\") }} select '{{ env_var('SAME') }}' as n"
        }
    )
    output = project.run("run --debug", code=1, env={"SAME": password, "XDG_CACHE_HOME": str(tmp_path)}).output
    written = [
        path
        for folder in (project.root / "target", project.root / "logs", tmp_path)
        for path in folder.rglob("*")
        if path.is_file()
    ]
    assert password not in output
    assert [path for path in written if password.encode() in path.read_bytes()] == []


def test_every_command_and_flag_is_in_the_docs():
    text = (DOCS / "commands.md").read_text()
    flags = {flag.spellings[0] for flag in (*COMMON, *(f for c in COMMANDS.values() for f in c.flags)) if flag.help}
    assert [name for name in (*COMMANDS, *sorted(flags)) if f"`{name}" not in text] == []


def test_the_examples_of_the_python_api_run_in_a_new_project(tmp_path, monkeypatch, capsys):
    api.init("shop", parent=tmp_path)
    monkeypatch.chdir(tmp_path / "shop")
    for example in re.findall(r"```python\n(.*?)```", (DOCS / "python-api.md").read_text(), re.S):
        exec(example, {})
    assert "2/2 customers: success" in capsys.readouterr().out


def test_the_longest_chain_starts_first_by_the_last_runs_timings(duckdb_project):
    project = duckdb_project
    project.configure("models: {+materialized: table}")
    project.write({"models/a.sql": "select 1", "models/y.sql": "select 1", "models/z.sql": "from {{ ref('y') }}"})
    project.run("run --threads 1")
    assert next(iter(project.statuses())) == "y"
    results = project.artifact("run_results.json")
    for result in results["results"]:
        result["execution_time"] = 60 if result["unique_id"] == "model.trial.a" else 1
    results["metadata"]["invocation_id"] = "another"
    History(project.root / "target", "dev").add(run_in(results), project.artifact("manifest.json")["nodes"])
    project.run("run --threads 1")
    assert list(project.statuses()) == ["a", "y", "z"]


def test_a_misspelt_exclusion_does_not_let_a_full_refresh_take_history(duckdb_project):
    project = duckdb_project
    project.write({"models/history.sql": "{{ config(materialized='incremental', tags=['precious']) }} select 1 as n"})
    project.run("run")
    project.run("run --exclude histroy")
    for slip in ("histroy", "tag:precius", "models/histroy.sql"):
        assert "Did you mean" in project.run(f"run --full-refresh --exclude {slip}", code=2).output
    assert project.column("select count(*) from analytics.history") == [2]
    project.run("run --full-refresh --exclude long_gone")


def test_a_run_from_another_folder_makes_no_second_database(duckdb_project):
    project = duckdb_project
    project.run("init shop")
    (project.root / "shop/dev.duckdb").touch()
    assert "second database" in project.run("build --project-dir shop", code=2).output
    assert not (project.root / "dev.duckdb").exists()


def test_a_compiled_file_holds_only_the_latest_sql(duckdb_project):
    compiled = duckdb_project.root / "target/compiled/trial/models/m.sql"
    for sql in ("select 100 as id", "select 1", "select 1", "select 2", "select 20"):
        duckdb_project.write({"models/m.sql": sql})
        duckdb_project.run("compile")
        assert compiled.read_text() == sql
