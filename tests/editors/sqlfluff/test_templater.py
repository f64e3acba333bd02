"""sqlfluff with `templater = sqlmill`."""

import contextlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from sqlfluff.core import FluffConfig, Linter
from sqlfluff.core.errors import SQLFluffUserError

MACRO = "{% macro cents(name) %}({{ name }} / 100){% endmacro %}"
ORDERS = """\
{{ config(materialized='incremental') }}
select
    {% for name in ['a', 'b'] %}
        {{ cents(name) }} AS {{ name }},
    {% endfor %}
    id
from {{ ref('raw') }}
{% if is_incremental() %}
    WHERE id > (select max(old.id) from {{ this }} as old)
{% endif %}
"""


@pytest.fixture
def lint(duckdb_project):
    duckdb_project.write({"seeds/raw.csv": "id,a,b\n1,2,3\n", "macros/cents.sql": MACRO})

    def lint(path, settings="", text=None, fix=False):
        """Each finding's line and rule. None for a file that was skipped."""
        given = f"[sqlfluff]\ntemplater = sqlmill\ndialect = duckdb\nrules = CP01, JJ01, LT01, LT12\n{settings}"
        name = f"{abs(hash(given))}.cfg"  # sqlfluff reads each file of settings once
        duckdb_project.write({name: given})
        with contextlib.chdir(duckdb_project.root):
            linter = Linter(config=FluffConfig.from_root(str(duckdb_project.root / name)))
            if text is None:
                (file,) = linter.lint_paths((path,), fix=fix, apply_fixes=fix).paths[0].files
            else:
                file = linter.lint_string(text, fname=path)
        lint.messages = [each.desc() for each in file.get_violations()]
        lint.sql = file.templated_file and file.templated_file.templated_str
        found = [(each.line_no, each.rule_code()) for each in file.get_violations()]
        return found if found or file.templated_file else None

    return lint


def test_findings_are_at_the_lines_of_the_file_and_are_fixed_there(duckdb_project, lint):
    duckdb_project.write({"models/orders.sql": ORDERS})
    assert lint("models/orders.sql") == [(4, "CP01")]
    assert "(a / 100) AS a" in lint.sql
    duckdb_project.run("build")
    assert lint("models/orders.sql", fix=True) == [(4, "CP01"), (9, "CP01")]
    assert (duckdb_project.root / "models/orders.sql").read_text() == ORDERS.replace(" AS", " as").replace(
        "WHERE", "where"
    )


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (b"select 1\n", []),
        (b"select 1", [(1, "LT12")]),
        (b"select {{ 1 }}\n\n\n", [(3, "LT12")]),
        (b"{% if true %}select 1\n{% endif -%}\n", []),
        (b"\xef\xbb\xbfselect {{1}}\r\nFROM t\r\n", [(1, "JJ01"), (2, "CP01")]),
    ],
)
def test_the_ends_of_a_file(duckdb_project, lint, text, found):
    duckdb_project.write({"models/m.sql": text})
    assert lint("models/m.sql") == found


def test_the_kinds_of_file(duckdb_project, lint):
    query = "select id FROM {{ ref('inlined') }}\n"
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    duckdb_project.write(
        {
            "models/inlined.sql": "{{ config(materialized='ephemeral') }}select 1 as id\n",
            "models/off.sql": "{{ config(enabled=false) }}" + query,
            "analyses/a.sql": query,
            "tests/t.sql": query,
            "snapshots/s.sql": f"{{% snapshot s -%}}\n{snapshot}\n{query}{{% endsnapshot %}}\n",
            "notes/n.sql": query,
        }
    )
    assert lint("analyses/a.sql") == lint("tests/t.sql") == [(1, "CP01")]
    assert lint("snapshots/s.sql") == [(3, "CP01")]
    assert lint("models/off.sql") is lint("macros/cents.sql") is lint("notes/n.sql") is None


