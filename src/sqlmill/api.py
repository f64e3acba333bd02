"""The Python API: each command as a function. See docs/python-api.md."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlmill.commands.building import build as build
    from sqlmill.commands.building import clone as clone
    from sqlmill.commands.building import run as run
    from sqlmill.commands.building import seed as seed
    from sqlmill.commands.building import snapshot as snapshot
    from sqlmill.commands.building import source_freshness as source_freshness
    from sqlmill.commands.building import test as test
    from sqlmill.commands.check import check as check
    from sqlmill.commands.ci import init_ci as init_ci
    from sqlmill.commands.clean import clean as clean
    from sqlmill.commands.compiling import compile as compile
    from sqlmill.commands.compiling import show as show
    from sqlmill.commands.coverage import coverage as coverage
    from sqlmill.commands.debug import debug as debug
    from sqlmill.commands.deps import deps as deps
    from sqlmill.commands.docs import docs_generate as docs_generate
    from sqlmill.commands.docs import docs_serve as docs_serve
    from sqlmill.commands.generate import generate_sources as generate_sources
    from sqlmill.commands.generate import generate_staging as generate_staging
    from sqlmill.commands.generate import generate_yaml as generate_yaml
    from sqlmill.commands.history import history as history
    from sqlmill.commands.init import init as init
    from sqlmill.commands.lineage import lineage as lineage
    from sqlmill.commands.listing import ls as ls
    from sqlmill.commands.listing import parse as parse
    from sqlmill.commands.metrics import metrics_list as metrics_list
    from sqlmill.commands.metrics import metrics_query as metrics_query
    from sqlmill.commands.operation import run_operation as run_operation
    from sqlmill.commands.prune import prune as prune
    from sqlmill.commands.rename import rename as rename
    from sqlmill.commands.retry import retry as retry
    from sqlmill.commands.review import review as review
    from sqlmill.commands.session import Outcome as Outcome
    from sqlmill.errors import SqlmillError as SqlmillError
    from sqlmill.lsp.starting import lsp as lsp
    from sqlmill.mcp.starting import mcp as mcp
    from sqlmill.project.options import Options as Options
else:
    # Loaded on first use, so that one command does not wait for the imports of the others.
    _EXPORTS = {
        "commands.building": ("build", "clone", "run", "seed", "snapshot", "source_freshness", "test"),
        "commands.check": ("check",),
        "commands.ci": ("init_ci",),
        "commands.docs": ("docs_generate", "docs_serve"),
        "commands.coverage": ("coverage",),
        "commands.generate": ("generate_sources", "generate_staging", "generate_yaml"),
        "commands.history": ("history",),
        "commands.lineage": ("lineage",),
        "commands.metrics": ("metrics_list", "metrics_query"),
        "commands.prune": ("prune",),
        "commands.rename": ("rename",),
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
        "lsp.starting": ("lsp",),
        "mcp.starting": ("mcp",),
        "project.options": ("Options",),
    }
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"sqlmill.{module}"), name)
        raise AttributeError(f"module 'sqlmill.api' has no attribute '{name}'")
