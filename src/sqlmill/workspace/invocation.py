"""One command: what was asked for, and the project's settings that it runs under."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlmill.events import Reporter
from sqlmill.graph.nodes import Json, as_dict
from sqlmill.graph.results import now
from sqlmill.project.options import Options
from sqlmill.project.project import Project
from sqlmill.secrets import without_secrets


def _new_id() -> str:
    digits = os.urandom(16).hex()  # the uuid module is slow to import
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


@dataclass(frozen=True, eq=False)
class Invocation:
    command: str
    options: Options
    reporter: Reporter
    id: str = field(default_factory=_new_id)
    started_at: datetime = field(default_factory=now)

    @cached_property
    def arguments(self) -> Json:
        """The command's flags, as artifacts record them."""
        given = {key: value for key, value in as_dict(self.options).items() if value is not None}
        del given["process"]
        given["vars"] = without_secrets(given["vars"])
        given["invocation_command"] = self.reporter.mask(given["invocation_command"])
        return given | {"which": self.command.split()[-1]}


@dataclass(frozen=True, eq=False)
class Settings:
    """All that is known before any model is read. Commands such as `deps` and `clean` need no more."""

    invocation: Invocation
    project: Project
    environment: Mapping[str, str]  # with the project's .env
    target_fields: Json  # Jinja's `target`. It is empty until the profile has been read.

    @cached_property
    def options(self) -> Options:
        return self.invocation.options

    @cached_property
    def reporter(self) -> Reporter:
        return self.invocation.reporter

    def flag(self, name: str, default: object) -> Any:
        """An option, or else its entry under `flags:` in dbt_project.yml."""
        given = getattr(self.options, name, None)
        if given is None:
            given = self.project.flags.get(name)
        return default if given is None else given

    @property
    def target_path(self) -> str | Path:
        return self.options.target_path or self.project.settings.get("target-path") or "target"

    @property
    def target_dir(self) -> Path:
        return self.project.root / self.target_path

    @property
    def log_dir(self) -> Path:
        return self.project.root / (self.options.log_path or str(self.project.raw.get("log-path") or "logs"))

    @cached_property
    def arguments(self) -> Json:
        """`invocation_args_dict`, and `args` in run_results.json."""
        return self.invocation.arguments | {"project_dir": str(self.project.root)}
