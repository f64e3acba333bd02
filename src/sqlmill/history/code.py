"""A digest of each node's code. A result keeps it, so that a later edit shows."""

from __future__ import annotations

import hashlib

from msgspec.structs import replace

from sqlmill.graph.manifest import INPUTS_KEY
from sqlmill.graph.nodes import Built, Code, Model, Node, Seed, Source, UnitTest
from sqlmill.history.runs import Run
from sqlmill.parse.inputs import inputs_in
from sqlmill.project.config_keys import NO_DATA, differing_keys
from sqlmill.workspace.workspace import Workspace


class CodeDigests:
    """They cover what the project's files hold. Other `--vars` or another environment are no edit."""

    def __init__(self, workspace: Workspace) -> None:
        self._manifest, self._project = workspace.manifest, workspace.project
        self._of_node: dict[str, str] = {}
        self._of_macros: dict[tuple[str, ...], str] = {}

    def of(self, unique_id: str) -> str:
        if unique_id not in self._of_node:
            node = self._manifest.nodes[unique_id]
            is_test = node.resource_type in ("test", "unit_test")
            parents = map(self._manifest.nodes.__getitem__, node.parents)
            included = [each for each in parents if each.is_ephemeral or (is_test and isinstance(each, Built))]
            self._of_node[unique_id] = _digest(self._own(node), [self.of(each.unique_id) for each in included])
        return self._of_node[unique_id]

    def added_to(self, run: Run) -> Run:
        known = self._manifest.nodes
        results = {key: replace(each, code=self.of(key)) if key in known else each for key, each in run.results.items()}
        return replace(run, results=results)

    def _own(self, node: Node) -> list[object]:
        if isinstance(node, Source):
            return [node.identifier, node.freshness, node.loaded_at_field, node.loaded_at_query]
        if isinstance(node, UnitTest):
            return [node.checksum]
        if not isinstance(node, Built):
            return []
        written = node.unrendered_config
        own: list[object] = [(key, written[key]) for key in sorted(differing_keys({}, written, ignoring=NO_DATA))]
        if isinstance(node, Seed):
            own.append(node.checksum)
        if isinstance(node, Code):
            own += [node.raw_code, self._macros(node)]
            own += self._vars(f"{node.raw_code} {written}", node.package_name) if INPUTS_KEY in node.config else []
        if isinstance(node, Model):
            own.append(node.contract.get("checksum"))
        return own

    def _macros(self, node: Code) -> str:
        key = (node.package_name, *node.depends_on.macros)
        if key not in self._of_macros:
            text = " ".join(sorted(self._manifest.macros_reached(node.depends_on.macros).values()))
            self._of_macros[key] = _digest(text, self._vars(text, node.package_name))
        return self._of_macros[key]

    def _vars(self, text: str, package: str) -> list[object]:
        """What dbt_project.yml gives the vars that a text names."""
        values = self._project.vars_for(package)
        return [values.get(name) for kind, name in sorted(inputs_in(text)) if kind == "var"]


def _digest(*values: object) -> str:
    return hashlib.blake2b(repr(values).encode(errors="surrogatepass"), digest_size=6).hexdigest()
