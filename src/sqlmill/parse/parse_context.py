"""The steps that every node goes through: render, configure, name."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlmill.context.calls import Calls
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope
from sqlmill.context.settings_scope import Reads
from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.files import yaml_position
from sqlmill.graph.manifest import Declaration, RelationConfig
from sqlmill.graph.nodes import Built, Code, Json, Model, Node
from sqlmill.parse.cache import CacheFile
from sqlmill.parse.configs import ConfigError, ConfigSlip, ConfigTree, config_slips, merge
from sqlmill.parse.diagnostics import Diagnostics, Ignored
from sqlmill.parse.naming import Naming, as_in_own_file
from sqlmill.parse.properties import Entry
from sqlmill.parse.renders import Renders
from sqlmill.parse.written_config import offset_of_key
from sqlmill.project.config_keys import DEFAULTS
from sqlmill.workspace.diagnostics import Diagnostic
from sqlmill.workspace.workspace import Workspace


class Layer(NamedTuple):
    rendered: Json
    written: Json
    locate: Callable[[str, Sequence[str]], SqlmillError]  # makes an error from a message and the keys that lead to it
    is_checked: bool = True  # not when it is laid a second time, which would repeat its warnings


def entry_layer(entry: Entry, *also_at_top: str) -> Layer:
    return Layer(
        *entry.config(*also_at_top),
        lambda message, keys: entry.error(message, *(keys if keys[0] in entry.raw else ("config", *keys))),
    )


def _position_of(text: str, *words: str, offset: int | None = None) -> tuple[int, int | None]:
    """The line and column of the offset, or else of the first of the words that the text holds."""
    found = offset or next((at for word in words if (at := text.find(word)) >= 0), None)
    return (1, None) if found is None else (text.count("\n", 0, found) + 1, found - text.rfind("\n", 0, found))


class ParseContext:
    """What the steps of one parse share: the manifest so far, the cache of renders, and the diagnostics."""

    def __init__(self, workspace: Workspace, renders: CacheFile, reads: Reads, diagnostics: Diagnostics) -> None:
        self.diagnostics = diagnostics
        self.workspace, self.manifest, self.engine = workspace, workspace.manifest, workspace.engine
        self.run_context, self.reads = RunContext(workspace, workspace.open_database()), reads
        self.root = workspace.project.name
        self.created_at = time.time()
        self.renders = Renders(
            self.run_context,
            renders,
            reads,
            lambda section, node: self.configure(section, node.package_name, node.fqn)[0],
        )
        self.trees = {name: ConfigTree(project) for name, project in workspace.packages.items()}
        self.has_analysis_tree = workspace.flag("require_corrected_analysis_fqns", False)
        self._under_models = ("operations",) if self.has_analysis_tree else ("operations", "analyses")
        self._inherited: dict[tuple[str, int], tuple[Json, Json]] = {}  # by the deepest level with settings
        # Of each node that stores something: the layers from its entry in a properties file, and its own.
        self.layers: dict[str, tuple[Sequence[Layer], Sequence[Layer]]] = {}
        self.naming = Naming(self.run_context, reads)

    def add_slip(self, slip: ConfigSlip, error: SqlmillError, package: str) -> Diagnostic:
        fix = slip.fix if error.column else None
        return self.diagnostics.slip("CustomKeyInConfigDeprecation", error, package != self.root, fix)

    def settings_below(self, package: str, section: str, fqn: Sequence[str], depth: int) -> list[Json]:
        """What a dbt_project.yml sets for a node, in the levels that match more than `depth` parts of its fqn."""
        tree = self.trees[package]
        above = len(tree.layers(section, fqn[:depth])) if depth >= 0 else 0
        return [rendered for rendered, _ in tree.layers(section, fqn)[above:]]

    def configure(
        self, section: str, package: str, fqn: Sequence[str], layers: Sequence[Layer] = ()
    ) -> tuple[Json, Json]:
        """The config, and the same as written. The root project has the last word on a package's nodes."""
        tree, unaliased = "models" if section in self._under_models else section, self.engine.unaliased
        inherited = self.trees[package].layers(tree, fqn)
        key = section, id(inherited[-1]) if inherited else 0
        if key not in self._inherited:
            self._inherited[key] = dict(DEFAULTS.get(section, {})), {}
            config, written = self._inherited[key]
            for rendered, raw in inherited:
                with suppress(ConfigError):  # check_trees reports it
                    merge(config, unaliased(rendered), section)
                written |= unaliased(raw)
        config, written = self._inherited[key]
        config, written = config.copy(), written.copy()
        for layer in layers:
            try:
                merge(config, unaliased(layer.rendered), section)
            except ConfigError as error:
                raise layer.locate(error.message, [error.key]) from None
            written |= unaliased(layer.written)
        for rendered, raw in self.trees[self.root].layers(tree, fqn) if package != self.root else ():
            with suppress(ConfigError):  # check_trees reports it
                merge(config, unaliased(rendered), section)
            written |= unaliased(raw)
        # A disabled node may be written for another engine.
        if layers and config.get("enabled", True):
            self._check_layers(layers, section, package)
        return config, written

    def _check_layers(self, layers: Sequence[Layer], section: str, package: str) -> None:
        for index, layer in enumerate(layers, 1):
            for slip in self.slips_in(layer.rendered, section) if layer.is_checked else ():
                added = self.add_slip(slip, layer.locate(slip.message, slip.keys), package)
                place, later = (section, added.node or ""), [each.rendered for each in layers[index:]]
                ignored = Ignored(added, slip.meant, package, "node", place, later, slip.always_stops)
                self.diagnostics.ignored.append(ignored)

    def slips_in(self, settings: Json, section: str) -> Iterable[ConfigSlip]:
        return config_slips(settings, section, self.engine, self.workspace.macros)

    def declare(self, node: Node, entry: Entry, *keys: str | int, part: str | None = None) -> None:
        source, key = entry.source, f"{node.unique_id}.{part}" if part else node.unique_id
        self.manifest.declarations[key] = Declaration(source.shown, source.text, entry.keys + keys)

    def error_in(self, node: Node, message: str, *words: str, offset: int | None = None) -> SqlmillError:
        """An error at an offset in a node's code, or else at the line that holds one of the words."""
        if declared := self.manifest.declarations.get(node.unique_id):
            error = ProjectError(message, declared.path, *yaml_position(declared.text, declared.keys))
        else:
            line, column = _position_of(node.raw_code if isinstance(node, Built) else "", *words, offset=offset)
            first = self.manifest.first_lines.get(node.unique_id, 1)
            column = None if node.resource_type == "operation" else column  # a hook is a value inside YAML
            error = ProjectError(message, self.workspace.shown_path(node), first + line - 1, column)
        error.node = node.unique_id
        return error

    def code_layers(self, node: Built, calls: Calls) -> list[Layer]:
        def locate(message: str, keys: Sequence[str]) -> SqlmillError:
            offset = offset_of_key(node.raw_code, str(keys[-1]))
            error = self.error_in(node, message, "config", offset=offset)
            if offset is None:  # a macro sets it, so nothing in this file is to be mended
                error.column = None
            return error

        if calls.configs:
            self.manifest.config_calls[node.unique_id] = calls.configs, calls.written_config
        return [Layer(config, calls.written_config or config, locate) for config in calls.configs]

    def take_calls(self, node: Code, calls: Calls) -> None:
        node.refs, node.sources, node.metrics = calls.refs, calls.sources, calls.metrics
        node.functions = calls.functions
        node.depends_on.macros += [macro for macro in calls.macros if macro not in node.depends_on.macros]

    def finish(self, node: Built, section: str, layers: Sequence[Layer], from_properties: Sequence[Layer] = ()) -> None:
        """Configure and name a node whose Jinja has been rendered."""
        own_tags, node.created_at = node.tags, self.created_at

        def unpatched() -> Built:
            bare = as_in_own_file(node)
            bare.tags = own_tags
            config, bare.unrendered_config = self.configure(section, bare.package_name, bare.fqn, _unchecked(layers))
            _take_config(bare, config)
            return bare

        config, node.unrendered_config = self.configure(
            section, node.package_name, node.fqn, [*from_properties, *layers]
        )
        _take_config(node, config)
        if section != "data_tests" and config["enabled"]:
            self.layers[node.unique_id] = from_properties, layers
        is_patched = from_properties or (isinstance(node, Model) and node.version is not None)
        self.naming.name(node, unpatched if is_patched else None)

    def note_config_for_dbt(self, node: Built, section: str, own: Json, from_properties: Sequence[Layer]) -> None:
        """`own` is what dbt records of the node's code. An engine's own name for a config stays in it as it is."""
        aliased = {key: value for key, value in own.items() if key in self.engine.config_aliases}
        rest = Layer({}, {key: own[key] for key in own if key not in aliased}, lambda text, _: ProjectError(text))
        written = self.configure(section, node.package_name, node.fqn, _unchecked([*from_properties, rest]))[1]
        if (written := written | aliased) != node.unrendered_config:
            self.manifest.configs_for_dbt[node.unique_id] = written

    def configure_again_later(
        self,
        node: Code,
        unconfigured: Code,
        section: str,
        calls: Calls,
        before: Sequence[Layer] = (),
        after: Sequence[Layer] = (),
    ) -> None:
        """For a finished node whose config() may name a relation."""
        if node.config["enabled"]:
            under, over = ([layer.rendered for layer in layers] for layers in (before, after))
            self.manifest.relation_configs[node.unique_id] = RelationConfig(
                unconfigured, section, under, over, node.config, calls.configs_name_parents
            )

    def add_description_errors(self, errors: list[SqlmillError], package: str, stops_dbt: bool) -> None:
        """dbt does not render the descriptions of a group or of a disabled node."""
        for error in errors:
            if stops_dbt:
                self.diagnostics.error(error)
            else:
                self.diagnostics.slip("BrokenDescription", error, package != self.root)

    def add(self, node: Node) -> None:
        if node.config.get("enabled", True) and (other := self.manifest.nodes.get(node.unique_id)):
            place = self.workspace.shown_path(other)
            message = f"Another {node.resource_type.replace('_', ' ')} is named '{node.name}' too, in {place}."
            self.diagnostics.error(self.error_in(node, f"{message} Rename or remove one."))
        else:
            self.manifest.add(node)

    def references_in(self, entry: Entry, expressions: Iterable[str], *keys: str | int) -> Calls:
        """Evaluate texts such as `ref('orders')`."""
        scope = Scope(self.run_context, entry.source.package, None, execute=False, reads=self.reads)
        for expression in expressions:
            if "(" not in expression:
                message = f"Write ref('{expression}'), or source() or metric(), not the bare name."
                entry.source.add_slip(entry.slip(message, *keys))
                continue
            try:
                scope.render(f"{{{{ {expression} }}}}")
            except SqlmillError as error:
                raise entry.placed(error, *keys) from None
        return scope.calls


def _unchecked(layers: Iterable[Layer]) -> list[Layer]:
    return [layer._replace(is_checked=False) for layer in layers]


def _take_config(node: Built, config: Json) -> None:
    node.config = config
    if node.tags or config["tags"]:
        node.tags = list(dict.fromkeys([*node.tags, *config["tags"]]))
    node.meta, node.group = config["meta"], config["group"]
    if "docs" in config:
        node.docs = config["docs"]
    if node.resource_type == "test":
        _settle_stored_failures(config)
    if isinstance(node, Code) and "contract" in config:
        node.contract = {**config["contract"], "checksum": None}
    if isinstance(node, Model):
        node.access = config["access"]


def _settle_stored_failures(config: Json) -> None:
    if config["store_failures_as"] is not None:
        config["store_failures"] = config["store_failures_as"] != "ephemeral"
    elif config["store_failures"] is not None:
        config["store_failures_as"] = "table" if config["store_failures"] else "ephemeral"
