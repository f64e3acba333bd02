"""A Python model's parents and config, read from its source without running it."""

from __future__ import annotations

import ast
from contextlib import suppress

from sqlmill.context.calls import Calls
from sqlmill.errors import ProjectError
from sqlmill.graph.nodes import Ref

_READ = ("dbt.ref", "dbt.source", "dbt.config")
_GETTERS = {"dbt.config.get": "config", "dbt.config.meta_get": "meta"}


def python_calls(source: str, path: str, lines_above: int) -> Calls:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise ProjectError(f"Invalid Python: {error.msg}.", path, lines_above + (error.lineno or 1)) from None
    if not any(isinstance(node, ast.FunctionDef) and node.name == "model" for node in tree.body):
        raise ProjectError("A Python model needs `def model(dbt, session):`.", path)
    calls = Calls(configs=[{"materialized": "table"}])
    read: dict[str, list[object]] = {
        f"{kind}_keys_{part}": [] for kind in ("config", "meta") for part in ("used", "defaults")
    }
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    for node in sorted(found, key=lambda node: (node.lineno, node.col_offset)):
        if (name := ast.unparse(node.func)) in _GETTERS and node.args:
            with suppress(ValueError):  # only the manifest lists these, so a computed key still works
                key, default, *_ = [*map(ast.literal_eval, node.args), None]
                read[f"{_GETTERS[name]}_keys_used"].append(key)
                read[f"{_GETTERS[name]}_keys_defaults"].append(default)
        if name not in _READ:
            continue
        try:
            args = [ast.literal_eval(arg) for arg in node.args]
            kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
        except ValueError:
            raise ProjectError(f"{name}() takes only literal values.", path, lines_above + node.lineno) from None
        if name == "dbt.config":
            calls.configs.append(kwargs)
        elif name == "dbt.source" or not args:
            calls.sources.append(args)
        else:
            calls.refs.append(Ref(args[-1], args[0] if len(args) > 1 else None, kwargs.get("version", kwargs.get("v"))))
    if any(read.values()):
        calls.configs.append(read)
    return calls
