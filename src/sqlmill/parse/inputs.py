"""Which macros, vars and environment variables each node uses, so that `state:modified` sees them change.

They are found in the text, not by rendering, which would miss a call inside `{% if execute %}`.
"""

from __future__ import annotations

import re
from functools import cache

from sqlmill.context.settings_scope import Reads
from sqlmill.graph.manifest import INPUTS_KEY
from sqlmill.graph.nodes import Code, GenericTest
from sqlmill.parse.cache import CacheFile, digest
from sqlmill.secrets import SECRET_PREFIX
from sqlmill.workspace.macros import UserMacro
from sqlmill.workspace.workspace import Workspace

Input = tuple[str, str]  # "var" or "env_var", and a name
# With no name caught, the name is computed, and any var may be meant.
_INPUT = re.compile(r"""var\s*\(\s*(?:\w+\s*=\s*)?(?:['"]([^'"]+)['"]\s*[,)])?""")
ANY_VAR = "*"
_TAG = re.compile(r"\{[{%](?:[^}%]++|[}%](?!\}))*+[}%]\}")


def inputs_in(text: str) -> set[Input]:
    inputs = set()
    for found in _INPUT.finditer(text):
        kind = "env_var" if text.endswith("env_", 0, found.start()) else "var"
        if found[1] or (kind == "var" and not re.match(r"\w", text[found.start() - 1 : found.start()])):
            inputs.add((kind, found[1] or ANY_VAR))
    return inputs


class Inputs:
    def __init__(self, workspace: Workspace, renders: CacheFile, reads: Reads) -> None:
        """The cache file must be one that is emptied when any macro changes."""
        self.workspace, self._renders, self._reads = workspace, renders, reads
        self._custom_materialization = cache(self._find_materialization)
        self._value = cache(self._find_value)
        self._of_macro: dict[str, frozenset[Input]] = {}
        self._digests: dict[tuple[str, frozenset[Input]], str] = {}

    def _calls(self, text: str, package: str) -> list[str]:
        called = self.workspace.macros.called_by(" ".join(_TAG.findall(text)), package)
        return list(dict.fromkeys(macro.node.unique_id for macro in called))

    def record(self) -> None:
        manifest = self.workspace.manifest
        key = digest("macro calls")
        if (calls := self._renders.get(key)) is None:
            calls = {name: self._calls(macro.macro_sql, macro.package_name) for name, macro in manifest.macros.items()}
            self._renders.put(key, calls)
        for name, macro in manifest.macros.items():
            macro.depends_on = {"macros": [called for called in calls[name] if called != name]}
        for node in manifest.nodes.values():
            if isinstance(node, Code):
                self._record(node)

    def mentioned_by(self, node: Code) -> tuple[list[str], set[Input]]:
        """The macros and the inputs that a node's own code and hooks name."""
        hooks = [*node.config.get("pre-hook", ()), *node.config.get("post-hook", ())]
        text = node.raw_code + "".join([hook["sql"] for hook in hooks])
        key = digest("calls", node.package_name, text)
        if (named := self._renders.get(key)) is None:
            self._renders.put(key, named := self._calls(text, node.package_name))
        return named, inputs_in(f"{text} {node.unrendered_config}")

    def _record(self, node: Code) -> None:
        macros, used = self.workspace.manifest.macros, node.depends_on.macros
        if isinstance(node, GenericTest):
            if len(used) == 1 and used[0] not in macros and not node.unrendered_config:
                return
            inputs = inputs_in(f"{node.test_metadata['kwargs']} {node.unrendered_config}")
        else:
            if custom := self._custom_materialization(node.materialized):
                used.append(custom)
            named, inputs = self.mentioned_by(node)
            used += [macro for macro in named if macro not in used]
        for macro in used:
            if macro in macros:
                inputs |= self._inputs_of(macro)
        if inputs:
            node.config[INPUTS_KEY] = self._digest(node.package_name, frozenset(inputs))

    def _find_materialization(self, name: str) -> str | None:
        found = self.workspace.macros.materialization(name)
        return found.node.unique_id if isinstance(found, UserMacro) else None

    def _inputs_of(self, unique_id: str) -> frozenset[Input]:
        if unique_id not in self._of_macro:
            texts = self.workspace.manifest.macros_reached([unique_id]).values()
            self._of_macro[unique_id] = frozenset(each for text in texts for each in inputs_in(text))
        return self._of_macro[unique_id]

    def _find_value(self, package: str, kind: str, name: str) -> tuple[str, set[Input]]:
        """An input's value, and the others that it reads."""
        holder = self.workspace.vars_for(package) if kind == "var" else self.workspace.environment
        value = str(holder.get(name))
        return value, inputs_in(value)

    def _digest(self, package: str, inputs: frozenset[Input]) -> str:
        if (package, inputs) not in self._digests:
            values: dict[Input, str] = {}
            every_var = self.workspace.vars_for(package) if ("var", ANY_VAR) in inputs else ()
            pending = [*inputs, *(("var", name) for name in every_var)]
            while pending:
                kind, name = pending.pop()
                if (kind, name) not in values and not name.startswith(SECRET_PREFIX):
                    values[kind, name], read_in_turn = self._value(package, kind, name)
                    pending += read_in_turn
            self._reads.environment.update(name for kind, name in values if kind == "env_var")
            self._digests[package, inputs] = digest(repr(sorted(values.items()))).hex()
        return self._digests[package, inputs]
