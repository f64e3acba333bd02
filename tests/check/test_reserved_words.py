"""Names that an engine takes only in quotes."""

import json

import pytest

from sqlmill.sql.analysis.dialects import rules_for
from sqlmill.sql.analysis.project import analyze
from sqlmill.sql.analysis.values import Query, Relation

WRONG = {
    "order": "select id, order from A",
    "group": "select\n  id,\n  group\nfrom A",
    "limit": "select limit, id from A",
    "desc": "select id from A where desc = 1",
    "end": "select max(end) as last from A",
    "from": "select id, from, id as other from A",
    "table": "with table as (select 1 as id) select 1 as id",
}


def errors(project, flags=""):
    found = json.loads(project.run(f"check --output json {flags}", code=1).stdout)["errors"]
    return {error["unique_id"].split(".")[2]: error["message"] for error in found}


def test_following_the_advice_mends_the_model(project):
    models = {f"models/m_{word}.sql": sql.replace(" A", " {{ ref('a') }}") for word, sql in WRONG.items()}
    project.write(models | {"models/a.sql": "select 1 as id" + "".join(f', 1 as "{word}"' for word in WRONG)})
    assert errors(project) == {
        f"m_{word}": f"'{word}' is a reserved word. As a name, it takes quotes: \"{word}\"." for word in WRONG
    }
    project.write(
        {path: sql.replace(word, f'"{word}"', 1) for word, (path, sql) in zip(WRONG, models.items(), strict=True)}
    )
    project.run("check")
    project.run("run")


def test_a_tested_column_and_a_suggestion(duckdb_project):
    duckdb_project.write(
        {
            "models/a.sql": 'select 1 as order, 2 as "unit price"',
            "models/b.sql": "select orders from {{ ref('a') }}",
            "models/c.sql": "select unit_price from {{ ref('a') }}",
            "models/s.yml": "models: [{name: a, columns: [{name: order, data_tests: [not_null]}]}]",
        }
    )
    found = errors(duckdb_project, "--no-introspect")
    assert found["b"].endswith("Did you mean '\"order\"'?") and found["c"].endswith("'\"unit price\"'?")
    assert found["not_null_a_order"].endswith('"order". Give the column `quote: true`.')


def test_the_database_refuses_every_word_that_is_said_to_be_refused(project):
    words = rules_for(project.warehouse.engine).refused
    project.write(
        {f"models/m_{word}.sql": f'select 1 as id, {word}, 2 as n from (select 1 as "{word}") as t' for word in words}
    )
    assert errors(project) == {
        f"m_{word}": f"'{word}' is a reserved word. As a name, it takes quotes: \"{word}\"." for word in words
    }
    project.run("run", code=1)
    assert set(project.statuses().values()) == {"error"}


@pytest.mark.parametrize(
    ("dialect", "sql", "advice"),
    [
        ("bigquery", "select hash from t", "`hash`."),
        ("bigquery", "select 1 as range from t", "`range`."),
        ("bigquery", "select id, from, id from t", "`from`."),
        ("snowflake", "select start from t", '"START".'),
        ("trino", "select id as values from t", '"values".'),
        ("bigquery", "select t.hash, `hash` as h, start from t group by all", None),
        ("snowflake", "select hash, 1 as range, 2 as left from t", None),
        ("trino", "select hash, start, 1 as limit from t", None),
        ("spark", "select id as order from t", None),
    ],
)
def test_each_engine_has_its_own(dialect, sql, advice):
    table = Relation("t", "t", ["ID", "HASH", "START"], complete=True)
    findings = analyze(dialect, [Query("m", "m", sql, ["t"])], [table])["m"].findings
    assert [each.message.rpartition(" ")[2] for each in findings] == ([advice] if advice else [])
