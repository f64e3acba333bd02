"""dbt-duckdb's macros and those for Python scripts, as a project's own materialization calls them."""

import duckdb

ERRORS = "{% set errors = [] %}"
CALLED = {
    "duckdb__merge_join_clause('a', ['a', 'b'], [])": "using (a, b)",
    "duckdb__merge_join_clause(none, [], ['p'])": "on (false) and (p)",
    "merge_clause_defaults('u', 'i', ['a']).when_matched_update_explicit['update'].include": "['a']",
    "validate_merge_clauses({'merge_clauses': {'when_matched': [3]}, 'k': 1}, {'k': 'dict'}, errors) ~ errors | length": "2",
    "validate_merge_config({'merge_clauses': {'when_matched': [{'action': 'delete'}] * 2}}, this)": "",
    "external_read_function('f.csv', 'csv', {}, {'delimiter': '|'})": "read_csv('f.csv', delim = '|')",
    "flight_name({'package_name': 'p', 'database': 'd', 'schema': 's', 'alias': 'a'})": "dbt-p-d-s-a",
    "[duckdb__get_partitioned_by(this, false), duckdb__get_sorted_by(this, false)]": "[None, None]",
    "list_function_relations_without_caching(this).columns['name'] | join": "f",
    "duckdb__get_catalog_relations(this.information_schema(), [ref('child')]).columns['column_name'] | join": "id",
    "restore_foreign_key_dependents(drop_relation_for_rebuild(load_relation(ref('parent'))))": "",
}


def materialization(body):
    ending = "{% call noop_statement('main', 'OK') %}{% endcall %}{% do adapter.commit() %}"
    return f"{{% materialization mine, default %}}{body}{ending}{{% endmaterialization %}}"


def test_each_gives_its_value(duckdb_project):
    project, table = duckdb_project, "{{ config(materialized='table', contract={'enforced': true}) }}"
    foreign_key = "{type: foreign_key, to: ref('parent'), to_columns: [id]}"
    project.write(
        {
            "macros/m.sql": materialization(ERRORS + "".join(f"{{{{ print('>' ~ ({call})) }}}}" for call in CALLED)),
            "models/parent.sql": f"{table} select 1 as id",
            "models/child.sql": f"{table} select id from {{{{ ref('parent') }}}}",
            "models/m.sql": "{{ config(materialized='mine', sorted_by='id') }}"
            "select {{ function('f') }}() from {{ ref('child') }}, {{ ref('parent') }}",
            "functions/f.sql": "1",
            "models/p.yml": f"""
                functions: [{{name: f, returns: {{data_type: int}}}}]
                models:
                  - {{name: parent, columns: [{{name: id, data_type: int, constraints: [{{type: primary_key}}]}}]}}
                  - {{name: child, columns: [{{name: id, data_type: int, constraints: [{foreign_key}]}}]}}
            """,
        }
    )
    assert [line[1:] for line in project.run("build").lines if line.startswith(">")] == list(CALLED.values())
    assert (project.relations(), project.column("select id from analytics.child")) == ({"child": "table"}, [1])


def test_a_wrong_merge_config_is_named(duckdb_project):
    duckdb_project.write({"models/m.sql": "{{ validate_merge_config({'merge_update_columns': 3}) }}"})
    assert "merge_update_columns takes a list of texts" in duckdb_project.run("compile", code=None).output


def test_the_script_of_a_python_model_runs_by_itself(duckdb_project):
    code = (
        "def model(dbt, session):\n    dbt.config(materialized='table')\n"
        "    columns = f\"id, '{dbt.config.meta_get('word')}', '{dbt.this.identifier}', {dbt.is_incremental}\"\n"
        "    return dbt.ref('a').union(dbt.source('raw', 'b')).select(columns)\n"
    )
    script = "py_write_table(false, this, py_script_postfix(model))"
    duckdb_project.write(
        {
            "models/a.sql": "select 1 as id",
            "models/p.yml": "sources: [{name: raw, schema: analytics, tables: [{name: b}]}]",
            "models/m.sql": "{{ config(meta={'word': 'w', 'unread': 'secret'}, meta_keys_used=['word']) }}"
            f"{{% do [ref('a'), source('raw', 'b')] %}}{{{{ {script} if execute }}}}",
        }
    )
    duckdb_project.run("compile")
    node = duckdb_project.artifact("manifest.json")["nodes"]["model.trial.m"]
    names, session = {}, duckdb.connect()
    session.execute(f"attach ':memory:' as {node['database']}; use {node['database']}; create schema analytics")
    session.execute("create table analytics.a as select 1 as id; create table analytics.b as select 2 as id")
    exec(code + node["compiled_code"], names)
    rows = names["model"](names["dbtObj"](lambda name: session.sql(f"from {name}")), session)
    names["materialize"](rows, session)
    assert session.sql("from analytics.m order by 1").fetchall() == [(1, "w", "m", False), (2, "w", "m", False)]
    assert "secret" not in node["compiled_code"]
