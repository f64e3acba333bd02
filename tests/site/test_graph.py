"""The lineage graph, in Chromium."""

import itertools
import random

from playwright.sync_api import expect

SELECTIONS = {
    "orders": "orders",
    "+orders": "till.payments stg_payments orders",
    "1+orders+1": "stg_payments orders customers",
    "@regions": "till.payments stg_payments orders regions customers history revenue",
    "tag:daily regions": "orders regions",
    "orders+,resource_type:model": "orders customers",
    "source:till+1": "till.payments stg_payments",
    "1+exposure:revenue": "customers revenue",
    "models/staging/": "stg_payments",
    "shop.staging.*": "stg_payments",
    "stg_* customers.sql": "stg_payments customers",
    "config.materialized:view": "stg_payments",
    "result:success": "orders",
    "order": "",
}


def labels(page, selector=".box"):
    return set(page.locator(f"{selector} .label").all_text_contents())


def box(page, name):
    return page.locator(f".box[data-id$='.{name}']")


def test_selectors_choose_the_nodes(shop, visit):
    page = visit(shop, "lineage")
    for selector, expected in SELECTIONS.items():
        page.get_by_label("Select", exact=True).fill(selector)
        page.wait_for_function(
            "text => new URLSearchParams(location.hash.split('?')[1]).get('select') === text", arg=selector
        )
        assert labels(page) == set(expected.split()), selector


def test_exclusion_and_mistakes(shop, visit):
    page = visit(shop, "lineage?select=%2Borders&exclude=source:*")
    assert labels(page) == {"stg_payments", "orders"}
    expect(page.locator(".graph-legend li")).to_have_text(["Model", "Failure"])
    page.get_by_label("Select", exact=True).fill("state:modified")
    expect(page.locator(".notice")).to_contain_text("no method “state”")


def test_clicking_a_column_lights_its_path_and_the_link_keeps_it(shop, visit):
    page = visit(shop, "lineage")
    box(page, "orders").click()
    page.get_by_role("button", name="paid").click()
    for _ in range(2):
        expect(page.locator(".box .row")).to_have_text(["amount", "paid", "paid", "lifetime_value"])
        expect(page.locator(".edge.lit")).to_have_count(3)
        for row in page.locator(".box .row").all():
            expect(row).to_be_in_viewport(ratio=0.99)
        assert labels(page, ".box.faded") == {"regions", "history", "revenue"}
        page.reload()


def test_a_new_selector_puts_out_a_lit_column(shop, visit):
    for number in range(35):
        shop.add("model", f"m{number}", folder="many")
    page = visit(shop, "lineage?node=model.shop.orders&column=paid")
    expect(page.locator(".edge.lit")).to_have_count(3)
    page.get_by_label("Select", exact=True).fill("models/many")
    expect(page.locator(".box:not(.faded)")).to_have_count(35)
    assert "column" not in page.url


def test_a_column_that_only_filters_is_told_apart_and_gaps_are_admitted(shop, visit):
    shop.add("model", "opaque", ["orders"])
    page = visit(shop, "model/model.shop.orders")
    page.locator(".column-name", has_text="id").first.click()
    assert labels(page, ".column-path") == {"till.payments", "stg_payments", "orders"}
    expect(page.locator(".explanation")).to_contain_text("Filters, joins or groups the rows of customers.")
    expect(page.locator(".explanation")).to_contain_text("may also be used by opaque")


def test_pan_and_zoom(shop, visit):
    page = visit(shop, "lineage")
    orders = box(page, "orders")
    orders.hover()
    start = orders.bounding_box()
    page.mouse.down()
    page.mouse.move(start["x"] + start["width"] / 2, start["y"] + start["height"] / 2 + 100, steps=4)
    page.mouse.up()
    assert round(orders.bounding_box()["y"] - start["y"]) in (99, 100, 101)
    expect(page.locator(".panel")).to_be_hidden()
    page.locator(".graph-frame").press("+")
    assert orders.bounding_box()["width"] > 1.2 * start["width"]
    page.get_by_label("Fit to view").click()
    assert orders.bounding_box() == start


def test_choosing_a_node_keeps_the_readers_zoom(shop, visit):
    page = visit(shop, "lineage")
    page.get_by_label("Zoom in").click()
    width = box(page, "regions").bounding_box()["width"]
    box(page, "orders").press("Enter")
    expect(page.locator(".panel h2")).to_have_text("orders")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert round(box(page, "regions").bounding_box()["width"] - width) == 0


def test_node_color_and_hidden_nodes(shop, visit):
    shop.nodes["orders"]["config"]["docs"] = {"node_color": "#cd7f32"}
    shop.nodes["stg_payments"]["docs"] = {"show": False}
    page = visit(shop, "lineage")
    expect(box(page, "orders").locator(".glyph")).to_have_css("stroke", "rgb(205, 127, 50)")
    expect(box(page, "stg_payments").locator(".note")).to_have_text("hidden")
    expect(visit(shop, "model/model.shop.stg_payments").locator("h1")).to_have_text("There is no such page")


def test_a_large_graph_is_drawn_on_request_with_no_overlap_and_parents_on_the_left(empty, visit):
    chance = random.Random(5)
    for number in range(420):
        empty.add("model", f"m{number}", chance.sample(sorted(empty.nodes), min(number, chance.randrange(3))))
    page = visit(empty, "lineage")
    page.get_by_role("button", name="Draw them all").click()
    places = page.locator(".box").evaluate_all(
        "all => Object.fromEntries(all.map(b => [b.dataset.id, b.getBoundingClientRect().toJSON()]))"
    )
    assert len(places) == 420
    for a, b in itertools.combinations(places.values(), 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]
    for node in empty.nodes.values():
        assert all(places[p]["right"] < places[node["unique_id"]]["left"] for p in node["depends_on"]["nodes"])
