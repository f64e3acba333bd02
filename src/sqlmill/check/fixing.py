"""`check --fix`: mend slips in memory, parse the result, and only then write the files."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from sqlmill.check.edits import edited
from sqlmill.file_changes import FileChange, FileChanges
from sqlmill.files import FileSource, read_text
from sqlmill.workspace.diagnostics import Diagnostic

# A fix may bring more slips to light, as a misspelt `columns` hides those inside it.
_MOST_ROUNDS = 10


class Fixing:
    def __init__(self, root: Path, parse: Callable[[FileSource], list[Diagnostic]]) -> None:
        """`parse` gives the explained diagnostics of the project with some files' text replaced."""
        self._root, self._parse = root, parse
        self._saved: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def run(self, found: list[Diagnostic]) -> list[Diagnostic]:
        """Returns the slips that were mended."""
        mended: list[Diagnostic] = []
        for _ in range(_MOST_ROUNDS):
            fixable = [each for each in found if each.fix and not each.is_in_package]
            if not (harmless := self._harmless(fixable, [], _damage(found))):
                break
            texts, applied = self._edited(harmless)
            self._texts |= texts
            mended += applied
            found = self._parsed({})
        changed = [FileChange.to_text(path, self._saved[path], text) for path, text in self._texts.items()]
        FileChanges.of(self._root, changed).write()
        return mended

    def _edited(self, slips: list[Diagnostic]) -> tuple[dict[str, str], list[Diagnostic]]:
        by_path: dict[str, list[Diagnostic]] = {}
        for slip in slips:
            by_path.setdefault(slip.path or "", []).append(slip)
        texts, applied = {}, []
        for path, of_file in by_path.items():
            if path not in self._saved:
                self._saved[path] = read_text(self._root / path, path)
            texts[path], mended = edited(self._texts.get(path, self._saved[path]), of_file)
            applied += mended
        return texts, applied

    def _parsed(self, texts: dict[str, str]) -> list[Diagnostic]:
        return self._parse(FileSource({self._root / path: text for path, text in (self._texts | texts).items()}))

    def _harmless(self, slips: list[Diagnostic], accepted: list[Diagnostic], damage: int) -> list[Diagnostic]:
        """Those whose fixes apply and break nothing. Halving finds the few that do with few parses."""
        slips = self._edited(slips)[1]
        if not slips or _damage(self._parsed(self._edited([*accepted, *slips])[0])) <= damage:
            return slips
        if len(slips) == 1:
            return []
        first = self._harmless(slips[: len(slips) // 2], accepted, damage)
        return first + self._harmless(slips[len(slips) // 2 :], accepted + first, damage)


def _damage(diagnostics: list[Diagnostic]) -> int:
    """Errors, and keys that are given twice with two values, as when two slips are mended into the same key."""
    return sum(
        each.severity == "error" or (each.name == "DuplicateYAMLKeysDeprecation" and not each.fix)
        for each in diagnostics
    )
