"""Finding things in YAML that knows its places. Anything may be absent, or of another type than it should be."""

from __future__ import annotations

from collections.abc import Iterator

import yaml

from sqlmill.file_changes import Edit
from sqlmill.files import KeyPath, yaml_tree


def compose(text: str) -> yaml.Node | None:
    try:
        return yaml_tree(text)
    except yaml.YAMLError:  # the parser reports it
        return None


def span(node: yaml.Node) -> tuple[int, int]:
    return node.start_mark.index, node.end_mark.index


def pairs(mapping: yaml.Node | None) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """Each key's node and its value's, with those that `<<` brings in."""
    if not isinstance(mapping, yaml.MappingNode):
        return {}
    found = {str(key.value): (key, value) for key, value in mapping.value}
    _, merged = found.pop("<<", (None, None))
    for source in items(merged):
        found = pairs(source) | found
    return found


def get(node: yaml.Node | None, *keys: str) -> yaml.Node | None:
    for key in keys:
        _, node = pairs(node).get(key, (None, None))
    return node


def items(node: yaml.Node | None, *keys: str) -> list[yaml.Node]:
    """Those of a list. Anything else is a list of one."""
    found = get(node, *keys)
    return [] if found is None else found.value if isinstance(found, yaml.SequenceNode) else [found]


def text_of(node: yaml.Node | None, *keys: str) -> str:
    found = get(node, *keys)
    return found.value if isinstance(found, yaml.ScalarNode) else ""


def down_to(top: yaml.Node | None, keys: KeyPath) -> list[yaml.Node]:
    """The nodes on the way, as far as it goes."""
    way = [top] if top else []
    for key in keys if top else ():
        inner = items(way[-1])[key : key + 1] if isinstance(key, int) else [get(way[-1], key)]
        if not (inner and inner[0]):
            break
        way.append(inner[0])
    return way


def scalars(node: yaml.Node | None, skipped: tuple[str, ...] = ()) -> Iterator[yaml.ScalarNode]:
    """The values at any depth, but for those under the skipped keys."""
    if isinstance(node, yaml.ScalarNode):
        yield node
    inner = node.value if isinstance(node, yaml.SequenceNode) else []
    for each in inner or (value for key, (_, value) in pairs(node).items() if key not in skipped):
        yield from scalars(each, skipped)


def added_key(text: str, mapping: yaml.Node, pair: str, last: bool = False) -> Edit:
    """An edit that adds `key: value` to a mapping, in its own style, after its first or last pair if that is short."""
    start, _ = span(mapping)
    if not (isinstance(mapping, yaml.MappingNode) and mapping.value):
        return Edit(*span(mapping), f"{{{pair}}}" if span(mapping)[1] > start else f" {{{pair}}}")
    key, value = mapping.value[-1 if last else 0]
    first, end = span(key)[0], span(value)[1]
    is_short = isinstance(value, yaml.ScalarNode) and first < end and "\n" not in text[first:end]
    if mapping.flow_style:
        return Edit(end, end, f", {pair}") if is_short else Edit(first, first, f"{pair}, ")
    indent = "\n" + " " * key.start_mark.column
    end = len(text) if (line_end := text.find("\n", end)) < 0 else line_end
    return Edit(end, end, indent + pair) if is_short else Edit(first, first, pair + indent)
