"""Commands that need a library which sqlmill does not always install."""

from __future__ import annotations

import shlex
import sys
from importlib.util import find_spec

from sqlmill.errors import UsageError


def require_extra(extra: str, library: str, feature: str) -> None:
    if not find_spec(library):
        command = shlex.join([sys.executable, "-m", "pip", "install", f"sqlmill[{extra}]"])
        raise UsageError(f"{feature} needs {library}. Install it with: {command}")
