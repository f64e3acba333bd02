"""Collecting diagnostics, so that parsing can go on after an error."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sqlmill.errors import SqlmillError, TemplateError
from sqlmill.files import Repeat
from sqlmill.graph.nodes import Json
from sqlmill.workspace.diagnostics import Diagnostic, Fix, Severity

_DECLARED = re.compile(r"""(?:\bname['"]?:\s*['"]?|\{\s*%[-+]?\s*(?:macro|test|docs|snapshot)\s+)([\w-]+)""")


def names_in(declarations: object) -> list[str]:
    """The names that YAML or Jinja blocks seem to declare. A pattern finds them, since they could not be parsed."""
    return _DECLARED.findall(str(declarations))


def repeat_slip(repeat: Repeat, path: str, is_in_package: bool) -> Diagnostic:
    key = str(repeat.keys[-1])
    advice = "with the same value. Remove one." if repeat.is_same else "and YAML keeps only the last. Join them."
    return Diagnostic(
        *("slip", "DuplicateYAMLKeysDeprecation", f"'{key}' is given twice here, {advice}", path),
        line=repeat.line,
        column=repeat.column,
        is_in_package=is_in_package,
        fix=Fix("remove", key) if repeat.is_same else None,
    )


class Ignored(NamedTuple):
    """Configs that were meant for some nodes, and that a slip leaves without effect."""

    slip: Diagnostic
    settings: Json
    package: str  # whose file holds them
    kind: Literal["folder", "entry", "node"]
    place: Sequence[str]  # a section, and then the start of an fqn, the name of a YAML entry, or a unique_id
    later: Sequence[Json] = ()  # a node's own layers of config that go over them
    always_stops: bool = False


class Diagnostics:
    def __init__(self) -> None:
        self.found: list[Diagnostic] = []
        self.ignored: list[Ignored] = []
        self.node: str | None = None  # the unique_id of the node that is being parsed
        self.failed: set[str] = set()  # the names of what an error has left out of the project
        self.failed_macros: set[str] = set()

    def add(self, diagnostic: Diagnostic, missing: str | None = None) -> Diagnostic:
        """`missing` is the name that was not found, if that is what it says."""
        self.found.append(replace(diagnostic, node=diagnostic.node or self.node, is_consequence=missing in self.failed))
        return self.found[-1]

    def _add_error(self, severity: Severity, name: str, error: SqlmillError) -> None:
        # Jinja has many ways to say that a macro is missing, and all of them name it.
        missing = error.missing or (self.failed_macro_in(error.message) if isinstance(error, TemplateError) else None)
        self.add(Diagnostic.of(severity, name, error), missing)

    def slip(self, name: str, error: SqlmillError, is_in_package: bool, fix: Fix | None = None) -> Diagnostic:
        slip = replace(Diagnostic.of("slip", name, error), is_in_package=is_in_package, fix=fix)
        return self.add(slip, error.missing)

    def failed_macro_in(self, text: str) -> str | None:
        return min(self.failed_macros.intersection(re.findall(r"\w+", text)), default=None)

    def warn(self, name: str, error: SqlmillError) -> None:
        self._add_error("warning", name, error)

    def error(self, error: SqlmillError, *left_out: str) -> None:
        self._add_error("error", "MainEncounteredError", error)
        self.failed.update(left_out)

    @contextmanager
    def catching(self, declarations: object = "", path: str | None = None) -> Iterator[None]:
        """Record an error that ends the block. What `declarations` name is then taken to be left out."""
        try:
            yield
        except SqlmillError as error:
            self.error(error.at(path), *names_in(declarations))
        finally:
            self.node = None

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.found if each.severity == "error"]
