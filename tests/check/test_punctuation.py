import pytest

from sqlmill import api

SNOWFLAKE = "trial: {target: dev, outputs: {dev: {type: snowflake, account: a, database: d, schema: s}}}"
MODELS = {
    "open": "with a as (\n  select sum(1\n  from t\n)\nselect * from a",
    "closed": "select 1 as a\n) from t",
    "square": "select 1 as a,\n[1, 2 as b",
    "quote": "select 1 as a,\n'it as b\nfrom t",
    "comment": "select 1 as a\n/* from t",
    "commas": "select 1 as a, -- one\n, 2 as b",
    "right": "select '(' as a, 'it\\'s' as \"b[\", [1,,2] as c, $$'$$ as d // (\n-- ,,",
    "unsure": "select id from a join b on on id",
}


def _errors(project):
    report = api.check(api.Options(project_dir=project.root, introspect=False))
    return {each.path[7:-4]: (each.line, each.message) for each in report.errors}


def test_brackets_quotes_and_commas_are_judged_without_a_database(duckdb_project):
    duckdb_project.write({"profiles.yml": SNOWFLAKE} | {f"models/{name}.sql": sql for name, sql in MODELS.items()})
    assert _errors(duckdb_project) == {
        "open": (2, "This '(' is never closed."),
        "closed": (2, "This ')' was never opened."),
        "square": (2, "This '[' is never closed."),
        "quote": (2, "A quote is never closed."),
        "comment": (2, "A comment is never closed."),
        "commas": (2, "Syntax error at or near ','. Remove the comma before it."),
    }


@pytest.mark.parametrize(("settings", "is_error"), [("", True), (", extensions: [prql]", False)])
def test_duckdbs_parser_needs_no_database_but_knows_no_extension(duckdb_project, settings, is_error):
    profile = f"trial: {{target: dev, outputs: {{dev: {{type: duckdb, path: none.duckdb{settings}}}}}}}"
    duckdb_project.write({"profiles.yml": profile, "models/a.sql": MODELS["unsure"]})
    assert _errors(duckdb_project) == ({"a": (1, 'Syntax error at or near "on".')} if is_error else {})