def test_the_settings_of_dbts_templater(duckdb_project, lint, monkeypatch):
    duckdb_project.write({"models/m.sql": "select {{ var('n', 0) }} from {{ this.schema }}\n"})
    dbt = "[sqlfluff:templater:dbt]\nproject_dir = .\ntarget = prod\n[sqlfluff:templater:dbt:context]\nn = 7\n"
    lint("models/m.sql", dbt)
    assert lint.sql == "select 7 from prod\n"
    lint("models/m.sql", dbt + "[sqlfluff:templater:sqlmill]\ntarget = dev\n")
    assert lint.sql == "select 7 from analytics\n"
    monkeypatch.setenv("DBT_TARGET", "absent")
    with pytest.raises(SQLFluffUserError, match="absent"):
        lint("models/m.sql")


def test_a_mistake_stops_only_its_own_file(duckdb_project, lint):
    duckdb_project.write(
        {
            "models/good.sql": "select 1\n",
            "models/lost.sql": "select 1\nfrom {{ ref('rwa') }}\n",
            "models/unknown.sql": "select\n\n{{ cnets('a') }}\n",
            "models/raising.sql": "select 1\n{{ exceptions.raise_compiler_error('no') if execute }}\n",
        }
    )
    assert lint("models/good.sql") == []
    assert lint("models/lost.sql") == [(2, "TMP")] and "'rwa'" in lint.messages[0]
    assert lint("models/unknown.sql") == [(3, "TMP")] and "cnets" in lint.messages[0]
    assert lint("models/raising.sql") is None
    assert lint("models/raising.sql", "[sqlfluff:templater:dbt]\ndbt_skip_compilation_error = False") == [(2, "TMP")]


def test_a_database_that_is_out_of_reach_is_no_pass(duckdb_project, lint):
    duckdb_project.write(
        {"models/orders.sql": ORDERS, "models/plain.sql": "select 1\n", "bad.duckdb": "not a database"}
    )
    duckdb_project.write_profile(path="bad.duckdb")
    assert lint("models/plain.sql") == []
    assert [code for _, code in lint("models/orders.sql")] == ["TMP"]


def test_linting_writes_nothing(duckdb_project, lint):
    duckdb_project.run("seed")
    duckdb_project.write({"models/m.sql": "{% do run_query('delete from analytics.raw') %}select 1\n"})
    assert lint("models/m.sql", "[sqlfluff:templater:dbt]\ndbt_skip_compilation_error = False") == [(1, "TMP")]
    assert "only reads" in lint.messages[0]


def test_unsaved_text_may_have_other_parents(duckdb_project, lint):
    duckdb_project.write({"models/m.sql": "select 1\n"})
    for path in ("models/m.sql", "models/new.sql"):
        assert lint(path, text="select id FROM {{ ref('raw') }}\n") == [(1, "CP01")]


def test_the_commands_of_the_pre_commit_hooks(duckdb_project):
    hooks = {
        hook["id"]: hook for hook in yaml.safe_load((Path(__file__).parents[3] / ".pre-commit-hooks.yaml").read_text())
    }
    duckdb_project.write({".sqlfluff": "[sqlfluff]\ndialect = duckdb\n", "models/a.sql": "select 1 as id\n"})
    duckdb_project.write(
        {"models/b.sql": "select id FROM {{ ref('a') }}\n", "models/c.sql": "select di from {{ ref('a') }}\n"}
    )

    def run(name):
        program, *arguments = shlex.split(hooks[name]["entry"]) + ["models/b.sql"] * hooks[name].get(
            "pass_filenames", True
        )
        command = [Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(command, cwd=duckdb_project.root, capture_output=True, text=True)
        return done.returncode, done.stdout

    code, output = run("sqlmill-lint")
    assert code == 1 and "CP01" in output
    assert run("sqlmill-fix")[0] == 0
    assert (duckdb_project.root / "models/b.sql").read_text() == "select id from {{ ref('a') }}\n"
    code, output = run("sqlmill-check")
    assert code == 1 and "models/c.sql:1" in output
