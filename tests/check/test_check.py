"""`sqlmill check`, from the files that people write to the lines that it prints."""

import json
import os

import pytest

ORDERS = "select 1 as order_id, 2 as customer_id, 3 as amount, 'new' as status"
LISTS_COLUMNS = """
    select {{ adapter.get_columns_in_relation(ref('orders')) | map(attribute='name') | join(', ') }}
    from {{ ref('orders') }}
"""
SOURCE = """
    sources:
      - name: till
        schema: raw
        tables:
          - name: sales
            columns: [{name: id}]
"""


def report(project, flags="", code=None):
    return json.loads(project.run(f"check --output json {flags}", code=code).stdout)


def errors(project, flags=""):
    return project.run(f"check --quiet {flags}", code=1).lines


def unchecked(project, flags=""):
    return {each["unique_id"].split(".")[2]: each["reason"] for each in report(project, flags, code=0)["unchecked"]}


def add_sales(project):
    project.query("create schema raw")
    project.query("create table raw.sales as select 1 as id, 5 as cents")
    project.write({"models/sources.yml": SOURCE})


def test_a_renamed_column_is_found_in_models_and_tests_before_a_rebuild(project):
    project.write(
        {
            "models/orders.sql": ORDERS,
            "models/totals.sql": """\
                {{ config(materialized='table') }}
                select
                {% for name in ['a', 'b', 'c'] %}
                  1 as {{ name }},
                {% endfor %}
                  amount
                from {{ ref('orders') }}
            """,
            "models/child.sql": "select amount from {{ ref('totals') }}",
            "models/schema.yml": """\
                models:
                  - name: orders
                    columns:
                      - name: amount
                        data_tests:
                          - not_null
            """,
        }
    )
    project.run("build")
    assert project.run("check").lines == ["Checked 3 models and 1 test: no errors."]
    project.write({"models/orders.sql": ORDERS.replace("amount", "amounts")})
    assert project.run("check", code=1).lines == [
        "models/schema.yml:6: In the not_null test of 'orders': Unknown column 'amount'. Did you mean 'amounts'?",
        "models/totals.sql:6: Unknown column 'amount'. Did you mean 'amounts'?",
        "models/schema.yml:4: Warning: 'orders' has no column 'amount', which is documented. Did you mean 'amounts'?",
        "",
        "Checked 3 models and 1 test: 2 errors, 1 warning.",
    ]
    assert len(errors(project, "--select totals")) == 1


def test_usual_mistakes_are_each_told_once_with_their_cause(project):
    cases = {
        "typo": ("select\ncustmer_id from ORDERS", 2, "Did you mean 'customer_id'?"),
        "unlike": ("select zzz from ORDERS", 1, "The columns here are order_id, customer_id, amount, status."),
        "ambiguous": ("select\namount from ORDERS a, ORDERS b", 2, "Did you mean 'a.amount'?"),
        "quotes": ('select 1 as x from ORDERS\nwhere status = "zzz"', 2, "Text takes single quotes."),
        "ctes": ("with a as (select 1 as x)\nb as (select 2)\nselect * from a", 2, "Put a comma between the CTEs."),
        "comma": ("select\n  order_id\n  amount\n  status\nfrom ORDERS", 4, "Is a comma missing above?"),
        "parenthesis": ("select sum(amount\nfrom ORDERS", 2, "A parenthesis is never closed."),
        "cte_name": ("with final as (select 1 as x)\nselect * from finl", 2, "Did you mean 'final'?"),
        "no_ref": ("select * from ordrs", 1, "Did you mean {{ ref('orders') }}?"),
        "jinja": ("select\n{{ zzz(1) }}", 2, "'zzz' is undefined."),
        "comment": ("-- to do", 1, "The model has no SQL."),
        "two": ("select 1 as x;\nselect 2 as x", 1, "this semicolon ends it."),
    }
    project.write(
        {f"models/{name}.sql": case[0].replace("ORDERS", "{{ ref('orders') }}") for name, case in cases.items()}
    )
    project.write(
        {
            "models/orders.sql": ORDERS,
            "models/child.sql": "select customer_id from {{ ref('typo') }}, {{ ref('comma') }}",
        }
    )
    found = report(project, code=1)["errors"]
    assert [(each["path"], each["line"]) for each in found] == sorted(
        (f"models/{n}.sql", c[1]) for n, c in cases.items()
    )
    for each, name in zip(found, sorted(cases), strict=True):
        assert cases[name][2] in each["message"]


