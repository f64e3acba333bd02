import pytest
from refactor.renaming import check_rename, side, texts

N = "[orders|sales]"
ORDERS = {f"models/shop/{N}.sql": "select 1 as id"}


def test_every_mention_follows(project):
    files = ORDERS | {
        "dbt_project.yml": f"""
            name: trial
            profile: trial
            vars: {{table: "{{{{ ref('{N}') }}}}", word: orders}}
            models:
              trial:
                shop:
                  {N}: {{+materialized: table}}
            """,
        "selectors.yml": f"""
            selectors:
              - {{name: folder, definition: 'path:models/shop'}}
              - {{name: file, definition: 'models/shop/{N}.sql'}}
              - name: orders
                definition: {{union: ['+{N}+', 'tag:orders', {{method: fqn, value: {N}}}, {{method: tag, value: orders}}]}}
            """,
        "models/cte.sql": f'with orders as (select * from {{{{ ref("{N}") }}}}) select orders.id from orders',
        "models/by_own_name.sql": f"select orders.id from {{{{ ref('trial', '{N}') }}}}[| as orders]",
        "models/clash.sql": f"select sales.n from {{{{ ref('{N}') }}}}[| as orders], (select 2 as n) as sales",
        "models/by_var.sql": "select * from {{ var('table') }}",
        "models/by_macro.sql": "select * from {{ table() }}",
        "models/in_loop.sql": f"{{% for name in ['{N}'] %}} select * from {{{{ ref(name) }}}} {{% endfor %}}",
        "models/off.sql": f"{{{{ config(enabled=false) }}}} select * from {{{{ ref('{N}') }}}}",
        "models/hooked.sql": f"""{{{{ config(post_hook="select 1 from {{{{ ref('{N}') }}}}") }}}} select 1 as id""",
        "macros/m.sql": f"{{% macro table() %}}{{{{ ref('{N}') }}}}{{% endmacro %}}",
        "tests/t.sql": f"select * from {{{{ ref('{N}') }}}} where id < 0",
        f"models/shop/{N}.yml": f"""
            models:
              - name: {N}  # orders
                description: All orders.
                columns: [{{name: id, data_tests: [unique]}}]
              - name: cte
                columns: [{{name: id, data_tests: [{{relationships: {{to: 'ref(''{N}'')', field: id}}}}]}}]
            unit_tests:
              - {{name: own, model: {N}, given: [], expect: {{rows: [{{id: 1}}]}}}}
              - {{name: child, model: cte, given: [{{input: ref('{N}'), rows: [{{id: 2}}]}}], expect: {{rows: [{{id: 2}}]}}}}
            exposures:
              - {{name: orders, type: dashboard, owner: {{name: a}}, depends_on: ["ref('{N}')"]}}
            semantic_models:
              - {{name: orders, model: ref('{N}'), entities: [{{name: id, type: primary}}]}}
            """,
    }
    assert "`sqlmill prune` removes it" in check_rename(project, "orders sales", files).output
    project.run("build")
    assert project.relations()["sales"] == "table" and "orders" not in project.relations()


@pytest.mark.parametrize(
    "files",
    [
        {f"seeds/{N}.csv": "id\n1\n"},
        {f"models/{N}.sql": "{{ config(materialized='ephemeral') }} select 1 as id"},
        {
            f"models/{N}_v1.sql": "select 1 as id",
            f"models/{N}_v2.sql": "select 1 as id",
            "models/s.yml": f"models: [{{name: {N}, versions: [{{v: 1}}, {{v: 2}}]}}]",
            "models/pinned.sql": f"select id from {{{{ ref('{N}', v=1) }}}}",
        },
    ],
    ids=["seed", "ephemeral", "versions"],
)
def test_other_kinds(duckdb_project, files):
    check_rename(duckdb_project, "orders sales", files | {"models/m.sql": f"select id from {{{{ ref('{N}') }}}}"})
    duckdb_project.run("build")


HISTORY = {
    "incremental": {
        f"models/{N}.sql": "[|{{ config(alias='orders') }}\n]{{ config(materialized='incremental') }} from {{ ref('a') }}"
    },
    "a table that reads itself": {
        f"models/{N}.sql": "[|{{ config(alias='orders') }}\n]{{ config(materialized='table') }} from {{ ref('a') }}"
        "{% if load_relation(this) %} union from {{ this }} {% endif %}"
    },
    "incremental in another target": {
        f"models/{N}.sql": "[|{{ config(alias='orders') }}\n]"
        "{{ config(materialized='incremental' if var('n', 0) else 'table') }} from {{ ref('a') }}"
    },
    "snapshot block": {
        "snapshots/s.sql": f"{{% snapshot {N} %}}\n  [|{{{{ config(alias='orders') }}}}\n  ]"
        "{{ config(strategy='check', unique_key='id', check_cols='all') }} from {{ ref('a') }}\n{% endsnapshot %}"
    },
    "snapshot in YAML": {
        "snapshots/s.yml": f"snapshots: [{{name: {N}, relation: ref('a'), "
        "config: {strategy: check[|, alias: 'orders'], unique_key: id, check_cols: all}}]"
    },
}


@pytest.mark.parametrize("files", HISTORY.values(), ids=HISTORY)
def test_a_table_with_history_stays(duckdb_project, files):
    files = files | {"models/a.sql": "select {{ var('n', 1) }} as id", "models/m.sql": f"from {{{{ ref('{N}') }}}}"}
    duckdb_project.write(side(files, 1))
    duckdb_project.run("build")
    assert "keeps the name 'orders'" in check_rename(duckdb_project, "orders sales", files).output
    duckdb_project.run("build --vars '{n: 2}'")
    assert duckdb_project.column("select id from analytics.m order by 1") == [1, 2]


