"""Python models, which run in this process."""

from __future__ import annotations

import traceback
from functools import partial
from types import SimpleNamespace
from typing import Any

from sqlmill.context.scope import Scope
from sqlmill.errors import SqlmillError


class _Config:
    def __init__(self, scope: Scope) -> None:
        self.get, self.meta_get = scope.config.get, scope.config.meta_get

    def __call__(self, **settings: object) -> None:
        """Parsing has read the arguments already."""


def call_model(scope: Scope, session: object) -> object:
    node = scope.node
    assert node is not None
    path, first_line = scope.workspace.shown_path(node), scope.workspace.manifest.first_lines.get(node.unique_id, 1)

    def read(kind: str, /, *args: str, **kwargs: object) -> object:
        relation = scope.call(kind, *args, **kwargs)
        if relation.is_cte:
            raise SqlmillError(f"A Python model cannot read the ephemeral model '{args[-1]}'.")
        return scope.connection.python_frame(str(relation))

    dbt = SimpleNamespace(ref=partial(read, "ref"), source=partial(read, "source"), config=_Config(scope))
    dbt.this, dbt.is_incremental = scope.this, scope.call("is_incremental")
    names: dict[str, Any] = {"__name__": node.name}
    try:
        exec(compile("\n" * (first_line - 1) + node.raw_code, path, "exec"), names)
        return names["model"](dbt, session)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        raise SqlmillError(f"{type(error).__name__}: {error}", path, lines[-1] if lines else None) from error
