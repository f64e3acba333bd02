"""Changes to a user's files, as a value: it shows a diff, and writes all its files or none.

Texts and offsets are those of `FileSource.read_text`: LF line ends and no byte order mark. Writing puts back each
file's own line ends, mark and encoding.
"""

from __future__ import annotations

import difflib
import io
import os
import re
import shutil
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from sqlmill.errors import ProjectError
from sqlmill.files import FileSource, guess_encoding, with_lf

_LINE_END = re.compile(r"\r\n|\r|\n")


class Edit(NamedTuple):
    """`text` takes the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str


def with_edits(text: str, edits: Iterable[Edit]) -> str:
    """Insertions at one place keep their order."""
    parts: list[str] = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        if edit.start < done:
            raise ValueError(f"Two edits overlap at character {edit.start}.")
        parts += text[done : edit.start], edit.text
        done = edit.end
    return "".join([*parts, text[done:]])


def _lines(text: str) -> list[str]:
    return io.StringIO(text).readlines()  # `splitlines` would also split at a form feed


class FileChange(Struct, frozen=True):
    path: str  # from the project's folder
    before: str | None  # None for a new file
    edits: tuple[Edit, ...] = ()
    moved_to: str | None = None

    @staticmethod
    def to_text(path: str, before: str | None, after: str) -> FileChange:
        """A new file, or the edits of whole lines that turn one text into another."""
        old, new = _lines(before or ""), _lines(after)
        starts = [0, *accumulate(map(len, old))]
        edits = [
            Edit(starts[start], starts[end], "".join(new[first:last]))
            for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes()
            if kind != "equal"
        ]
        return FileChange(path, before, tuple(edits))

    @property
    def after(self) -> str:
        return with_edits(self.before or "", self.edits)

    def diff(self) -> Iterator[str]:
        new_path = self.moved_to or self.path
        yield f"diff --git a/{self.path} b/{new_path}\n"
        if self.moved_to:
            yield f"rename from {self.path}\nrename to {new_path}\n"
        elif self.before is None:
            yield "new file mode 100644\n"
        old_name = "/dev/null" if self.before is None else f"a/{self.path}"
        for line in difflib.unified_diff(_lines(self.before or ""), _lines(self.after), old_name, f"b/{new_path}"):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


class FileChanges(Struct, frozen=True):
    root: Path
    files: tuple[FileChange, ...] = ()

    @staticmethod
    def of(root: Path, files: Iterable[FileChange]) -> FileChanges:
        """Those that change something, by path. A file may have one change."""
        changed = [file for file in files if file.moved_to or file.after != file.before]
        if len({file.path for file in changed}) < len(changed):
            raise ValueError("A file has two changes.")
        return FileChanges(root, tuple(sorted(changed, key=lambda file: file.path)))

    def __bool__(self) -> bool:
        return bool(self.files)

    def diff(self) -> str:
        """In git's unified form."""
        return "".join(line for file in self.files for line in file.diff())

    def over(self, files: FileSource) -> FileSource:
        """The files as they would be, to parse the project without writing anything."""
        gone: dict[Path, str | None] = {self.root / file.path: None for file in self.files if file.moved_to}
        return files.with_unsaved(gone | {self.root / (file.moved_to or file.path): file.after for file in self.files})

    def write(self) -> None:
        """Each file is written beside itself first, and all is put back if a later step fails."""
        with ExitStack() as undo_folders, ExitStack() as temporaries, ExitStack() as undo:
            try:
                staged = []
                for file in self.files:
                    staged.append(self._staged(file, temporaries, undo_folders))
                for file, (new, original) in zip(self.files, staged, strict=True):
                    path = self.root / file.path
                    if new and original:
                        new.replace(path.resolve())
                        undo.callback(original.replace, path.resolve())
                    elif new:
                        new.replace(path)
                        undo.callback(path.unlink)
                    if file.moved_to:
                        undo.callback(path.rename(self.root / file.moved_to).rename, path)
            except OSError as error:
                raise _refusal(f"The file cannot be written: {error.strerror}.", file.path) from None
            undo.pop_all()
            undo_folders.pop_all()

    def _staged(self, file: FileChange, temporaries: ExitStack, undo: ExitStack) -> tuple[Path | None, Path | None]:
        """The file's new content and its old, each in a temporary file, where there is any."""
        path = self.root / file.path
        if file.before is None:
            self._make_room(file.path, None, undo)
            return _beside(path, file.after.encode(), temporaries), None
        if file.moved_to:
            self._make_room(file.moved_to, path, undo)
        content = path.read_bytes()
        text, encoding = _decoded(content)
        is_writable = os.access(path, os.W_OK) and path.stat().st_mode & 0o222  # the first always holds for root
        if with_lf(text.removeprefix("\ufeff")) != file.before or not is_writable:
            raise _refusal("The file is read-only, or has just changed.", file.path)
        if not file.edits:
            return None, None
        try:
            new = with_edits(text, _as_saved(text, file.edits)).encode(encoding)
        except UnicodeEncodeError:
            raise _refusal(f"The new text does not fit in {encoding}. Save the file as UTF-8.", file.path) from None
        return _beside(path.resolve(), new, temporaries), _beside(path.resolve(), content, temporaries)

    def _make_room(self, name: str, moved: Path | None, undo: ExitStack) -> None:
        path = Path(os.path.abspath(self.root / name))
        if not path.is_relative_to(os.path.abspath(self.root)):
            raise _refusal("The file would be outside the project.", name)
        # Where case does not matter, a file that is renamed by case alone seems to be there already.
        if os.path.lexists(path) and not (moved and os.path.samestat(path.lstat(), moved.lstat())):
            raise _refusal("The file exists already.", name)
        for folder in reversed(path.parents):
            if not folder.exists():
                folder.mkdir()
                undo.callback(folder.rmdir)


def _refusal(reason: str, path: str) -> ProjectError:
    return ProjectError(f"{reason} No file was changed.", path)


def _decoded(content: bytes) -> tuple[str, str]:
    """The text, with any byte order mark, and the encoding that writes it back as it was."""
    try:
        return content.decode(), "utf-8"
    except UnicodeDecodeError:
        # A codec with a byte order keeps the mark as a character.
        encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(content[:2]) or guess_encoding(content)
        return content.decode(encoding), encoding


def _as_saved(text: str, edits: Iterable[Edit]) -> Iterator[Edit]:
    """The edits for the text as it is on disk. A new line ends as the line of its edit does."""
    mark = int(text.startswith("\ufeff"))
    ends = list(_LINE_END.finditer(text))
    pairs = [end.start() for end in ends if len(end[0]) == 2]
    pairs = [offset - mark - count for count, offset in enumerate(pairs)]
    for edit in edits:
        start, end = (offset + mark + bisect_left(pairs, offset) for offset in edit[:2])
        line_end = _LINE_END.search(text, start) or (ends[-1] if ends else None)
        yield Edit(start, end, edit.text.replace("\n", line_end[0]) if line_end else edit.text)


def _beside(path: Path, content: bytes, temporaries: ExitStack) -> Path:
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    temporaries.callback(temporary.unlink, missing_ok=True)
    temporary.write_bytes(content)
    if path.exists():
        shutil.copymode(path, temporary)
    return temporary
