"""What parsing has to say about a project, and which of it stops a command."""

from __future__ import annotations

from typing import Literal, Self

from msgspec import Struct

from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.events import Reporter

# error: something could not be parsed or linked.
# node_error: the node fails when it is run, and is reported then.
# mistake: dbt ignores it, and so does not do what was written. An example is a misspelt config.
Severity = Literal["error", "node_error", "mistake", "warning", "info"]


class Diagnostic(Struct, frozen=True):
    """Lines and columns count from 1, and are None where they are not known."""

    severity: Severity
    name: str  # dbt's name for the event
    message: str
    path: str | None = None  # from the root project
    line: int | None = None
    column: int | None = None
    node: str | None = None  # a unique_id
    is_consequence: bool = False  # of an earlier error, as a ref to a model that failed to parse is

    @classmethod
    def of(
        cls, severity: Severity, name: str, error: SqlmillError, node: str | None = None, is_consequence: bool = False
    ) -> Self:
        return cls(severity, name, error.message, error.path, error.line, error.column, node, is_consequence)

    def __str__(self) -> str:
        return str(SqlmillError(self.message, self.path, self.line))


def stops_command(diagnostic: Diagnostic, reporter: Reporter) -> bool:
    """The whole policy. The reporter knows what --warn-error and its options ask for."""
    match diagnostic.severity:
        case "mistake":
            return not reporter.is_tolerated(diagnostic.name)
        case "warning":
            return reporter.is_error(diagnostic.name)
    return diagnostic.severity == "error"


def report(diagnostics: tuple[Diagnostic, ...], reporter: Reporter) -> None:
    """Send the warnings, and then raise one error that lists all that stops the command."""
    stopping: dict[object, Diagnostic] = {}
    for each in diagnostics:
        if each.is_consequence or each.severity == "node_error":
            continue
        if stops_command(each, reporter):
            # An error in a macro comes once for each caller, which its later lines name.
            stopping.setdefault((each.path, each.line, each.message.partition("\n")[0]), each)
        elif each.severity == "info":
            reporter.info(str(each))
        else:
            reporter.warn(each.name, str(each))
    if stopping:
        first, *others = stopping.values()
        raise ProjectError("\n".join([first.message, *map(str, others)]), first.path, first.line, first.column)
