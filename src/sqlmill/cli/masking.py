"""Masking the nodes and rows that events carry, before they are printed."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from sqlmill import events
from sqlmill.graph.nodes import Node
from sqlmill.graph.results import Result, Rows
from sqlmill.secrets import MASK, SECRET_PREFIX, Secrets


def command_line(args: Sequence[str]) -> str:
    """YAML may spell a secret in many ways, so vars that hold one are left out whole."""
    hidden = {
        number
        for number, arg in enumerate(args)
        if SECRET_PREFIX in arg and (arg.startswith("--vars=") or args[number - 1] == "--vars")
    }
    return " ".join(["sqlmill", *(MASK if number in hidden else arg for number, arg in enumerate(args))])


class Masked:
    """Stands before a listener that prints."""

    def __init__(self, listener: events.Listener) -> None:
        self._listener, self._secrets = listener, Secrets()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.CommandStarted):
            self._secrets = event.secrets
        elif isinstance(event, events.Note) and event.name == "MainEncounteredError":
            event = replace(event, text=self._secrets.mask_message(event.text))
        elif isinstance(event, events.NodeFinished | events.BatchFinished | events.NodeShown):
            event = replace(event, result=self._result(event.result, isinstance(event, events.NodeShown)))
        elif isinstance(event, events.RunFinished):
            event = replace(event, results=[self._result(result) for result in event.results])
        elif self._secrets.readable and (node := getattr(event, "node", None)):
            event = replace(event, node=self.node(node))
        self._listener(event)

    def node(self, node: Node) -> Node:
        if not self._secrets.in_files:
            return node
        return replace(node, **{key: self._secrets.mask_field(key, value) for key, value in asdict(node).items()})

    def rows(self, rows: Rows) -> Rows:
        return Rows(*self._secrets.mask_value([rows.columns, rows.rows]))

    def code(self, text: str) -> str:
        return self._secrets.mask_code(text)

    def _result(self, result: Result, is_shown: bool = False) -> Result:
        if is_shown or self._secrets.readable:
            message = self._secrets.mask_field("message", result.message)
            result = replace(result, node=self.node(result.node), message=message)
        return replace(result, preview=self.rows(result.preview)) if result.preview else result
