"""Collecting diagnostics, so that parsing can go on after an error."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sqlmill.errors import SqlmillError, TemplateError
from sqlmill.workspace.diagnostics import Diagnostic, Severity

_DECLARED = re.compile(r"""(?:\bname['"]?:\s*['"]?|\{\s*%[-+]?\s*(?:macro|test|docs|snapshot)\s+)([\w-]+)""")


def names_in(declarations: object) -> list[str]:
    """The names that YAML or Jinja blocks seem to declare. A pattern finds them, since they could not be parsed."""
    return _DECLARED.findall(str(declarations))


class Diagnostics:
    def __init__(self) -> None:
        self.found: list[Diagnostic] = []
        self.node: str | None = None  # the unique_id of the node that is being parsed
        self.failed: set[str] = set()  # the names of what an error has left out of the project
        self.failed_macros: set[str] = set()

    def add(self, severity: Severity, name: str, error: SqlmillError) -> None:
        # Jinja has many ways to say that a macro is missing, and all of them name it.
        missing = error.missing or (self.failed_macro_in(error.message) if isinstance(error, TemplateError) else None)
        self.found.append(Diagnostic.of(severity, name, error, error.node or self.node, missing in self.failed))

    def failed_macro_in(self, text: str) -> str | None:
        return min(self.failed_macros.intersection(re.findall(r"\w+", text)), default=None)

    def warn(self, name: str, error: SqlmillError) -> None:
        self.add("warning", name, error)

    def error(self, error: SqlmillError, *left_out: str) -> None:
        self.add("error", "MainEncounteredError", error)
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
