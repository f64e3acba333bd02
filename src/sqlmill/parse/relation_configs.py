"""Configs that are made from `this`, `ref()` or `source()`.

A node is first rendered before anything has a name, so all of these stand for the node's default name, as in dbt.
The few nodes that use one before calling config() are rendered again once the names are known, and once more in a run
that puts one of the relations elsewhere, as --defer does.
"""

from __future__ import annotations

from msgspec.structs import replace

from sqlmill.context.references import find_target, relation_for, wanted_by
from sqlmill.errors import ProjectError
from sqlmill.graph.manifest import RelationConfig
from sqlmill.graph.nodes import Built, Code, Json, Source
from sqlmill.parse.builder import Builder, Layer
from sqlmill.parse.cache import Shelf
from sqlmill.workspace.invocation import Invocation

_HOOKS = ("pre-hook", "post-hook")
# These decide whether and where the node is built. They stay as dbt has them, or the table would move.
_SETTLED = frozenset(
    {"database", "schema", "alias", "target_database", "target_schema", "quoting", "latest_version_pointer"}
    | {"enabled", "materialized", "store_failures", "store_failures_as", "contract", "access", "group"}
)


def name_relations(builder: Builder) -> None:
    """After every node has been named and linked."""
    for unique_id, kept in builder.manifest.relation_configs.items():
        if isinstance(node := builder.manifest.nodes.get(unique_id), Code):
            _update(builder, node, kept, _names(builder.invocation, node))
            node.tags = list(dict.fromkeys([*kept.unconfigured.tags, *node.config["tags"]]))
            node.meta = node.config["meta"]


def follow_relations(invocation: Invocation, node: Built) -> None:
    """Just before a node runs."""
    kept = invocation.manifest.relation_configs.get(node.unique_id)
    if kept and isinstance(node, Code) and (names := _names(invocation, node)) != kept.names:
        _update(Builder(invocation, Shelf(None, b"")), node, kept, names)


def _names(invocation: Invocation, node: Code) -> list[str]:
    parents = (find_target(invocation.manifest, kind, name, node.package_name) for kind, name in wanted_by(node))
    relations = [relation_for(invocation, parent) for parent in parents if isinstance(parent, Built | Source)]
    return [f"{relation.path} {relation}" for relation in (invocation.relation_of(node), *relations)]


def _update(builder: Builder, node: Code, kept: RelationConfig, names: list[str]) -> None:
    def layer(config: Json) -> Layer:
        return Layer(config, {}, lambda message, key: ProjectError(message), is_checked=False)

    calls = builder.renders.calls_once_named(replace(kept.unconfigured), kept.section, node, names)
    layers = map(layer, [*kept.before, *calls.configs, *kept.after])
    try:
        config = builder.configure(kept.section, node.package_name, node.fqn, layers)[0]
    except ProjectError as error:
        raise builder.error_in(node, error.message, "config") from None
    keys = [key for key in kept.config | config if key not in _SETTLED]
    changed = {key: config.get(key) for key in keys if config.get(key) != kept.config.get(key)}
    if node is builder.manifest.nodes.get(node.unique_id):
        node.config, kept.config, kept.names = node.config | changed, config, names
    else:  # the copy that --test-first builds has only some of the hooks
        node.config = node.config | {key: value for key, value in changed.items() if key not in _HOOKS}
