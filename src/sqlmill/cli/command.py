"""How a command is declared, and what its handler gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlmill.cli.flags import Flag
from sqlmill.cli.masking import Masked
from sqlmill.project.options import Options

if TYPE_CHECKING:
    from sqlmill.commands.session import Outcome


class Call(NamedTuple):
    options: Options
    values: dict[str, Any]  # every flag and argument, by name
    listener: Masked

    def passing(self, names: str) -> dict[str, Any]:
        """The listener, and those of the named values that are set, as keyword arguments."""
        return {key: self.values[key] for key in names.split() if self.values[key] is not None} | {
            "listener": self.listener
        }


class Command(NamedTuple):
    help: str
    handler: Callable[[Call], Outcome | None]  # None is success
    flags: Sequence[Flag] = ()
    argument: str | None = None  # the name of its one optional argument
