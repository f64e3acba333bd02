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
from sqlmill.errors import ProjectError, SqlmillError, suggest
from sqlmill.files import yaml_position
from sqlmill.graph.manifest import Declaration, RelationConfig
from sqlmill.graph.nodes import Built, Code, Json, Model, Node
from sqlmill.parse.cache import CacheFile
from sqlmill.parse.configs import ConfigError, ConfigTree, config_mistakes, is_stray, merge, own_settings
from sqlmill.parse.diagnostics import Diagnostics
from sqlmill.parse.naming import Naming, as_in_own_file
from sqlmill.parse.properties import Entry
from sqlmill.parse.renders import Renders
from sqlmill.project.config_keys import DEFAULTS
from sqlmill.workspace.workspace import Workspace


class Layer(NamedTuple):
    rendered: Json
    written: Json
    locate: Callable[[str, str], SqlmillError]  # makes an error from a message and a key
    is_checked: bool = True  # not when it is laid a second time, which would repeat its warnings


def entry_layer(entry: Entry, *also_at_top: str) -> Layer:
    return Layer(
        *entry.config(*also_at_top),
        lambda message, key: entry.error(message, *((key,) if key in entry.raw else ("config", key))),
    )


def _position_of(text: str, *words: str) -> tuple[int, int | None]:
    """The line and column of the first of the words that the text holds."""
    found = next((at for word in words if (at := text.find(word)) >= 0), None)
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
        self._trees = {name: ConfigTree(project) for name, project in workspace.packages.items()}
        self._inherited: dict[tuple[str, int], tuple[Json, Json]] = {}  # by the deepest level with settings
        self.naming = Naming(self.run_context, reads)

    def _add_mistake(self, error: SqlmillError, package: str, mistake: ConfigError | None = None) -> None:
        if package != self.root or (mistake and mistake.is_harmless):  # the user cannot mend a package
            self.diagnostics.warn("CustomKeyInConfigDeprecation", error)
        elif mistake and mistake.is_refusal:
            self.diagnostics.error(error)
        else:
            self.diagnostics.add("mistake", "CustomKeyInConfigDeprecation", error)

    def check_trees(self) -> None:
        for package, tree in self._trees.items():
            for path, level in tree.levels():
                settings = own_settings(level)
                for key, value in level.items():
                    if is_stray(key, value, path, self.workspace.packages):
                        advice = "go settings such as `+materialized: table`, with a space after the colon."
                        self._add_mistake(tree.project.error(f"Under '{key}' {advice}", [*path, key]), package)
                try:
                    merge({}, self.engine.unaliased(settings), path[0])
                except ConfigError as error:
                    self.diagnostics.error(tree.project.error(error.message, [*path, f"+{error.key}"]))
                    continue
                for mistake in config_mistakes(settings, path[0], self.engine, self.workspace.macros):
                    key = mistake.key if mistake.key in level else f"+{mistake.key}"
                    self._add_mistake(tree.project.error(mistake.message, [*path, key]), package, mistake)

    def warn_of_unused_paths(self) -> None:
        tree = self._trees[self.root]
        nodes = [*self.manifest.nodes.values(), *(found[0] for found in self.manifest.disabled.values())]
        for path, level in tree.levels():
            if len(path) > 1 and path not in tree.reached and path[:-1] in tree.reached and level:
                depth = len(path) - 2
                names = {n.fqn[depth] for n in nodes if len(n.fqn) > depth and tuple(n.fqn[:depth]) == path[1:-1]}
                hint = suggest(str(path[-1]), names - {path[-1]})
                if len(path) == 2 and any(n.fqn[:2] == [self.root, path[1]] for n in nodes):
                    hint = f" Put '{path[1]}' under the project's name, '{self.root}'."
                if path[-1] in DEFAULTS["models"]:
                    hint = f" Did you mean '+{path[-1]}'?"
                error = tree.project.error(
                    f"The settings under {'.'.join(map(str, path))} apply to nothing.{hint}", path
                )
                self.diagnostics.warn("UnusedResourceConfigPath", error)

    def configure(
        self, section: str, package: str, fqn: Sequence[str], layers: Sequence[Layer] = ()
    ) -> tuple[Json, Json]:
        """The config, and the same as written. The root project has the last word on a package's nodes."""
        tree, unaliased = "models" if section == "operations" else section, self.engine.unaliased
        inherited = self._trees[package].layers(tree, fqn)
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
                raise layer.locate(error.message, error.key) from None
            written |= unaliased(layer.written)
        for rendered, raw in self._trees[self.root].layers(tree, fqn) if package != self.root else ():
            with suppress(ConfigError):  # check_trees reports it
                merge(config, unaliased(rendered), section)
            written |= unaliased(raw)
        # A disabled node may be written for another engine.
        for layer in layers if config.get("enabled", True) else ():
            if layer.is_checked:
                for mistake in config_mistakes(layer.rendered, section, self.engine, self.workspace.macros):
                    self._add_mistake(layer.locate(mistake.message, mistake.key), package, mistake)
        return config, written

    def declare(self, node: Node, entry: Entry, *keys: str | int) -> None:
        source = entry.source
        self.manifest.declarations[node.unique_id] = Declaration(source.shown, source.text, entry.keys + keys)

    def error_in(self, node: Node, message: str, *words: str) -> SqlmillError:
        """An error at the line of a node's file that holds one of the words."""
        if declared := self.manifest.declarations.get(node.unique_id):
            error = ProjectError(message, declared.path, *yaml_position(declared.text, declared.keys))
        else:
            line, column = _position_of(node.raw_code if isinstance(node, Built) else "", *words)
            first = self.manifest.first_lines.get(node.unique_id, 1)
            column = None if node.resource_type == "operation" else column  # a hook is a value inside YAML
            error = ProjectError(message, self.workspace.shown_path(node), first + line - 1, column)
        error.node = node.unique_id
        return error

    def code_layers(self, node: Built, calls: Calls) -> list[Layer]:
        def locate(message: str, key: str) -> SqlmillError:
            return self.error_in(node, message, key, "config")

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
        is_patched = from_properties or (isinstance(node, Model) and node.version is not None)
        self.naming.name(node, unpatched if is_patched else None)

    def configure_again_later(
        self, node: Code, unconfigured: Code, section: str, before: Sequence[Layer] = (), after: Sequence[Layer] = ()
    ) -> None:
        """For a finished node whose config() may name a relation."""
        if node.config["enabled"]:
            under, over = ([layer.rendered for layer in layers] for layers in (before, after))
            self.manifest.relation_configs[node.unique_id] = RelationConfig(
                unconfigured, section, under, over, node.config
            )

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
                raise entry.error(f"Write ref('{expression}'), or source() or metric(), not the bare name.", *keys)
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
