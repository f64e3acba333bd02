"""`check` lists every slip, and `--fix` mends those that have one clear reading."""

import json
import os
from pathlib import Path

import pytest

from sqlmill import api

WRONG = """\
# Les modèles
models:
  - name: ordres  # descripton
    descripton: >
      One descripton a row
    materialized: table  # for speed
    unique_key:
      - id

    colums:
      - name: id
        name: id
        tets: [uniqe, 'not_null:']
      - name: kind
        tests:
          - not_null:
              config:
                severty: warn
      - {name: state, data-tests: [accepted_values: {arguments: {value: [a]}}]}
"""
MENDED = """\
# Les modèles
models:
  - name: orders  # descripton
    description: >
      One descripton a row
    config:
      materialized: table  # for speed
      unique_key:
        - id

    columns:
      - name: id
        tests: [unique, 'not_null']
      - name: kind
        tests:
          - not_null:
              config:
                severity: warn
      - {name: state, data_tests: [accepted_values: {arguments: {values: [a]}}]}
"""
ORDERS = {"models/orders.sql": "select 1 as id, 'a' as state, 1 as kind"}


def described(keys):
    return ORDERS | {"models/s.yml": f"models: [{{name: orders, {keys}}}]"}


@pytest.mark.parametrize(
    ("encoding", "mark", "newline"),
    [("utf-8", "", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-16-be", "\ufeff", "\r\n"), ("cp1252", "", "\r")],
)
def test_a_fix_keeps_comments_layout_line_ends_and_encoding(duckdb_project, encoding, mark, newline):
    wrong, mended = ((mark + text).replace("\n", newline).encode(encoding) for text in (WRONG, MENDED))
    duckdb_project.write(ORDERS | {"models/s.yml": wrong})
    (path := duckdb_project.root / "models/s.yml").chmod(0o640)
    assert "12 slips fixed" in duckdb_project.run("check --fix").output
    assert path.read_bytes() == mended
    assert path.stat().st_mode & 0o777 == 0o640


def test_configs_are_mended_in_sql_and_in_the_project_file(duckdb_project):
    code = """
        {# config(unique_keys='id') #}
        {{ config(post_hook="select 'unique_keys=1'",
            materialized='incremantal', unique_keys = 'id', contract={'enforce': false}) }}
        select 1 as id, 2 as unique_keys
    """
    duckdb_project.configure("models:\n  +on_schema_chnage: fial\nflags: {fail-fast: true}\n")
    duckdb_project.write({"models/m.sql": code})
    before = (duckdb_project.root / "models/m.sql").read_text()
    assert "can mend up to 5" in duckdb_project.run("check", code=1).output
    report = api.check(duckdb_project.options(), fix=True)
    assert (report.success, len(report.fixed)) == (True, 6)
    for old, new in (("incremantal", "incremental"), ("unique_keys =", "unique_key ="), ("'enforce'", "'enforced'")):
        before = before.replace(old, new)
    assert (duckdb_project.root / "models/m.sql").read_text() == before
    settings = (duckdb_project.root / "dbt_project.yml").read_text()
    assert settings.endswith("+on_schema_change: fail\nflags: {fail_fast: true}\n")


UNCLEAR = {
    "the right key is there": described("description: a, descripton: b"),
    "two values": described("description: a, description: b"),
    "it would move a table": described("config: {shema: other}"),
    "it would break the project": described("config: {enable: false}") | {"models/b.sql": "from {{ ref('orders') }}"},
    "another version": {"models/orders_v2.sql": "select 1", "models/s.yml": "models: [{name: orders_v1}]"},
    "two models": ORDERS | {"models/border.sql": "select 1", "models/s.yml": "models: [{name: order}]"},
    "a comment": ORDERS | {"models/s.yml": "models:\n- name: orders\n  name: orders  # keep\n"},
    "set by a macro": {
        "macros/f.sql": "{% macro f() %}{{ config(tag='a') }}{% endmacro %}",
        "models/m.sql": "{{ f() }} select 1 as tag",
    },
}


@pytest.mark.parametrize("files", UNCLEAR.values(), ids=UNCLEAR)
def test_what_has_no_clear_reading_is_left(duckdb_project, files):
    duckdb_project.write(files)
    duckdb_project.run("check --fix", code=1)
    assert {name: (duckdb_project.root / name).read_text() for name in files} == files


def test_two_slips_are_not_mended_into_one_key(duckdb_project):
    duckdb_project.write(described("descripton: a, descrption: b"))
    duckdb_project.run("check --fix", code=1)
    assert (duckdb_project.root / "models/s.yml").read_text().count("description") == 1


def test_no_file_is_written_unless_all_are(duckdb_project, monkeypatch):
    files = described("descripton: a") | {"models/z.sql": "{{ config(tag='a') }} select 1"}
    duckdb_project.write(files)
    replaced, replace = [], Path.replace

    def fail_on_second(path, target):
        replaced.extend([target] * (target.parent.name == "models"))
        if len(replaced) == 2 and target.parent.name == "models":
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_on_second)
    assert "No file was changed" in duckdb_project.run("check --fix", code=2).output
    assert {name: (duckdb_project.root / name).read_text() for name in files} == files
    assert len(os.listdir(duckdb_project.root / "models")) == len(files)


def test_slips_are_listed_beside_errors(duckdb_project):
    duckdb_project.write(described("descripton: a") | {"models/b.sql": "\n{{ ref('x') }}"})
    errors = json.loads(duckdb_project.run("check --output json", code=1).stdout)["errors"]
    assert [(each["path"], each["line"], each["kind"]) for each in errors] == [
        ("models/b.sql", 2, "parsing error"),
        ("models/s.yml", 1, "slip"),
    ]


def test_a_package_s_slips_neither_fail_nor_are_mended(duckdb_project):
    code = "{{ config(materialized='incremental', unique_keys='id', tag='a') }} select 1 as id"
    duckdb_project.write({"dbt_packages/p/dbt_project.yml": "name: p", "dbt_packages/p/models/m.sql": code})
    output = duckdb_project.run("check --fix").output
    assert "Warning: Unknown config 'unique_keys'. Did you mean 'unique_key'? This stops 'm'." in output
    assert "'tag'" not in output
    assert (duckdb_project.root / "dbt_packages/p/models/m.sql").read_text() == code


def test_a_selection_or_an_option_narrows_the_slips(duckdb_project):
    duckdb_project.write(described("descripton: a") | {"models/b.sql": "select 1 as id"})
    duckdb_project.run("check --fix --select b")
    duckdb_project.run("check --select orders", code=1)
    assert (
        "descripton" in duckdb_project.run("check --warn-error-options '{warn: [CustomKeyInObjectDeprecation]}'").output
    )
