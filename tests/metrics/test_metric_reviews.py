"""What a review says of the metrics that a change reaches."""

import json

import pytest

FREE_GIFTS = ("models/orders.sql", "cents / 100.0", "case when is_gift then 0 else cents / 100.0 end")
FEW_METRICS = ("revenue", "orders", "northern_revenue", "growth")


def keep_only(shop, *names):
    """Each metric costs four queries."""
    import yaml

    document = yaml.safe_load((shop.root / "models/metrics.yml").read_text())
    document["metrics"] = [metric for metric in document["metrics"] if metric["name"] in (*FEW_METRICS, *names)]
    shop.write({"models/metrics.yml": yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)})


@pytest.fixture
def committed(shop, repository):
    keep_only(shop, "filled_revenue", "largest")
    repository(shop.root).commit()
    return shop


def review(shop, flags="", code=0):
    nodes = json.loads(shop.run(f"review --output json {flags}", code).stdout)["nodes"]
    return {node["unique_id"].replace(".trial.", ":").removeprefix("metric:"): node for node in nodes}


def total(node):
    return node["metric"]["total"]["before"], node["metric"]["total"]["after"]


def changed(node):
    return [(p["start"], p["before"], p["after"]) for p in node["metric"]["periods"] if p["differs"]]


def compared(nodes):
    return {name for name, node in nodes.items() if node["metric"]}


def test_a_change_of_data_shows_in_total_and_by_month(shop_on_each_engine, repository):
    shop = shop_on_each_engine
    keep_only(shop)
    repository(shop.root).commit()
    shop.edit(*FREE_GIFTS)
    nodes = review(shop)
    assert compared(nodes) == set(FEW_METRICS)
    assert total(nodes["revenue"]) == (178, 143)
    assert changed(nodes["revenue"]) == [("2024-01-01", 77, 57), ("2024-02-01", 40, 25)]
    assert (total(nodes["orders"]), changed(nodes["orders"])) == ((8, 8), [])
    assert (nodes["growth"]["metric"]["total"], changed(nodes["growth"])) == (None, [("2024-02-01", -37, -32)])
    assert shop.relations() == {}


def test_each_form_of_report_has_the_figures(committed, browser):
    committed.edit(*FREE_GIFTS)
    text = committed.run("review").stdout
    assert "! 4 metrics change: revenue 178 → 143 (-19.7%); " in text
    assert "✓ No figure changes in 2 metrics: orders, largest" in text
    assert "  Changed in 2 of 3 months\n  month    value\n  2024-01  77 → 57 (-26.0%)\n" in text
    assert "| 2024-02 | 40 → 25 (-37.5%) |" in committed.run("review --output markdown").stdout
    committed.run("review --output html --output-path review.html")
    page = browser.new_page()
    page.goto((committed.root / "review.html").as_uri())
    card = page.locator("[aria-label=Metrics] .metric").first
    assert card.inner_text().split() == ["revenue", "178", "→", "143-19.7%", "Changed", "in", "2", "of", "3", "months"]
    assert page.locator(f"[id='{card.get_attribute('href')[1:]}'] .period").count() == 3


def test_a_joined_model_and_the_time_spine_reach_the_metrics_that_read_them(committed):
    committed.edit("models/customers.sql", "region,", "case when id = 3 then 'south' else region end as region,")
    committed.edit("models/days.sql", "2024-01-01", "2024-02-01")
    nodes = review(committed)
    assert compared(nodes) == {"northern_revenue", "signups", "growth", "filled_revenue"}
    assert (total(nodes["northern_revenue"]), nodes["northern_revenue"]["reasons"]) == ((161, 91), ["customers"])
    assert changed(nodes["filled_revenue"]) == [("2024-01-01", 77, None), ("2024-05-01", None, 0)]
    assert nodes["saved_query:by_region"]["reads_changed_data"] and "saved_query:best_months" not in nodes


