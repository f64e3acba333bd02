"""What every render and every node of one command share."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from sqlmill.context.partial_builds import PartialBuilds
from sqlmill.engines.database import Database
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Policy, Relation
from sqlmill.errors import SqlmillError, suggest
from sqlmill.events import Reporter
from sqlmill.graph.manifest import SECTIONS, Manifest
from sqlmill.graph.nodes import Built, Json, Node, Source
from sqlmill.graph.results import now
from sqlmill.project.options import Options
from sqlmill.project.project import Project
from sqlmill.secrets import without_secrets
from sqlmill.workspace.macros import BUILTINS, MacroLibrary


def as_dict(value: Any) -> Any:
    """A fresh copy in plain dicts and lists, which a macro may change."""
    return msgspec.to_builtins(value, enc_hook=str, str_keys=False)


class Reads(msgspec.Struct):
    """What Jinja has read from outside the project's files, which decides how long its results can be kept."""

    environment: set[str] = set()
    flags: set[str] = set()
    is_repeatable: bool = True

    def include(self, other: Reads) -> None:
        self.environment |= other.environment
        self.flags |= other.flags


class Invocation:
    """Loading fills it in, in the order of these attributes."""

    project: Project
    engine: Engine
    database: Database  # it connects when it is first asked something
    packages: dict[str, Project]  # the root project too
    macros: MacroLibrary
    manifest: Manifest

    def __init__(self, command: str, options: Options, reporter: Reporter) -> None:
        self.command, self.options, self.reporter = command, options, reporter
        digits = os.urandom(16).hex()
        self.id = f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"
        self.started_at = now()
        self.environment: Mapping[str, str] = dict(os.environ)
        self.selected: set[str] = set()
        self.deferred: dict[str, Relation] = {}  # by unique_id: where the --state manifest says a node is
        self.graph: Json = {}  # one mutable object for the whole invocation: packages keep data in it
        self.reads = Reads()
        self.partial_builds = PartialBuilds(self)
        self._vars: dict[str, Json] = {}

    def flag(self, name: str, default: Any) -> Any:
        """An option, or else its entry under `flags:` in dbt_project.yml."""
        given = getattr(self.options, name, None)
        if given is None and hasattr(self, "project"):
            given = self.project.flags.get(name)
        return default if given is None else given

    def complain(self, name: str, error: SqlmillError, may_stop: bool) -> None:
        """Stop for a slip that dbt ignores, unless the user has asked that its kind be a warning, or silent."""
        policy = self.flag("warn_error_options", {})
        if may_stop and not any(name in (policy.get(key) or ()) for key in ("warn", "exclude", "silence")):
            raise error
        self.reporter.warn(name, str(error))

    @property
    def target_dir(self) -> Path:
        return self.project.root / (self.options.target_path or self.project.settings.get("target-path") or "target")

    @cached_property
    def target_fields(self) -> Json:
        engine, target = self.engine, self.engine.target
        return {
            **engine.public_settings(),
            "database": engine.database,
            "schema": engine.schema,
            "type": engine.name,
            "threads": target.threads,
            "name": target.name,
            "target_name": target.name,
            "profile_name": target.profile_name,
        }

    @cached_property
    def arguments(self) -> Json:
        """`invocation_args_dict`, and `args` in run_results.json."""
        given = {key: value for key, value in as_dict(self.options).items() if value is not None}
        given["vars"] = without_secrets(given["vars"])
        given["invocation_command"] = self.reporter.mask(given["invocation_command"])
        place = {"project_dir": str(self.project.root)} if hasattr(self, "project") else {}
        return given | place | {"which": self.command.split()[-1]}

    def vars_for(self, package: str) -> Json:
        if package not in self._vars:
            own, root = self.packages[package], self.project
            self._vars[package] = {**own.vars_for(package), **root.vars_for(package), **self.options.vars}
        return self._vars[package]

    def use_engine(self, engine: Engine) -> None:
        self.engine = engine
        self.database = Database(engine, self.reporter, lambda relation: self.database.key(relation) in self._own_keys)

    @cached_property
    def _own_keys(self) -> set[tuple[str, str, str]]:
        nodes = [node for node in self.manifest.nodes.values() if isinstance(node, Built) and node.relation_name]
        return {self.database.key(self.relation_of(node)) for node in nodes}

    def sources_at(self, relation: Relation) -> list[str]:
        """The unique_ids of the sources that are this relation."""
        return self._source_keys.get(self.database.key(relation), [])

    @cached_property
    def _source_keys(self) -> dict[tuple[str, str, str], list[str]]:
        found: dict[tuple[str, str, str], list[str]] = {}
        for node in self.manifest.nodes.values():
            if isinstance(node, Source) and not (relation := self.relation_of(node)).external:
                found.setdefault(self.database.key(relation), []).append(node.unique_id)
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
            return relation
        return kind(node.database, node.schema, node.alias, None, self.quoting.updated(node.config.get("quoting")))

    def published_relation_of(self, node: Built) -> Relation:
        """Where a node's readers find it, even while it is built under another name."""
        return Invocation.relation_of(self, node)

    def fill_graph(self) -> None:
        """Add the manifest to `graph`. Few projects read it, so this waits until one does."""
        if "nodes" in self.graph:
            return
        sections: Json = {section: {} for section in (*SECTIONS.values(), "nodes")}
        for unique_id, node in self.manifest.listed().items():
            sections[SECTIONS.get(node.resource_type, "nodes")][unique_id] = as_dict(node)
        for section, content in {"groups": as_dict(self.manifest.groups), **sections}.items():
            self.graph.setdefault(section, content)

    def shown_path(self, node: Node) -> str:
        """A node's file, as seen from the root project."""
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
            from sqlmill.packages import lines_to_add

            return f" If it is a package, add it to packages.yml and run `sqlmill deps`:\n{lines_to_add(name)}"
        return suggest(name, [*macros[self.macros.root], *macros, *BUILTINS, "ref", "source", "config", "var", "this"])
