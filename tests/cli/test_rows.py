"""Rows in the terminal: those of `show`, and those that failed a test."""

import csv
import io
import re

import pytest
from rich.cells import cell_len

WIDE = "select " + ", ".join(f"'value {n}' as column_{n}" for n in range(12)) + ", repeat('漢', 100) as long_text"
SOURCE = "sources: [{name: raw, tables: [{name: people, columns: [{name: id, data_tests: [unique]}]}]}]"


def table_lines(text):
    return [line for line in text.splitlines() if line.lstrip().startswith("|")]


@pytest.mark.parametrize(("command", "columns"), [("show -s m", 40), ("show -s m", 120), ("test", 60)])
def test_wide_rows_fit_the_terminal_and_lose_no_column(duckdb_project, terminal, command, columns):
    duckdb_project.write({"models/m.sql": WIDE, "tests/t.sql": WIDE})
    text = terminal(duckdb_project, command, columns).read()
    assert columns - 2 <= max(map(cell_len, table_lines(text))) <= columns
    assert all(f"column_{n} " in text and f"value {n} " in text for n in range(12)) and "…" in text


def test_a_pipe_gets_whole_lines(duckdb_project):
    duckdb_project.write({"models/m.sql": WIDE})
    lines = table_lines(duckdb_project.run("show -s m").stdout)
    assert len(lines) == 3 and "漢" * 100 in lines[2] and len(set(map(cell_len, lines))) == 1


def test_a_source(project):
    project.query("create schema raw")
    project.query("create table raw.people as select * from generate_series(1, 9) as t (id)")
    project.write({"models/s.yml": SOURCE})
    assert project.run("show -s source:raw.people --limit 2").lines == [
        "people:",
        "| id |",
        "| -- |",
        "| 1  |",
        "| 2  |",
    ]


def test_csv_stands_alone_on_the_standard_output(project):
    sql = """{{ log('hello', true) }}{{ print('there') }} select 'a,"b"\nc' as t, '=1+1' as f, -2 as n, null as e"""
    project.write({"models/m.sql": sql})
    ran = project.run("show -s m --output csv")
    assert list(csv.reader(io.StringIO(ran.stdout))) == [["t", "f", "n", "e"], ['a,"b"\nc', "'=1+1", "-2", ""]]
    assert "hello" in ran.stderr and "more than" not in ran.stderr


def test_csv_says_when_it_is_cut_and_takes_one_node(duckdb_project):
    project = duckdb_project
    project.write({"models/a.sql": "from range(7)", "models/b.sql": "select 'hidden value' as s"})
    cut, whole = (project.run(f"show -s a --output csv {flags}") for flags in ("", "--limit -1"))
    assert (len(cut.lines), len(whole.lines), whole.stderr) == (6, 8, "") and "--limit -1" in cut.stderr
    assert "takes one node" in project.run("show -s a b --output csv", 2).stderr
    assert "hidden" not in project.run("show -s b --output csv", env={"DBT_ENV_SECRET_A": "hidden value"}).output


def stored_rows(project, ran):
    (relation,) = re.findall(r"Its failing rows.* are in (\S+)", ran.output)
    return project.column(f"select * from {relation} order by 1")


@pytest.mark.parametrize(
    ("config", "flags"), [("", "--store-failures"), ("store_failures_as='view', severity='warn'", "")]
)
def test_stored_failures_say_where_they_are(project, json_lines, config, flags):
    project.write(
        {"tests/t.sql": f"{{{{ config({config or 'enabled=true'}) }}}} select * from generate_series(1, 7) as t (n)"}
    )
    assert stored_rows(project, project.run(f"test {flags}", None)) == list(range(1, 8))
    (line,) = (line for line in json_lines(project, f"test {flags}", None) if line["info"]["code"] == "Z027")
    assert project.column(f"select count(*) from {line['data']['relation_name']}") == [7]


@pytest.mark.parametrize("kind", ["table", "incremental"])
def test_a_failure_under_test_first_leads_to_its_rows(project, kind):
    sql = f"{{{{ config(materialized='{kind}') }}}} select {{{{ var('n') }}}} as n"
    project.write({"models/m.sql": sql, "tests/t.sql": "select * from {{ ref('m') }} where n < 0"})
    project.run("build --vars '{n: 1}'")
    output = project.run("build --test-first --vars '{n: -4}'", 1).output
    assert "Its SQL is in" not in output and "were not published" in output
    (command,) = re.findall("`sqlmill (.*)`", output)
    assert stored_rows(project, project.run(command, 1)) == [-4]
    assert project.column("select n from analytics.m") == [1]


def test_a_warning_under_test_first_has_sql_that_shows_it(duckdb_project):
    project = duckdb_project
    project.write(
        {"models/m.sql": "select -4 as n", "tests/t.sql": "{{ config(severity='warn') }} from {{ ref('m') }}"}
    )
    (path,) = re.findall(r"Its SQL is in (\S+)", project.run("build --test-first").output)
    assert project.column((project.root / path).read_text()) == [-4]
