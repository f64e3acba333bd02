"""Selectors, names and images in the site of a real project."""

import random
from urllib.parse import parse_qs, quote

import pytest
from harness import site
from playwright.sync_api import expect

from sqlmill.commands.session import RESOURCE_TYPES, open_session
from sqlmill.errors import UsageError
from sqlmill.graph.selection import Selection, select_nodes
from sqlmill.site.page import WEB

DRAWN = set(RESOURCE_TYPES) - {"test", "unit_test"}
SCHEMA = """
    groups: [{name: money, owner: {name: Ann}}]
    models:
      - name: orders
        config: {tags: [daily, two words], group: money, access: public}
        columns:
          - name: id
            data_tests:
              - unique
              - not_null: {name: not_null_order_id}
              - relationships: {arguments: {to: ref('raw'), field: id}, config: {tags: [joined]}}
      - {name: people, latest_version: 2, versions: [{v: 1}, {v: 2}], columns: [{name: id, data_tests: [unique]}]}
    sources:
      - {name: till, config: {tags: [daily]}, tables: [{name: orders}, {name: sales, columns: [{name: id, data_tests: [unique]}]}]}
    exposures: [{name: orders, label: Board, type: dashboard, owner: {name: Ann}, depends_on: [ref('report')]}]
"""
VALUES = {
    "": "orders people people.v1 people_v2 trial.people.v1 trial marts trial.marts marts.orders shop.* * ord* *.orders "
    "o?ders [op]* [!o]* trial.*.lines ads.* clicks raw Board till sales unique_orders_id relationships* orders.sql "
    "raw.csv models/marts models/*/ models/marts/orders ./seeds/ nothing [ trial.marts.order[s]",
    "path:": "models models/* models/**/*.sql models/** */marts models/marts/schema.yml . seeds/r* tests **/lines.sql",
    "file:": "orders orders.sql schema.yml people_v* *.csv",
    "tag:": "daily joined d* two?words none",
    "package:": "this ads a* trial",
    "source:": "till till.sales * *.orders trial.till.* t*s",
    "exposure:": "orders * trial.* Board",
    "group:": "money m*",
    "access:": "public protected wrong",
    "resource_type:": "model seed source test snapshot analysis wrong",
    "config.materialized:": "view table seed snapshot ephemeral test t*",
}


@pytest.fixture
def shop(duckdb_project):
    """`orders` is a model, a folder, a source's table and an exposure."""

    def reading(*names):
        return "select 1 as id from " + ", ".join(f"{{{{ ref('{name}') }}}} as t{i}" for i, name in enumerate(names))

    duckdb_project.write(
        {
            "seeds/raw.csv": "id\n1\n",
            "models/marts/schema.yml": SCHEMA,
            "models/marts/orders.sql": "{{ config(materialized='table') }} select id from {{ source('till', 'sales') }}",
            "models/marts/orders/lines.sql": "{{ config(materialized='ephemeral') }} select id from {{ ref('raw') }}",
            "models/marts/marts.sql": reading("clicks"),
            "models/people_v1.sql": reading("lines"),
            "models/people_v2.sql": "select id from {{ ref('orders') }}",
            "models/report.sql": reading("people", "lines"),
            "models/odd [1]+.sql": reading("report"),
            "analyses/guess.sql": reading("marts"),
            "snapshots/s.yml": "snapshots: [{name: past, relation: ref('orders'), config: "
            "{unique_key: id, strategy: check, check_cols: all}}]",
            "tests/report.sql": reading("marts", "people"),
            "packages.yml": "packages: [{local: ads}]",
            "ads/dbt_project.yml": "name: ads",
            "ads/models/marts/clicks.sql": "select 1 as id",
        }
    )
    duckdb_project.run("deps")
    return duckdb_project


@pytest.fixture
def on_command_line(shop):
    with open_session("ls", shop.options(), None) as session:

        def select(text, exclude=""):
            selection = Selection(select=[text], exclude=[exclude], project_dir=shop.root, include_empty=True)
            try:
                return sorted(select_nodes(session.manifest, selection, DRAWN, lambda: None))
            except UsageError:
                return None

        return select


def in_page(page, cases):
    """The nodes for each (select, exclude), or None for a mistake. Drawing each would take far longer."""
    parts = ("shared/dom.js", "shared/format.js", "docs/project.js", "docs/selector.js")
    scripts = "".join(WEB.joinpath(part).read_text("utf-8") for part in parts)
    choose = """
        return cases.map((texts) => {
          try {
            return selectNodes(...texts).map((node) => node.id).sort();
          } catch (error) {
            if (error instanceof SelectorError) return null;
            throw error;
          }
        });"""
    # A page may make its policy for markup only once.
    return page.evaluate(f"async (cases) => {{ const window = {{}}; {scripts} {choose} }}", cases)


