"""dbt-snowflake's macros, called from a custom materialization and overridden."""

import re

from engines.comparison import normalized
from engines.test_snowflake import sent
from engines.test_snowflake_vendor import BUILD, CHANGES, DYNAMIC, PROJECT

from sqlmill.builtins.table import MODULES

OWN = [module for module in MODULES if module.engine == "snowflake"]
NAMES = {name for each in OWN for name in f"{each.dispatched} {each.plain}".split()}
# What our materializations have no use for. `t` is a table, and `d` a dynamic table.
CALLED = {
    "snowflake_dml_explicit_transaction('delete from t')": "begin ; delete from t ; commit",
    "snowflake__show_objects_sql(t.without_identifier(), 5, 'A')": "show objects in schema s limit 5 from 'A'",
    "snowflake__list_relations_without_caching(t, 9, 9).columns['name'] | sort | join(' ')": "d t",
    "snowflake__list_function_relations_without_caching(t) | length": "0",
    "'ANALYTICS' in snowflake__list_schemas(t.database).columns['name']": "true",
    "snowflake__show_object_metadata(t)[0]['kind']": "table",
    "snowflake__get_catalog(t.information_schema(), ['analytics']).columns['table_name'] | sort | join(' ')": "d t",
    "snowflake__get_catalog_relations(t.information_schema(), [t]).columns['table_name'] | join": "t",
    "snowflake__get_catalog_relations_where_clause_sql([t.without_identifier()])": """where ((upper ("table_schema") = 'ANALYTICS'))""",
    "snowflake__is_catalog_linked_database(t)": "false",
    "get_partition_by_keys({'partition_by': 'a'}) | join": "a",
    "optional('a', 'b', '(', '') ~ optional('c', none)": "a (b)",
    "snowflake__get_replace_table_sql(t, 'select 1')": "create or replace transient table s.t as (select 1)",
    "snowflake__get_drop_view_sql(t)": "drop view if exists s.t",
    "snowflake__get_drop_sql(d)": "drop dynamic table if exists s.d",
    "snowflake__get_drop_dynamic_table_sql(t)": "drop dynamic table if exists s.t",
    "snowflake__get_rename_materialized_view_sql(d, t)": "alter dynamic table s.d rename to s.t",
    "snowflake__alter_column_comment(d, {'id': {'description': 'x'}})": """alter dynamic table s.d alter column "ID" comment 'x'""",
    "snowflake__get_drop_interactive_table_sql(t)": "drop table if exists s.t",
    "snowflake__get_rename_sql(t.incorporate(type='interactive_table'), 'n')": "alter table s.t rename to s.n",
    "snowflake__get_rename_interactive_table_sql(t, 'n')": "alter table s.t rename to s.n",
    "interactive_table_execute_no_op(t) ~ interactive_table_execute_build_sql('select 1', t, t)": "",
    "'def main(session)' in py_write_table('', t)": "true",
    "adapter.describe_dynamic_table(d).dynamic_table[0]['warehouse']": "large",
    "adapter.build_catalog_relation(config.model).catalog_type": "info_schema",
    "d.from_config({'config': {'snowflake_warehouse': 'w'}}).scheduler": "disable",
    "[d.is_dynamic_table, t.needs_to_drop(d), t.is_iceberg_format, t.as_case_sensitive().name == 'T'] | join(' ')": "true true false true",
}
INTERACTIVE = "materialized='interactive_table', cluster_by='id', snowflake_warehouse='large'"
OWN_CATALOG = "catalog = 'SNOWFLAKE' base_location = '_dbt/analytics/m/v1' iceberg_version = 3"
DYNAMIC_ICEBERG = (
    f"dynamic iceberg table s.m warehouse = w {OWN_CATALOG} refresh_mode = auto initialize = on_create "
    "scheduler = 'DISABLE' as (q)"
)
ICEBERG = {
    "snowflake__create_table_built_in_sql(this, 'q')": f"create or replace iceberg table s.m partition by (id) {OWN_CATALOG} "
    "as (select * from (q) order by id) ; alter iceberg table s.m cluster by (id)",
    "snowflake__create_table_iceberg_rest_sql(this, 'q')": "drop table if exists s.m ; "
    "create iceberg table s.m partition by (id) iceberg_version = 3 as (q)",
    "snowflake__create_table_iceberg_rest_with_glue(this, 'select true as id', {'external_volume': 'v'})": "drop table if "
    """exists db."analytics"."m" ; create iceberg table db."analytics"."m" ("id" boolean) partition by (id) """
    """external_volume = 'v' iceberg_version = 3 ; insert into db."analytics"."m" select true as id""",
    "snowflake__create_dynamic_table_built_in_sql(d, this, 'q')": f"create {DYNAMIC_ICEBERG}",
    "snowflake__replace_dynamic_table_built_in_sql(d, this, 'q')": f"create or replace {DYNAMIC_ICEBERG}",
}
FUNCTIONS = {
    "snowflake__scalar_function_python(this)": "function s.f (a int default 1) returns int language python immutable "
    "runtime_version = '3.11' handler = 'main' packages = ('numpy') as 'a'",
    "snowflake__aggregate_function_python(this)": "aggregate function s.f (a int default 1) returns int language python "
    "immutable runtime_version = '3.11' handler = 'main' packages = ('numpy') as 'a'",
    "get_aggregate_function_create_replace_signature(this)": "aggregate function s.f (a int default 1) returns int "
    "language sql immutable as",
    "snowflake__scalar_function_javascript(this)": 'function s.f ("a" int default 1) returns int language javascript '
    "immutable as 'a'",
}


