"""Between a file's text as sqlmill reads it, with LF line ends and no byte order mark, and the editor's positions."""

from __future__ import annotations

import re
from bisect import bisect_right
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from sqlmill.file_changes import Edit
from sqlmill.files import with_lf


class Text:
    def __init__(self, as_in_editor: str, codec: PositionCodec) -> None:
        self.text, self._units = with_lf(as_in_editor.removeprefix("\ufeff")), codec.client_num_units
        self._mark = self._units("\ufeff") * as_in_editor.startswith("\ufeff")
        self._line_end = "\r\n" if "\r\n" in as_in_editor else "\n"
        # pygls's own lines also end at a form feed, which the protocol's do not.
        self.lines = self.text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self.lines):
            return len(self.text)
        units = position.character - self._mark * (position.line == 0)
        ends = list(accumulate(map(self._units, self.lines[position.line])))
        return self.starts[position.line] + bisect_right(ends, units)

    def position(self, offset: int) -> types.Position:
        line = bisect_right(self.starts, offset) - 1
        return types.Position(line, self._units(self.text[self.starts[line] : offset]) + self._mark * (line == 0))

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def text_edit(self, edit: Edit) -> types.TextEdit:
        return types.TextEdit(self.range(edit.start, edit.end), edit.text.replace("\n", self._line_end))


def word_around(text: str, offset: int) -> tuple[int, int]:
    """The start and end of the word that touches an offset. They are equal if there is none."""
    before = re.match(r"\w*", text[max(0, offset - 300) : offset][::-1])
    after = re.compile(r"\w*").match(text, offset)
    assert before and after
    return offset - before.end(), after.end()
