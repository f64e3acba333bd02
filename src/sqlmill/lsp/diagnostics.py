"""Problems as the editor shows them, and the edits that mend them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lsprotocol import types

from sqlmill.check.edits import edited
from sqlmill.file_changes import Edit, FileChange
from sqlmill.lsp.live_check import Found
from sqlmill.lsp.text import Text

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "information": types.DiagnosticSeverity.Information,
}
_QUOTED = re.compile(r"(?<!\w)'([^'\n]+)'")
_WORD = re.compile(r"\w+|[^\w'\"`]")  # an open quote is marked to the end of its line
_MISSPELT = re.compile(r"(?:[Cc]olumn|named) '([^']+)'.* Did you mean '([^']+)'\?")


def as_diagnostic(found: Found, text: Text) -> types.Diagnostic:
    problem = found.problem
    place = text.range(*_span(found, text))
    return types.Diagnostic(place, problem.message, _SEVERITIES[found.severity], problem.kind, source="sqlmill")


def _line(found: Found, text: Text) -> tuple[int, int]:
    row = min(found.problem.line, len(text.lines)) - 1
    return text.starts[row], text.starts[row] + len(text.lines[row])


def _places(word: str, text: Text, start: int, end: int) -> list[tuple[int, int]]:
    pattern = re.compile(rf"(?<![\w.]){re.escape(word)}(?!\w)" if word[0].isalnum() else re.escape(word))
    return [each.span() for each in pattern.finditer(text.text, start, end)]


def _span(found: Found, text: Text) -> tuple[int, int]:
    """A problem has a line, and its message quotes what is wrong there. Failing that, it is the whole line."""
    start, end = _line(found, text)
    if found.around and (at := _place_in(text.text[start:end], *found.around)) is not None:
        word = _WORD.match(text.text, start + at, end)
        return word.span() if word else (start + at, end)
    start = min(end, start + (found.diagnostic.column or 1) - 1) if found.diagnostic else start
    for word in _QUOTED.findall(found.problem.message.partition(" Did you mean")[0]):
        if places := _places(word, text, start, end):
            return places[0]
    line = text.text[start:end]
    return start + len(line) - len(line.lstrip()), end


def _place_in(line: str, before: str, after: str) -> int | None:
    """Jinja may have changed the line on one side of the place."""
    if (after := after.rstrip()) and line.rstrip().endswith(after):
        return len(line.rstrip()) - len(after)
    if after and line.lstrip().startswith(before.lstrip() + after[0]):
        return len(line) - len(line.lstrip()) + len(before.lstrip())
    return None


def fix_for(found: Found, text: Text) -> tuple[str, Sequence[Edit]] | None:
    """A title, and the edits of `check --fix` or else of the message's own suggestion."""
    if (slip := found.diagnostic) and (fix := slip.fix):
        after, mended = edited(text.text, [slip])
        titles = {
            "rename": f"Change '{fix.word}' to '{fix.new_word}'",
            "remove": f"Remove the second '{fix.word}'",
            "move under config": f"Move '{fix.word}' under config",
        }
        return (titles[fix.action], FileChange.to_text("", text.text, after).edits) if mended else None
    misspelt = _MISSPELT.search(found.problem.message)
    if misspelt and found.problem.kind != "contract":
        places = _places(misspelt[1], text, *_line(found, text))
        if len(places) == 1:
            return f"Change '{misspelt[1]}' to '{misspelt[2]}'", [Edit(*places[0], misspelt[2])]
    return None
