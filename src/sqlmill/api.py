"""The Python API: each command as a function. See docs/python-api.md."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlmill.commands.building import build, clone, run, seed, snapshot, source_freshness, test
    from sqlmill.commands.check import check
    from sqlmill.commands.ci import init_ci
    from sqlmill.commands.clean import clean
    from sqlmill.commands.compiling import compile, show
    from sqlmill.commands.debug import debug
    from sqlmill.commands.deps import deps
    from sqlmill.commands.docs import docs_generate, docs_serve
    from sqlmill.commands.init import init
    from sqlmill.commands.lineage import lineage
    from sqlmill.commands.listing import ls, parse
    from sqlmill.commands.operation import run_operation
    from sqlmill.commands.prune import prune
    from sqlmill.commands.retry import retry
    from sqlmill.commands.review import review
    from sqlmill.commands.session import Outcome
    from sqlmill.errors import SqlmillError
    from sqlmill.project.options import Options

# Loaded on first use, so that one command does not wait for the imports of the others.
_EXPORTS = {
    "commands.building": ("build", "clone", "run", "seed", "snapshot", "source_freshness", "test"),
    "commands.check": ("check",),
    "commands.ci": ("init_ci",),
    "commands.docs": ("docs_generate", "docs_serve"),
    "commands.lineage": ("lineage",),
    "commands.prune": ("prune",),
    "commands.retry": ("retry",),
    "commands.review": ("review",),
    "commands.clean": ("clean",),
    "commands.compiling": ("compile", "show"),
    "commands.debug": ("debug",),
    "commands.deps": ("deps",),
    "commands.init": ("init",),
    "commands.listing": ("ls", "parse"),
    "commands.operation": ("run_operation",),
    "commands.session": ("Outcome",),
    "errors": ("SqlmillError",),
    "project.options": ("Options",),
}
__all__ = [
    "Options",
    "Outcome",
    "SqlmillError",
    "build",
    "check",
    "clean",
    "clone",
    "compile",
    "debug",
    "deps",
    "docs_generate",
    "docs_serve",
    "init",
    "init_ci",
    "lineage",
    "ls",
    "parse",
    "prune",
    "retry",
    "review",
    "run",
    "run_operation",
    "seed",
    "show",
    "snapshot",
    "source_freshness",
    "test",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"sqlmill.{module}"), name)
    raise AttributeError(f"module 'sqlmill.api' has no attribute '{name}'")
