"""A Python model's parents and config, read from its source without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sqlmill.context.calls import Calls
from sqlmill.errors import ProjectError
from sqlmill.graph.dbt_forms import merged_calls
from sqlmill.graph.nodes import Json, Ref

_READ = ("dbt.ref", "dbt.source", "dbt.config")
_GETTERS = {"dbt.config.get": "config", "dbt.config.meta_get": "meta"}
_PARTS = ("used", "defaults")


def python_calls(source: str, path: str, lines_above: int) -> Calls:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise ProjectError(f"Invalid Python: {error.msg}.", path, lines_above + (error.lineno or 1)) from None
    if not any(isinstance(node, ast.FunctionDef) and node.name == "model" for node in tree.body):
        raise ProjectError("A Python model needs `def model(dbt, session):`.", path)
    calls = Calls(configs=[{"materialized": "table"}])
    found = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    found.sort(key=lambda node: (node.lineno, node.col_offset))
    for node in found:
        if (name := ast.unparse(node.func)) not in _READ:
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
    calls.config_for_dbt = merged_calls([*calls.configs, _keys_read(_seen_by_dbt(tree))])
    if read := _keys_read(found):
        calls.configs.append(read)
    return calls


def _keys_read(found: Iterable[ast.Call]) -> Json:
    read: dict[str, list[object]] = {f"{kind}_keys_{part}": [] for kind in _GETTERS.values() for part in _PARTS}
    for node in found:
        if (kind := _GETTERS.get(ast.unparse(node.func))) and node.args:
            with suppress(ValueError):  # only the manifest lists these, so a computed key still works
                for part, value in zip(_PARTS, [*map(ast.literal_eval, node.args), None], strict=False):
                    read[f"{kind}_keys_{part}"].append(value)
    return dict(read) if any(read.values()) else {}


def _seen_by_dbt(node: ast.AST) -> Iterator[ast.Call]:
    """In its order. Inside a call it misses one that is part of a longer expression, as in `int(get('n') or 1)`."""
    if not isinstance(node, ast.Call):
        yield from (call for child in ast.iter_child_nodes(node) for call in _seen_by_dbt(child))
        return
    inner: list[ast.AST] = []
    for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
        is_collection = isinstance(argument, ast.List | ast.Tuple | ast.Dict | ast.JoinedStr)
        items = ast.iter_child_nodes(argument) if is_collection else [argument]
        inner += [item.value if isinstance(item, ast.FormattedValue) else item for item in items]
    owner = node.func
    while isinstance(owner, ast.Attribute):
        owner = owner.value
    yield from (call for each in (*inner, owner) if isinstance(each, ast.Call) for call in _seen_by_dbt(each))
    yield node
