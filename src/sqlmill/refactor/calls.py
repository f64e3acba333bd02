"""The `ref()` and `source()` calls that are written in a text, whether or not a render reaches them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlmill.errors import TemplateError
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Code, Node, Ref

_QUOTES = r"""(?:\\?['"]){1,2}"""  # a YAML text may double or escape one
_TEXT = r"""[^'"\\\n]+"""
_CALL = re.compile(
    rf"\b(?P<kind>ref|source)\s*\(\s*(?:{_QUOTES}(?P<first>{_TEXT}){_QUOTES}\s*,\s*)?{_QUOTES}(?P<name>{_TEXT}){_QUOTES}"
    rf"\s*(?:,\s*(?:v|version)\s*=\s*(?:{_QUOTES})?(?P<version>[\w.]+)[^)]*|,\s*)?\)"
)


class Call(NamedTuple):
    """A `ref()` or a `source()` whose arguments are written out."""

    node: Node
    name: tuple[int, int]  # the offsets of its last name
    whole: tuple[int, int]


def calls_in(manifest: Manifest, text: str, package: str) -> Iterator[Call]:
    for call in _CALL.finditer(text):
        with suppress(TemplateError):  # an ambiguous name
            if call["kind"] == "ref":
                found = manifest.find_ref(Ref(call["name"], call["first"], call["version"]), package)
            else:
                found = manifest.find("source", f"{call['first']}.{call['name']}", package)
            if found:
                yield Call(found, call.span("name"), call.span())


def referred_to(manifest: Manifest, text: str, asker: Node) -> Node | None:
    return next((call.node for call in calls_in(manifest, text, asker.package_name)), None)


def hidden_parents(manifest: Manifest, node: Node) -> dict[str, Node]:
    """What a node's code names and does not read now, as in a branch that is not taken. These may be disabled."""
    calls = calls_in(manifest, node.raw_code, node.package_name) if isinstance(node, Code) else ()
    return {call.node.unique_id: call.node for call in calls if call.node.unique_id not in node.parents}
