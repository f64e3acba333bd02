"""`check` on contracts, unions and GROUP BY. The database judges each query too."""

import json

import pytest

PARENT = "select 1 as id, 'x' as kind, 3 as n"
WRONG = {
    "select id, kind, sum(n) as total from A group by id": "'kind' must be in GROUP BY",
    "select id, t.kind as sort from A as t group by 1": "'kind' must be in GROUP BY",
    "select id + 1 as k, n from A group by k": "'n' must be in GROUP BY",
    "with c as (select id, n from A group by rollup (id)) select * from c": "'n' must be in GROUP BY",
    "select id, n from A union all select 3": "UNION has 1 column, and the one before it 2",
    "select * from A except select id, kind from A": "EXCEPT has 2 columns, and the one before it 3",
    "select 1 as a union select 2 union select 3, 4": "UNION has 2 columns, and the one before it 1",
}
RIGHT = [
    "select id, kind, sum(n) as total from A group by 1, 2",
    "select t.id as k, KIND from A as t group by k, t.kind",
    "select id, kind from A group by grouping sets ((id), (kind))",
    "select id, (select t.id from A as u group by u.n) as same from A as t",
    "select *, count(*) as copies from A group by 1, 2, 3",
    "select * from A union all select 2, 'y', 4",
]


def errors(project):
    found = json.loads(project.run("check --output json", code=None).stdout)["errors"]
    return {error["unique_id"].split(".")[2]: error["message"] for error in found}


def test_it_finds_what_the_database_refuses_and_nothing_else(project):
    queries = {f"m{number}": sql for number, sql in enumerate([*WRONG, *RIGHT])}
    project.write({f"models/{name}.sql": sql.replace(" A", " {{ ref('a') }}") for name, sql in queries.items()})
    project.write({"models/a.sql": PARENT})
    found = errors(project)
    project.run("run", code=1)
    assert found.keys() == {name for name, status in project.statuses().items() if status == "error"}
    assert [queries[name] for name in sorted(found)] == list(WRONG)
    assert all(WRONG[queries[name]] in message for name, message in found.items())


def test_a_primary_key_stands_for_its_tables_columns(postgres_project):
    keyed = "{{ config(materialized='table', post_hook='alter table {{ this }} add primary key (id)') }}"
    postgres_project.write(
        {"models/a.sql": keyed + PARENT, "models/b.sql": "select id, kind from {{ ref('a') }} group by id"}
    )
    assert errors(postgres_project) == {}
    postgres_project.run("run")


@pytest.mark.parametrize(
    ("sql", "says"),
    [
        ("select 1 as id, 2 as amount, 3 as surplus", "has no column 'surplus'"),
        ("select 1 as id", "lacks the column 'amount'"),
        ("select 2 as amount, 1 as id", None),
    ],
)
def test_a_contract_that_gains_or_loses_a_column(project, sql, says):
    columns = "[{name: id, data_type: integer}, {name: amount, data_type: integer}]"
    entry = f"{{name: m, config: {{materialized: table, contract: {{enforced: true}}}}, columns: {columns}}}"
    project.write({"models/m.sql": sql, "models/s.yml": f"models: [{entry}]"})
    assert says in errors(project)["m"] if says else not errors(project)
    project.run("run", code=1 if says else 0)


@pytest.mark.parametrize(
    ("profile", "sql"),
    [
        ("type: snowflake, account: a, user: u, password: unused, database: D, schema: S", "select flavour, made_in"),
        ("type: bigquery, method: oauth, project: p, dataset: d", "select normalize_and_casefold(flavour, NFKD) as f"),
    ],
)
def test_an_engines_own_names_are_no_errors(duckdb_project, profile, sql):
    duckdb_project.write(
        {
            "profiles.yml": f"trial: {{target: t, outputs: {{t: {{{profile}}}}}}}",
            "seeds/flavours.csv": "flavour,Made_In\nmint,Italy\n",
            "models/right.sql": sql + " from {{ ref('flavours') }}",
            "models/wrong.sql": "select flavor from {{ ref('flavours') }}",
        }
    )
    assert [line.partition(":")[0] for line in duckdb_project.run("check -q --no-introspect", code=1).lines] == [
        "models/wrong.sql"
    ]


def test_contracts_in_other_settings(project):
    plain = "materialized: table"
    keeps = "materialized: incremental, on_schema_change: append_new_columns"
    both = "select 1 as id, 2 as amount"
    cases = {
        "right": (plain, both, None),
        "hooked": (plain + ", post_hook: 'alter table {{ this }} add column x int'", "select 1 as id", "lacks"),
        "kept": (keeps, "select 1 as id", "lacks the column 'amount'"),
        "later": (keeps, both + "{{ ', 3 as n' if is_incremental() }}", "has no column 'n'"),
        "partly": (plain, "select *, 3 as n from (select * from raw) as t", "has no column 'n'"),
        "cased": (plain, 'select 1 as id, 2 as "Amount"', "Amount"),
        "untyped": (plain, both, "needs a data_type"),
    }
    columns = "[{name: id, data_type: integer}, {name: amount, data_type: integer}]"
    entries = {
        n: f"{{name: {n}, config: {{{c[0]}, contract: {{enforced: true}}}}, columns: {columns}}}"
        for n, c in cases.items()
    }
    project.query(f"create table raw as {both}")
    project.write(
        {f"models/{name}.sql": both for name in cases} | {"models/s.yml": f"models: [{', '.join(entries.values())}]"}
    )
    project.run("run")
    entries["untyped"] = entries["untyped"].replace(", data_type: integer", "", 1)
    project.write(
        {f"models/{n}.sql": c[1] for n, c in cases.items()}
        | {"models/s.yml": f"models: [{', '.join(entries.values())}]"}
    )
    found = errors(project)
    project.run("run", code=1)
    assert found.keys() == {name for name, status in project.statuses().items() if status == "error"}
    assert all(says in found[name] if says else name not in found for name, (_, _, says) in cases.items())


def test_a_bigquery_scripts_variables_are_no_columns(duckdb_project):
    header = "{% call set_sql_header(config) %} declare low, high int64 default zzz; {% endcall %}"
    duckdb_project.write(
        {
            "profiles.yml": "trial: {target: t, outputs: {t: {type: bigquery, method: oauth, project: p, dataset: d}}}",
            "models/a.sql": header + "select low, HIGH, _dbt_max_partition as last, zzz",
        }
    )
    assert duckdb_project.run("check -q --no-introspect", code=1).lines == ["models/a.sql:1: Unknown column 'zzz'."]
