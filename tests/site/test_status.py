"""What the site says of real runs."""

import json
import re
import shutil
from datetime import timedelta

import pytest
from harness import site
from playwright.sync_api import expect

from sqlmill.graph.results import now
from sqlmill.history import status

TABLE = "{{ config(materialized='table') }} "
SCHEMA = """
    models:
      - {name: orders, description: Each order., columns: [{name: id, description: Key., data_tests: [unique]}]}
      - {name: recent, columns: [{name: id, data_tests: [not_null]}]}
    sources:
      - name: till
        schema: main
        config: {loaded_at_field: loaded, freshness: {warn_after: {count: 1, period: hour}}}
        tables: [{name: sales}, {name: refunds}]
    unit_tests:
      - {name: keeps_ids, model: totals, given: [{input: ref('recent'), rows: [{id: 4}]}], expect: {rows: [{id: 4}]}}
"""
ORDERS = TABLE + "select id, {{ fee() }} as fee from {{ ref('raw') }} where id < {{ var('most') }}"
OF_ORDERS = {"unique_orders_id": "edited orders", "orders": "edited"}


@pytest.fixture
def shop(duckdb_project):
    """raw -> orders -> recent, a view -> totals"""
    duckdb_project.configure("vars: {most: 9, other: 1}")
    duckdb_project.write(
        {
            "seeds/raw.csv": "id\n1\n2\n",
            "macros/fee.sql": "{% macro fee() %}1{% endmacro %}",
            "models/orders.sql": ORDERS,
            "models/recent.sql": "select id from {{ ref('orders') }}",
            "models/totals.sql": TABLE + "select id from {{ ref('recent') }}",
            "models/schema.yml": SCHEMA,
        }
    )
    duckdb_project.query(
        "create table main.sales as select now() as loaded;"
        "create table main.refunds as select now() - interval 3 hour as loaded"
    )
    return duckdb_project


def outcomes(project, flags=""):
    project.run(f"docs generate --no-compile --empty-catalog {flags}")
    return {node["name"]: node["outcome"] for node in site(project)["index"]["nodes"] if "outcome" in node}


def statuses(project, flags=""):
    return {name: outcome["status"] for name, outcome in outcomes(project, flags).items()}


def older(project):
    found = {name: outcome["older"] for name, outcome in outcomes(project).items() if "older" in outcome}
    return {name: f"{each['reason']} {(each['cause'] or '').split('.')[-1]}".strip() for name, each in found.items()}


def region(page, title):
    return page.get_by_role("region", name=title, exact=True)


def test_a_check_of_one_source_leaves_the_others_and_dbts_artifact_as_dbt_does(shop):
    shop.run("source freshness")
    shop.run("source freshness --select source:till.sales")
    assert statuses(shop) == {"sales": "pass", "refunds": "warn"}
    assert [row["unique_id"] for row in shop.artifact("sources.json")["results"]] == ["source.trial.till.sales"]
    assert "No run" in shop.run("history").output


def test_each_target_keeps_its_results_and_freshness(shop):
    shop.run("seed --target prod")
    shop.run("source freshness --target prod --select source:till.refunds")
    shop.run("build --select +orders")
    shop.run("source freshness --select source:till.sales")
    assert statuses(shop, "--target prod") == {"raw": "success", "refunds": "warn"}
    assert statuses(shop).keys() == {"raw", "orders", "unique_orders_id", "sales"}


@pytest.mark.parametrize(("flags", "target", "other"), [("--target prod", "prod", "dev"), ("", "dev", "prod")])
def test_artifacts_from_elsewhere_go_to_the_target_that_they_name(shop, flags, target, other):
    shop.run(f"seed {flags}")
    shutil.rmtree(shop.root / "target/history")
    assert statuses(shop, f"--target {other}") == {}
    assert statuses(shop, f"--target {target}") == {"raw": "success"}


