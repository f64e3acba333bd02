"""dbt-bigquery's own macros and `adapter` methods, as projects call and override them."""

import ast
import inspect

import pytest
import sqlglot

from sqlmill.builtins.table import TABLE

BY_DAY = "partition_by={'field': 'day'}"
COPIED = "partition_by={'field': 'day', 'copy_partitions': true}"
OVERWRITE = "materialized='incremental', incremental_strategy='insert_overwrite'"
LISTED = "partitions=[\"'2024-01-01'\"]"
BATCHED = "incremental_strategy='microbatch', event_time='day', batch_size='day', begin='2024-01-01'"
ROW = "select 1 as id, date '2024-01-01' as day"
MODELS = {
    "a_view": "materialized='view'",
    "kept_view": "materialized='materialized_view'",
    "merged": "materialized='incremental', unique_key='id'",
    "batched": f"materialized='incremental', {BATCHED}, {BY_DAY}",
    "dynamic": f"{OVERWRITE}, {BY_DAY}",
    "static": f"{OVERWRITE}, {BY_DAY}, {LISTED}",
    "dynamic_copy": f"{OVERWRITE}, {COPIED}",
    "static_copy": f"{OVERWRITE}, {COPIED}, {LISTED}",
}
STEPS = [
    *("partition_by", "cluster_by", "bigquery_options", "bigquery_table_options", "bigquery_view_options"),
    *("bq_create_table_as", "declare_dbt_max_partition", "bigquery__create_or_replace_view"),
    *("bigquery__get_replace_materialized_view_as_sql", "bigquery__create_table_as"),
    *(name for name, entry in TABLE.items() if getattr(entry, "module", "").endswith("bigquery.strategies")),
]


def test_a_build_goes_through_each_override(project):
    steps, macros = [name for name in STEPS if "__get_incremental" not in name], ""
    for name in steps:
        parameters = list(inspect.signature(TABLE[name].definition).parameters.values())[1:]
        declared = ", ".join(
            each.name + ("" if each.default is each.empty else f"={each.default!r}") for each in parameters
        )
        call = "''" if name == "bq_copy_partitions" else f"dbt.{name}({', '.join(each.name for each in parameters)})"
        macros += (
            f"{{% macro {name}({declared}) %}}{{{{ print('ran {name}') }}}}{{{{ return({call}) }}}}{{% endmacro %}}"
        )
    project.write({f"models/{name}.sql": f"{{{{ config({config}) }}}} {ROW}" for name, config in MODELS.items()})
    project.write({"macros/m.sql": macros})
    command = "run --event-time-start 2024-01-01 --event-time-end 2024-01-02"
    lines = project.run(command).lines
    project.write({"models/kept_view.sql": f"{{{{ config({MODELS['kept_view']}) }}}} select 2 as id"})
    lines += project.run(command).lines
    assert [name for name in steps if f"ran {name}" not in lines] == []
    assert {project.column(f"select count(*) from analytics.{name}")[0] for name in MODELS} == {1}


def test_overridden_options_reach_every_kind_of_table(project):
    project.write(
        {
            "macros/m.sql": """
                {% macro bigquery_table_options(config, node, temporary) %}
                  {% set options = adapter.get_table_options(config, node, temporary) %}
                  {% do options.update(labels=options.get('labels', []) + [('node', node.name)]) %}
                  {{ return(bigquery_options(options)) }}
                {% endmacro %}""",
            "seeds/a.csv": "id\n1\n",
            "models/b.sql": "{{ config(materialized='table') }} select 1 as id",
            "snapshots/c.sql": "{% snapshot c %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
            "select 1 as id{% endsnapshot %}",
        }
    )
    project.run("build")
    assert [project.warehouse.client.get_table(f"analytics.{name}").labels["node"] for name in "abc"] == [*"abc"]


