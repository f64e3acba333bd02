"""What parsing has to say about a project, and what a command does about it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from sqlmill.errors import ProjectError, SqlmillError, closest, counted, is_typo
from sqlmill.events import Note, Reporter
from sqlmill.files import yaml_position
from sqlmill.graph.manifest import REFERABLE, Declaration, Manifest
from sqlmill.graph.nodes import Built

# error: dbt refuses the project too. No command runs.
# slip: dbt goes on, but does not do what was written, as with a misspelt key. It is a warning, and an error in `check`.
Severity = Literal["error", "slip", "warning", "info"]
MOST_WARNINGS_SHOWN = 5


class Fix(Struct, frozen=True):
    """An edit of `word`, which stands at a diagnostic's place or later on its line."""

    action: Literal["rename", "remove", "move under config"]
    word: str
    new_word: str = ""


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
    is_implied: bool = False  # by another slip, as each test under a model's old name is
    is_in_package: bool = False
    stops: tuple[str, ...] = ()  # the nodes that must not be run, by unique_id
    lost_tests: int = 0  # how many it leaves out of the project
    fix: Fix | None = None  # if it has one clear reading
    # A project may have thousands of slips and show five, so these two are looked up only by `explained`.
    declaration: Declaration | None = None
    absent: tuple[str, str] | None = None  # the kind and name of a node that does not exist

    @classmethod
    def of(cls, severity: Severity, name: str, error: SqlmillError) -> Self:
        return cls(severity, name, error.message, error.path, error.line, error.column, error.node)

    def explained(self, manifest: Manifest | None) -> Diagnostic:
        """With its line, and the name that was probably meant."""
        found = replace(self, declaration=None, absent=None)
        if self.declaration:
            line, column = yaml_position(self.declaration.text, self.declaration.keys)
            found = replace(found, line=line, column=column)
        if self.absent and manifest:
            kind, name = self.absent
            if meant := meant_node(manifest, kind, name):
                found = replace(found, fix=Fix("rename", name, meant.name))
            names = manifest.names("ref" if kind in REFERABLE else kind)
            if like := meant.name if meant else closest(name, (other for other in names if other != name)):
                found = replace(found, message=f"{self.message} Did you mean '{like}'?")
        return found

    def __str__(self) -> str:
        return str(SqlmillError(self.message, self.path, self.line))


def meant_node(manifest: Manifest, resource_type: str, name: str) -> Built | None:
    """The one node that an entry in a properties file misspells, provided that it has no entry of its own."""
    name = name.removesuffix(".sql").removesuffix(".csv")
    like = [
        node
        for other in (manifest.names("ref") if resource_type in REFERABLE else ())
        if is_typo(name, other)
        for node in manifest.by_name["ref", other]
        if isinstance(node, Built) and node.resource_type == resource_type and not node.patch_path
    ]
    return like[0] if len(like) == 1 else None


def distinct(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Without consequences and repeats. An error in a macro comes once for each caller, which its later lines name."""
    found: dict[object, Diagnostic] = {}
    for each in diagnostics:
        if not each.is_consequence:
            place = each.declaration.keys if each.declaration else each.line
            found.setdefault((each.path, place, each.message.partition("\n")[0]), each)
    return list(found.values())


def as_error(diagnostics: Sequence[Diagnostic], manifest: Manifest | None, advice: str = "") -> ProjectError:
    """One error that lists them all."""
    first, *others = (each.explained(manifest) for each in diagnostics)
    lines = [first.message, *map(str, others), advice]
    return ProjectError("\n".join(filter(None, lines)), first.path, first.line, first.column)


def report(diagnostics: Sequence[Diagnostic], reporter: Reporter, manifest: Manifest | None = None) -> None:
    """Send the warnings, and then raise all that stops the command. The reporter knows what --warn-error asks for."""
    stopping, warnings = [], []
    for each in distinct(diagnostics):
        if each.severity == "info":
            reporter.info(str(each))
        elif each.severity == "error" or reporter.is_error(each.name):
            stopping.append(each)
        elif not reporter.is_silenced(each.name):
            warnings.append(each)
    for name, text in _grouped(warnings, manifest):
        reporter.emit(Note("warn", text, name))
    if stopping:
        raise as_error([each for each in stopping if not each.is_implied] or stopping, manifest)


def _grouped(warnings: list[Diagnostic], manifest: Manifest | None) -> list[tuple[str, str]]:
    """A few lines, each with its event's name. If there are many, the gravest of each kind stands for the rest."""
    listed = [each for each in warnings if not each.is_implied]
    shown, kinds = listed, Counter[str]()
    if len(listed) > MOST_WARNINGS_SHOWN:
        gravest: dict[str, Diagnostic] = {}
        for each in sorted(listed, key=lambda each: (not each.stops, each.is_in_package, not each.lost_tests)):
            gravest.setdefault(each.name, each)
        shown, kinds = list(gravest.values())[:MOST_WARNINGS_SHOWN], Counter(each.name for each in listed)
    lines = []
    for each in shown:
        others = f" ({kinds[each.name] - 1:,} more like this)" if kinds[each.name] > 1 else ""
        lines.append((each.name, f"{each.explained(manifest)}{others}"))
    if len(shown) < len(listed) or any(each.severity == "slip" for each in listed):
        stopped = {unique_id for each in listed for unique_id in each.stops}
        tests = {unique_id for unique_id in stopped if unique_id.startswith(("test.", "unit_test."))}
        lost = len(tests) + sum(each.lost_tests for each in warnings)
        text = f"{counted(len(listed), 'warning')} in all. {counted(lost, 'test')} could not run"
        text += f", and {counted(len(stopped - tests), 'node')} cannot be built." if stopped - tests else "."
        text += " `sqlmill check` lists your project's own." * any(not each.is_in_package for each in listed)
        lines.append(("DeprecationsSummary", text))
    return lines