def test_the_engine_decides_what_is_an_error(postgres_project):
    postgres_project.write(
        {
            "models/trailing.sql": "select 1 as a,\nfrom pg_class",
            "models/twice.sql": "select\n  1 as a,\n  2 as a",
            "models/unusual.sql": "select * from (table pg_am) as methods order by oid using <",
        }
    )
    assert errors(postgres_project) == [
        'models/trailing.sql:2: Syntax error at or near "from". Remove the comma before it.',
        "models/twice.sql:3: The model has 2 columns named 'a'. Rename one, or leave it out.",
    ]
    assert "not understood" in unchecked(postgres_project, "--select unusual")["unusual"]


def test_stale_parents_are_no_syntax_error(project):
    both = "select * from {{ ref('a') }} union all select * from {{ ref('b') }}"
    project.write({"models/a.sql": "select 1 as x", "models/b.sql": "select 1 as x, 2 as y", "models/both.sql": both})
    project.run("run --exclude both")
    project.write({"models/a.sql": "select 1 as x, 2 as y"})
    assert unchecked(project) == {}


def test_an_ephemeral_models_mistake_is_told_in_its_own_file(project):
    ephemeral = "{{ config(materialized='ephemeral') }}\n"
    project.write(
        {
            "models/good.sql": ephemeral + ORDERS,
            "models/broken.sql": ephemeral + "select from where",
            "models/unread.sql": ephemeral + "not sql",
            "models/a.sql": "select * from {{ ref('broken') }}",
            "models/b.sql": "select\n\namont from {{ ref('good') }}",
        }
    )
    found = report(project, code=1)
    assert [(each["path"], each["line"]) for each in found["errors"]] == [("models/b.sql", 3), ("models/broken.sql", 2)]
    assert [each["path"] for each in found["warnings"]] == ["models/unread.sql"]


def test_macros_see_the_columns_that_a_run_would_build(project):
    project.write(
        {
            "models/orders.sql": ORDERS,
            "models/listed.sql": LISTS_COLUMNS,
            "models/found.sql": """
                {% if load_relation(ref('orders')) and flags.WHICH in ('run', 'build') %}
                select 1 as real {% else %} select 1 as stopgap {% endif %}
            """,
            "models/child.sql": "select status, real from {{ ref('listed') }}, {{ ref('found') }}",
        }
    )
    assert unchecked(project) == unchecked(project, "--no-introspect") == {}
    project.run("run")
    project.write({"models/orders.sql": ORDERS.replace("status", "state")})
    assert errors(project) == ["models/child.sql:1: Unknown column 'status'. Did you mean 'state'?"]


def test_sql_made_from_rows_or_unknown_types_raises_no_alarm(project):
    project.write(
        {
            "models/orders.sql": ORDERS,
            "models/wide.sql": """
                {% set rows = run_query('select status from ' ~ ref('orders')) %}
                select {% for row in rows or [] %} 1 as {{ row[0] }}_orders, {% endfor %} amount
                from {{ ref('orders') }}
            """,
            "models/numbers.sql": """
                select {% for c in adapter.get_columns_in_relation(ref('orders')) if c.is_number() %}
                {{ c.name }}, {% endfor %} 1 as one from {{ ref('orders') }}
            """,
            "models/child.sql": "select paid_orders, order_id from {{ ref('wide') }}, {{ ref('numbers') }}",
        }
    )
    reasons = unchecked(project)
    assert reasons["wide"] == "its Jinja queries a table that is not built"
    assert reasons["numbers"] == "its Jinja reads the type of an unbuilt column"
    project.run("run --exclude child")
    project.write({"models/orders.sql": ORDERS.replace("'new'", "'paid'")})
    assert set(unchecked(project)) == {"wide", "child"}
    project.write({"models/orders.sql": ORDERS.replace("amount", "amounts")})
    [warning] = report(project, code=0)["warnings"]
    assert warning["message"].startswith("Unknown column 'amount'. Did you mean 'amounts'? A run may differ")


