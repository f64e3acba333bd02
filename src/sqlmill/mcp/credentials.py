"""Credentials that no command uses, but that an agent's SQL or Jinja could read from a file or the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from sqlmill.errors import SqlmillError
from sqlmill.files import load_yaml, read_text
from sqlmill.project.options import Options
from sqlmill.project.profile import PROFILES_FILE, profiles_dirs
from sqlmill.project.project import find_project_dir
from sqlmill.secrets import is_distinctive

_NAME = re.compile(r"pass(word|wd|phrase)|(^|_)pass$|_pwd$|token|secret(?!s$)|(api|access|private)_?key", re.I)
_IN_ADDRESS = re.compile(r"://[^/\s:@]*:([^/\s]+)@")


def credentials_in_reach(options: Options) -> list[str]:
    """Those of the environment, and of every target of every profile. They are known by their names."""
    found = list(_among(os.environ))
    with suppress(SqlmillError):
        for folder in profiles_dirs(options, find_project_dir(options.project_dir)):
            with suppress(SqlmillError):
                found += _among(load_yaml(read_text(folder / PROFILES_FILE, PROFILES_FILE), PROFILES_FILE))
    return list(filter(is_distinctive, found))


def _among(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _among(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from _among(item, name)
    elif isinstance(value, str):
        yield from [value] if _NAME.search(name) else _IN_ADDRESS.findall(value)
