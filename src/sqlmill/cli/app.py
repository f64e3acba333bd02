"""From a command line to an exit status: 0 success, 1 a node failed, 2 the command could not run."""

from __future__ import annotations

import io
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import click

from sqlmill.cli import (
    analysis_commands,
    completion_commands,
    core_commands,
    coverage_commands,
    generate_commands,
    lsp_commands,
    mcp_commands,
    metrics_commands,
    production_commands,
    rename_commands,
    review_commands,
)
from sqlmill.cli.command import COMPLETION_VARIABLE, Call, Command, command_in, plain_words
from sqlmill.cli.flags import COMMON, spread_words
from sqlmill.cli.masking import Masked, command_line
from sqlmill.cli.process import OwnProcess
from sqlmill.cli.signals import interrupt_on_signals
from sqlmill.cli.suggestions import Suggesting
from sqlmill.cli.terminal import Terminal
from sqlmill.errors import SqlmillError, UsageError, suggest
from sqlmill.events import INTERRUPTED, Listener, Note
from sqlmill.files import read_text, writing
from sqlmill.project.options import Options
from sqlmill.secrets import SECRET_PREFIX
from sqlmill.version import DBT_VERSION, __version__

COMMANDS: dict[str, Command] = {
    **core_commands.COMMANDS,
    **analysis_commands.COMMANDS,
    **rename_commands.COMMANDS,
    **generate_commands.COMMANDS,
    **coverage_commands.COMMANDS,
    **review_commands.COMMANDS,
    **metrics_commands.COMMANDS,
    **production_commands.COMMANDS,
    **lsp_commands.COMMANDS,
    **mcp_commands.COMMANDS,
    **completion_commands.COMMANDS,
}
_PLACES = ("--project-dir", "--target-path")


def run(args: Sequence[str]) -> int:
    listener: Listener = Terminal()
    try:
        if request := os.environ.get(COMPLETION_VARIABLE):
            from sqlmill.cli.completion import answer

            print(answer(request, COMMANDS))
            return 0
        if os.path.isfile(".env"):
            from dotenv import load_dotenv

            load_dotenv(stream=io.StringIO(read_text(".env", ".env")))
        args = [*args[1:], "--help"] if args[:1] == ["help"] else args
        name, rest = _split_command(args)
        if name is None:
            return _without_command(args)
        try:
            values = _parse_flags(name, rest)
        except (click.ClickException, SqlmillError):
            _record_bad_flags(name, rest)
            raise
        with _output(values) as listener:
            return _call(name, values, Masked(Suggesting(listener)), args)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        listener(Note("error", error.format_message()))
    except SqlmillError as error:
        listener(Note("error", str(error)))
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 2


def _call(name: str, values: dict[str, Any], listener: Masked, args: Sequence[str]) -> int:
    given = {key: value for key, value in values.items() if key in Options.__struct_fields__ and value is not None}
    process = OwnProcess()
    options = Options(**given, invocation_command=command_line(args), process=process)
    interrupt_on_signals()
    try:
        with closing(process), _profiling(values["record_timing_info"]):
            outcome = COMMANDS[name].handler(Call(options, values, listener))
    except BrokenPipeError:
        raise
    except (KeyboardInterrupt, click.Abort):
        listener(_interruption())
        return 2
    except Exception as error:
        listener(Note("error", _message(error, options.debug), "MainEncounteredError"))
        return 2
    if outcome and outcome.interrupted:
        listener(_interruption(" `sqlmill retry` finishes the run." * _can_be_retried(name, options)))
        return 2
    return 0 if outcome is None or outcome.success else 1


def _interruption(advice: str = "") -> Note:
    return Note("error", f"Interrupted.{advice}", INTERRUPTED)


def _can_be_retried(name: str, options: Options) -> bool:
    from sqlmill.commands.journal import RUNS

    return name in (*RUNS, "retry") and not options.dry_run


def _message(error: Exception, is_debugging: bool) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, SqlmillError | OSError):
        return str(error)
    if is_debugging:
        raise error
    return f"sqlmill failed: {type(error).__name__}: {error}\nThis is a fault in sqlmill. --debug shows where."