def test_the_pages_selectors_choose_what_the_command_lines_do(shop, on_command_line, site_of):
    chance = random.Random(19)
    terms = [method + value for method, values in VALUES.items() for value in values.split()]

    def term():
        before, after = chance.choice(["", "", "+", "1+", "2+", "0+", "@", "@+"]), chance.choice(["", "", "+", "+1"])
        return before + chance.choice(terms) + after

    def union():
        return " ".join(",".join(term() for _ in range(chance.choice([1, 1, 2]))) for _ in range(chance.choice([1, 2])))

    cases = [(before + each, "") for each in terms for before in ("", "+")] + [("orders,", "")]
    cases += [(union(), chance.choice(["", union()])) for _ in range(400)]
    expected = [on_command_line(*case) for case in cases]
    assert len(set(map(str, expected))) > 40
    found = in_page(site_of(shop, flags="--no-compile --empty-catalog"), cases)
    assert [each for each in zip(cases, found, expected, strict=True) if each[1] != each[2]] == []


def test_explore_selects_the_lineage_of_that_node_alone(shop, on_command_line, site_of):
    page = site_of(shop, flags="--no-compile --empty-catalog")
    parents = {node["id"]: node.get("parents", []) for node in site(shop)["index"]["nodes"] if node["type"] in DRAWN}

    def ancestors(key):
        return {key}.union(*map(ancestors, parents[key]))

    for key in parents.keys() - {"source.trial.till.orders"}:
        page.evaluate("route => location.hash = route", f"#!/node/{quote(key)}")
        link = page.locator(f"a.button[href$='node={quote(key).replace('%20', '+')}']").get_attribute("href")
        (selector,) = parse_qs(link.partition("?")[2])["select"]
        lineage = sorted(ancestors(key) | {other for other in parents if key in ancestors(other)})
        assert in_page(page, [(selector, "")]) == [on_command_line(selector)] == [lineage], selector


def test_tests_go_by_their_own_names_and_have_no_columns(shop, site_of):
    page = site_of(shop, "model/model.trial.orders?column=id")
    tests = page.get_by_role("region", name="Tests").get_by_role("link")
    expect(tests).to_have_text(["not_null_order_id", "relationships on id", "unique on id"])
    expect(page.locator("tr.column .badge")).to_have_text(["not_null_order_id", "relationships", "unique"])
    expect(page.locator(".column-path .box")).to_have_count(4)
    expect(page.locator(".column-path .box[data-id^=test], .explanation a[href*=test]")).to_have_count(0)
    page.keyboard.press("/")
    page.keyboard.type("unique_field")
    expect(page.get_by_role("status")).to_have_text("Nothing matches")
    named = [node["name"] for node in site(shop)["index"]["nodes"] if node.get("test", {}).get("named")]
    assert named == ["not_null_order_id", "report"]


@pytest.mark.parametrize("page_name", ["index.html", "static_index.html"])
def test_each_package_shows_its_own_images(duckdb_project, visit, page_name):
    def image(width):
        return f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="1"/>'

    project = duckdb_project
    project.configure("asset-paths: [assets]")
    project.write(
        {
            "assets/logo.svg": image(1),
            "models/own.sql": "select id from {{ ref('clicks') }}",
            "models/schema.yml": "models: [{name: own, description: \"![](assets/logo.svg) {{ doc('ads', 'map') }}\"}]",
            "packages.yml": "packages: [{local: ads}]",
            "ads/dbt_project.yml": "{name: ads, asset-paths: [assets, ../models]}",
            "ads/assets/logo.svg": image(2),
            "ads/assets/the map.svg": image(3),
            "ads/assets/unused.svg": image(4),
            "ads/models/docs.md": "{% docs map %}![](/assets/the%20map.svg){% enddocs %}",
            "ads/models/clicks.sql": "select 1 as id",
            "ads/models/schema.yml": "models: [{name: clicks, columns: [{name: id, description: '![](assets/logo.svg)'}]}]",
        }
    )
    project.run("deps")
    project.run("docs generate --static")
    assert not [name for name in project.artifact("site_files.json") if "unused" in name or "own" in name]
    file = project.root / "target" / page_name
    if page_name != "index.html":
        file = file.rename(project.root / "ads/models/alone.html")
    images = visit(file, "model/model.trial.own").locator(".prose img")
    widths = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"
    assert images.evaluate_all(widths) == [1, 3, 2]
