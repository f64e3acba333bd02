"""Everything that parsing learns about a project."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sqlmill.errors import TemplateError
from sqlmill.files import KeyPath, yaml_line
from sqlmill.graph.nodes import Code, Doc, Group, Json, Macro, Model, Node, Ref, Source, UpstreamModel
from sqlmill.graph.walking import reachable

REFERABLE = frozenset({"model", "seed", "snapshot"})
# Where manifest.json keeps each resource type that is not under "nodes".
SECTIONS = {
    "source": "sources",
    "exposure": "exposures",
    "metric": "metrics",
    "semantic_model": "semantic_models",
    "saved_query": "saved_queries",
    "unit_test": "unit_tests",
    "function": "functions",
}
NODE_SECTIONS = ("nodes", *SECTIONS.values())

# A node's config holds, under this key, a digest of the vars and environment variables that it reads.
INPUTS_KEY = "inputs_checksum"


class Declaration(NamedTuple):
    """Where a properties file declares a node."""

    path: str
    text: str  # the whole file's
    keys: KeyPath

    @property
    def line(self) -> int:
        return yaml_line(self.text, self.keys)


class RelationConfig(Struct):
    """What it takes to configure a node again, when its config() may name a relation."""

    unconfigured: Code  # as its first render saw it
    section: str
    before: list[Json]  # the layers of config from properties files that go under its own
    after: list[Json]  # and those that go over it
    config: Json  # what the latest render gave
    names_parents: bool  # as well as, or in place of, the node itself
    names: list[str] = []  # of the relations, in that render
    derived: list[str] = []  # the keys for which `this` stays the default name


class Manifest(Struct, eq=False):
    """Parsing fills it in, and nothing else changes it."""

    project_name: str
    prefers_own_package: bool = False
    nodes: dict[str, Node] = {}  # every enabled node of every kind, by unique_id
    disabled: dict[str, list[Node]] = {}
    orphans: dict[str, Node] = {}  # tests of what is disabled or absent; dbt lists them with the enabled
    macros: dict[str, Macro] = {}
    docs: dict[str, Doc] = {}
    groups: dict[str, Group] = {}
    selectors: dict[str, Json] = {}  # the entries of selectors.yml, by name
    first_lines: dict[str, int] = {}  # of code that does not start its file
    declarations: dict[str, Declaration] = {}  # of a node by its id, and of a part such as a measure by ID.NAME
    relation_configs: dict[str, RelationConfig] = {}
    upstream: dict[str, list[UpstreamModel]] = {}  # other projects' models by project. `nodes` has the public ones.
    # What a node's own config() calls gave, as rendered and as written.
    config_calls: dict[str, tuple[list[Json], Json | None]] = {}
    overload_files: dict[tuple[str, str], str] = {}  # by the function's unique_id and the overload's `defined_in`
    # Only for dbt's `state:modified`: the files whose line ends are not LF, and its own `unrendered_config`.
    as_saved: dict[str, str] = {}
    configs_for_dbt: dict[str, Json] = {}
    by_name: dict[tuple[str, str], list[Node]] = {}
    # For another commit: by package, the folder whose listing orders `graph`, so that both have one order.
    listed_in: dict[str, str] = {}

    def with_nodes(self, nodes: Iterable[Node]) -> Manifest:
        """A copy in which these stand in place of the nodes that have their ids."""
        changed = {node.unique_id: node for node in nodes}
        if not changed:
            return self
        by_name = dict(self.by_name)
        for unique_id, node in changed.items():
            old = self.nodes.get(unique_id)
            if old is not None and (key := _lookup_key(old)) in by_name:
                by_name[key] = [node if each is old else each for each in by_name[key]]
        return replace(self, nodes=self.nodes | changed, by_name=by_name)

    def add(self, node: Node) -> None:
        if node.config.get("enabled", True):
            self.nodes[node.unique_id] = node
        else:
            self.disabled.setdefault(node.unique_id, []).append(node)
        self.by_name.setdefault(_lookup_key(node), []).append(node)

    def add_upstream(self, projects: dict[str, list[UpstreamModel]]) -> None:
        self.upstream = projects
        self.nodes |= {m.unique_id: m for models in projects.values() for m in models if m.access == "public"}

    def disable(self, node: Node) -> None:
        node.config["enabled"] = False
        self.orphans[node.unique_id] = self.nodes.pop(node.unique_id)

    def declared_line(self, node: Node) -> int | None:
        declaration = self.declarations.get(node.unique_id)
        return declaration.line if declaration else None

    def listed(self) -> dict[str, Node]:
        """The nodes of manifest.json and of Jinja's `graph`."""
        public = (model for models in self.upstream.values() for model in models if model.access == "public")
        return self.nodes | self.orphans | {model.unique_id: model.as_model() for model in public}

    def names(self, kind: str) -> Iterable[str]:
        return (name for found, name in self.by_name if found == kind)

    def find(self, kind: str, name: str, asker: str, package: str | None = None) -> Node | None:
        """The node that a name means inside the package `asker`. It is disabled only if all such are.

        `kind` is a resource type, or "ref" for anything that ref() can name.
        """
        return self._choose(self.by_name.get((kind, name), []), asker, package)

    def find_ref(self, ref: Ref, asker: str) -> Node | None:
        candidates = self.by_name.get(("ref", ref.name), [])
        if len(candidates) > 1 or ref.version is not None:
            candidates = [node for node in candidates if _has_version(node, ref)]
        return self._choose(candidates, asker, ref.package) or self._find_upstream(ref)

    def _find_upstream(self, ref: Ref) -> Node | None:
        models = self.upstream.get(ref.package or "", ())
        return next((model for model in models if model.name == ref.name and _has_version(model, ref)), None)

    def _choose(self, candidates: list[Node], asker: str, package: str | None) -> Node | None:
        if package:
            candidates = [node for node in candidates if node.package_name == package]
        if len(candidates) <= 1:
            return candidates[0] if candidates else None
        enabled = [node for node in candidates if node.config.get("enabled", True)]
        for preferred in (asker, self.project_name) if self.prefers_own_package else (self.project_name, asker):
            for node in enabled:
                if node.package_name == preferred:
                    return node
        if len(enabled) > 1:
            packages = " and ".join(sorted(node.package_name for node in enabled))
            raise TemplateError(f"'{enabled[0].name}' is ambiguous: {packages} each have one. Name the package.")
        return (enabled or candidates)[0]

    def macros_reached(self, unique_ids: Iterable[str]) -> dict[str, str]:
        """The text of these macros and of all that they may call, by unique_id. Built-in ones have none."""
        macros = self.macros
        found = reachable(unique_ids, lambda key: macros[key].depends_on["macros"] if key in macros else ())
        return {key: macros[key].macro_sql for key in found if key in macros}

    def text_of(self, node: Code) -> str:
        """A node's code with that of the macros which it may call, to search in."""
        return " ".join([node.raw_code, *self.macros_reached(node.depends_on.macros).values()])

    def disabled_nodes(self) -> list[Node]:
        return [node for same in self.disabled.values() for node in same]

    def uncalled_macros(self) -> list[Macro]:
        """The root project's macros that no enabled node reaches, such as those for `run-operation`."""
        nodes = (node for node in self.nodes.values() if isinstance(node, Code))
        called = self.macros_reached(key for node in nodes for key in node.depends_on.macros)
        own = (macro for macro in self.macros.values() if macro.package_name == self.project_name)
        return [macro for macro in own if macro.unique_id not in called]

    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {unique_id: [] for unique_id in self.nodes}
        for unique_id, node in self.nodes.items():
            for parent in node.parents:
                children[parent].append(unique_id)
        return children


def _lookup_key(node: Node) -> tuple[str, str]:
    if isinstance(node, Source):
        return "source", f"{node.source_name}.{node.name}"
    return "ref" if node.resource_type in REFERABLE else node.resource_type, node.name


def _has_version(node: Node, ref: Ref) -> bool:
    if not isinstance(node, Model | UpstreamModel) or node.version is None:
        return ref.version is None
    return str(node.version) == str(node.latest_version if ref.version is None else ref.version)
