"""What reaches the site, and what must not."""

import json

import pytest


def test_a_description_is_inherited_through_renames_from_where_it_was_written(shop):
    paid = shop.columns("orders")["paid"]
    assert paid["description"] == "<p>What was paid, in <em>cents</em>.</p>\n"
    assert paid["inheritedFrom"] == ["source.shop.payments", "amount"]


def test_computed_and_described_columns_inherit_nothing(shop):
    shop.nodes["payments"]["columns"]["id"] = {"name": "id", "description": "The till's number."}
    assert "description" not in shop.columns("customers")["lifetime_value"]
    assert shop.columns("orders")["id"] == {
        "name": "id",
        "type": "INTEGER",
        "description": "<p>The number on the receipt.</p>\n",
    }


@pytest.mark.parametrize(("other", "inherited"), [("Same.", True), ("Different.", False), ("", False)])
def test_a_union_inherits_only_when_its_branches_agree(empty, other, inherited):
    empty.add("model", "a", columns={"x": "Same."})
    empty.add("model", "b", columns={"x": other})
    empty.add("model", "both", ["a", "b"])
    empty.derives("both", {"x": ("passthrough", "a.x", "b.x")})
    assert ("description" in empty.columns("both")["x"]) == inherited


def test_columns_match_across_case_but_stay_apart_where_the_database_has_both(empty):
    empty.add("model", "a", columns={"id": "The key.", "x": "Small.", "gone": "Dropped.", "id.part": "A field."})
    empty.built("a", {"ID": "INT", "X": "INT", "x": "TEXT"})
    empty.add("model", "b", ["a"])
    empty.derives("b", {"id": ("passthrough", "a.id")})
    columns = empty.columns("a")
    assert list(columns) == ["ID", "X", "x", "gone", "id.part"]
    assert [name for name, column in columns.items() if "description" not in column] == ["X"]
    assert [name for name, column in columns.items() if "missing" in column] == ["gone"]
    assert empty.columns("b")["id"]["inheritedFrom"] == ["model.shop.a", "ID"]


def test_row_values_and_credentials_in_the_artifacts_stay_out(shop):
    shop.ran("customers", "error", message="Key (email)=(PRIVATE) exists", adapter_response={"_message": "PRIVATE"})
    shop.run_results["args"] = {"vars": {"token": "PRIVATE"}}
    shop.sources["results"][0] |= {"max_loaded_at": "PRIVATE", "error": "PRIVATE"}
    shop.catalog["nodes"][shop.id("orders")]["stats"] = {"max": {"value": "PRIVATE"}}
    shop.manifest["metadata"]["env"] = {"TOKEN": "PRIVATE"}
    shop.nodes["orders"]["config"]["pre-hook"] = [{"sql": "set password = 'PRIVATE'"}]
    shop.add("unit_test", "sums", ["orders"], given=[{"rows": [{"name": "PRIVATE"}]}])
    published = json.dumps(shop.published())
    assert "unit_test.shop.sums" in published
    assert "PRIVATE" not in published
    assert "18011" not in published


def test_literals_that_a_template_queried_are_masked_in_compiled_sql(empty):
    empty.add("macro", "values_of", macro_sql="{% macro values_of() %}{{ run_query('x') }}{% endmacro %}")
    empty.add("model", "pivot", macros=["values_of"], raw_code="'open' 100", config={"materialized": "ephemeral"})
    sql = """-- don't\nselect 'open', 'O''Hara', 100, 4711.5, report."2024", "Ann", Bo /* Hara */ GROUP BY 1, 2"""
    empty.add("model", "report", ["pivot"], raw_code="-- don't", compiled_code=sql, columns={"2024": ""})
    empty.add("model", "plain", ["report"], raw_code="select {{ 1 + 1 }}", compiled_code=sql)
    assert (
        empty.details("report")["compiled"]
        == """-- don't\nselect 'open', '…', 100, …, report."2024", "…", … /* … */ GROUP BY 1, 2"""
    )
    assert empty.details("plain")["compiled"] == sql


@pytest.mark.parametrize("place", [lambda node: node, lambda node: node["config"]], ids=["node", "config"])
def test_a_hidden_node_keeps_only_its_place_in_the_graph(shop, place):
    shop.nodes["orders"]["docs"] = shop.nodes["orders"]["config"]["docs"] = {"show": True}
    place(shop.nodes["orders"])["docs"] = {"show": False}
    shop.derives("customers", {"id": ("passthrough", "orders.id")})
    published = json.dumps(shop.published())
    assert "model.shop.orders" in published
    for text in ("One row for each", "on the receipt", "euros", "unique_orders_id"):
        assert text not in published


def test_the_test_of_a_disabled_node_is_left_out(shop):
    shop.nodes["unique_orders_id"]["config"]["enabled"] = False
    assert "unique_orders_id" not in json.dumps(shop.published())


def test_built_in_macros_and_hooks_are_left_out(empty):
    for package in ("dbt", "dbt_duckdb", "dbt_utils"):
        empty.add("macro", "star", package=package)
    empty.add("operation", "shop-on-run-end-0")
    assert [node["id"] for node in empty.published()["index"]["nodes"]] == ["macro.dbt_utils.star"]


def test_results_of_a_command_that_runs_nothing_are_not_a_last_run(shop):
    shop.run_results["args"] = {"which": "compile"}
    index = shop.published()["index"]
    assert index["runs"] == []
    assert [node["id"] for node in index["nodes"] if "outcome" in node] == ["source.shop.payments"]


def test_overviews_come_from_the_project_before_the_package(empty):
    empty.add("model", "a", package="ads")
    empty.doc("__overview__", "Built in.", package="dbt")
    empty.doc("__overview__", "Theirs.", package="ads")
    assert empty.published()["index"]["overviews"] == {"ads": "<p>Theirs.</p>\n"}
    empty.doc("__ads__", "Ours on ads.")
    empty.doc("__overview__", "Ours.")
    assert empty.published()["index"]["overviews"] == {
        "ads": "<p>Ours on ads.</p>\n",
        "shop": "<p>Ours.</p>\n",
    }


def test_writing_leaves_its_input_alone_and_gives_the_same_bytes_again(shop):
    before = json.dumps([shop.manifest, shop.catalog, shop.column_lineage])
    assert shop.write().read_bytes() == shop.write().read_bytes()
    assert json.dumps([shop.manifest, shop.catalog, shop.column_lineage]) == before


def test_a_functions_arguments_have_their_types(empty):
    empty.add("function", "twice", arguments=[{"name": "x", "data_type": "hugeint"}])
    assert '"type": "hugeint"' in json.dumps(empty.published())
