"""Shell completion. click speaks to the shells, and the words come from the commands' own declarations."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import click
from click.shell_completion import CompletionItem, ShellComplete, get_completion_class

from sqlmill.cli.command import COMPLETION_VARIABLE, Command, command_in, plain_words
from sqlmill.cli.flags import COMMON, Flag
from sqlmill.errors import SqlmillError, UsageError
from sqlmill.files import FileSource

_NODE_FLAGS = ("--select", "--exclude")
_PLAIN_NAME = re.compile(r"[\w.-]+")  # bash would put any other on the command line without quotes
_BEFORE_NAME = re.compile(r"(?:.*,)?(?:@|\d*\+)?")  # earlier parts of an intersection, and a graph operator


def script(shell: str) -> str:
    return _for_shell(shell).source()


def answer(request: str, commands: Mapping[str, Command]) -> str:
    """What that script reads, when it asks with a request such as bash_complete."""
    shell = _for_shell(request.removesuffix("_complete"))
    return "\n".join(map(shell.format_completion, _completions(commands, *shell.get_completion_args())))


def _for_shell(name: str) -> ShellComplete:
    if (kind := get_completion_class(name)) is None:
        raise UsageError("Name a shell: bash, zsh or fish.")
    return kind(click.Command("sqlmill"), {}, "sqlmill", COMPLETION_VARIABLE)


def _completions(commands: Mapping[str, Command], args: list[str], word: str) -> list[CompletionItem[str]]:
    if word.startswith("--") and "=" in word:  # zsh and fish keep --flag=value whole, and bash makes three words of it
        name, _, value = word.partition("=")
        found = _completions(commands, [*args, name], value)
        return [CompletionItem(f"{name}={each.value}") for each in found if each.type == "plain"]
    args, word = [arg for arg in args if arg != "="], "" if word == "=" else word
    command_name, rest = command_in(args, commands)
    command = commands.get(command_name or "")
    flags = [*(command.flags if command else ()), *COMMON]
    if word.startswith("-"):
        named = {name: flag.help for flag in flags if flag.help for name in flag.spellings} | {
            "--help": "List the flags."
        }
        return [CompletionItem(name, help=help) for name, help in named.items() if name.startswith(word)]
    if flag := _awaiting_value(flags, rest if command else args):
        if flag.spellings[0] in _NODE_FLAGS:
            return [] if args[-1] == ":" else _nodes(args, word)  # bash splits tag:name at the colon
        return flag.option().shell_complete(click.Context(click.Command(command_name)), word)
    if command:
        return _nodes(args, word) if command.takes_node else []
    return _next_words(commands, [args[index] for index in plain_words(args)], word)


def _awaiting_value(flags: Sequence[Flag], args: list[str]) -> Flag | None:
    """The last flag, if the next word would be a value of it."""
    for values, arg in enumerate(reversed(args)):
        if arg.startswith("-"):
            flag = next((flag for flag in flags if arg in flag.spellings), None)
            return flag if flag and (flag.kind is list or (flag.kind is not bool and not values)) else None
    return None


def _next_words(commands: Mapping[str, Command], typed: list[str], word: str) -> list[CompletionItem[str]]:
    found: dict[str, str | None] = {}
    for name, command in commands.items():
        words = name.split()
        if words[: len(typed)] == typed and words[len(typed)].startswith(word):
            found[words[len(typed)]] = command.help if len(words) == len(typed) + 1 else None
    return [CompletionItem(name, help=help) for name, help in found.items()]


def _nodes(args: list[str], word: str) -> list[CompletionItem[str]]:
    """From the names of files, so that nothing is rendered or opened, and a model that was just added is there."""
    from sqlmill.parse.discovery import Files
    from sqlmill.project.project import Project, find_project_dir

    place = click.Command(None, params=[flag.option() for flag in COMMON if flag.names == "--project-dir"])
    given = place.make_context(None, list(args), resilient_parsing=True, ignore_unknown_options=True).params
    try:
        files = Files(Project.read(find_project_dir(given["project_dir"]), FileSource()), allows_jinja_extensions=True)
        names = {file.name for kind, file in files.of_nodes if kind != "operation"}
    except SqlmillError:
        return []
    before = found[0] if (found := _BEFORE_NAME.match(word)) else ""
    return [
        CompletionItem(before + name)
        for name in sorted(names)
        if (before + name).startswith(word) and _PLAIN_NAME.fullmatch(name)
    ]
