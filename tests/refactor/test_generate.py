import textwrap

import pytest
import yaml

from sqlmill import api

ODD = ["First Name", "select", "user", 'a"b', "it's", "{{ x }}", "a: b #c", "no", "1st", "größe", "OrderID", "a%", "a$"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def text(project, path):
    return (project.root / path).read_bytes().decode()


def test_from_a_schema_to_documented_models(project):
    project.query("create schema raw")
    project.query("create table raw.orders as select 1 as id, 'a'::text as state")
    project.query("comment on column raw.orders.state is 'Either {{ a }} or \"b\": see #1'")
    shown = project.run("generate sources raw").output
    assert "+++ b/models/staging/raw/_sources.yml" in shown and not (project.root / "models").exists()
    for command in ("sources raw", "staging --select source:raw", "yaml --select stg_raw__orders"):
        project.run(f"generate {command} --write")
        assert "No file needs to change" in project.run(f"generate {command}").output
    assert text(project, "models/staging/raw/stg_raw__orders.sql") == (
        "select\n    id,\n    state\nfrom {{ source('raw', 'orders') }}\n"
    )
    assert text(project, "models/staging/raw/_sources.yml").startswith(
        "version: 2\n\nsources:\n  - name: raw\n    tables:\n      - name: orders\n        columns:\n"
        "          - name: id\n            data_type: integer\n"
    )
    project.run("build --warn-error")
    columns = project.artifact("manifest.json")["nodes"]["model.trial.stg_raw__orders"]["columns"]
    assert columns["state"]["description"] == 'Either {{ a }} or "b": see #1'


def test_odd_names_reach_the_database_as_they_are(project):
    keywords = "keyword_name from duckdb_keywords()" if project.engine == "duckdb" else "word from pg_get_keywords()"
    names = list(dict.fromkeys([*ODD, *project.column(f"select {keywords}")]))
    values = ", ".join(f"{number} as {quoted(name)}" for number, name in enumerate(names))
    project.query('create schema "Raw Data"')
    project.query(f'create table "Raw Data"."Order\'s {{{{ Lines }}}}" as select {values}')
    project.query('create view "Raw Data".order_s_lines as select 7 as id')
    project.run("generate sources 'raw data' --write")
    project.run("generate staging --select source:raw_data --write")
    project.run("generate yaml --select staging --write")
    path = "models/staging/raw_data/stg_raw_data__order_s_lines_2.yml"
    properties = yaml.safe_load(text(project, path))
    for column in properties["models"][0]["columns"][:5]:
        column["data_tests"] = ["not_null"]
    project.write({path: yaml.safe_dump(properties)})
    project.run("build --warn-error")
    assert project.query("select * from analytics.stg_raw_data__order_s_lines") == [(7,)]
    assert project.query("select * from analytics.stg_raw_data__order_s_lines_2") == [tuple(range(len(names)))]
    manifest = project.artifact("manifest.json")
    assert list(manifest["sources"]["source.trial.raw_data.order_s_lines_2"]["columns"])[:10] == ODD[:10]
    assert list(manifest["nodes"]["model.trial.stg_raw_data__order_s_lines_2"]["columns"])[: len(ODD)] == [
        *("first_name", "select", "user", "a_b", "it_s", "x", "a_b_c", "no", "1st", "größe", "order_id", "a", "a$")
    ]


def test_a_declared_source_gains_only_what_it_lacks(duckdb_project):
    project = duckdb_project
    project.query("create schema raw; create table raw.a (id int, more int); create table raw.b (id int)")
    project.query("create table raw.built (id int); create table raw.off (id int)")
    before = """\
        sources:
        - name: shop  # ours
          schema: "{{ var('s', 'raw') }}"
          tables:
          - name: first
            identifier: a
            columns:
            - name: ID
          - {name: 'off', config: {enabled: false}}
          # the end
          loader: a script
    """
    project.write({"models/s.yml": before, "models/built.sql": "{{ config(schema='raw') }} select 1 as id"})
    project.write({"macros/m.sql": "{% macro generate_schema_name(name, node) %}{{ name }}{% endmacro %}"})
    assert "built is left out" in project.run("generate sources raw --write").output
    assert text(project, "models/s.yml") == textwrap.dedent(before).replace(
        "- name: ID\n", "- name: ID\n    - name: more\n      data_type: integer\n"
    ).replace("  # the end", "  - name: b\n    columns:\n    - name: id\n      data_type: integer\n  # the end")
    for arguments, message in [
        ("sources rwa", "Did you mean 'raw'?"),
        ("sources raw --tables 'z*'", "matches no table"),
        ("sources raw --path ../s.yml", "inside a folder that the project reads"),
        ("staging", "--select source:NAME"),
        ("yaml --select source:shop", "is selected"),
    ]:
        assert message in project.run(f"generate {arguments} --write", code=2).output


PARENTS = {
    "seeds/raw.csv": "id,amount,state\n1,2,a\n",
    "seeds/raw.yml": """
        seeds:
          - name: raw
            columns:
              - {name: id, description: "{{ doc('key') }}"}
              - {name: amount, description: "In cents: never null."}
    """,
    "models/docs.md": "{% docs key %}The key.{% enddocs %}",
    "models/middle.sql": "select * from {{ ref('raw') }}",
    "models/m.sql": "select id as order_id, amount, amount * 2 as twice from {{ ref('middle') }}",
}
KEY, CENTS = "\"{{ doc('key') }}\"", '"In cents: never null."'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "# Top\nmodels:\n  - name: m  # here\n    columns:\n      - name: amount\n        tests: [unique]\n"
            "        # - not_null\n\n  # Next\n  - name: middle\n",
            "# Top\nmodels:\n  - name: m  # here\n    columns:\n      - name: amount\n        description: CENTS\n"
            "        tests: [unique]\n        # - not_null\n      - name: order_id\n        description: KEY\n"
            "      - name: twice\n\n  # Next\n  - name: middle\n",
        ),
        (
            "\ufeffmodels:\r\n- name: m\r\n  description: |\r\n    Größe\r\n    # no comment",
            "\ufeffmodels:\r\n- name: m\r\n  description: |\r\n    Größe\r\n    # no comment\r\n  columns:\r\n"
            "  - name: order_id\r\n    description: KEY\r\n  - name: amount\r\n    description: CENTS\r\n  - name: twice",
        ),
        (
            "\ufeffmodels:\r\n- name: m\r\n  description: Größe\r\n  columns:  # none yet\r\n  access: public",
            "\ufeffmodels:\r\n- name: m\r\n  description: Größe\r\n  columns:  # none yet\r\n  - name: order_id\r\n"
            "    description: KEY\r\n  - name: amount\r\n    description: CENTS\r\n  - name: twice\r\n  access: public",
        ),
        (
            "models:\n  - name: m\n    columns:\n      - name: order_id\n        description: Mine.\n\n"
            "      - name: amount\n        description:",
            "models:\n  - name: m\n    columns:\n      - name: order_id\n        description: Mine.\n\n"
            "      - name: amount\n        description: CENTS\n\n      - name: twice",
        ),
        (
            "models: [{name: m, columns: [{name: AMOUNT, description: ''}, {name: order_id}]}]\n",
            "models: [{name: m, columns: [{name: AMOUNT, description: CENTS}, {name: order_id, description: KEY}, "
            "{name: twice}]}]\n",
        ),
        (
            "models:\n  - name: middle\nexposures: []\n",
            "models:\n  - name: middle\n  - name: m\n    columns:\n      - name: order_id\n        description: KEY\n"
            "      - name: amount\n        description: CENTS\n      - name: twice\nexposures: []\n",
        ),
    ],
)
def test_descriptions_are_inherited_into_the_file_as_it_is(duckdb_project, before, after):
    duckdb_project.write(PARENTS | {"models/schema.yml": before.encode()})
    duckdb_project.run("generate yaml --select m --no-introspect --write")
    assert text(duckdb_project, "models/schema.yml") == after.replace("KEY", KEY).replace("CENTS", CENTS)