def printing(name, calls, start=""):
    lines = "".join(f"{{{{ print('> ' ~ (({call}) | string).split() | join(' ')) }}}}" for call in calls)
    ending = "{% call noop_statement('main', 'OK') %}{% endcall %}{{ return({'relations': []}) }}"
    return {
        "macros/m.sql": f"{{% materialization {name}, adapter='snowflake' %}}{start}{lines}{ending}{{% endmaterialization %}}"
    }


def printed(project, command):
    lines = project.run(command).lines
    schema = f"{project.warehouse.output['database']}.analytics"
    return [normalized(line[2:].replace(schema, "s")) for line in lines if line.startswith("> ")]


def test_a_custom_materialization_can_call_them(project):
    project.write(
        printing("mine", CALLED, "{% set t = ref('t') %}{% set d = load_relation(ref('d')).quote(identifier=false) %}")
    )
    project.write(
        {
            "models/t.sql": "{{ config(materialized='table') }} select 1 as id",
            "models/d.sql": f"{{{{ config({DYNAMIC}) }}}} select 1 as id",
            "models/m.sql": "{{ config(materialized='mine') }} select * from {{ ref('t') }}, {{ ref('d') }}",
        }
    )
    assert printed(project, "run") == list(CALLED.values())


def test_the_statements_of_functions_in_other_languages(project):
    config = "{volatility: deterministic, runtime_version: '3.11', entry_point: main, packages: [numpy]}"
    signature = "arguments: [{name: a, data_type: int, default_value: 1}], returns: {data_type: int}"
    project.write(printing("function", FUNCTIONS))
    project.write(
        {"functions/f.sql": "a", "functions/f.yml": f"functions: [{{name: f, config: {config}, {signature}}}]"}
    )
    assert printed(project, "build") == [f"create or replace {sql}" for sql in FUNCTIONS.values()]


def test_the_statements_of_iceberg_tables(project):
    config = "materialized='mine', base_location_subpath='v1', partition_by=['id'], cluster_by='id', iceberg_version=3"
    start = "{% set d = this.from_config({'config': {'snowflake_warehouse': 'w'}}) %}"
    project.write(printing("mine", ICEBERG, start) | {"models/m.sql": f"{{{{ config({config}) }}}} select 1"})
    database = project.warehouse.output["database"]
    assert [sql.replace(database, "db") for sql in printed(project, "run")] == list(ICEBERG.values())