@contextmanager
def _profiling(path: str | None) -> Iterator[None]:
    if not path:
        yield
        return
    from cProfile import Profile

    with Profile() as profile:
        try:
            yield
        finally:
            with writing(path):
                profile.dump_stats(path)


def _split_command(args: Sequence[str]) -> tuple[str | None, list[str]]:
    found, rest = command_in(args, COMMANDS)
    if found or not (words := plain_words(args)):
        return found, rest
    name = args[words[0]]
    if members := [known for known in COMMANDS if known.startswith(f"{name} ")]:
        if {"--help", "-h"} & set(args):
            return None, []
        raise UsageError(f"Use `sqlmill {'` or `sqlmill '.join(members)}`.")
    hint = suggest(" ".join(args[index] for index in words[:2]), COMMANDS) or suggest(name, COMMANDS)
    raise UsageError(f"There is no command '{name}'.{hint or ' See sqlmill --help.'}")


def _without_command(args: Sequence[str]) -> int:
    if {"--version", "-V", "-v"} & set(args):
        print(f"sqlmill {__version__}, following dbt {DBT_VERSION}")
        return 0
    print("Usage: sqlmill COMMAND [FLAGS]\n\nRuns dbt projects.\n\nCommands:")
    for name, command in COMMANDS.items():
        print(f"  {name:18}{command.help}")
    print("\n`sqlmill COMMAND --help` lists a command's flags.")
    return 0 if not args or {"--help", "-h"} & set(args) else 2


class _Parser(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        common = {name for flag in COMMON for name in flag.spellings}
        for heading, is_common in (("Flags", False), ("Flags of every command", True)):
            options = [option for option in self.params if (option.opts[0] in common) == is_common]
            if records := list(filter(None, (option.get_help_record(ctx) for option in options))):
                with formatter.section(heading):
                    formatter.write_dl(records)


def _parse_flags(name: str, args: list[str]) -> dict[str, Any]:
    command = COMMANDS[name]
    flags = [*command.flags, *COMMON]
    parameters: list[click.Parameter] = [flag.option() for flag in flags]
    if command.argument:
        argument, takes_many, _ = command.argument.partition("...")
        parameters.append(click.Argument([argument], required=False, nargs=-1 if takes_many else 1))
    context = _Parser(name, params=parameters, help=command.help).make_context(
        f"sqlmill {name}", spread_words(args, flags), help_option_names=["-h", "--help"], allow_extra_args=True
    )
    if extra := " ".join(context.args):
        if SECRET_PREFIX in extra:
            raise UsageError(f"`{name}` takes no such argument. Vars go after --vars, in quotes.")
        hint = f" Did you mean --select {shlex.join(context.args)}?" if "select" in context.params else ""
        if "inline" in context.params and extra.lower().split()[:1] in (["select"], ["with"]):
            hint = " A query goes after --inline, in quotes."
        raise UsageError(f"`{name}` takes no argument '{extra}'.{hint}")
    return context.params


def _record_bad_flags(name: str, args: list[str]) -> None:
    """Or `retry` would take an earlier run for the last."""
    from sqlmill.commands.journal import RUNS, record_bad_flags

    if name in RUNS:
        places = click.Command(name, params=[flag.option() for flag in COMMON if flag.spellings[0] in _PLACES])
        found = places.make_context(name, args, resilient_parsing=True, ignore_unknown_options=True).params
        record_bad_flags(name, Options(**found))


@contextmanager
def _output(values: dict[str, Any]) -> Iterator[Listener]:
    level = "error" if values["quiet"] else "debug" if values["debug"] else values["log_level"] or "info"
    as_json = values.get("output") == "json"
    if values["log_format"] == "json":
        from sqlmill.cli.json_log import JsonLog

        yield JsonLog(level, as_json)
        return
    terminal = Terminal(level, colours=values["use_colors"] is not False, as_json=as_json)
    try:
        yield terminal
    finally:
        terminal.close()