def test_what_cannot_be_added_safely_is_named(duckdb_project):
    entries = """
        models:
          - {name: m, columns: &shared [{name: amount}]}
          - {name: middle, columns: *shared}
          - {name: promised, config: {contract: {enforced: true}}, columns: [{name: other, data_type: int}]}
          - {name: versioned, versions: [{v: 1}]}
    """
    both = "select id, amount from {{ ref('raw') }} union all select id, id from {{ ref('raw') }}"
    models = {"promised": "select 1 as id", "versioned_v1": "select 1 as id", "both": both, "star": "select * from t"}
    duckdb_project.write(PARENTS | {"models/schema.yml": entries} | {f"models/{k}.sql": v for k, v in models.items()})
    result = api.generate_yaml(duckdb_project.options(select=["resource_type:model"]))
    (change,) = result.changes.files
    assert yaml.safe_load(change.after)["models"] == [
        *yaml.safe_load(change.before)["models"],
        {"name": "both", "columns": [{"name": "id", "description": "{{ doc('key') }}"}, {"name": "amount"}]},
        {"name": "star"},
    ]
    notes = "\n".join(result.notes)
    assert all(words in notes for words in ("to m: its entry", "its contract", "its versions", "columns of star"))


def test_a_guessed_name_is_not_listed(duckdb_project):
    duckdb_project.write({"models/m.sql": "select 1 as id, 1+1"})
    duckdb_project.run("build")
    duckdb_project.run("generate yaml --select m --write")
    (model,) = yaml.safe_load(text(duckdb_project, "models/m.yml"))["models"]
    assert [column["name"] for column in model["columns"]] == ["id", "(1 + 1)"]


def test_all_files_are_written_or_none(duckdb_project):
    tables = "[{name: a, columns: [{name: Id}]}, {name: b, columns: [{name: id}]}, {name: c}]"
    duckdb_project.write({"models/s.yml": f"sources: [{{name: s, tables: {tables}}}]"})
    (duckdb_project.root / "models/staging/s/stg_s__b.sql").mkdir(parents=True)
    shown = duckdb_project.run("generate staging --select source:s").output
    assert "+    Id as id" in shown and "s.c is left out" in shown
    assert "No file was changed" in duckdb_project.run("generate staging --select source:s --write", code=2).output
    assert not (duckdb_project.root / "models/staging/s/stg_s__a.sql").exists()