def test_a_change_of_definition_is_a_change(committed):
    committed.edit("models/metrics.yml", "What customers ordered.", "Other words.")
    assert review(committed) == {}
    committed.edit("models/metrics.yml", "agg: max", "agg: min")
    committed.edit("models/metrics.yml", "north'", "south'")
    committed.edit(
        "models/metrics.yml", "\nmetrics:\n", "\nmetrics:\n- {name: buyers, type_params: {measure: buyers}}\n"
    )
    nodes = review(committed, "--fail-on change", 1)
    assert nodes.keys() == {"semantic_model:orders", "largest", "northern_revenue", "buyers"}
    assert (nodes["semantic_model:orders"]["reasons"], total(nodes["largest"])) == (["measure largest"], (61, -5))
    assert (nodes["northern_revenue"]["reasons"], total(nodes["northern_revenue"])) == (["its definition"], (161, 22))
    assert nodes["buyers"]["metric"]["is_new"] and total(nodes["buyers"]) == (None, 4)


def test_the_same_total_does_not_hide_other_months_or_other_groups(committed):
    committed.edit("models/metrics.yml", "name: status,", "name: status, expr: upper(status),")
    nodes = review(committed, "--fail-on change", 1)
    assert nodes["semantic_model:orders"]["not_compared"].startswith("Its dimension status changed")
    assert nodes["saved_query:best_months"]["reads_changed_data"]
    committed.edit("models/orders.sql", "day as", "day + 3 as")
    assert "revenue changed in 2 of 3 months, with the same total" in committed.run("review").stdout


def test_a_metric_that_breaks_fails_the_review_and_one_that_cannot_be_built_is_unknown(committed):
    committed.edit("models/orders.sql", "as amount", "as total")
    nodes = review(committed, code=1)
    assert "amount" in nodes["revenue"]["error"] and "sqlmill_review" not in nodes["revenue"]["error"]
    assert total(nodes["orders"]) == (8, 8)
    committed.edit("models/orders.sql", "cents", "cnets")
    assert review(committed, code=1)["revenue"]["not_compared"] == "It needs orders, which was not built."


def test_a_rows_text_is_shown_only_with_examples(committed):
    committed.edit("models/metrics.yml", "agg: max, expr: amount", "agg: max, expr: status")
    committed.edit("models/metrics.yml", "agg: count, expr: order_id", "agg: sum, expr: 'cast(status as int)'")
    hidden = committed.run("review --output json", 1).stdout
    assert "refund" not in hidden and "'paid'" not in hidden and "The rest may quote a row" in hidden
    nodes = review(committed, "--examples", 1)
    assert total(nodes["largest"]) == (61, "refund") and "'paid'" in nodes["orders"]["error"]


def test_the_next_run_of_an_incremental_model_is_compared_too(shop, repository):
    keep_only(shop)
    branch = "{{ config(materialized='incremental') }} {% if is_incremental() %} where id > 8 {% endif %}"
    shop.edit("models/orders.sql", "'raw_orders') }}", f"'raw_orders') }}}} {branch}")
    repository(shop.root).commit()
    shop.run("build")
    shop.edit("models/orders.sql", "id > 8", "id > 7")
    revenue = review(shop)["revenue"]
    assert total(revenue) == (178, 239) and revenue["notes"] == ["This shows the next run, on copies of the stored tables above it."]  # fmt: skip


def test_production_can_be_the_base_and_a_removed_metric_is_breaking(committed):
    committed.run("build --target prod")
    committed.query("delete from prod.raw_orders where id = 8")
    committed.edit(*FREE_GIFTS)
    committed.edit("models/metrics.yml", "name: largest\n", "name: biggest\n")
    nodes = review(committed, "--against prod --fail-on breaking", 1)
    assert total(nodes["revenue"]) == (117, 82)
    assert nodes["largest"]["breaking"] == ["it can no longer be queried"] and nodes["biggest"]["metric"]["is_new"]