def test_a_query_of_a_source_is_trusted(project):
    add_sales(project)
    project.write(
        {
            "models/recent.sql": """\
                {% set rows = run_query('select max(id) from ' ~ source('till', 'sales')) %}
                select cent from {{ source('till', 'sales') }} where id = {{ rows[0][0] if execute }}
            """
        }
    )
    assert errors(project) == ["models/recent.sql:2: Unknown column 'cent'. Did you mean 'cents'?"]


@pytest.mark.parametrize("command", ["check", "docs generate", "lineage orders.order_id"])
def test_nothing_is_written(project, command):
    add_sales(project)
    project.query("create sequence raw.numbers")
    project.configure("on-run-start: [\"{% do run_query('delete from raw.sales') %}\", 'drop table raw.sales']")
    writes = [
        "run_query('delete from raw.sales')",
        "run_query('select 1; delete from raw.sales')",
        "run_query('with gone as (delete from raw.sales returning id) select * from gone')",
        "run_query(\"select nextval('raw.numbers')\")",
        "adapter.drop_relation(source('till', 'sales'))",
        "adapter.create_schema(this)",
    ]
    model = "{%% do %s %%} {{ log('NOISE', info=true) if execute }} select * from {{ ref('orders') }}"
    project.write({"models/orders.sql": ORDERS} | {f"models/w{n}.sql": model % text for n, text in enumerate(writes)})
    assert "NOISE" not in project.run(command).output
    assert project.query("select count(*), nextval('raw.numbers') from raw.sales") == [(1, 1)]
    assert "analytics" not in project.column("select schema_name from information_schema.schemata")


def test_no_database_file_is_made(duckdb_project):
    duckdb_project.write({"models/a.sql": "selct 1"})
    assert errors(duckdb_project) == ['models/a.sql:1: Syntax error at or near "selct".']
    duckdb_project.run("docs generate")
    assert not os.path.exists(duckdb_project.warehouse.path)


def test_without_a_connection_yaml_is_only_a_hint(postgres_project):
    postgres_project.write_profile(host=str(postgres_project.root), retries=0)  # a folder with no server's socket
    postgres_project.write(
        {
            "models/sources.yml": SOURCE,
            "models/sales.sql": "select id, cents from {{ source('till', 'sales') }}",
            "models/child.sql": "select cent from {{ ref('sales') }}",
        }
    )
    ran = postgres_project.run("check", code=1)
    assert ran.lines[0] == "models/child.sql:1: Unknown column 'cent'. Did you mean 'cents'?"
    assert "1 error, 1 node not fully checked" in ran.stdout and "cannot be reached" in ran.stderr
    assert postgres_project.run("check --no-introspect", code=1).stderr == ""


def test_a_missing_source_is_a_warning(project):
    project.write({"models/sources.yml": SOURCE})
    [warning] = report(project, code=0)["warnings"]
    assert (warning["path"], warning["line"], warning["kind"]) == ("models/sources.yml", 6, "missing source")
    project.run("check --warn-error", code=1)


def test_columns_that_come_from_elsewhere_than_the_query(project):
    project.write(
        {
            "seeds/raw.csv": "id,Name\n1,a\n",
            "macros/m.sql": "{% macro widen() %} alter table {{ this }} add column extra int {% endmacro %}",
            "snapshots/history.sql": """
                {% snapshot history %}
                {{ config(unique_key='id', strategy='check', check_cols='all',
                          snapshot_meta_column_names={'dbt_valid_to': 'until'}) }}
                select id, "Name" from {{ ref('raw') }}
                {% endsnapshot %}
            """,
            "models/hooked.sql": "{{ config(materialized='table', post_hook='{{ widen() }}') }} select 1 as one",
            "models/analysed.sql": "{{ config(materialized='table', post_hook='analyze {{ this }}') }} select 1 as two",
            "models/a.sql": "select until, dbt_valid_from, extra from {{ ref('history') }}, {{ ref('hooked') }}",
        }
    )
    project.run("check")
    project.run("build")
    project.write(
        {"seeds/raw.csv": "id,Title\n1,a\n", "models/b.sql": "select too from {{ ref('analysed') }}"},
    )
    assert [line.partition(" Unknown")[0] for line in errors(project)] == [
        "models/b.sql:1:",
        "snapshots/history.sql:5:",
    ]


