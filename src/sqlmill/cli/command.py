"""How a command is declared, and what its handler gets."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from sqlmill import api
from sqlmill.cli.flags import COMMON, Flag
from sqlmill.cli.masking import Masked
from sqlmill.project.options import Options

COMPLETION_VARIABLE = "_SQLMILL_COMPLETE"  # a shell sets it to ask for completions
_OTHER_NAMES = {"list": "ls", "source snapshot-freshness": "source freshness"}


class Call(NamedTuple):
    options: Options
    values: dict[str, Any]  # every flag and argument, by name
    listener: Masked

    def passing(self, names: str) -> dict[str, Any]:
        """The listener, and those of the named values that are set, as keyword arguments."""
        given = {key: self.values[key] for key in names.split() if self.values[key] is not None}
        return given | {"listener": self.listener}


class Command(NamedTuple):
    help: str
    handler: Callable[[Call], api.Outcome | None]  # None is success
    flags: Sequence[Flag] = ()
    argument: str | None = None  # the name of its one optional argument, with ... after it if it takes many words
    takes_node: bool = False  # so the shell completes that argument with nodes' names


def plain_words(args: Sequence[str]) -> list[int]:
    """Where the words are that may name a command. Flags may stand before it as well as after it."""
    takes_value = {name for flag in COMMON if flag.kind is not bool for name in flag.spellings}
    return [i for i, arg in enumerate(args) if not arg.startswith("-") and (i == 0 or args[i - 1] not in takes_value)]


def command_in(args: Sequence[str], known: Container[str]) -> tuple[str | None, list[str]]:
    """The command's name, and the other arguments."""
    words = plain_words(args)
    for used in (words[:2], words[:1]):
        name = " ".join(args[index] for index in used)
        if (name := _OTHER_NAMES.get(name, name)) in known:
            return name, [arg for index, arg in enumerate(args) if index not in used]
    return None, []


def api_command(name: str, help: str, *flags: Flag, passed: str = "") -> Command:
    """A function of the API. Of the flags that are no part of Options, it takes those that `passed` names."""
    return Command(help, lambda call: getattr(api, name)(call.options, **call.passing(passed)), flags)
