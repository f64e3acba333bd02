"""dbt's flags, and the DBT_* variables that stand for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import click

from sqlmill.errors import SqlmillError
from sqlmill.events import LEVELS
from sqlmill.files import load_yaml

Kind = Callable[..., object]  # click's types are callable too


class Flag(NamedTuple):
    names: str  # click's declarations, with spaces between them
    help: str | None = None  # None: accepted for dbt's sake and hidden, as it cannot affect a result
    kind: Kind = str  # a click type; `bool` for a switch; `list` for one or more words
    default: object = None
    from_environment: bool = True
    takes_minus: bool = False  # one of its words may start with a minus, as -revenue does

    @property
    def spellings(self) -> list[str]:
        return [name for name in self.names.replace("/", " ").split() if name.startswith("-")]

    def option(self) -> click.Option:
        variable = next(name for name in self.spellings if name.startswith("--"))[2:].upper().replace("-", "_")
        return click.Option(
            self.names.split(),
            help=self.help,
            hidden=self.help is None,
            type=str if self.kind is list else self.kind,
            is_flag=True if self.kind is bool else None,
            multiple=self.kind is list,
            default=self.default,
            envvar=[f"DBT_ENGINE_{variable}", f"DBT_{variable}"] if self.from_environment else None,
        )


def local(names: str, help: str | None, kind: Kind = str, default: object = None) -> Flag:
    """A flag that no DBT_* variable stands for."""
    return Flag(names, help, kind, default, from_environment=False)


# click shows a converter's name in --help.
def yaml(text: str) -> dict[str, object]:
    try:
        value = load_yaml(text, "the value") or {}
    except SqlmillError as error:
        raise ValueError(error.message) from None
    if not isinstance(value, dict) or any(":" in str(key) and item is None for key, item in value.items()):
        raise ValueError("It takes a YAML mapping with a space after each colon, such as '{key: value}'.")
    return {str(key): item for key, item in value.items()}


def timestamp(text: str) -> datetime:
    return datetime.fromisoformat(text)


PATH = click.Path(readable=False)  # it checks nothing, and has the shell complete a path
SELECTION = (
    local("--select -s --models --model -m", "The nodes to include.", list),
    local("--exclude", "The nodes to leave out.", list),
    local("--selector", "A selector from selectors.yml."),
)
RESOURCE_TYPES = (
    Flag("--resource-types --resource-type", "Only these kinds of node.", list),
    Flag("--exclude-resource-types --exclude-resource-type", "Not these kinds of node.", list),
)
FULL_REFRESH = Flag("--full-refresh -f", "Rebuild incremental models and seeds from nothing.", bool)
EMPTY = Flag("--empty/--no-empty", "Read no rows from parents, to check the SQL cheaply.", bool)
STORE_FAILURES = Flag("--store-failures", "Keep the rows that fail tests in tables.", bool)
EVENT_TIME = (
    Flag("--event-time-start", "The first moment of a microbatch run, in UTC.", timestamp),
    Flag("--event-time-end", "The moment before which a microbatch run ends.", timestamp),
    Flag("--sample", "Read only a span of event_time, such as '3 days'."),
)
TEXT_OR_JSON = local("--output", "The form of the output.", click.Choice(["text", "json"]), "text")
TEXT_CSV_OR_JSON = TEXT_OR_JSON._replace(kind=click.Choice(["text", "csv", "json"]))
INTROSPECT = Flag("--introspect/--no-introspect", "Let Jinja query the database.", bool)

_WITHOUT_EFFECT = (
    *("cache-selected-only", "hints-enabled", "log-cache-events", "macro-debugging", "partial-parse-file-diff"),
    *("populate-cache", "send-anonymous-usage-stats", "single-threaded", "show-all-deprecations", "static-parser"),
    *("use-colors-file", "use-experimental-parser", "use-v2-parser", "use-fast-test-edges"),
)
COMMON = (
    Flag("--project-dir", "The folder that holds dbt_project.yml.", PATH),
    Flag("--profiles-dir", "The folder that holds profiles.yml.", PATH),
    Flag("--profile", "The profile to use instead of the project's."),
    Flag("--target -t", "The profile's target to use."),
    local("--vars", "Variables, as YAML: '{key: value}'.", yaml),
    local("--threads", "How many nodes run at once.", click.IntRange(1)),
    Flag("--target-path", "Where artifacts go.", PATH),
    Flag("--state", "The folder of an earlier run's artifacts.", PATH),
    Flag("--defer/--no-defer", "Read unbuilt parents from where --state says they are.", bool),
    Flag("--defer-state", "The artifacts to defer to, if not those of --state.", PATH),
    Flag("--favor-state/--no-favor-state", "Defer even parents that are built here.", bool),
    Flag(
        "--indirect-selection",
        "Which tests come with a node.",
        click.Choice(["eager", "cautious", "buildable", "empty"]),
    ),
    Flag("--fail-fast/--no-fail-fast -x", "Stop at the first failure.", bool),
    Flag("--warn-error/--no-warn-error", "Treat warnings as errors.", bool),
    Flag("--warn-error-options", "Which warnings are errors, as YAML.", yaml),
    Flag("--partial-parse/--no-partial-parse", "Use the parse cache.", bool),
    Flag("--version-check/--no-version-check", "Refuse projects that require another dbt version.", bool),
    Flag("--write-json/--no-write-json", "Write artifacts.", bool),
    Flag("--print/--no-print", "Show the output of print() in Jinja.", bool),
    Flag("--debug/--no-debug -d", "Show every statement.", bool),
    Flag("--quiet/--no-quiet -q", "Show only errors and what was asked for.", bool),
    Flag("--use-colors/--no-use-colors", "Use colour on a terminal.", bool),
    Flag("--log-format", "json gives dbt's event lines.", click.Choice(["default", "text", "debug", "json"], False)),
    Flag("--log-level", "The least important level to show.", click.Choice(LEVELS, False)),
    Flag("--log-level-file", "The same, for the log file.", click.Choice(LEVELS, False)),
    Flag("--log-path", "The log file's folder.", PATH),
    local("--record-timing-info -r", "Write Python's profile of the main thread to this file.", PATH),
    Flag("--log-file-max-bytes", None, int),
    *(local(f"--{name}/--no-{name}", None, bool) for name in _WITHOUT_EFFECT),
    *(Flag(f"--{name}") for name in ("log-format-file", "printer-width", "partial-parse-file-path", "sqlparse")),
    Flag("--maximum-seed-size-mib"),
)


def spread_words(args: Sequence[str], flags: Sequence[Flag]) -> list[str]:
    """`--select a b` as click needs it: `--select a --select b`."""
    greedy = {name for flag in flags if flag.kind is list for name in flag.spellings}
    signed = {name for flag in flags if flag.takes_minus for name in flag.spellings}
    spread: list[str] = []
    current = None
    for arg in args:
        if arg.startswith("-") and not (current in signed and len(arg) > 2 and arg[1] != "-"):
            name = arg.partition("=")[0]
            current = name if name in greedy else None
        elif current and spread[-1] != current:
            spread.append(current)
        spread.append(arg)
    return spread
