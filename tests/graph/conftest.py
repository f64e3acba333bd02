"""A small shop as a manifest, for selectors to run on."""

import msgspec
import pytest

from sqlmill.graph import nodes
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.selection import Selection, select_nodes
from sqlmill.graph.state import PreviousState


class Shop:
    def __init__(self, root):
        self.root, self.manifest, self.previous = root, Manifest("shop"), PreviousState()
        self.named = {}

    def add(self, kind, resource_type, name, file, parents=(), package="shop", fqn=None, **fields):
        if issubclass(kind, nodes.Code | nodes.Dependent):
            parents = [self.named[parent].unique_id for parent in parents]
            fields["depends_on"] = nodes.DependsOn(fields.pop("macros", []), parents)
        if issubclass(kind, nodes.Code):
            fields.setdefault("raw_code", "select 1")
        label = f"{name}.v{fields['version']}" if "version" in fields else name
        node = self.named[label] = kind(
            name=name,
            resource_type=resource_type,
            package_name=package,
            path=file.partition("/")[2],
            original_file_path=file,
            unique_id=f"{resource_type}.{package}.{label}",
            fqn=fqn or [package, *file.split("/")[1:-1], *label.split(".")],
            **fields,
        )
        self.manifest.add(node)
        if package == "shop":
            (self.root / file).parent.mkdir(parents=True, exist_ok=True)
            (self.root / file).touch()

    def model(self, file, *parents, name=None, config=(), **fields):
        config = {"materialized": "view", **dict(config)}
        name = name or file.rpartition("/")[2]
        self.add(nodes.Model, "model", name, f"models/{file}.sql", parents, config=config, **fields)

    def generic_test(self, test, name, *parents, **fields):
        self.add(
            nodes.GenericTest,
            "test",
            name,
            "models/tests.yml",
            parents,
            test_metadata={"name": test},
            **fields,
        )

    def macro(self, name, sql, *calls, package="shop"):
        self.manifest.macros[f"macro.{package}.{name}"] = nodes.Macro(
            name=name,
            package_name=package,
            path="macros/m.sql",
            original_file_path="macros/m.sql",
            unique_id=f"macro.{package}.{name}",
            macro_sql=sql,
            depends_on={"macros": list(calls)},
        )

    def define(self, **definitions):
        for name, definition in definitions.items():
            self.manifest.selectors[name] = {"name": name, "definition": definition}

    def remember(self):
        """Make the present manifest the previous state."""
        saved = {"nodes": self.manifest.nodes, "macros": self.manifest.macros}
        self.previous.manifest = msgspec.json.decode(msgspec.json.encode(saved))

    def ls(self, *select, types=None, **options):
        types = types or {node.resource_type for node in self.named.values()}
        selection = Selection(select=select, project_dir=self.root, **options)
        found = select_nodes(self.manifest, selection, types, lambda: self.previous)
        return " ".join(sorted(unique_id.split(".", 2)[2] for unique_id in found))

    def direct(self, *select, **options):
        return self.ls(*select, indirect_selection="empty", **options)


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    source = {"database": "db", "schema": "raw", "source_name": "raw", "tags": ["landing"]}
    for name in ("sales", "people"):
        shop.add(nodes.Source, "source", name, "models/staging/raw.yml", identifier=name, **source)
    shop.add(nodes.Seed, "seed", "countries", "seeds/countries.csv", checksum={"name": "sha256", "checksum": "a"})
    shop.model("staging/stg_sales", "sales", tags=["staging"])
    shop.model("staging/stg_people", "people", tags=["staging"])
    shop.model(
        "marts/orders",
        "stg_sales",
        config={
            "materialized": "table",
            "group": "finance",
            "unique_key": ["id", "day"],
            "meta": {"pii": True},
        },
        access="public",
        patch_path="shop://models/marts/marts.yml",
        macros=["macro.shop.outer"],
    )
    (tmp_path / "models/marts/marts.yml").touch()
    shop.model("marts/customers", "stg_people", "orders", "countries")
    for version in (1, 2, 10):
        shop.model(f"dims/day_v{version}", name="day", version=version, latest_version=2)
    shop.model("lib/helper", package="extra", macros=["macro.dbt_utils.star"])
    shop.model("blank", raw_code=" \n")
    shop.model("retired", config={"enabled": False})
    shop.generic_test("unique", "unique_orders", "orders", config={"severity": "WARN"})
    shop.generic_test("relationships", "orders_people", "orders", "stg_people")
    shop.add(nodes.Code, "test", "both", "tests/both.sql", ["orders", "customers"])
    shop.add(nodes.Code, "test", "vs_raw", "tests/vs_raw.sql", ["stg_sales", "people"])
    unit = {"model": "orders", "given": [], "expect": {"rows": [{"id": 1}]}, "config": {"tags": ["fast"]}}
    shop.add(nodes.UnitTest, "unit_test", "adds_up", "models/tests.yml", ["orders"], **unit)
    shop.add(nodes.Exposure, "exposure", "board", "models/board.yml", ["customers"], type="ml", owner={})
    shop.macro("outer", "{{ inner() }}", "macro.shop.inner")
    shop.macro("inner", "1")
    shop.macro("star", "*", package="dbt_utils")
    return shop
