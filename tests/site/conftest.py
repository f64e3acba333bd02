"""A small shop project as hand-built artifacts, and Chromium to read its site."""

import base64
import gzip
import json
import re

import pytest

from sqlmill.history.findings import Report
from sqlmill.history.runs import CHECK, run_in
from sqlmill.history.status import Status
from sqlmill.site.write import write_site


class Artifacts:
    """Builds the arguments of write_site. Nodes are known by name."""

    def __init__(self, folder):
        self.folder = folder
        self.manifest = {"metadata": {"project_name": "shop", "adapter_type": "duckdb"}, "docs": {}}
        self.catalog = {"nodes": {}, "sources": {}}
        self.run_results = {"metadata": {"generated_at": "2025-03-01T10:00:00Z"}, "results": []}
        self.sources = self.run_results | {"results": []}
        self.column_lineage = {}
        self.row_counts = {}
        self.nodes = {}

    def id(self, name):
        return self.nodes[name]["unique_id"]

    def add(self, kind, name, parents=(), *, package="shop", folder="marts", macros=(), columns=None, **fields):
        node = self.nodes[name] = {
            "unique_id": f"{kind}.{package}.{name}",
            "resource_type": kind,
            "name": name,
            "package_name": package,
            "original_file_path": f"models/{folder}/{name}.sql",
            "fqn": [package, folder, name],
            "depends_on": {"nodes": list(map(self.id, parents)), "macros": list(map(self.id, macros))},
            "config": {"materialized": "table"} if kind == "model" else {},
            "columns": {key: {"name": key, "description": text} for key, text in (columns or {}).items()},
            **fields,
        }
        section = f"{kind}s" if kind in ("source", "macro", "exposure", "unit_test") else "nodes"
        self.manifest.setdefault(section, {})[node["unique_id"]] = node
        return node

    def generic_test(self, kind, subject, column):
        name = f"{kind}_{subject}_{column}"
        metadata = {"name": kind, "kwargs": {"column_name": column}}
        attached = None if self.nodes[subject]["resource_type"] == "source" else self.id(subject)
        self.add("test", name, [subject], attached_node=attached, column_name=column, test_metadata=metadata)
        return name

    def doc(self, name, text, package="shop"):
        self.manifest["docs"][f"doc.{package}.{name}"] = {
            "package_name": package,
            "name": name,
            "block_contents": text,
        }

    def built(self, name, types, rows=0, exact=True):
        section = "sources" if self.id(name).startswith("source.") else "nodes"
        self.catalog[section][self.id(name)] = {
            "columns": {key: {"name": key, "type": type, "index": i} for i, (key, type) in enumerate(types.items())},
        }
        self.row_counts[self.id(name)] = rows, exact

    def ran(self, name, status, **fields):
        self.run_results["results"].append({"unique_id": self.id(name), "status": status, **fields})

    def derives(self, name, columns, filters=(), complete=True):
        """Each column is (kind, "parent.column", ...)."""

        def places(texts):
            return [[self.id(text.split(".")[0]), text.split(".")[1]] for text in texts]

        self.column_lineage[self.id(name)] = {
            "complete": complete,
            "columns": {key: {"kind": kind, "feeds": places(feeds)} for key, (kind, *feeds) in columns.items()},
            "filters": places(filters),
        }

    def write(self, **options):
        names = ("manifest", "catalog", "column_lineage", "row_counts")
        runs, checks = ([*filter(None, [run])] for run in (run_in(self.run_results), run_in(self.sources, CHECK)))
        latest = {key: result for run in runs + checks for key, result in run.results.items()}
        report = Report("dev", runs=[], slowest=[], dearest=[], critical_path=[], slower=[], flapping=[], views=[])
        status = Status(report, runs, checks, latest, older={}, critical_paths={0: []} if runs else {})
        return write_site(self.folder, status=status, **{name: getattr(self, name) for name in names}, **options)

    def published(self):
        """Every data block of the page, unpacked."""
        blocks = re.findall(r'id="data-([\w-]+)">([^<]*)<', self.write().read_text(encoding="utf-8"))
        return {name: json.loads(gzip.decompress(base64.b64decode(text))) for name, text in blocks}

    def details(self, name):
        return self.published()["details-0"][self.id(name)]

    def columns(self, name):
        return {column["name"]: column for column in self.details(name)["columns"]}


@pytest.fixture
def empty(tmp_path):
    return Artifacts(tmp_path / "target")


@pytest.fixture
def shop(empty):
    """payments -> stg_payments -> orders -> customers -> revenue; regions -> customers -> history."""
    shop = empty
    shop.add(
        "macro",
        "cents",
        macro_sql="{% macro cents(x) %}{{ x }} / 100{% endmacro %}",
        arguments=[{"name": "x"}],
    )
    shop.add("source", "payments", source_name="till", columns={"amount": "What was paid, in *cents*."})
    shop.add("seed", "regions", folder="seeds")
    shop.add("model", "stg_payments", ["payments"], folder="staging", config={"materialized": "view"})
    shop.add(
        "model",
        "orders",
        ["stg_payments"],
        macros=["cents"],
        tags=["daily"],
        description="One row for each **order**.",
        columns={"id": "The number on the receipt."},
        raw_code="select id, {{ cents('paid') }} -- euros\nfrom {{ ref('stg_payments') }}",
        compiled_code="select id, paid / 100 -- euros\nfrom main.stg_payments",
    )
    shop.add("model", "customers", ["orders", "regions"])
    shop.add("snapshot", "history", ["customers"], folder="snapshots")
    shop.add(
        "exposure",
        "revenue",
        ["customers"],
        type="dashboard",
        owner={"name": "Finance"},
        url="https://example.com/r",
    )

    shop.built("payments", {"id": "INTEGER", "amount": "INTEGER"}, rows=1234567, exact=False)
    shop.built("orders", {"id": "INTEGER", "paid": "INTEGER"}, rows=99)
    shop.derives("stg_payments", {"id": ("passthrough", "payments.id"), "paid": ("renamed", "payments.amount")})
    shop.derives("orders", {"id": ("passthrough", "stg_payments.id"), "paid": ("passthrough", "stg_payments.paid")})
    shop.derives("customers", {"lifetime_value": ("computed", "orders.paid")}, filters=["orders.id"])

    shop.ran("orders", "success", execution_time=1.5)
    shop.ran(shop.generic_test("unique", "orders", "id"), "fail", failures=3)
    shop.ran(shop.generic_test("not_null", "payments", "amount"), "pass", failures=0)
    shop.sources["results"].append(
        {"unique_id": shop.id("payments"), "status": "warn", "max_loaded_at_time_ago_in_s": 18011.2}
    )
    return shop


@pytest.fixture
def visit(browser):
    """Opens a site from disk. A script error or a breach of the page's policy fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    page.set_default_timeout(15_000)
    complaints = []
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

    def open_site(site, route=""):
        file = site.write() if isinstance(site, Artifacts) else site
        page.goto("about:blank")
        page.goto(f"{file.as_uri()}#!/{route}")
        page.wait_for_selector("main > *")
        return page

    open_site.complaints = complaints
    yield open_site
    page.close()
    assert complaints == []


@pytest.fixture
def site_of(visit):
    """Generates a real project's site, and opens it."""

    def open_site(project, route="", flags=""):
        project.run(f"docs generate {flags}")
        return visit(project.root / "target/index.html", route)

    return open_site
