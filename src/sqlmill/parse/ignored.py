"""Configs that a slip leaves without effect, and the nodes that would lose or falsify data for lack of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sqlmill.engines.engine import Engine
from sqlmill.graph.nodes import Built, Json
from sqlmill.parse.configs import keeps_history
from sqlmill.parse.diagnostics import Ignored
from sqlmill.parse.parse_context import ParseContext
from sqlmill.project.config_keys import HISTORY, HOOK_SPELLINGS, KEYS, SEED_VALUES
from sqlmill.workspace.diagnostics import meant_node

_REPLACING_PARTITIONS = ("insert_overwrite", "microbatch")


def stop_damaged_nodes(parsing: ParseContext) -> None:
    """Once every node has its config, tell each slip which nodes it stops."""
    stops: dict[int, dict[str, None]] = {}
    for ignored in parsing.diagnostics.ignored:
        if ignored.always_stops or any(map(_traits, ignored.settings)):
            for node, later in _reached(parsing, ignored):
                overridden = {key for layer in later for key in layer}
                lacking = {key: value for key, value in ignored.settings.items() if key not in overridden}
                if lacking and (ignored.always_stops or _would_damage(node, lacking, parsing.engine)):
                    stops.setdefault(id(ignored.slip), {})[node.unique_id] = None
    found = parsing.diagnostics.found
    found[:] = [replace(each, stops=tuple(stops[id(each)])) if id(each) in stops else each for each in found]


def _traits(key: str) -> int:
    known = KEYS.get(HOOK_SPELLINGS.get(key, key))
    return known.traits & (HISTORY | SEED_VALUES) if known else 0


def _reached(parsing: ParseContext, ignored: Ignored) -> Iterator[tuple[Built, Sequence[Json]]]:
    """The nodes that the settings were meant for, each with the layers of config that would have gone over them."""
    manifest, (section, *names) = parsing.manifest, ignored.place
    if ignored.kind == "folder":
        nodes = [node for node in manifest.nodes.values() if node.fqn[: len(names)] == names]
    elif ignored.kind == "node":
        nodes = [manifest.nodes[name] for name in names if name in manifest.nodes]
    else:
        meant = None if ("ref", names[0]) in manifest.by_name else meant_node(manifest, section[:-1], names[0])
        nodes = [meant] if meant else manifest.by_name.get(("ref", names[0]), [])
    for node in nodes:
        if not isinstance(node, Built) or f"{node.resource_type}s" != section or node.unique_id not in parsing.layers:
            continue
        is_own = node.package_name == ignored.package
        if not (is_own or ignored.package == parsing.root) or not node.config["enabled"]:
            continue
        from_properties, in_code = parsing.layers[node.unique_id]
        later = [*ignored.later]
        if ignored.kind == "folder":
            later += parsing.settings_below(ignored.package, section, node.fqn, len(names))
            later += [layer.rendered for layer in (*from_properties, *in_code) if is_own]
        elif ignored.kind == "entry":
            later += [layer.rendered for layer in in_code if node.original_file_path != ignored.slip.path]
        if ignored.package != parsing.root:
            later += parsing.settings_below(parsing.root, section, node.fqn, -1)
        yield node, later


def _would_damage(node: Built, lacking: Json, engine: Engine) -> bool:
    config = node.config
    changed = [key for key, value in lacking.items() if config.get(key) != value]
    if node.resource_type == "seed":
        return any(_traits(key) & SEED_VALUES for key in changed)
    if not (keeps_history(node.materialized, engine) or keeps_history(lacking.get("materialized"), engine)):
        return False
    for key in (key for key in changed if _traits(key) & HISTORY):
        if kinds := KEYS[HOOK_SPELLINGS.get(key, key)].kinds:
            if f"{node.resource_type}s" in kinds:
                return True
        elif key in engine.capabilities.configs and config.get("incremental_strategy") in _REPLACING_PARTITIONS:
            return True
    return False
