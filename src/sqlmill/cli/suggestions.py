"""A command that a message suggests must act on the same project and target as the one that printed it."""

from __future__ import annotations

import re
import shlex

from msgspec.structs import replace

from sqlmill import events
from sqlmill.graph.results import Result
from sqlmill.project.options import Options
from sqlmill.secrets import Secrets

_SUGGESTION = re.compile(r"`sqlmill ([a-z][^`\n]*?)((?: -[^`\n]*)?)`")  # the command, and then its flags
_NEED_NO_PROJECT = ("init", "completion")
_READ_STATE = ("build", "run", "test", "seed", "snapshot", "show")


class Suggesting:
    """Stands before a listener that prints, and adds flags to each `sqlmill ...` in backticks."""

    def __init__(self, listener: events.Listener) -> None:
        self._listener, self._options, self._secrets = listener, Options(), Secrets()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.CommandStarted):  # a retry sends a second, with the options of the run it finishes
            self._options, self._secrets = event.options, event.secrets
        elif isinstance(event, events.Note) and "`sqlmill " in event.text and not event.name.startswith("JinjaLog"):
            event = replace(event, text=_SUGGESTION.sub(self._with_flags, event.text))
        elif isinstance(event, events.RunFinished):
            event = replace(event, results=list(map(self._result, event.results)))
        self._listener(event)

    def _result(self, result: Result) -> Result:
        if "`sqlmill " not in (message := result.message or ""):
            return result
        return replace(result, message=_SUGGESTION.sub(self._with_flags, message))

    def _with_flags(self, found: re.Match[str]) -> str:
        from sqlmill.project.command_line import PLACE_FLAGS, STATE_FLAGS, as_flags

        command, own = found.groups()
        if command.startswith(_NEED_NO_PROJECT):
            return found[0]
        names = [*PLACE_FLAGS, *(STATE_FLAGS if command in _READ_STATE else ())]
        if (command, own) == ("check", " --fix"):  # only `check` suggests it, about the nodes that it was given
            names += [*STATE_FLAGS, "select", "exclude", "selector"]
        missing = [name for name in names if f"--{name.replace('_', '-')}" not in own.split()]
        # Secrets are masked first, since quoting could spell them in a way that masking does not know.
        options = replace(self._options, vars=self._secrets.mask_value(self._options.vars))
        words = map(self._secrets.mask_message, as_flags(options, missing))
        return f"`{' '.join(['sqlmill', command, *map(shlex.quote, words)])}{own}`"
