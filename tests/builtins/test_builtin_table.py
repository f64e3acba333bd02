"""A project can override every built-in, and the built-ins that call it then call the override."""

import ast
import inspect
from importlib import import_module

import pytest
from harness import Project
from warehouses import DuckDBWarehouse

from sqlmill.builtins.table import MODULES, TABLE, Dispatcher

ON_DUCKDB = [name for name, entry in TABLE.items() if entry.engine in (None, "duckdb")]
HIDDEN = {
    name.replace("duckdb__", "default__") for name in ON_DUCKDB if name.startswith("duckdb__")
}  # by that override
KINDS = [kind for module in MODULES for kind in module.materializations.split()]


def macro(signature, body):
    return f"{{% macro {signature} %}}{body}{{% endmacro %}}\n"


def override_and_call(name):
    """A dispatched macro's `default__` override is reached through dbt's own macro."""
    called = name.removeprefix("default__")
    entry = TABLE[called]
    definition = (entry.default if isinstance(entry, Dispatcher) else entry).definition
    arguments = ", ".join(f"a{number}" for number in range(len(inspect.signature(definition).parameters) - 1))
    call = f"{'' if called == name else 'dbt.'}{called}({arguments.replace('a', '1')})"
    return macro(f"{name}({arguments})", f"{{{{ print('ran {name}') }}}}"), f"{{% do {call} %}}"


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    def run(command, files):
        project = Project(tmp_path_factory.mktemp("project"), DuckDBWarehouse(tmp_path_factory.mktemp("warehouse")))
        project.write(files)
        return project.run(command, code=None, env={"XDG_CACHE_HOME": str(project.root / "cache")}).lines

    names = [name for name in ON_DUCKDB if not name.startswith("materialization_")]
    overrides, calls = zip(*map(override_and_call, names), strict=True)
    lines = run("run-operation go", {"macros/all.sql": "".join(overrides) + macro("go()", "".join(calls))})
    nodes = {
        "seeds/seed.csv": "id\n1\n",
        "tests/test.sql": "select 1",
        "snapshots/s.sql": "{% snapshot s %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
        "select 1 as id{% endsnapshot %}",
        "functions/f.sql": "1",
        "functions/f.yml": "functions: [{name: f, returns: {data_type: integer}}]",
    }
    for kind in KINDS:
        nodes[f"macros/{kind}.sql"] = (
            f"{{% materialization {kind}, adapter='duckdb' %}}{{{{ print('ran materialization_{kind}_default') }}}}"
            "{% endmaterialization %}"
        )
        if kind not in ("seed", "test", "snapshot", "function"):
            nodes[f"models/a_{kind}.sql"] = f"{{{{ config(materialized='{kind}') }}}} select 1 as id"
    return lines + run("build --threads 1", nodes)


@pytest.mark.parametrize("name", [name for name in ON_DUCKDB if name not in HIDDEN])
def test_an_override_runs(printed, name):
    assert f"ran {name}" in printed


@pytest.mark.parametrize("name", [module.name for module in MODULES])
def test_no_built_in_calls_another_without_the_lookup(name):
    tree = ast.parse(inspect.getsource(import_module(f"sqlmill.builtins.{name}")))
    called = {node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    assert not called & (TABLE.keys() - {"hash"})


@pytest.mark.parametrize(
    ("overridden", "call"),
    [
        ("dateadd(a, b, c)", "last_day('d', 'month')"),
        ("date_trunc(a, b)", "last_day('d', 'month')"),
        ("current_timestamp()", "snapshot_get_time()"),
        ("generate_series(n)", """date_spine('day', "date '2024-01-01'", "date '2024-01-03'")"""),
        ("drop_view(r)", "get_drop_sql(api.Relation.create('a', 'b', 'c', type='view'))"),
    ],
)
def test_a_built_in_uses_the_override_of_its_step(duckdb_project, overridden, call):
    go = macro("go()", f"{{{{ print(dbt.{call}) }}}}")
    duckdb_project.write({"macros/m.sql": macro(f"duckdb__{overridden}", "OVERRIDDEN") + go})
    assert "OVERRIDDEN" in duckdb_project.run("run-operation go").stdout


def test_a_macro_that_only_shares_a_name_with_a_step_of_last_day_is_not_called(duckdb_project):
    go = macro("go()", "{{ print(dbt.last_day('d', 'month')) }}")
    duckdb_project.write({"macros/m.sql": macro("dateadd(days)", "UNRELATED") + go})
    assert "UNRELATED" not in duckdb_project.run("run-operation go").stdout


@pytest.mark.parametrize(
    "step",
    [
        "duckdb__process_schema_changes(a, b, c)",
        "duckdb__diff_columns(a, b)",
        "duckdb__alter_relation_add_remove_columns(a, b, c)",
        "duckdb__alter_column_type(a, b, c)",
        "duckdb__create_columns(a, b)",
        "snapshot_check_all_get_existing_columns(a, b, c)",
    ],
)
def test_a_change_of_columns_goes_through_its_overrides(duckdb_project, step):
    query = "select 1 as id, {{ var('columns', '1 as n') }}"
    duckdb_project.write(
        {
            "models/m.sql": "{{ config(materialized='incremental', on_schema_change='append_new_columns') }}" + query,
            "snapshots/s.sql": "{% snapshot s %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
            + query
            + "{% endsnapshot %}",
        }
    )
    duckdb_project.run("build")
    duckdb_project.write({"macros/m.sql": macro(step, "{{ exceptions.raise_compiler_error('columns are frozen') }}")})
    assert "columns are frozen" in duckdb_project.run("build --vars '{columns: \"1.5 as n, 2 as more\"}'", 1).output


def test_a_packages_materialization_gives_one_manifest_whichever_command_parsed(duckdb_project):
    project = duckdb_project
    project.write(
        {
            "dbt_packages/other/dbt_project.yml": "name: other",
            "dbt_packages/other/macros/table.sql": "{% materialization table, adapter='duckdb' %}"
            "{{ var('unused', 1) }}{% endmaterialization %}",
            "models/m.sql": "{{ config(materialized='table') }} select 1 as id",
        }
    )
    nodes = []
    for command in ("parse", "run"):  # each in a process of its own, with only its own imports
        process = project.start(f"{command} --no-partial-parse")
        output = process.communicate()[0]
        assert process.returncode == 0, output
        node = project.artifact("manifest.json")["nodes"]["model.trial.m"]
        nodes.append([node[key] for key in ("config", "unrendered_config", "depends_on")])
    assert nodes[0] == nodes[1]


def test_a_versioned_microbatch_model_has_dbts_batch_and_a_latest_version_view(duckdb_project):
    duckdb_project.write(
        {
            "models/m.yml": "models: [{name: m, versions: [{v: 1}], config: {latest_version_pointer: {enabled: true}}}]",
            "models/m_v1.sql": """
                {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='moment',
                          batch_size='day', begin='2024-01-01') }}
                select timestamp '2024-01-01 12:00' as moment, '{{ (model.batch or []) | sort | join(" ") }}' as fields
            """,
        }
    )
    duckdb_project.run("run --event-time-start 2024-01-01 --event-time-end 2024-01-02")
    assert duckdb_project.column("select fields from analytics.m") == ["event_time_end event_time_start id"]
