"""A parsed project, with its target and its packages."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from sqlmill.engines.database import Database
from sqlmill.engines.engine import Engine, Key
from sqlmill.engines.relation import Policy, Relation
from sqlmill.errors import SqlmillError, suggest
from sqlmill.files import FileSource
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Built, Json, Node, Source, UpstreamModel
from sqlmill.graph.walking import reachable
from sqlmill.project.project import Project
from sqlmill.workspace.diagnostics import Diagnostic
from sqlmill.workspace.invocation import Settings
from sqlmill.workspace.macros import MacroLibrary

_VAR = re.compile(r"""\bvar\(\s*['"](\w+)""")


@dataclass(frozen=True, eq=False)
class Workspace(Settings):
    """Nothing in it changes once parsing has ended. For another view of the project, make a copy with `replace`."""

    engine: Engine
    packages: dict[str, Project]  # the root project too
    macros: MacroLibrary
    manifest: Manifest  # without the nodes that could not be parsed
    diagnostics: tuple[Diagnostic, ...] = ()

    def vars_for(self, package: str) -> Json:
        return self._vars[package]

    @cached_property
    def _vars(self) -> dict[str, Json]:
        return {
            name: {**own.vars_for(name), **self.project.vars_for(name), **self.options.vars}
            for name, own in self.packages.items()
        }

    def with_files(self, files: FileSource) -> Workspace:
        packages = {name: replace(project, files=files) for name, project in self.packages.items()}
        return replace(self, project=packages[self.project.name], packages=packages)

    def without_listeners(self, introspect: bool) -> Workspace:
        """A copy whose templates log to nobody. `introspect` says whether they may ask the database."""
        options, reporter = structs.replace(self.options, introspect=introspect), self.reporter.without_listeners()
        return replace(self, invocation=replace(self.invocation, options=options, reporter=reporter))

    def open_database(self, read_only: bool = False, check: Callable[[str], None] | None = None) -> Database:
        """It connects when it is first asked something."""
        return Database(
            self.engine,
            self.reporter,
            lambda relation: self.engine.key(relation) in self.builders,
            None,
            read_only,
            check,
        )

    @cached_property
    def builders(self) -> dict[Key, Built]:
        """The node that builds each of the project's relations."""
        nodes = [node for node in self.manifest.nodes.values() if isinstance(node, Built) and node.relation_name]
        return {self.engine.key(self.relation_of(node)): node for node in nodes}

    def cte_name(self, ephemeral: Built) -> str:
        """dbt gives one name to all that have no alias. Here only the first has it, so a query can read several."""
        is_first = not ephemeral.alias and ephemeral.unique_id == self._first_without_alias
        return self.engine.relation.add_ephemeral_prefix("" if is_first else ephemeral.identifier)

    @cached_property
    def _first_without_alias(self) -> str | None:
        ephemerals = (node for node in self.manifest.nodes.values() if isinstance(node, Built) and node.is_ephemeral)
        return next((node.unique_id for node in ephemerals if not node.alias), None)

    def built_parents(self, node: Node) -> list[Built]:
        """A source that the project itself builds counts as the node that builds it."""
        parents = (self.manifest.nodes[key] for key in node.parents)
        found = (
            self.builders.get(self.engine.key(self.relation_of(p))) if isinstance(p, Source) else p for p in parents
        )
        return [each for each in found if isinstance(each, Built)]

    @cached_property
    def read_by_history(self) -> set[str]:
        """The ancestors of the incremental models and snapshots."""
        nodes = self.manifest.nodes
        history = [n for n in nodes.values() if n.keeps_history]
        parents = [parent.unique_id for node in history for parent in self.built_parents(node)]
        return set(reachable(parents, lambda key: [parent.unique_id for parent in self.built_parents(nodes[key])]))

    def macros_reached_by(self, text: str, package: str) -> dict[str, str]:
        """The text of each macro that a template may call, directly or not, by unique_id."""
        return self.manifest.macros_reached(macro.node.unique_id for macro in self.macros.called_by(text, package))

    def vars_read_by(self, text: str, package: str) -> dict[str, str]:
        """The value of each var that a template may read, as text to search in."""
        variables = self.vars_for(package)
        return {name: str(variables[name]) for name in _VAR.findall(text) if name in variables}

    def hook_texts(self, node: Node) -> list[str]:
        """A node's hooks, with the macros, vars and `meta` that they may use, to search in."""
        hooks = [hook["sql"] for hook in node.hooks] if isinstance(node, Built) else []
        texts = [*hooks, *self.macros_reached_by(" ".join(hooks), node.package_name).values()] if hooks else []
        whole = " ".join(texts)
        meta = (node.config.get("meta") or {}) if "meta" in whole else {}
        texts += [str(value) for key, value in meta.items() if key != "renamed_columns"]
        return [*texts, *self.vars_read_by(whole, node.package_name).values()]

    def sources_at(self, relation: Relation) -> list[str]:
        """The unique_ids of the sources that are this relation."""
        return self._source_keys.get(self.engine.key(relation), [])

    @cached_property
    def _source_keys(self) -> dict[Key, list[str]]:
        found: dict[Key, list[str]] = {}
        for node in self.manifest.nodes.values():
            if isinstance(node, Source) and not (relation := self.relation_of(node)).external:
                found.setdefault(self.engine.key(relation), []).append(node.unique_id)
        return found

    @cached_property
    def quoting(self) -> Policy:
        return self.engine.relation.default_quoting.updated(self.engine.unaliased(self.project.settings.get("quoting")))

    def relation_of(self, node: Built | Source) -> Relation:
        kind = self.engine.relation
        if isinstance(node, Source):
            relation = kind(
                node.database, node.schema, node.identifier, None, kind.default_quoting.updated(node.quoting)
            )
            relation.external = self.engine.external_source(node)
        else:
            quoting = self.quoting.updated(node.config.get("quoting"))
            relation = kind(node.database, node.schema, node.alias, None, quoting)
        relation.node = node
        return relation

    def shown_path(self, node: Node) -> str:
        """A node's file, as seen from the root project."""
        if isinstance(node, UpstreamModel):
            return "dependencies.yml"
        return self.packages[node.package_name].shown(os.path.normpath(node.original_file_path))

    def locate(self, error: SqlmillError, node: Node) -> SqlmillError:
        """Give an error from a node's Jinja its place. One from a macro also names the node that called it."""
        path, first = self.shown_path(node), self.manifest.first_lines.get(node.unique_id, 1)
        if declared := self.manifest.declared_line(node):
            first = declared
            error.line = error.line if error.path else 1
        if error.path is None:
            error.path, error.line = path, error.line and first + error.line - 1
        elif error.path != path and error.called_at:
            error.message += f"\nCalled from {path}:{first + error.called_at - 1}."
        error.called_at = None
        if (name := error.message.removesuffix("' is undefined").removeprefix("'")).isidentifier():
            error.message += f".{self._hint_for_undefined(name, node)}"
        return error

    def _hint_for_undefined(self, name: str, node: Node) -> str:
        macros = self.macros.packages
        if owner := next((package for package in macros if name in macros[package]), None):
            return f" Did you mean '{owner}.{name}'?"
        if isinstance(node, Built) and re.search(rf"\b{name}\.\w+\(", node.raw_code):
            from sqlmill.packages.missing import lines_to_add

            return f" If it is a package, add it to packages.yml and run `sqlmill deps`:\n{lines_to_add(name)}"
        return suggest(
            name, [*macros[self.macros.root], *macros, *self.macros.builtins, "ref", "source", "config", "var", "this"]
        )