def test_state_that_a_hook_sets_up_is_there(duckdb_project):
    duckdb_project.configure("on-run-start: \"{% do graph.update({'kept': {'name': 'x'}}) %}\"")
    duckdb_project.write({"models/a.sql": "select 1 as {{ graph.get('kept').name.upper() if execute }}"})
    assert unchecked(duckdb_project) == {}


def test_what_a_project_prints_stays_out_of_the_json(duckdb_project):
    duckdb_project.write({"models/a.sql": "{{ print('hello') }} {{ log('there', info=true) }} select 1 as id"})
    assert report(duckdb_project, code=0)["errors"] == []


def test_a_sources_column_may_have_the_name_of_the_model_that_it_points_to(project):
    add_sales(project)
    test = "[{name: cents, data_tests: [{relationships: {to: ref('cents'), field: n}}]}]"
    project.write({"models/sources.yml": SOURCE.replace("[{name: id}]", test), "models/cents.sql": "select 5 as n"})
    project.run("check")
    project.run("build")


def test_a_node_is_listed_only_if_a_mistake_in_it_could_go_unseen(duckdb_project):
    duckdb_project.write(
        {
            "models/sources.yml": SOURCE,
            "models/wide.sql": "select *, 1 as one from {{ source('till', 'sales') }}",
            "models/sure.sql": "select one from {{ ref('wide') }}",
            "models/unsure.sql": "select cents from {{ ref('wide') }}",
            "models/outside.sql": "select cents from other.sales",
        }
    )
    assert unchecked(duckdb_project, "--no-introspect") == {
        "wide": "not all columns of sales are known",
        "unsure": "not all columns of wide are known",
        "outside": "not all columns of other.sales are known",
    }


def test_without_a_connection_the_columns_of_a_models_own_table_are_unknown(duckdb_project):
    listed = "select {% for c in adapter.get_columns_in_relation(this) %} 1 as {{ c.name }}, {% endfor %} 1 as one"
    duckdb_project.write({"models/a.sql": listed, "models/b.sql": "select two from {{ ref('a') }}"})
    assert unchecked(duckdb_project, "--no-introspect")["a"] == "its Jinja lists the columns of its own table"


def test_a_repeated_column_is_not_told_again_in_children(postgres_project):
    postgres_project.write({"models/a.sql": "select 1 as n, 2 as n", "models/b.sql": "select n from {{ ref('a') }}"})
    assert [line.partition(":")[0] for line in errors(postgres_project)] == ["models/a.sql"]


def test_a_built_in_test_is_read_if_more_than_its_column_can_be_wrong(duckdb_project):
    tests = """[not_null, {unique: {config: {where: zzz > 0}}}, {accepted_values: {values: ['{{ 1 }}', yyy], quote: false}},
        {relationships: {to: ref('b'), field: amount}}, {relationships: {to: ref('b'), field: id}}]"""
    duckdb_project.write(
        {
            "models/a.sql": ORDERS,
            "models/b.sql": "select 1 as id",
            "models/s.yml": f"models: [{{name: a, columns: [{{name: amount, data_tests: {tests}}}]}}]",
        }
    )

    def unknown():
        return sorted(line.split("Unknown column '")[1].partition("'")[0] for line in errors(duckdb_project))

    assert unknown() == ["amount", "yyy", "zzz"]
    duckdb_project.write(
        {"macros/m.sql": "{% test not_null(model, column_name) %} select xxx from {{ model }} {% endtest %}"}
    )
    assert unknown() == ["amount", "xxx", "yyy", "zzz"]


def test_tabs_after_the_last_line_of_yaml(duckdb_project):
    duckdb_project.write({"models/a.sql": "select 1 as id"})
    (duckdb_project.root / "models/s.yml").write_text(
        "models:\n  - name: a\n    columns:\n      - name: di\t\n    \t\t\n"
    )
    assert [each["line"] for each in report(duckdb_project, code=0)["warnings"]] == [4]
