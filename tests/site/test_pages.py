"""Pages, search and navigation, in Chromium."""

import pytest
from playwright.sync_api import expect

ORDERS = "model/model.shop.orders"


def section(page, title):
    return page.get_by_role("region", name=title, exact=True)


def test_a_model_page_shows_what_is_known_of_it(shop, visit):
    page = visit(shop, ORDERS)
    expect(page.locator(".description strong")).to_have_text("order")
    expect(page.locator(".facts > div")).to_contain_text(["Table", "Rows99", "Columns2", "Built1.5 s", "1 failed"])
    expect(page.locator("tr.column")).to_have_text(
        [
            "idintegerThe number on the receipt. unique",
            "paidintegerWhat was paid, in cents. Inherited from till.payments.amount",
        ]
    )
    expect(section(page, "Tests")).to_contain_text("unique on idFailed3 failing rows")
    expect(section(page, "Depends on").get_by_role("link")).to_have_text(["stg_payments", "cents"])
    expect(section(page, "Used by").get_by_role("link")).to_have_text(["customers"])


def test_the_contents_bar_leads_down_the_page_and_back_returns_there(shop, visit):
    page = visit(shop, ORDERS)
    page.get_by_label("On this page").get_by_text("Used by").click()
    expect(section(page, "Used by")).to_be_in_viewport()
    section(page, "Used by").get_by_role("link").click()
    expect(page.get_by_role("heading", name="customers")).to_be_in_viewport()
    page.go_back()
    expect(section(page, "Used by").get_by_role("link", name="customers")).to_be_in_viewport()


def test_code_is_highlighted_exactly_and_its_tab_is_in_the_link(shop, visit):
    page = visit(shop, ORDERS)
    assert page.text_content("pre.code") == shop.nodes["orders"]["raw_code"] + "\n"
    expect(page.locator(".code-keyword")).to_have_text(["select", "from"])
    expect(page.locator(".code-jinja")).to_have_text(["{{ cents('paid') }}", "{{ ref('stg_payments') }}"])
    page.get_by_role("button", name="Compiled").click()
    page.wait_for_url(lambda url: "code=" in url)
    page.reload()
    assert page.text_content("pre.code") == shop.nodes["orders"]["compiled_code"] + "\n"


def test_every_kind_of_page_says_its_piece_and_fits_a_phone(shop, visit):
    shop.doc("__overview__", "# Welcome\n\n| a |\n|--:|\n| 1 |")
    shop.add("model", "long_" * 30, ["orders"], columns={"x" * 90: "y" * 200})
    expected = {
        "overview": ["Welcome", "orders: unique on id", "1 late"],
        "source/source.shop.payments": [
            "≈ 1,234,567",
            "Late",
            "Newest row was 5 hours old",
            "not_null on amount",
        ],
        "seed/seed.shop.regions": ["Not in the catalog", "Not run"],
        "snapshot/snapshot.shop.history": ["customers"],
        "test/test.shop.unique_orders_id": ["unique on id", "3 failing rows"],
        "macro/macro.shop.cents": ["Arguments", "{% endmacro %}", "Used by"],
        "exposure/exposure.shop.revenue": ["Finance", "Open dashboard"],
        f"model/model.shop.{'long_' * 30}": ["y" * 200],
        "list/model": ["stg_payments", "One row for each order."],
        "list/test": ["1 failed", "1 passed"],
        "lineage": ["Snapshot"],
        "runs": ["1 failed", "Failed in this run"],
        "coverage": ["Nodes tested", "models/staging"],
        "model/model.shop.renamed": ["There is no such page"],
        "model/%E0%A4": ["There is no such page"],
    }
    page = visit(shop)
    page.set_viewport_size({"width": 360, "height": 740})
    for route, texts in expected.items():
        page.evaluate("route => location.hash = `#!/${route}`", route)
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main").evaluate("main => main.scrollWidth") <= 360, route


def test_a_project_with_nothing_in_it_has_a_site(empty, visit):
    expect(visit(empty).locator("main")).to_contain_text("Not run")
    expect(visit(empty, "lineage").locator(".notice")).to_contain_text("Nothing matches")


