"""`sqlmill lineage`, and `show --cte`."""

import json
import textwrap

import pytest


@pytest.fixture
def shop(project):
    project.write(
        {
            "seeds/raw.csv": "id,cents\n1,250\n",
            "models/orders.sql": "{{ config(materialized='ephemeral') }} select id, cents as paid from {{ ref('raw') }}",
            "models/large.sql": "select id from {{ ref('orders') }} where paid > 100",
            "models/totals.sql": """
                with joined as (select id, paid from {{ ref('orders') }} join {{ ref('large') }} using (id))
                select sum(paid) as total from joined
            """,
            "models/schema.yml": """
                models: [{name: totals, columns: [{name: total, data_tests: [not_null]}]}]
                exposures: [{name: board, type: dashboard, owner: {name: Finance}, depends_on: ["ref('totals')"]}]
            """,
        }
    )
    return project


def test_a_models_tree(shop):
    assert shop.run("lineage orders").stdout == textwrap.dedent("""\
        orders

        Comes from:
        └── raw  [seed]

        Used by:
        ├── large
        │   └── totals
        │       └── board  [exposure]
        └── totals  (see above)
    """)


def test_a_columns_tree_tells_values_from_filters_and_admits_what_is_unknown(shop):
    shop.write({"models/script.py": "def model(dbt, session):\n    return dbt.ref('orders')\n"})
    assert shop.run("lineage orders.PAID").stdout == textwrap.dedent("""\
        orders.paid  [renamed]

        Comes from:
        └── raw.cents  [seed]

        Used by:
        ├── totals.total  [computed]
        ├── script  [may use it]
        └── large  [filters, joins, groups or orders by it]
    """)


def test_json_holds_each_step_once(shop):
    found = json.loads(shop.run("lineage totals.total --output json").stdout)
    assert found["start"] == "model.trial.totals.total"
    assert {key: step.get("next") for key, step in found["upstream"].items()} == {
        "model.trial.totals.total": ["model.trial.orders.paid"],
        "model.trial.orders.paid": ["seed.trial.raw.cents"],
        "seed.trial.raw.cents": None,
    }


def test_sources_and_versions_are_named_with_dots(duckdb_project):
    duckdb_project.write(
        {
            "models/sales_v1.sql": "select id from {{ source('till', 'sales') }}",
            "models/sales_v2.sql": "select id as sale_id from {{ source('till', 'sales') }}",
            "models/schema.yml": """
                sources: [{name: till, tables: [{name: sales, columns: [{name: id}]}]}]
                models: [{name: sales, versions: [{v: 1}, {v: 2}]}]
            """,
        }
    )
    run = duckdb_project.run
    assert run("lineage till.sales.id").lines[-2:] == ["├── sales.v1.id", "└── sales.v2.sale_id  [renamed]"]
    assert run("lineage sales.v1.id").lines[0] == "sales.v1.id"
    assert run("lineage sales.sale_id").lines[0] == "sales.v2.sale_id  [renamed]"
    assert run("lineage models/sales_v1.sql").lines[0] == "sales.v1"


def test_wrong_names_get_a_suggestion(shop):
    for name, hint in {
        "": "MODEL[.COLUMN]",
        "ordrs.id": "Did you mean 'orders'?",
        "orders.payd": "Did you mean 'paid'?",
        "orders.zzz": "Its columns are: id, paid.",
        "+orders": "not a selector",
    }.items():
        assert hint in shop.run(f"lineage {name}", code=2).stderr


def test_show_previews_one_cte(shop):
    shop.run("build")
    assert json.loads(shop.run("show -s totals --cte joined --output json").stdout)["show"] == [{"id": 1, "paid": 250}]
    assert "The CTEs are: joined." in shop.run("show -s totals --cte jioned", code=2).stderr


def test_show_hides_no_column(duckdb_project):
    names = [f"column_{number}" for number in range(40)]
    duckdb_project.write({"models/wide.sql": f"select {', '.join(f'1 as {name}' for name in names)}"})
    assert set(names) <= set(duckdb_project.run("show -s wide").stdout.split())
