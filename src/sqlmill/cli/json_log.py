"""Our events as dbt's JSON log lines, for orchestrators."""

from __future__ import annotations

import json
import sys

from sqlmill import events
from sqlmill.cli import wording
from sqlmill.events import LEVELS
from sqlmill.graph.results import now


class JsonLog:
    def __init__(self, level: str, as_json: bool) -> None:
        self._threshold, self._as_json = LEVELS.index(level), as_json

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Statement):
            self._write("SQLQuery", "debug", event.sql)
        elif isinstance(event, events.Note):
            self._write(event.name, event.level, event.text)
        elif isinstance(event, events.Output):
            self._write(event.name, "info", event.text)
        elif isinstance(event, events.RunFinished):
            self._write("StatsLine", "info", wording.done_line(event.results))

    def _write(self, name: str, level: str, text: str) -> None:
        if LEVELS.index(level) >= self._threshold:
            info = {"name": name, "level": level, "msg": text, "ts": now().isoformat()}
            sys.stdout.write(json.dumps({"data": {}, "info": info}) + "\n")
