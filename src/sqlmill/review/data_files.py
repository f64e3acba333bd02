"""Changed files that a node reads by their path, as DuckDB's SQL and Python can."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from sqlmill.review.base import Base

# Whatever lies between two quotes, so that an apostrophe in a comment hides nothing.
_QUOTED = re.compile(r"""(?<=['"])[^'"\n]*[./][^'"\n]*(?=['"])""")
# Anywhere else, a path may be a value.
_READ = re.compile(
    r"""\b(?:from|join)\s+['"][^'"\n]*['"]|\b(?:read_\w+|\w+_scan|st_read)\s*\(\s*(?:\[[^\]]*\]|['"][^'"\n]*['"])""",
    re.I,
)
_CODE = (".sql", ".yml", ".yaml")


class DataFiles:
    def __init__(self, base: Base) -> None:
        self._base, self._root = base, base.repository.root
        self.changed = [self._root / name for name in base.changed_files if not name.endswith(_CODE)]

    def named_in(self, texts: Iterable[str | None]) -> list[str]:
        """The changed files that the texts may name, by their paths in the repository."""
        quoted = {text for each in texts for text in _QUOTED.findall(each or "")}
        return sorted({path.relative_to(self._root).as_posix() for text in quoted for path in self._matching(text)})

    def as_on_the_base(self, sql: str) -> str:
        """The SQL, reading the base's version of each changed file."""

        def moved(found: re.Match[str]) -> str:
            path = Path(os.path.abspath(found[0]))
            is_changed = _is_path(found[0]) and any(_covers(path, each) for each in self.changed)
            if not (is_changed and path.is_relative_to(self._root)):
                return found[0]
            return self._base.copy_of(path).as_posix() + "/" * found[0].endswith("/")

        return _READ.sub(lambda read: _QUOTED.sub(moved, read[0]), sql) if self.changed else sql

    def _matching(self, text: str) -> list[Path]:
        if not _is_path(text):
            return []
        # A path may also be relative to a folder that the SQL does not show, or be put together from pieces.
        whole, end = Path(os.path.realpath(text)), f"*/{text.lstrip('./')}"
        return [path for path in self.changed if _covers(whole, path) or fnmatchcase(path.as_posix(), end)]


def _is_path(text: str) -> bool:
    return text == text.strip() and "\0" not in text and any(map(str.isalnum, text))


def _covers(named: Path, changed: Path) -> bool:
    """A name may be a pattern or a folder, and a changed path may be a submodule."""
    pattern = named.as_posix().replace("**/", "*")
    return changed.is_relative_to(named) or named.is_relative_to(changed) or fnmatchcase(changed.as_posix(), pattern)