@pytest.mark.parametrize("strategy", ["merge", "insert_overwrite"])
def test_a_custom_materialization_builds_with_them(project, strategy):
    project.write(
        {
            "macros/m.sql": """
                {% materialization mine, adapter='bigquery' %}
                  {% set by = adapter.parse_partition_by(config.get('partition_by')) %}
                  {% set old = load_relation(this) %}
                  {% if old and adapter.is_replaceable(old, by, config.get('cluster_by')) %}
                    {% set statement_sql = bq_generate_incremental_build_sql(
                        dbt_bigquery_validate_get_incremental_strategy(config), make_temp_relation(this), this, sql,
                        'day', by, none, adapter.get_columns_in_relation(old), false, by.copy_partitions, none) %}
                  {% else %}
                    {% do drop_relation_if_exists(old) %}
                    {% set statement_sql = bq_create_table_as(by, false, this, sql) %}
                  {% endif %}
                  {% call statement('main') %}{{ statement_sql }}{% endcall %}
                  {{ return({'relations': [this]}) }}
                {% endmaterialization %}"""
        }
    )
    for id, day, more, expected in (
        (1, 1, "", [1]),
        (2, 2, "", [1, 2]),
        (3, 2, "", [1, 3]),
        (4, 3, "cluster_by='id'", [4]),
    ):
        config = f"materialized='mine', incremental_strategy='{strategy}', {BY_DAY}, {more}"
        project.write({"models/m.sql": f"{{{{ config({config}) }}}} select {id} as id, date '2024-01-0{day}' as day"})
        project.run("run")
        assert project.column("select id from analytics.m order by id") == expected
    assert project.relations() == {"m": "table"}


def test_macros_that_call_the_api(project):
    project.write(
        {
            "models/m.sql": f"{{{{ config(materialized='table', {BY_DAY}) }}}} {ROW}",
            "rows.csv": "id\n7\n",
            "macros/m.sql": """
                {% macro go() %}
                  {% set m, project = ref('m'), target.project %}
                  {% do bigquery__alter_relation_add_columns(m, [api.Column('a', 'int64'), api.Column('b', 'bool')]) %}
                  {% do bigquery__alter_relation_drop_columns(m, [api.Column('id', 'int64')]) %}
                  {% do alter_relation_comment(m, "It's a table") %}
                  {% do alter_column_comment(m, {'a': {'description': 'A column'}}) %}
                  {% do bigquery__upload_file('rows.csv', project, 'analytics', 'file', autodetect=true, skip_leading_rows=1) %}
                  {% do adapter.load_dataframe(project, 'analytics', 'frame', run_query('select 8 as id'), {}, ',') %}
                  {{ print(get_partitions_metadata(m).columns[0].values() | join) }}
                  {{ print(adapter.get_dataset_location(m) ~ ' ' ~ adapter.get_bq_table(m).num_rows) }}
                  {{ print(validate_sql('select * from ' ~ m).response.code) }}
                  {{ print(columns_without_partition_fields_csv(
                      adapter.parse_partition_by({'field': 'day'}), get_columns_with_types_in_query_sql('select * from ' ~ m))) }}
                {% endmacro %}""",
        }
    )
    project.run("run")
    assert {"20240101", "US 1", "DRY RUN", "`a` INT64, `b` BOOLEAN"} <= set(project.run("run-operation go").lines)
    table = project.warehouse.client.get_table("analytics.m")
    assert (table.description, table.schema[1].description) == ("It's a table", "A column")
    assert project.column("select id from analytics.file union all select id from analytics.frame order by id") == [
        7,
        8,
    ]


def test_rows_go_into_partitions_by_ingestion_time(project):
    project.query("create schema analytics")
    project.warehouse.run("create table analytics.m (id int64) partition by _PARTITIONDATE")
    layout = "partition_by={'field': 'day', 'time_ingestion_partitioning': true}"
    project.write(
        {
            "macros/m.sql": """
                {% materialization mine, adapter='bigquery' %}
                  {% call statement('main') %}{{ bq_insert_into_ingestion_time_partitioned_table_sql(this, sql) }}{% endcall %}
                  {{ return({'relations': [this]}) }}
                {% endmaterialization %}""",
            "models/m.sql": f"{{{{ config(materialized='mine', {layout}) }}}} {ROW}",
        }
    )
    project.run("run")
    assert project.warehouse.run("select id from analytics.m where _PARTITIONDATE = '2024-01-01'") == [(1,)]
    project.write({"models/m.sql": f"{{{{ config(materialized='incremental', {layout}) }}}} {ROW}"})
    assert "does not support 'time_ingestion_partitioning'" in project.run("run", code=1).output
    assert project.column("select count(*) from analytics.m") == [1]


