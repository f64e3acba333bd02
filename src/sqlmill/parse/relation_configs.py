"""Configs that are made from `this`, `ref()` or `source()`.

A node is first rendered before anything has a name, so all of these stand for the node's default name, as in dbt.
The few nodes that use one before calling config() are rendered again once the names are known, and once more in a run
that puts one of the relations elsewhere, as --defer does.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import TypeVar

from msgspec.structs import replace

from sqlmill.context.calls import wanted_by
from sqlmill.context.references import find_target
from sqlmill.context.run_context import RunContext
from sqlmill.context.settings_scope import Reads
from sqlmill.errors import ProjectError
from sqlmill.graph.manifest import RelationConfig
from sqlmill.graph.nodes import Built, Code, Json, Source
from sqlmill.parse.cache import CacheFile
from sqlmill.parse.diagnostics import Diagnostics
from sqlmill.parse.parse_context import Layer, ParseContext
from sqlmill.project.config_keys import PLACE, keys_with

B = TypeVar("B", bound=Built)
_SETTLED = keys_with(PLACE)  # they stay as dbt has them, or the table would move
_WORD = re.compile(r"""[^\s.,;()'"`]+""")


def name_relations(parsing: ParseContext) -> None:
    """After every node has been named and linked."""
    broken = {error.node for error in parsing.diagnostics.errors}
    for unique_id, kept in parsing.manifest.relation_configs.items():
        if isinstance(node := parsing.manifest.nodes.get(unique_id), Code) and unique_id not in broken:
            with parsing.diagnostics.catching():
                parsing.diagnostics.node, kept.names = unique_id, _names(parsing.run_context, node)
                config = _configure(parsing, parsing.run_context, node, kept, kept.names)
                kept.derived = _derived_keys(parsing, kept, config)
                node.config, kept.config = node.config | _changes(kept, config), config
                node.tags = list(dict.fromkeys([*kept.unconfigured.tags, *node.config["tags"]]))
                node.meta = node.config["meta"]


def follow_relations(context: RunContext, node: B) -> B:
    """The node as this run builds it: a copy, if its config names a relation that the run has elsewhere."""
    kept = context.manifest.relation_configs.get(node.unique_id)
    if not kept or not isinstance(node, Code) or (names := _names(context, node)) == kept.names:
        return node
    parsing = ParseContext(context.workspace, CacheFile(None, b""), Reads(), Diagnostics())
    config = _configure(parsing, context, node, kept, names)
    return replace(node, config=node.config | _changes(kept, config))


def _names(context: RunContext, node: Code) -> list[str]:
    parents = (find_target(context.manifest, kind, name, node.package_name) for kind, name in wanted_by(node))
    relations = [context.relation_to_read(parent) for parent in parents if isinstance(parent, Built | Source)]
    return [f"{relation.path} {relation}" for relation in (context.relation_of(node), *relations)]


def _configure(parsing: ParseContext, context: RunContext, node: Code, kept: RelationConfig, names: list[str]) -> Json:
    def layer(config: Json) -> Layer:
        return Layer(config, {}, lambda message, keys: ProjectError(message), is_checked=False)

    calls = parsing.renders.calls_once_named(context, replace(kept.unconfigured), kept.section, node, names)
    layers = [layer(config) for config in (*kept.before, *calls.configs, *kept.after)]
    try:
        return parsing.configure(kept.section, node.package_name, node.fqn, layers)[0]
    except ProjectError as error:
        raise parsing.error_in(node, error.message, "config") from None


def _derived_keys(parsing: ParseContext, kept: RelationConfig, config: Json) -> list[str]:
    """The configs that hold no default name, but something made from one, as by splitting `this.name` at `__`.

    They work in dbt because of that default, so they keep dbt's value.
    """
    defaults = parsing.engine.database, parsing.engine.schema, kept.unconfigured.name
    names = [word for name in defaults if name for word in _WORD.findall(name.lower())]

    def is_derived(first: object, second: object) -> bool:
        before, after = (Counter(_WORD.findall(str(value).lower())) for value in (first, second))
        replaced = " ".join(before - after)
        return bool(replaced) and not any(name in replaced for name in names)

    return [key for key, value in _changes(kept, config).items() if is_derived(kept.config.get(key), value)]


def _changes(kept: RelationConfig, config: Json) -> Json:
    keys = [key for key in kept.config | config if key not in _SETTLED and key not in kept.derived]
    return {key: config.get(key) for key in keys if config.get(key) != kept.config.get(key)}