REFUSED = {
    "no ref": ({"models/m.sql": "select *\nfrom analytics.orders"}, "models/m.sql:2: It names the table"),
    "no ref, in its own hook": (
        {"models/orders.sql": "{{ config(post_hook='delete from {{ this.schema }}.orders') }} select 1 as id"},
        "models/orders.sql:1: A hook names 'orders'",
    ),
    "a var that its hook compares with": (
        {
            "dbt_project.yml": "{name: trial, profile: trial, vars: {masked: [orders]}, models: {+post-hook: '{{ mask() }}'}}",
            "macros/m.sql": "{% macro mask() %}{% if this.name in var('masked') %}update {{ this }} set id = 0{% endif %}{% endmacro %}",
        },
        "A hook names 'orders'",
    ),
    "no ref, in a disabled model": (
        {"models/m.sql": "{{ config(enabled=target.name == 'prod') }} from analytics.orders"},
        "models/m.sql:1: It names the table",
    ),
    "no ref, in an operation": (
        {
            "macros/o.sql": "{% macro o() %}\n{% do run_query('delete from ' ~ target.schema ~ '.orders') %}{% endmacro %}"
        },
        "macros/o.sql:2: It names the table",
    ),
    "a source": (
        {"models/s.yml": "sources: [{name: analytics, tables: [{name: orders}]}]"},
        "The sources that name the table of 'orders'",
    ),
    "its name as a value": ({"models/m.sql": "select '{{ ref('orders').name }}' as origin"}, "'sales' in place of"),
    "a macro that cannot be run": (
        {"models/m.sql": "select '{{ run_query('select 1') }}', '{{ ref('orders').name }}'"},
        "It is not known what this does with 'orders'",
    ),
    "a computed ref": ({"models/m.sql": "\nfrom {{ ref('ord' ~ 'ers') }}"}, "models/m.sql:2: After the rename"),
    "a pattern in a selector": (
        {"selectors.yml": "selectors: [{name: s, definition: 'trial.ord*'}]"},
        "selectors.yml:1: The selector 's'",
    ),
    "its table's name in SQL that is not compiled": (
        {"models/m.sql": "{{ config(enabled=false) }} select orders.id from {{ ref('orders') }}"},
        "Give it an alias",
    ),
    "a pattern in a selector's path": (
        {"selectors.yml": "selectors: [{name: s, definition: 'path:models/ord*.sql'}]"},
        "The selector 's' would gain or lose sales",
    ),
    "a folder of the same name": (
        {
            "dbt_project.yml": "{name: trial, profile: trial, models: {trial: {orders: {+materialized: table}}}}",
            "models/orders/m.sql": "select 1 as id",
        },
        "The config materialized of 'm'",
    ),
}


@pytest.mark.parametrize(("files", "message"), REFUSED.values(), ids=REFUSED)
def test_what_is_not_shown_safe_is_refused(duckdb_project, files, message):
    duckdb_project.write({"models/orders.sql": "select 1 as id"} | files)
    before = texts(duckdb_project)
    assert message in duckdb_project.run("rename orders sales --write --no-introspect", code=1).output
    assert texts(duckdb_project) == before


def test_selectors_and_configs_keep_their_nodes(duckdb_project):
    files = ORDERS | {
        "models/s.yml": f"models: [{{name: {N}, columns: [{{name: id, data_tests: [unique]}}]}}]",
        "models/t.yml": f"semantic_models: [{{name: orders, model: ref('{N}'), entities: [{{name: id, type: primary}}]}}]",
        "dbt_project.yml": f"{{name: trial, profile: trial, data_tests: {{trial: {{unique_{N}_id: {{+severity: warn}}}}}}}}",
        "selectors.yml": f"""
            selectors:
              - {{name: any, definition: "path:models/*/*.sql"}}
              - {{name: deep, definition: "path:models/**/{N}.sql"}}
              - {{name: own, definition: +{N}}}
              - {{name: gate, definition: unique_{N}_id}}
        """,
    }
    check_rename(duckdb_project, "orders sales", files)


def test_a_table_of_the_new_name_is_not_replaced(duckdb_project):
    duckdb_project.write({"models/orders.sql": "select 1 as id"})
    duckdb_project.run("build")
    duckdb_project.query("create table analytics.sales as select 1 as by_hand")
    assert '"sales" already' in duckdb_project.run("rename orders sales", code=1).output


def test_links(duckdb_project, tmp_path_factory):
    shared, models = tmp_path_factory.mktemp("shared") / "m.sql", duckdb_project.root / "models"
    duckdb_project.write({"models/orders.sql": "select 1 as id"})
    shared.write_text("from {{ ref('orders') }}")
    (models / "m.sql").symlink_to(shared)
    assert "models/m.sql is a link to" in duckdb_project.run("rename orders sales --write").output
    assert (models / "m.sql").is_symlink() and shared.read_text() == "from {{ ref('sales') }}"
    (models / "twin.sql").symlink_to("sales.sql")
    assert "models/twin.sql:1: This is a link" in duckdb_project.run("rename sales orders", code=1).output


def test_wrong_names(duckdb_project):
    duckdb_project.write({"models/orders.sql": "select 1 as id", "seeds/sales.csv": "a\n1\n"})
    assert "named 'Sales' already" in duckdb_project.run("rename orders Sales", code=2).output
    assert "cannot be a model's name" in duckdb_project.run("rename orders ../x", code=2).output
    assert "Did you mean 'orders'?" in duckdb_project.run("rename ordrs x", code=2).output
