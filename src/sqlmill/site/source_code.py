"""A node's source code, with only those `config()` arguments that describe it."""

from __future__ import annotations

import re

from sqlmill.project.config_keys import LISTED, PUBLIC, keys_with

HIDDEN = "…"
SETTINGS, _SHOWN = keys_with(LISTED), keys_with(PUBLIC)
_CALL = re.compile(r"(?:\{[{%][^{}]*?\b|\bdbt\.)config(?:\.set)?\s*\(")
_TOKEN = re.compile(
    r"""'''.*?''' | \"\"\".*?\"\"\" | '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | \#[^\n]* | [][(){},]""",
    re.DOTALL | re.VERBOSE,
)
_ARGUMENT = re.compile(r"(\s*)(?:(\w+)(\s*=\s*))?(.*?)(\s*)", re.DOTALL)


def public_code(source: str) -> str:
    """Any other argument, such as a hook, is left out, and so is a `set` that holds its text."""
    pieces, hidden, position = [], [], 0
    while call := _CALL.search(source, position):
        pieces.append(source[position : call.end()])
        arguments, position = _arguments(source, call.end())
        for number, argument in enumerate(arguments):
            parts = _ARGUMENT.fullmatch(argument)
            assert parts
            before, key, equals, value, after = parts.groups("")
            if value and key not in _SHOWN:
                arguments[number] = f"{before}{key}{equals}{HIDDEN}{after}"
                hidden.append(value)
        pieces.append(",".join(arguments))
    code = "".join(pieces) + source[position:]
    while hidden:
        for name in set(re.findall(r"\w+", _TOKEN.sub(" ", hidden.pop()))):
            for definition in _definitions(name):
                hidden += [found[2] for found in re.finditer(definition, code, re.DOTALL) if found[2] != HIDDEN]
                code = re.sub(definition, rf"\1{HIDDEN}\3", code, flags=re.DOTALL)
    return code


def _definitions(name: str) -> tuple[str, ...]:
    """Patterns of what stands before a variable's text, that text, and what stands after."""
    text = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^'"])*?"""
    return (
        rf"(\{{%[-+]?\s*set\s+{name}\s*=\s*)({text})(\s*[-+]?%\}})",
        rf"(\{{%[-+]?\s*set\s+{name}\s*(?:\|[^%]*)?[-+]?%\}})(.*?)(\{{%[-+]?\s*endset)",
        rf"(\{{[{{%][-+]?\s*(?:do\s+)?{name}\.(?:append|extend)\()({text})(\)\s*[-+]?[%}}]\}})",
    )


def _arguments(source: str, start: int) -> tuple[list[str], int]:
    """Those of the call whose bracket opens before `start`, and where it closes."""
    arguments, depth = [], 0
    for token in _TOKEN.finditer(source, start):
        if token[0] in ",)" and not depth:
            arguments.append(source[start : token.start()])
            start = token.end()
            if token[0] == ")":
                return arguments, token.start()
        else:
            depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
    return [*arguments, source[start:]], len(source)