def test_a_sources_json_from_elsewhere_is_taken_in(shop):
    shop.run("source freshness")
    shutil.rmtree(shop.root / "target/history")
    assert outcomes(shop)["refunds"]["age"] == 11000


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"models/orders.sql": ORDERS + " and true"}, OF_ORDERS),
        ({"macros/fee.sql": "{% macro fee() %}2{% endmacro %}"}, OF_ORDERS),
        ({"dbt_project.yml": "{name: trial, profile: trial, vars: {most: 2}}"}, OF_ORDERS),
        ({"models/schema.yml": SCHEMA.replace("Each order.", "x, config: {post_hook: select 1}")}, OF_ORDERS),
        ({"seeds/raw.csv": "id\n3\n"}, {"raw": "edited"}),
        ({"models/totals.sql": TABLE + "from {{ ref('recent') }}"}, {"totals": "edited", "keeps_ids": "edited"}),
        ({"models/schema.yml": SCHEMA.replace("Each order.", "Another text., config: {tags: [a]}")}, {}),
        ({"dbt_project.yml": "{name: trial, profile: trial, vars: {most: 9, other: 2}}"}, {}),
    ],
    ids=["sql", "macro", "var", "config", "seed", "unit test", "description", "unread var"],
)
def test_an_edit_makes_results_older(shop, files, expected):
    shop.run("build --vars 'most: 7'")
    shop.write(files)
    assert older(shop) == expected


def test_a_test_of_an_edit_that_is_not_built_stays_older_until_both_have_run(shop):
    shop.run("build")
    shop.write({"models/recent.sql": "select id from {{ ref('orders') }} where true"})
    shop.run("test --select not_null_recent_id")
    assert older(shop) == {"recent": "edited", "not_null_recent_id": "edited recent"}
    shop.run("build --select recent+")
    assert older(shop) == {}


def test_a_rebuild_makes_its_tests_and_readers_older_through_views(shop):
    shop.run("build --test-first")
    assert older(shop) == {}
    shop.run("run --select orders")
    readers = dict.fromkeys(["unique_orders_id", "recent", "not_null_recent_id", "totals"], "rebuilt orders")
    assert older(shop) == readers
    shop.run("run --select orders --vars 'most: nothing'", code=1)
    assert older(shop) == readers


def test_a_reused_node_makes_nothing_older(shop):
    shop.run("build --reuse")
    shop.run("build --reuse --select orders --indirect-selection empty")
    assert statuses(shop)["orders"] == "reused" and older(shop) == {}


def test_an_empty_source_has_no_age_and_a_view_no_rows(shop):
    shop.query("delete from main.sales")
    for command in ("source freshness", "build", "run --select recent"):
        shop.run(command)
    assert outcomes(shop)["sales"].keys() == {"status", "seconds", "at"}
    assert [point[3] for point in site(shop)["details-0"]["model.trial.recent"]["trend"]["points"]] == [None, None]


def test_a_check_expires_with_its_limit(shop, monkeypatch):
    shop.run("source freshness --select source:till.sales")
    assert older(shop) == {}
    monkeypatch.setattr(status, "now", lambda: now() + timedelta(hours=2))
    assert older(shop) == {"sales": "expired"}


@pytest.mark.parametrize("width", [360, 1280])
def test_older_results_do_not_look_current(shop, site_of, width):
    shop.run("build")
    shop.run("run --select orders")
    page = site_of(shop)
    page.set_viewport_size({"width": width, "height": 740})
    expect(page.locator(".verdict strong")).to_have_text("4 older results")
    region(page, "Older results").get_by_role("link", name="orders: unique on id").click()
    expect(page.locator(".older-notice")).to_have_text("This result is older. orders was rebuilt since.")
    expect(page.locator(".facts .badge.tone-older")).to_have_text("Passed, older")