def test_an_interactive_table_is_rebuilt_or_altered_as_its_settings_need(project, statements):
    def sent_by(settings, query="select 1 as id"):
        statements.clear()
        project.write({"models/m.sql": f"{{{{ config({INTERACTIVE}, {settings}) }}}} {query}"})
        project.run("run")
        writes = [normalized(sql) for sql in sent(statements) if sql.startswith(("create", "alter", "drop"))]
        return [re.sub(r"\S*analytics\.", "", sql) for sql in writes if "schema" not in sql]

    replaced = "create or replace interactive table m cluster by (id)"
    assert sent_by("") == ["create interactive table m cluster by (id) as (select 1 as id)"]
    assert sent_by("copy_grants=true") == [f"{replaced} copy grants as (select 1 as id)"]
    assert sent_by("target_lag='1 hour'") == [f"{replaced} target_lag = '1 hour' warehouse = large as (select 1 as id)"]
    assert sent_by("target_lag='60 minutes'") == []
    assert sent_by("target_lag='2 hours'") == ["alter interactive table m set target_lag = '2 hours'"]
    assert sent_by("target_lag='2 hours'", "select 2 as id")[0].startswith(replaced)
    project.write({"models/m.sql": "select 3 as id"})
    project.run("run")
    assert (project.relations(), project.column("select id from analytics.m")) == ({"m": "view"}, [3])


def test_each_takes_effect_when_it_is_overridden(project):
    steps = {name for name in NAMES if not name.startswith("materialization_")}
    body = "{{ print('ran NAME') }}{{ return(dbt.NAME(*varargs, **kwargs)) }}"
    overrides = "".join(f"{{% macro NAME() %}}{body}{{% endmacro %}}\n".replace("NAME", name) for name in steps)
    rows = "select id, name, moment from {{ ref('people') }}"
    project.write(PROJECT | {"macros/all.sql": overrides})
    project.write(
        {
            "models/lasting.sql": "{{ config(materialized='incremental', tmp_relation_type='transient') }}" + rows,
            "models/quick.sql": f"{{{{ config({INTERACTIVE}, target_lag=var('lag', '1 hour')) }}}}" + rows,
            "models/only_added.sql": "{{ config(materialized='incremental', incremental_strategy='append') }}" + rows,
            "functions/f.sql": "a + 1",
            "functions/f.yml": "functions: [{name: f, arguments: [{name: a, data_type: int}], returns: {data_type: int}}]",
        }
    )
    output = project.run(BUILD).output
    project.write(CHANGES | {"models/on_demand.sql": PROJECT["models/on_demand.sql"] + " where true"})
    output += project.run(BUILD).output
    output += project.run("run -s on_demand --target prod").output + project.run("docs generate --target prod").output
    for flags in ("--vars '{lag: 2 hours}'", "--full-refresh"):
        output += project.run(f"run -s quick --target prod {flags}").output
    unused = steps - set(re.findall(r"ran (\w+)", output))
    assert {name for name in unused if not re.search("python|javascript", name)} <= set(
        re.findall(r"\w+", str([CALLED, ICEBERG]))
    )


def test_a_projects_own_list_of_a_views_columns_is_used(project, statements):
    project.write(
        {
            "macros/m.sql": "{% macro get_column_comment_sql(name, columns) %}\"{{ name }}\" comment 'mine'{% endmacro %}",
            "models/m.sql": "{{ config(persist_docs={'columns': true}) }} select 1 as id",
            "models/m.yml": "models: [{name: m, columns: [{name: id, description: The key}]}]",
        }
    )
    project.run("run")
    assert sent(statements)[-1].endswith("""analytics.m ("ID" comment 'mine') as ( select 1 as id )""")