def test_a_custom_materialization_writes_functions_in_other_languages(project):
    shown = (
        "scalar_function_javascript",
        "scalar_function_python",
        "aggregate_function_sql",
        "aggregate_function_javascript",
    )
    project.write(
        {
            "functions/f.sql": "x",
            "functions/f.yml": """
                functions:
                  - name: f
                    config: {volatility: deterministic, runtime_version: "3.11", entry_point: main, packages: [numpy]}
                    arguments: [{name: x, data_type: int64}]
                    returns: {data_type: int64}""",
            "macros/m.sql": "{% materialization function, default %}"
            + "".join(f"{{{{ print(bigquery__{name}(this.include(false, false))) }}}}" for name in shown)
            + "{{ store_raw_result('main', 'OK') }}{% endmaterialization %}",
        }
    )
    head, aggregate = (f"create or replace {kind}function `f`(x int64) returns int64" for kind in ("", "aggregate "))
    options = "options (runtime_version = 'python-3.11', entry_point = 'main', packages = ['numpy'])"
    assert [line for line in project.run("build").lines if line.startswith("create")] == [
        f"{head} deterministic language js as 'x'",
        f"{head} language python {options} as 'x'",
        f"{aggregate} as (",
        f"{aggregate} language js as 'x'",
    ]


def test_the_catalog_is_read_by_sql_when_a_part_of_its_query_is_overridden(project):
    """The emulator has too few of BigQuery's views, so the two parts that read them give these rows."""
    place = "'{{ target.database }}' as table_catalog, 'analytics' as table_schema"
    shards = (
        f"select {place}, 'm' as table_name, 'm' as shard_name, cast(null as string) as shard_index, false as is_date_shard, "
        "'table' as table_type, true as is_table, 'mine' as table_comment, 8 as size_bytes, 1 as row_count"
    )
    columns = (
        f"select {place}, 'm' as shard_name, 'id' as column_name, 1 as column_index, 'INT64' as column_type, "
        "'a key' as column_comment, 0 as is_partitioning_column, '' as partition_column, 0 as is_clustering_column, "
        "'' as cluster_column, 1 as clustering_ordinal_position"
    )
    macros = "".join(
        f"{{% macro _bigquery__get_{name}_sql(place) %}}{{{{ print('> ' ~ dbt['_bigquery__get_{name}_sql'](place).split() | join(' ')) }}}}{sql}{{% endmacro %}}"
        for name, sql in {"table_shards": shards, "columns": columns}.items()
    )
    project.write({"models/m.sql": "select 1 as id", "macros/m.sql": macros})
    project.run("run")
    ours = [sqlglot.parse_one(line[2:], "bigquery") for line in project.run("docs generate").lines if line[:2] == "> "]
    assert {table.name.rpartition(".")[2] for query in ours for table in query.find_all(sqlglot.exp.Table)} == {
        *("TABLES", "TABLE_OPTIONS", "__TABLES__", "COLUMNS", "COLUMN_FIELD_PATHS")
    }
    table = project.artifact("catalog.json")["nodes"]["model.trial.m"]
    assert (table["metadata"]["comment"], table["columns"]["id"]["comment"]) == ("mine", "a key")


@pytest.mark.parametrize("name", ["py_write_table", "bigframes_write_table"])
def test_the_script_of_a_python_model_is_python_and_names_its_table(project, name):
    project.write({"models/m.sql": f"{{{{ {name}(py_script_postfix(model), this) if execute }}}}"})
    project.run("compile")
    node = project.artifact("manifest.json")["nodes"]["model.trial.m"]
    assert f"{node['database']}.analytics.m" in [
        getattr(each, "value", 0) for each in ast.walk(ast.parse(node["compiled_code"]))
    ]