@pytest.mark.parametrize(
    ("settings", "command", "name"),
    [
        ("on-run-end: select zq_wrong", "build", "trial-on-run-end-0"),
        ("on-run-start: select zq_wrong", "build", "trial-on-run-start-0"),
        ("on-run-end: select zq_wrong", "source freshness", "trial-on-run-end-0"),
        ("models: {trial: {totals: {+docs: {show: false}, +post-hook: select zq_wrong}}}", "build", "totals"),
        ("models: {trial: {orders: {+docs: {show: false}}}}\ndata_tests: {+where: zq_wrong}", "build", "hidden test"),
    ],
    ids=["end hook", "start hook", "hook of a check", "hidden model", "hidden test"],
)
def test_the_overview_shows_a_failure_that_has_no_page(shop, site_of, settings, command, name):
    shop.configure(f"vars: {{most: 9}}\n{settings}")
    shop.run(command, code=None)
    page = site_of(shop)
    expect(page.locator(".verdict.tone-bad")).to_contain_text("1 failure")
    expect(region(page, "Needs attention").locator("tbody tr").first).to_contain_text(re.compile(f"{name}.*Error"))
    published = json.dumps(site(shop)["index"])
    assert "zq_wrong" not in published and (name != "hidden test" or "unique_orders" not in published)


def test_a_run_that_stops_early_is_a_failure_until_the_next(shop, site_of):
    shop.run("build")
    shop.configure("vars: {most: 9}\non-run-start: \"{{ exceptions.raise_compiler_error('no') if execute }}\"")
    assert shop.run("build", code=None).code
    shop.configure("vars: {most: 9}")
    shop.run("seed --target prod")
    expect(site_of(shop).locator(".verdict.tone-bad")).to_contain_text("The last build stopped early")
    assert "stopped early" in shop.run("history").stdout
    shop.run("build")
    expect(site_of(shop).locator(".verdict.tone-good")).to_contain_text("Nothing has failed")


def test_a_killed_run_is_taken_from_its_journal(shop):
    shop.run("build")
    shop.run("run --no-write-json")
    journal = shop.root / "target/last_run.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:3]))
    assert older(shop)["unique_orders_id"] == "rebuilt orders"
    assert [run["stopped"] for run in site(shop)["index"]["runs"]] == [False, True]


@pytest.mark.parametrize("width", [360, 1280])
def test_runs_trends_and_coverage(shop, site_of, width):
    shop.run("build --vars 'most: 2'")
    shop.run("build")
    page = site_of(shop, "model/model.trial.orders")
    page.set_viewport_size({"width": width, "height": 740})
    rows = page.locator(".run-chart", has_text="Rows written")
    expect(rows.locator(".readout strong")).to_have_text("2")
    rows.locator(".slot").first.hover()
    expect(rows.locator(".readout strong")).to_have_text("1")
    first, second = (bar.bounding_box()["height"] for bar in rows.locator(".bar").all())
    assert second == pytest.approx(2 * first, abs=1)

    rows.locator(".slot").first.click()
    expect(region(page, "Earlier run")).to_contain_text("4 built")
    expect(page.locator(".lanes .step")).to_have_count(7)
    *first, gate, last = region(page, "Critical path").get_by_role("link").all_text_contents()
    assert (first, last) == (["raw", "orders", "orders: unique on id", "recent"], "totals")
    assert gate in ("recent: not_null on id", "keeps_ids")  # whichever was slower
    starts = [bar.bounding_box()["x"] for bar in page.locator(".track .step").all()]
    assert starts == sorted(starts) and starts[0] < starts[-1]
    assert page.locator("main").evaluate("main => main.scrollWidth") <= width

    page.evaluate("location.hash = '#!/coverage'")
    expect(page.locator(".coverage .note")).to_have_text(["3 of 6", "1 of 6", "2 of 7", "1 of 7"])
    expect(region(page, "What is missing").get_by_role("link")).to_have_text(["raw", "till.refunds", "till.sales"])
    page.get_by_role("button", name="No description").click()
    page.wait_for_url(lambda url: "lacking=" in url)
    page.reload()
    expect(region(page, "What is missing").get_by_role("link")).to_have_count(5)
