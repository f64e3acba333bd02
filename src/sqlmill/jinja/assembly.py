"""Builds a template's syntax tree from its tags, so that Jinja parses each distinct tag only once.

A project repeats the same tags in thousands of files, with different SQL between them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from sqlmill.jinja.blocks import STRING

_BRACES = rf"""\{{(?:[^'"{{}}]++|{STRING})*+\}}"""
for _ in range(4):  # a mapping inside an expression may hold others
    _BRACES = rf"""\{{(?:[^'"{{}}]++|{STRING}|{_BRACES})*+\}}"""
_TAG = re.compile(
    r"\{(?:#(?P<comment>.*?)#\}"
    rf"""|\{{(?P<expression>(?:[^'"{{}}]++|{STRING}|{_BRACES})*+)\}}\}}"""
    rf"""|%(?P<statement>(?:[^'"%]++|{STRING}|%(?!\}}))*+)%\}}|[{{%#])""",
    re.S,
)
_CALL_WITH_NAMES = re.compile(r"""(ref|source|var|doc)\((['"])([\w.]+)\2(?:, ?(['"])([\w.]+)\4)?\)""")
_WORD = re.compile(r"\w*")


class Irregular(Exception):
    """The template has a mistake or a rarer kind of tag, so Jinja must read it whole."""


def _new(kind: type, **fields: Any) -> Any:
    """Jinja's constructor checks its arguments, and takes several times as long."""
    node: Any = object.__new__(kind)
    node.__dict__ = fields
    return node


class Assembler:
    def __init__(self, parse: Callable[[str], list[nodes.Node]]) -> None:
        self._parse = parse
        self._expression = lru_cache(maxsize=65_536)(self._parse_expression)
        self._statement = lru_cache(maxsize=65_536)(self._parse_tag)

    def _parse_tag(self, tag: str) -> Any:
        try:
            (node,) = self._parse(tag)
        except (TemplateSyntaxError, ValueError, RecursionError):
            raise Irregular from None
        return node

    def _parse_expression(self, text: str) -> Any:
        if call := _CALL_WITH_NAMES.fullmatch(text):  # the commonest tag, and the least often repeated
            args = [_new(nodes.Const, value=name) for name in call.group(3, 5) if name]
            name = _new(nodes.Name, name=call[1], ctx="load")
            return _new(nodes.Call, node=name, args=args, kwargs=[], dyn_args=None, dyn_kwargs=None, lineno=1)
        return self._parse_tag(f"{{{{ {text} }}}}").nodes[0]

    def tree(self, source: str) -> list[Any]:
        if "\r" in source:
            raise Irregular
        source = source.removesuffix("\n")
        top: list[Any] = []
        body, position, line, strips_next = top, 0, 1, False
        enclosing: list[tuple[str, Any, list[Any]]] = []  # each open block's word, its node and the body around it
        for tag in _TAG.finditer(source):
            if (kind := tag.lastgroup) is None:
                raise Irregular
            text, inner = source[position : tag.start()], tag[kind]
            line += text.count("\n")
            text = text.lstrip() if strips_next else text
            if text := text.rstrip() if inner[:1] == "-" else text:
                body.append(text)
            inner = inner[1:] if inner[:1] in ("-", "+") else inner
            strips_next = inner[-1:] == "-"
            inner = (inner[:-1] if strips_next else inner).strip()
            if kind == "expression":
                body.append(_new(nodes.Output, nodes=[self._expression(inner)], lineno=line))
            elif kind == "statement":
                body = self._add_statement(inner, line, body, enclosing)
            position, line = tag.end(), line + tag[0].count("\n")
        if enclosing:
            raise Irregular
        if text := source[position:].lstrip() if strips_next else source[position:]:
            body.append(text)
        return top

    def _add_statement(
        self, text: str, line: int, body: list[Any], enclosing: list[tuple[str, Any, list[Any]]]
    ) -> list[Any]:
        """Returns the body that the next piece belongs to."""
        word = _WORD.match(text)[0]  # type: ignore[index]
        opener = enclosing[-1][0] if enclosing else ""
        open_node: Any = enclosing[-1][1] if enclosing else None
        if text == f"end{opener.removesuffix(' else')}" and opener:
            return enclosing.pop()[2]
        if text == "else" and opener in ("if", "for"):
            enclosing[-1] = f"{opener} else", open_node, enclosing[-1][2]
            return open_node.else_  # type: ignore[no-any-return]
        is_capture = word == "set" and "=" not in text
        if word in ("do", "break", "continue") or (word == "set" and not is_capture):
            node = self._statement(f"{{% {text} %}}")
            body.append(_new(type(node), **node.__dict__ | {"lineno": line}))
            return body
        if word == "elif" and opener == "if":
            node = self._opened(f"{{% {text[2:]} %}}{{% endif %}}", line)
            open_node.elif_.append(node)
        elif word in ("if", "for", "set"):
            node = self._opened(f"{{% {text} %}}{{% end{word} %}}", line)
            body.append(node)
            enclosing.append((word, node, body))
        else:
            raise Irregular
        return node.body  # type: ignore[no-any-return]

    def _opened(self, empty_block: str, line: int) -> Any:
        node = self._statement(empty_block)
        if getattr(node, "recursive", False) or getattr(node, "filter", None):
            raise Irregular
        return _new(type(node), **node.__dict__ | {"body": [], "elif_": [], "else_": [], "lineno": line})
