"""The project's own tables that a node reads without ref(): by name, or as a source.

Names are looked for in the text, since a parser would cost more than the build. A wrong guess costs only a wait.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import cache

from sqlmill.graph.manifest import REFERABLE
from sqlmill.graph.nodes import Built, Code, GenericTest, Node, Source, UnitTest
from sqlmill.workspace.workspace import Workspace

_WORD = re.compile(r"\w+")
_VAR = re.compile(r"""\{\{-?\s*var\(\s*['"](\w+)['"][^{}]*\}\}""")
_COMMENT_OR_REF = re.compile(r"\{#.*?#\}|--[^\n]*|/\*.*?\*/|\b(?:ref|source)\([^()]*\)", re.S)
_COMPUTED_NAME = re.compile(r"""\.["`]?\{\{|get_relation\(|relation\.create\(""")


class Evidence(IntEnum):
    """Where two waits would make a cycle, the one with the lower number is kept."""

    SCHEMA_AND_NAME = 0
    NAME_ALONE = 1


class NamedTables:
    def __init__(self, workspace: Workspace, selected: Collection[str]) -> None:
        self._workspace, self._selected = workspace, selected
        self._by_name: dict[str, list[Built]] = {}
        for node in map(workspace.manifest.nodes.get, selected):
            if isinstance(node, Built) and node.resource_type in REFERABLE and node.relation_name:
                self._by_name.setdefault(node.alias.lower(), []).append(node)
        self._in_macro = cache(self._find_in_macro)
        self._in_macro_text = cache(lambda text, package: list(self.named_in(text, package)))

    def read_by(self, node: Node) -> Iterator[tuple[Evidence, str]]:
        """The selected nodes whose relations it names."""
        workspace = self._workspace
        if not self._by_name:
            return
        if isinstance(node, UnitTest):
            node = workspace.manifest.nodes[node.parents[0]]
        if not isinstance(node, Code):
            return
        if node.sources:
            for parent in map(workspace.manifest.nodes.get, node.parents):
                if isinstance(parent, Source) and parent.identifier.lower() in self._by_name:
                    builder = workspace.builders.get(workspace.engine.key(workspace.relation_of(parent)))
                    if builder and builder.unique_id in self._selected:
                        yield Evidence.SCHEMA_AND_NAME, builder.unique_id
        code = str(node.test_metadata["kwargs"]) if isinstance(node, GenericTest) else node.raw_code
        yield from self.named_in(" ".join([code, *(hook["sql"] for hook in node.hooks)]), node.package_name)
        for macro in node.depends_on.macros:
            yield from self._in_macro(macro, node.package_name)

    def _find_in_macro(self, unique_id: str, package: str) -> set[tuple[Evidence, str]]:
        texts = self._workspace.manifest.macros_reached([unique_id]).values()
        return {found for text in texts for found in self._in_macro_text(text, package)}

    def named_in(self, text: str, package: str) -> Iterator[tuple[Evidence, str]]:
        variables = self._workspace.vars_for(package)
        text = _COMMENT_OR_REF.sub(" ", _VAR.sub(lambda var: str(variables.get(var[1], var[0])), text)).lower()
        for name in self._by_name.keys() & _WORD.findall(text):
            schemas, is_bare = _uses(name, text)
            for node in self._by_name[name]:
                if node.schema.lower() in schemas:
                    yield Evidence.SCHEMA_AND_NAME, node.unique_id
                elif is_bare:
                    yield Evidence.NAME_ALONE, node.unique_id


def _uses(name: str, text: str) -> tuple[set[str], bool]:
    """The schemas written before a name, and whether it is also read with none or with one that Jinja gives."""
    schemas, is_bare, is_cte = set(), False, False
    start = text.find(name)
    while start >= 0:
        end = start + len(name)
        before, after = text[max(0, start - 200) : start], text[end : end + 50]
        start = text.find(name, end)
        if _WORD.match(before[-1:]) or _WORD.match(after):
            continue
        lead = before.rstrip('"`').rstrip()
        if lead.endswith("."):
            schema = re.search(r"""(\}\}|~\s*['"])?(\w*)["`]?\s*\.$""", lead)
            assert schema
            schemas.add(schema[2])
            is_bare |= bool(schema[1])
        elif re.match(r"""["`]?\s+as\s*\(""", after):
            is_cte = True
        elif lead.endswith(("from", "join")):
            is_bare |= not is_cte
        elif before.endswith(("'", '"')) and after.startswith(before[-1]):
            is_bare |= bool(_COMPUTED_NAME.search(text))
    return schemas, is_bare