def test_search_works_by_keyboard_alone(shop, visit):
    page = visit(shop)
    page.keyboard.press("/")
    page.keyboard.type("paid")
    expect(page.locator(".result-name")).to_have_text(["orders.paid", "stg_payments.paid", "till.payments.amount"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("stg_payments")
    expect(page.locator(".column-path")).to_contain_text("Renamed from till.payments.amount.")
    expect(page.locator(".sidebar [aria-current]")).to_have_text("stg_payments")
    page.go_back()
    expect(page.locator("h1")).to_have_text("shop")


def test_search_puts_the_best_match_first(shop, visit):
    page = visit(shop)
    page.keyboard.press("Control+k")
    for text, first in {
        "ORDERS": "orders",
        "orders.id": "orders.id",
        "receipt": "orders.id",
        "daily": "orders",
    }.items():
        page.get_by_role("combobox").fill(text)
        expect(page.locator(".result-name").first).to_have_text(first)
    page.get_by_role("combobox").fill("(*")
    expect(page.get_by_role("status")).to_have_text("Nothing matches")


def test_search_says_how_many_it_shows_and_leads_to_the_rest(empty, visit):
    for number in range(130):
        empty.add("model", f"m{number}")
    page = visit(empty)
    page.keyboard.press("/")
    page.keyboard.type("m")
    status = page.get_by_role("status")
    expect(status).to_have_text("40 of 130 results")
    page.get_by_role("button", name="Show more").click()
    expect(status).to_have_text("80 of 130 results")
    page.locator(".result").last.scroll_into_view_if_needed()
    expect(status).to_have_text("120 of 130 results")
    for _ in range(80):
        page.keyboard.press("ArrowDown")
    expect(status).to_have_text("130 results")
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()
    name = page.locator(".result-name").nth(120).text_content()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(name)


@pytest.mark.parametrize("width", [360, 1280])
def test_a_search_result_shows_its_whole_name_and_the_match(empty, visit, width):
    empty.add("model", "long_" * 14, columns={"wide_" * 9: "Some words. " * 30 + "The needle is here. And more."})
    page = visit(empty)
    page.set_viewport_size({"width": width, "height": 740})
    page.keyboard.press("/")
    page.keyboard.type("needle")
    expect(page.locator(".result mark")).to_be_in_viewport(ratio=1)
    assert page.locator(".result-name").evaluate("name => name.scrollWidth <= name.clientWidth")


def test_a_long_list_is_filtered_and_extended(empty, visit):
    for number in range(230):
        empty.add("model", f"m{number}")
    page = visit(empty, "list/model")
    page.get_by_role("button", name="Show more (130 left)").click()
    expect(page.locator("tbody tr")).to_have_count(230)
    page.get_by_label("Filter models").fill("m99")
    page.wait_for_url("**/*m99")
    page.reload()
    page.locator("tbody a").click()
    expect(page.locator("h1")).to_have_text("m99")


def test_the_theme_follows_the_system_until_it_is_chosen(shop, visit):
    page = visit(shop)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 19, 24)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_the_menu_opens_on_a_phone_and_closes_on_arrival(shop, visit):
    page = visit(shop)
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_label("Menu").click()
    page.locator("summary", has_text="marts").click()
    page.locator(".sidebar").get_by_role("link", name="orders").click()
    expect(page.locator("h1")).to_have_text("orders")
    expect(page.locator(".sidebar")).to_be_hidden()


@pytest.mark.parametrize("text", ["</script><img src=x onerror=alert(1)>", "\"'><b id=x>&amp; % # ? 名前"])
def test_names_descriptions_and_sql_stay_text(empty, visit, text):
    empty.manifest["metadata"]["project_name"] = text
    description = f"{text}\n\n[link](javascript:alert(1))"
    empty.add(
        "model",
        text,
        description=description,
        raw_code=text,
        tags=[text],
        columns={text: text},
        meta={text: text},
    )
    empty.add("exposure", "report", [text], url="javascript:alert(1)", docs={"node_color": "url(x)"})
    page = visit(empty)
    page.locator(".box").first.click()
    expect(page.locator(".column-name")).to_have_text(text)
    expect(page.locator("h1")).to_have_text(text)
    assert page.title() == f"{text} · {text}"
    assert page.text_content("pre.code") == f"{text}\n"
    expect(page.locator("main img, main b, .prose a")).to_have_count(0)
    section(page, "Used by").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("report")
    expect(page.locator("a[href^=javascript], [style*=url]")).to_have_count(0)


def test_the_policy_stops_a_script_that_is_not_ours(shop, visit):
    file = shop.write()
    file.write_text(file.read_text("utf-8").replace("<body>", "<body><script>window.ran = 1</script>"), "utf-8")
    assert visit(file).evaluate("window.ran") is None
    assert "Content Security Policy" in visit.complaints.pop()
