"""`check --fix`: mend slips in memory, parse the result, and only then write the files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from sqlmill.check.edits import edited
from sqlmill.errors import ProjectError
from sqlmill.files import FileSource, guess_encoding
from sqlmill.workspace.diagnostics import Diagnostic

# A fix may bring more slips to light, as a misspelt `columns` hides those inside it.
_MOST_ROUNDS = 10


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self.content = path.resolve(), path.read_bytes()
        try:
            self.encoding, self.text = "utf-8", self.content.decode()
        except UnicodeDecodeError:
            guessed = guess_encoding(self.content)
            # A codec with a byte order keeps the mark as a character, so it is written back.
            self.encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(self.content[:2], guessed)
            self.text = self.content.decode(self.encoding)


class Fixing:
    def __init__(self, root: Path, parse: Callable[[FileSource], list[Diagnostic]]) -> None:
        """`parse` gives the explained diagnostics of the project with some files' text replaced."""
        self._root, self._parse = root, parse
        self._files: dict[str, _File] = {}

    def run(self, found: list[Diagnostic]) -> list[Diagnostic]:
        """Returns the slips that were mended."""
        mended: list[Diagnostic] = []
        for _ in range(_MOST_ROUNDS):
            fixable = [each for each in found if each.fix and not each.is_in_package]
            if not (harmless := self._harmless(fixable, [], _damage(found))):
                break
            texts, applied = self._edited(harmless)
            for path, text in texts.items():
                self._files[path].text = text
            mended += applied
            found = self._parsed({})
        self._write()
        return mended

    def _edited(self, slips: list[Diagnostic]) -> tuple[dict[str, str], list[Diagnostic]]:
        by_path: dict[str, list[Diagnostic]] = {}
        for slip in slips:
            by_path.setdefault(slip.path or "", []).append(slip)
        texts, applied = {}, []
        for path, of_file in by_path.items():
            if path not in self._files:
                self._files[path] = _File(self._root / path)
            texts[path], mended = edited(self._files[path].text, of_file)
            applied += mended
        return texts, applied

    def _parsed(self, texts: dict[str, str]) -> list[Diagnostic]:
        return self._parse(FileSource({file.path: texts.get(path, file.text) for path, file in self._files.items()}))

    def _harmless(self, slips: list[Diagnostic], accepted: list[Diagnostic], damage: int) -> list[Diagnostic]:
        """Those whose fixes apply and break nothing. Halving finds the few that do with few parses."""
        slips = self._edited(slips)[1]
        if not slips or _damage(self._parsed(self._edited([*accepted, *slips])[0])) <= damage:
            return slips
        if len(slips) == 1:
            return []
        first = self._harmless(slips[: len(slips) // 2], accepted, damage)
        return first + self._harmless(slips[len(slips) // 2 :], accepted + first, damage)

    def _write(self) -> None:
        """All files or none: each is written beside itself first, and put back if a later one cannot be replaced."""
        changed = {path: file for path, file in self._files.items() if file.text != file.content.decode(file.encoding)}
        with ExitStack() as temporaries, ExitStack() as undo:
            staged = {}
            try:
                for path, file in changed.items():
                    if file.path.read_bytes() != file.content or not os.access(file.path, os.W_OK):
                        raise ProjectError("The file is read-only, or has just changed. No file was fixed.", path)
                    new = file.text.encode(file.encoding)
                    staged[path] = [_beside(file.path, content, temporaries) for content in (new, file.content)]
                for path, (fixed, original) in staged.items():
                    fixed.replace(changed[path].path)
                    undo.callback(original.replace, changed[path].path)
            except OSError as error:
                raise ProjectError(f"The file cannot be written: {error.strerror}. No file was fixed.", path) from None
            undo.pop_all()


def _beside(path: Path, content: bytes, temporaries: ExitStack) -> Path:
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    temporaries.callback(temporary.unlink, missing_ok=True)
    temporary.write_bytes(content)
    shutil.copymode(path, temporary)
    return temporary


def _damage(diagnostics: list[Diagnostic]) -> int:
    """Errors, and keys that are given twice with two values, as when two slips are mended into the same key."""
    return sum(
        each.severity == "error" or (each.name == "DuplicateYAMLKeysDeprecation" and not each.fix)
        for each in diagnostics
    )
