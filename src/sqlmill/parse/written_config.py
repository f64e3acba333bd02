"""A file's `config()` arguments as they were written, for comparing two versions across targets."""

from __future__ import annotations

import re

from jinja2 import nodes

from sqlmill.context.calls import Calls
from sqlmill.engines.engine import Engine
from sqlmill.graph.dbt_forms import merged_calls
from sqlmill.graph.nodes import Json
from sqlmill.jinja.blocks import STRING
from sqlmill.jinja.environment import parse

_SIGNS = {"eq": "==", "ne": "!=", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<=", "in": "in", "notin": "not in"}
_TOKEN = rf"(?s){STRING}|\w+|[()]"
_ARGUMENT = rf"""(?:{STRING})(?<!\\\\.)(?!\s*['"])|True|False|(?:v|version)\s*=\s*[\d.]+|(?!p(?:re|ost)_hook)\w+\s*="""
_PLAIN_CALL = rf"\{{\{{\s*(?:ref|source|config)\s*\((?!\s*\{{)(?:{_ARGUMENT}|[\s,:\[\]{{}}])*+\)\s*\}}\}}"
_ONLY_PLAIN_CALLS = rf"(?s)(?:[^{{]++|\{{#.*?#\}}|{_PLAIN_CALL}|\{{(?![{{%#]))*+"


def with_backslashes_kept(source: str) -> str:
    """A model's code, changed so that Jinja finds in its texts what dbt does.

    dbt reads a model without Jinja if it only calls ref(), source() and config(), with literal texts and no hook.
    A backslash is then an ordinary character.
    """
    if not re.fullmatch(_ONLY_PLAIN_CALLS, source):
        return source
    return re.sub(r"""\\(['"]?)""", lambda found: "\\\\" + (found[0] if found[1] else ""), source)


def offset_of_key(source: str, key: str) -> int | None:
    """Where a key stands in one of the file's own config() calls."""
    for call in re.finditer(r"(?s)\{#.*?#\}|\bconfig\s*(?=\()", source):
        depth = 0
        for token in re.compile(_TOKEN).finditer(source, call.end()) if call[0].startswith("config") else ():
            if not (depth := depth + (token[0] == "(") - (token[0] == ")")):
                break
            if token[0].strip("'\"") == key and source[token.end() :].lstrip().startswith(("=", ":")):
                return token.start()
    return None


def written_config(source: str) -> Json | None:
    """Literals as values, and other expressions as text. None if the file itself does not call config()."""
    if "config" not in source:
        return None
    printed = [part for node in parse(source) or [] if isinstance(node, nodes.Output) for part in node.nodes]
    calls = [
        part
        for part in printed
        if isinstance(part, nodes.Call) and isinstance(part.node, nodes.Name) and part.node.name == "config"
    ]
    return {keyword.key: _value(keyword.value) for call in calls for keyword in call.kwargs} or None


def first_written_config(source: str) -> Json | None:
    """As dbt does, take the first call where `written_config` sees none, as in a condition."""
    call = rf"""(?:\{{\{{-?|\{{%-?\s*do)\s*(config\s*\((?:{STRING}|[^'"])*?\))\s*-?[%}}]\}}"""
    tags = re.finditer(rf"(?s)\{{#.*?#\}}|{call}", source)
    return next((written_config(f"{{{{ {tag[1]} }}}}") for tag in tags if tag[1]), None)


def config_for_dbt(source: str, calls: Calls, engine: Engine, may_be_plain: bool) -> Json | None:
    """What dbt records as written, unless that is evidently `calls.written_config`.

    That is all the calls of a model that it reads without Jinja. Otherwise it is the first call, and the rendered
    values if it finds none. It finds none where a space follows each `config`.
    """
    written = calls.written_config
    if written and len(calls.configs) == source.count("config(") == 1 and engine.unaliased(written) is written:
        return None
    if may_be_plain and re.fullmatch(_ONLY_PLAIN_CALLS, source):
        return written
    first = first_written_config(source) if "config(" in source else None
    return engine.unaliased(first or merged_calls(calls.configs))


def _value(node: nodes.Node) -> object:
    if isinstance(node, nodes.Const):
        return node.value
    if isinstance(node, nodes.Neg) and isinstance(number := _value(node.node), int | float):
        return -number
    if isinstance(node, nodes.List | nodes.Tuple):
        return [_value(item) for item in node.items]
    if isinstance(node, nodes.Dict):
        return {str(_value(pair.key)): _value(pair.value) for pair in node.items}
    return _text(node)


def _text(node: nodes.Node) -> str:
    """In the form that dbt records, and so compares. It has no parentheses, and Jinja's tree for the rarer kinds."""
    match node:
        case nodes.Const():
            return repr(node.value)
        case nodes.Name():
            return node.name
        case nodes.Getattr():
            return f"{_text(node.node)}.{node.attr}"
        case nodes.Getitem():
            return f"{_text(node.node)}[{_text(node.arg)}]"
        case nodes.Call():
            spread = (mark + _text(each) for mark, each in (("*", node.dyn_args), ("**", node.dyn_kwargs)) if each)
            return f"{_text(node.node)}({', '.join([*map(_text, (*node.args, *node.kwargs)), *spread])})"
        case nodes.Keyword():
            return f"{node.key}={_text(node.value)}"
        case nodes.Pair():
            return f"{_text(node.key)}: {_text(node.value)}"
        case nodes.List() | nodes.Dict() | nodes.Tuple():
            items = ", ".join(map(_text, node.items))
            if isinstance(node, nodes.Tuple):
                return f"({items}{',' * (len(node.items) == 1)})"
            return f"[{items}]" if isinstance(node, nodes.List) else f"{{{items}}}"
        case nodes.Concat():
            return " ~ ".join(map(_text, node.nodes))
        case nodes.And() | nodes.Or():
            return f"{_text(node.left)} {node.operator} {_text(node.right)}"
        case nodes.Not():
            return f"not {_text(node.node)}"
        case nodes.Neg():
            return f"-{_text(node.node)}"
        case nodes.Compare():
            return " ".join([_text(node.expr), *(f"{_SIGNS[each.op]} {_text(each.expr)}" for each in node.ops)])
    return repr(node)
