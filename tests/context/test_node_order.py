import os


def test_graph_has_the_nodes_in_the_order_of_dbts_parse(duckdb_project):
    project, names = duckdb_project, ("orders", "b", "customers", "a", "items", "z")
    project.write(
        {
            **{f"models/{name}.sql": "select 1 as id" for name in (*names, "inner/deep", "v_v1", "v_v2")},
            "models/py.py": "def model(dbt, session): pass",
            "seeds/seed.csv": "id\n1\n",
            "tests/singular.sql": "select 1",
            "dbt_packages/other/dbt_project.yml": "name: other",
            "dbt_packages/other/models/theirs.sql": "select 1",
            "models/p.yml": """
                sources:
                  - name: s
                    tables: [{name: t, columns: [{name: id, tests: [unique]}], tests: [not_null: {column_name: n}]}]
                models:
                  - {name: a, tests: [not_null: {column_name: n}], columns: [{name: id, tests: [unique]}]}
                  - {name: v, versions: [{v: 2}, {v: 1}]}
            """,
            "macros/go.sql": "{% macro go() %}{{ print(graph.nodes.values() | join(' ', 'alias')) }}{% endmacro %}",
        }
    )
    listed = [name[:-4] for name in os.listdir(project.root / "models") if name[:-4] in names]
    declared = "v_v2 v_v1 unique_a_id not_null_a_n source_not_null_s_t_n source_unique_s_t_id"
    assert f"py {' '.join(listed)} deep singular seed theirs {declared}" in project.run("run-operation go").lines
