"""A node's SQL, rendered so that its two versions differ only where the project does."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from sqlglot.errors import TokenError

from sqlmill.context.macro_scope import Overrides
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.errors import SqlmillError
from sqlmill.graph.manifest import INPUTS_KEY
from sqlmill.graph.nodes import Code
from sqlmill.review.clock import pinned_modules
from sqlmill.review.conditions import guarded_by
from sqlmill.review.sides import Sides
from sqlmill.run.compiler import Compiler
from sqlmill.sql.analysis.dialects import rules_for
from sqlmill.sql.analysis.parsing import fingerprint, significant_words
from sqlmill.workspace.workspace import Workspace

_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.S)
_JINJA_TAG = re.compile(r"\{[{%].*?[}%]\}", re.S)


class Rendered(NamedTuple):
    sql: str | None  # None: it is Python, or it could not be rendered
    later_runs: str | None = None  # an incremental model's SQL once its table exists
    asked_database: bool = False
    held_back: tuple[str, ...] = ()


class Renderer:
    def __init__(self, sides: Sides, workspace: Workspace) -> None:
        self._sides, self.workspace = sides, workspace
        self._compiler = Compiler(RunContext(workspace, sides.database), write_files=False)
        self._known: dict[str, Rendered] = {}

    def of(self, node: Code) -> Rendered:
        if node.unique_id not in self._known:
            self._known[node.unique_id] = self.afresh(node)
        return self._known[node.unique_id]

    def afresh(self, node: Code) -> Rendered:
        if node.language != "sql":
            return Rendered(None)
        with self._sides.database.guarding() as log:
            sql = self._render(node, is_incremental=False)
        with self._sides.database.guarding() as later:
            later_runs = self._render(node, is_incremental=True) if node.materialized == "incremental" else None
        asked = log.asked_database or later.asked_database
        return Rendered(sql, later_runs, asked, tuple(dict.fromkeys(log.held_back + later.held_back)))

    def branch(self, node: Code) -> Counter[str]:
        """The words that is_incremental() adds to the SQL or takes away, less those that only fit them in."""
        rendered = self.of(node)
        if rendered.sql is None or rendered.later_runs is None:
            return Counter()
        first, later = (self._words(sql) for sql in (rendered.sql, rendered.later_runs))
        return (later - first) + (first - later)

    def _words(self, sql: str) -> Counter[str]:
        try:
            words = significant_words(sql, rules_for(self.workspace.engine.dialect.name))
        except TokenError:
            words = sql.split()
        following = zip(words, [*words[1:], ""], strict=False)
        return Counter(word for word, after in following if after != "." and word not in (".", "where", "and", "as"))

    def _render(self, node: Code, is_incremental: bool) -> str | None:
        sides, modules = self._sides, pinned_modules(self.workspace.invocation.started_at)
        overrides = Overrides(
            names={"this": sides.name(node.unique_id).replace(), "modules": modules},
            macros={"is_incremental": is_incremental, "dbt.is_incremental": is_incremental},
            relation_of=lambda parent: sides.name(parent.unique_id).replace(),
        )
        scope = scope_for(self._compiler.context, node, overrides=overrides)
        try:
            return self._compiler.render(scope, node)
        except SqlmillError:  # as when it queries a parent that is not built; a real mistake shows in the build
            if sides.database.cancelled:
                raise
            return None
        finally:
            sides.database.finish_work(succeeded=False)

    def macros(self, node: Code) -> dict[str, str]:
        """The text of each macro that the node can reach, by unique_id."""
        return self.workspace.manifest.macros_reached(node.depends_on.macros)

    def template(self, node: Code) -> tuple[object, ...]:
        """All that goes into a render, for when its result cannot be trusted to show a change."""
        macros = {name: self.gist(text) for name, text in self.macros(node).items()}
        return self.gist(node.raw_code), macros, node.config.get(INPUTS_KEY)

    def sources(self, text: str, package: str) -> dict[str, str]:
        """The macros and vars that a text may use, by name, without rendering it."""
        workspace, pending = self.workspace, [text]
        found: dict[str, str] = {}
        variables = workspace.vars_for(package)
        for each in pending:
            used = workspace.macros_reached_by(" ".join(_JINJA_TAG.findall(each)), package)
            used |= {name: str(variables[name]) for name in variables if f"'{name}'" in each or f'"{name}"' in each}
            pending += [value for name, value in used.items() if name not in found]
            found |= used
        return found

    def meaning(self, text: str, package: str) -> object:
        """Equal for two texts that must render alike."""
        macros, sources = self.workspace.manifest.macros, self.sources(text, package)
        return self.gist(text), [
            (name, self.gist(each) if name in macros else each) for name, each in sorted(sources.items())
        ]

    def guarded(self, node: Code, pattern: str) -> set[str]:
        """The meaning of each part of the node's Jinja and config that depends on what the pattern matches."""
        texts = [f"{node.raw_code}\n{node.unrendered_config}", *self.macros(node).values()]
        if not any(re.search(pattern, text) for text in texts):
            return set()
        return {repr(self.meaning(part, node.package_name)) for part in guarded_by(pattern, texts)}

    def gist(self, template: str) -> tuple[str, list[str]]:
        """Jinja and SQL without their comments and layout. A tag counts even inside a SQL comment."""
        text = _JINJA_COMMENT.sub("", template)
        sql = _JINJA_TAG.sub(" jinja ", text)
        return fingerprint(sql, self.workspace.engine.dialect.name), _JINJA_TAG.findall(text)
