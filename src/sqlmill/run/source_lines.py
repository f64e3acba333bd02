"""From a place in compiled SQL back to the line that the user wrote."""

from __future__ import annotations

import re
from difflib import SequenceMatcher

from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Code, GenericTest
from sqlmill.workspace.macros import SPACED_TAG_ADVICE
from sqlmill.workspace.workspace import Workspace

_TAG = re.compile(r"\{[{%#].*?[}%#]\}")
_OPENS_QUERY = re.compile(r"(\(|\bas)\s*$", re.I)  # a hook is sent as it is, and may be any statement
_WRITE = re.compile(r"(?:\s|--.*)*+(create|insert|update|delete|merge|drop|alter|truncate)\b", re.I)


def source_line(source: str, compiled: str, compiled_line: int) -> int:
    """Lines without Jinja come through unchanged, so they anchor the rest. Lines count from 1."""
    written = [line.strip() for line in source.split("\n")]
    rendered = [line.strip() for line in compiled.split("\n")]
    wanted = min(compiled_line, len(rendered)) - 1
    matcher = SequenceMatcher(lambda line: not line, written, rendered, autojunk=len(rendered) > 5000)
    for kind, first, last, start, end in matcher.get_opcodes():
        if start <= wanted < end:
            if kind == "equal":
                return first + wanted - start + 1
            # Extra lines come from a loop or a macro, so their source may lie anywhere.
            candidates = range(first, last) if kind == "replace" else range(len(written))
            return 1 + max(
                candidates,
                key=lambda index: (_likeness(written[index], rendered[wanted]), -abs(index - first)),
            )
    return 1


def _likeness(written: str, rendered: str) -> tuple[int, bool]:
    literal = [part.strip() for part in _TAG.split(written)]
    fits = all(part in rendered for part in literal)
    return sum(map(len, literal)) if fits else -1, "{{" in written


def line_in_file(workspace: Workspace, node: Code, compiled_line: int) -> tuple[str, int]:
    """The file and line behind a line of a node's compiled SQL, which may be an inlined model's."""
    compiled, manifest = str(node.compiled_code), workspace.manifest
    for cte in node.extra_ctes or []:
        opening = compiled.count("\n", 0, compiled.find(cte["sql"])) + 1
        inner = manifest.nodes[cte["id"]]
        if opening < compiled_line < opening + cte["sql"].count("\n") and isinstance(inner, Code):
            node, compiled, compiled_line = inner, cte["sql"], compiled_line - opening + 1
            break
    line = source_line(node.raw_code, compiled, compiled_line)
    return workspace.shown_path(node), manifest.first_lines.get(node.unique_id, 1) + line - 1


def locate_database_error(workspace: Workspace, error: DatabaseError, node: Code) -> None:
    compiled = node.compiled_code
    if error.path or not compiled or error.sql is None or error.offset is None:
        return
    start = error.sql.find(compiled)
    if not 0 <= start <= error.offset <= start + len(compiled) + 2:
        return
    offset = error.offset - start
    number = compiled.count("\n", 0, offset) + 1
    at_fault = compiled.split("\n")[number - 1].strip()
    if offset >= len(compiled.rstrip()):  # the database blames our closing bracket
        error.message = "The SQL ends too early. Is a bracket, a quote or the final select missing?"
    elif re.search(r"\{ +[{%]", at_fault):
        error.message = SPACED_TAG_ADVICE
    elif compiled[offset] == ";":
        error.message = "A node is one query, and this semicolon starts another. Other statements go in hooks."
    elif _OPENS_QUERY.search(error.sql[:start]) and (verb := _WRITE.match(compiled)):
        error.message += f"\nThis must be a query, such as a select, and it starts with {verb[1].upper()}."
    if not isinstance(node, GenericTest):
        error.path, error.line = line_in_file(workspace, node, number)
    # The line may have come from a macro, and then the user's file does not show it.
    error.message += f"\n> {workspace.reporter.mask(at_fault)[:160]}"
