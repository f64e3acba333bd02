"""A Python model's parents and config, read from its source without running it."""

from __future__ import annotations

import ast

from sqlmill.context.calls import Calls
from sqlmill.errors import ProjectError
from sqlmill.graph.nodes import Ref

_READ = ("dbt.ref", "dbt.source", "dbt.config")


def python_calls(source: str, path: str, lines_above: int) -> Calls:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise ProjectError(f"Invalid Python: {error.msg}.", path, lines_above + (error.lineno or 1)) from None
    if not any(isinstance(node, ast.FunctionDef) and node.name == "model" for node in tree.body):
        raise ProjectError("A Python model needs `def model(dbt, session):`.", path)
    calls = Calls(configs=[{"materialized": "table"}])
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call) or (name := ast.unparse(node.func)) not in _READ:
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
    return calls
