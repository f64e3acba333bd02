"""`check` on both branches of an incremental model, and on unit tests' fixtures. Runs show that it is right."""

import json

ORDERS = "select 1 as order_id, 2 as amount"


def report(project, flags=""):
    return json.loads(project.run(f"check --output json {flags}", code=None).stdout)


def told(problems):
    return [f"{each['path']}:{each['line']}: {each['message']}" for each in problems]


def incremental(sql, config=""):
    return f"{{{{ config(materialized='incremental', {config}) }}}}\n" + sql.replace("ORDERS", "{{ ref('orders') }}")


def failing(project):
    project.run("run", code=None)
    return {name for name, status in project.statuses().items() if status == "error"}


def test_a_later_run_is_checked_before_the_table_exists(project):
    later = "select order_id from ORDERS\n{%% if is_incremental() %%} where %s {%% endif %%}"
    project.write(
        {
            "models/orders.sql": ORDERS,
            "models/a.sql": incremental(later % "ordr_id > 0"),
            "models/b.sql": incremental(later % "order_id > (select max(t.amount) from {{ this }} as t)"),
            "models/c.sql": incremental(later % "order_id > > 0"),
            "models/right.sql": incremental(later % "order_id > (select max(order_id) from {{ this }})"),
            "models/never.sql": incremental(later % "zzz", "full_refresh=true"),
        }
    )
    found = report(project)
    assert told(found["errors"]) == [
        "models/a.sql:3: In an incremental run: Unknown column 'ordr_id'. Did you mean 'order_id'?",
        "models/b.sql:3: In an incremental run: Unknown column 't.amount'. Did you mean 'orders.amount'?",
        'models/c.sql:3: In an incremental run: Syntax error at or near ">".',
    ]
    assert found["unchecked"] == []
    has_parser = project.engine == "duckdb"  # one that needs no connection
    assert told(report(project, "--no-introspect")["errors"]) == told(found["errors"])[: 3 if has_parser else 2]
    project.run("check --full-refresh")
    assert (failing(project), failing(project)) == (set(), {"a", "b", "c"})
    assert told(report(project)["errors"])[0] == "models/a.sql:3: Unknown column 'ordr_id'. Did you mean 'order_id'?"


def test_a_full_refresh_is_checked_once_the_table_exists(duckdb_project):
    model = "select order_id from ORDERS\n{%% if not is_incremental() %%} %s {%% endif %%}"
    duckdb_project.write(
        {"models/orders.sql": ORDERS} | {f"models/{name}.sql": incremental(model % "") for name in "ab"}
    )
    duckdb_project.run("run")
    duckdb_project.write(
        {
            "models/a.sql": incremental(model % "where amont > 0"),
            "models/b.sql": incremental(model % "{{ exceptions.raise_compiler_error('Keep it') if execute }}"),
        }
    )
    found = report(duckdb_project)
    assert told(found["errors"]) == [
        "models/a.sql:3: In a first build or a full refresh: Unknown column 'amont'. Did you mean 'amount'?"
    ]
    assert [each["reason"] for each in found["unchecked"]] == [
        "its Jinja stops (Keep it) in a first build or a full refresh"
    ]


def test_branches_whose_columns_differ(duckdb_project):
    model = "select\norder_id\n{%% if %s is_incremental() %%}, amount\n{%% endif %%} from ORDERS"
    duckdb_project.write({"models/orders.sql": ORDERS})
    for on_change in ("ignore", "fail", "append_new_columns", "sync_all_columns"):
        for name, word in (("gains", ""), ("loses", "not")):
            config = f"on_schema_change='{on_change}'"
            duckdb_project.write({f"models/{name}_{on_change}.sql": incremental(model % word, config)})
    found = report(duckdb_project)
    assert {each["line"] for each in found["errors"] + found["warnings"]} == {4}
    assert (
        found["warnings"][1]["message"]
        == "Only an incremental run gives the column 'amount'. It is left out of the table."
    )
    assert (len(found["warnings"]), failing(duckdb_project)) == (5, set())
    assert report(duckdb_project)["errors"] == found["errors"]
    assert {each["unique_id"].split(".")[2] for each in found["errors"]} == failing(duckdb_project) != set()


def test_a_later_run_lists_the_columns_of_the_first(duckdb_project):
    listed = (
        "{{ adapter.get_columns_in_relation(this) | map(attribute='name') | join(', ') if is_incremental() else '*' }}"
    )
    duckdb_project.write({"models/orders.sql": ORDERS, "models/a.sql": incremental(f"select {listed} from ORDERS")})
    assert duckdb_project.run("check --no-introspect").lines == ["Checked 2 models: no errors."]


UNIT_TESTS = """\
    unit_tests:
      - name: right
        model: totals
        given: [{input: ref('orders'), rows: [{AMOUNT: 1}]}]
        expect: {rows: [{total: 1}]}
      - name: in_given
        model: totals
        given:
          - input: ref('orders')
            rows:
              - {amount: 1}
              - {amont: 1}
        expect: {rows: [{total: 2}]}
      - name: in_csv
        model: totals
        given: [{input: ref('orders'), rows: [{amount: 1}]}]
        expect: {format: csv, rows: "totl\\n1"}
      - name: in_sql
        model: totals
        given: [{input: ref('orders'), rows: [{amount: 1}]}]
        expect: {format: sql, rows: select 1 as totl}
      - name: by_a_var
        model: totals
        overrides: {vars: {name: other}}
        given: [{input: ref('orders'), rows: [{amount: 1}]}]
        expect: {rows: [{other: 1}]}
      - name: by_its_input
        model: copy
        given: [{input: ref('orders'), format: sql, rows: select 1 as other}]
        expect: {rows: [{other: 1}]}
      - name: in_this
        model: copy
        overrides: {macros: {is_incremental: true}}
        given: [{input: ref('orders'), rows: []}, {input: this, rows: [{zzz: 1}]}]
        expect: {rows: []}
"""


def test_columns_of_fixtures(duckdb_project):
    duckdb_project.write(
        {
            "models/orders.sql": ORDERS,
            "models/totals.sql": "select sum(amount) as {{ var('name', 'total') }} from {{ ref('orders') }}",
            "models/copy.sql": incremental("select * from ORDERS"),
            "models/tests.yml": UNIT_TESTS,
        }
    )
    ran = duckdb_project.run("check", code=1)
    assert [line.replace(" A fixture names the column", "") for line in ran.lines] == [
        "models/tests.yml:12: In the unit test 'in_given': 'amont', which 'orders' lacks. Did you mean 'amount'?",
        "models/tests.yml:17: In the unit test 'in_csv': 'totl', which 'totals' lacks. Did you mean 'total'?",
        "models/tests.yml:21: In the unit test 'in_sql': 'totl', which 'totals' lacks. Did you mean 'total'?",
        "models/tests.yml:34: In the unit test 'in_this': 'zzz', which 'copy' lacks.",
        "",
        "Checked 3 models and 7 unit tests: 4 errors.",
    ]
    duckdb_project.run("run")
    duckdb_project.run("test", code=1)
    results = json.loads((duckdb_project.root / "target/run_results.json").read_text())["results"]
    failed = {each["unique_id"].rpartition(".")[2] for each in results if each["status"] != "pass"}
    assert failed == {"in_given", "in_csv", "in_sql", "in_this"}
