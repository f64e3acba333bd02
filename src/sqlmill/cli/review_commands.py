"""The review command."""

from __future__ import annotations

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sqlmill import api
from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import PATH, local
from sqlmill.cli.wording import as_json
from sqlmill.errors import SqlmillError, UsageError, suggest
from sqlmill.events import Event, Note, Output
from sqlmill.files import write_atomically

if TYPE_CHECKING:
    from sqlmill.review.report import Report

EXAMPLE_ROWS = 5
_ENDINGS = {"text": "txt", "markdown": "md", "json": "json", "html": "html"}


def _review(call: Call) -> api.Outcome:
    values, form = call.values, call.values["output"]
    if path := values["output_path"]:
        if path.endswith(("/", os.sep)) or Path(path).expanduser().is_dir():
            example = os.path.join(path, f"review.{_ENDINGS[form]}")
            raise UsageError(
                f"--output-path takes a file, and {path} is a folder. Name a file in it, such as {example}."
            )
        # Whatever stops this review, the file must not hold an earlier one.
        _write(path, form, _unfinished("it was stopped."))
    conditions = _conditions(values["fail_on"])
    wants_examples = form == "text" if values["examples"] is None else values["examples"]
    shows_progress = sys.stderr.isatty() and not call.options.quiet

    def listener(event: Event) -> None:
        # Each node is rendered several times, so what its macros log would be repeated.
        if isinstance(event, Note) and event.name == "ReviewProgress":
            if shows_progress:
                print(f"{event.text}…\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif call.options.debug or (isinstance(event, Note) and not event.name.startswith("JinjaLog")):
            call.listener(event)

    try:
        with redirect_stdout(sys.stderr):  # the standard output is the report's alone
            report = api.review(
                call.options,
                base=values["base"],
                against=values["against"],
                queries=values["query"],
                examples=EXAMPLE_ROWS if wants_examples else 0,
                charts=form in ("html", "json"),
                listener=listener,
            )
    except SqlmillError as error:
        if values["output_path"] or form != "text":
            _deliver(call, _unfinished(str(error)))
        raise
    finally:
        if shows_progress:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
    _deliver(call, report)
    return api.Outcome(success=not (report.has_errors or any(map(report.meets, conditions))))


def _conditions(given: tuple[str, ...]) -> list[str]:
    from sqlmill.review.report import FAIL_ON

    conditions = " ".join(given).replace(",", " ").replace("|", " ").split()
    for word in conditions:
        if word not in FAIL_ON:
            raise UsageError(f"--fail-on takes {', '.join(FAIL_ON)}, not '{word}'.{suggest(word, FAIL_ON)}")
    return conditions


def _unfinished(reason: str) -> Report:
    from sqlmill.review.report import Report

    return Report(project="", target="", base="", base_commit="", error=reason)


def _deliver(call: Call, report: Report) -> None:
    form, path, is_terminal = call.values["output"], call.values["output_path"], sys.stdout.isatty()
    if path is None and form == "html" and is_terminal:
        import tempfile

        path = os.path.join(tempfile.mkdtemp(prefix="sqlmill-"), "review.html")
    if path is None:
        colours = is_terminal and call.values["use_colors"] is not False and not os.environ.get("NO_COLOR")
        call.listener(Output(_formatted(report, form, colours, os.get_terminal_size().columns if is_terminal else 0)))
        return
    _write(path, form, report)
    call.listener(Note("info", f"The review is in {path}"))


def _write(path: str, form: str, report: Report) -> None:
    write_atomically(Path(path).expanduser(), f"{_formatted(report, form, False, 0)}\n".encode())


def _formatted(report: Report, form: str, colours: bool, width: int) -> str:
    if form == "json":
        return as_json(report)
    if form == "markdown":
        from sqlmill.review.markdown import as_markdown

        return as_markdown(report)
    if form == "html":
        from sqlmill.review.html import as_html

        return as_html(report)
    from sqlmill.review.terminal import as_text

    return as_text(report, colours, width or 160)


COMMANDS: dict[str, Command] = {
    "review": Command(
        "Show what the changes since a git ref do to the data.",
        _review,
        (
            local("--base", "The git ref to compare with. By default, the merge base with the main branch."),
            local("--against", "A target whose existing relations are the base, instead of building it."),
            local("--query", "SQL to run on both sides. It may use ref().", list),
            local("--output", "The report's form.", click.Choice(list(_ENDINGS)), "text"),
            local("--output-path", "A file for the report, instead of the standard output.", PATH),
            local("--examples/--no-examples", "Show rows and top values. By default, only as text.", bool),
            local("--fail-on", "Exit with 1 on any of: change, breaking, tests.", list),
        ),
    )
}
