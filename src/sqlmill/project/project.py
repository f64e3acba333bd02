"""dbt_project.yml, of the root project or of an installed package."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlmill.errors import ProjectError, SqlmillError, closest
from sqlmill.files import FileSource, KeyPath, Repeat, load_yaml, yaml_position
from sqlmill.project.config_keys import HOOK_SPELLINGS, SHAPES
from sqlmill.project.shapes import ANY, MAPPING, QUOTING, SWITCH, WORD, WORD_LIST, WORDS, Shape, strict_problems
from sqlmill.wording import listed

Json = dict[str, Any]
Render = Callable[[str], Any]

PROJECT_FILE = "dbt_project.yml"
DEFAULT_PATHS = {
    "model-paths": ["models"],
    "seed-paths": ["seeds"],
    "test-paths": ["tests"],
    "analysis-paths": ["analyses"],
    "macro-paths": ["macros"],
    "snapshot-paths": ["snapshots"],
    "function-paths": ["functions"],
    "asset-paths": [],
}
OLDER_SPELLINGS = {"source-paths": "model-paths", "data-paths": "seed-paths", "tests": "data_tests"}
CONFIG_TREES = (
    *("models", "seeds", "snapshots", "analyses", "sources", "data_tests", "unit_tests", "exposures"),
    *("metrics", "semantic-models", "saved-queries", "functions"),
)
# These hold Jinja that needs a node or a run, so they are rendered when they are used.
RENDERED_LATER = ("vars", "on-run-start", "on-run-end", "query-comment")
KNOWN_KEYS = frozenset(
    {
        *DEFAULT_PATHS,
        *CONFIG_TREES,
        *RENDERED_LATER,
        *("name", "version", "config-version", "profile", "docs-paths", "target-path", "log-path"),
        *("clean-targets", "packages-install-path", "quoting", "require-dbt-version", "dispatch"),
        *("flags", "restrict-access", "dbt-cloud", "project-root"),
    }
)

SWITCH_FLAGS = ("fail_fast", "warn_error", "partial_parse", "version_check", "write_json", "use_colors")
_SHAPES = {
    **{key: SHAPES[key] for key in ("profile", "target-path", "log-path", "packages-install-path")},
    **{key: SHAPES[key] for key in ("dispatch", "restrict-access")},
    "quoting": QUOTING,
    **dict.fromkeys((*DEFAULT_PATHS, "docs-paths", "clean-targets", "require-dbt-version"), WORDS),
    "flags": MAPPING,
    "query-comment": Shape(
        "text or a mapping",
        lambda value: isinstance(value, str | dict),
        {"comment": ANY, "append": SWITCH, "job-label": SWITCH},
    ),
}


def find_project_dir(given: str | Path | None) -> Path:
    start = Path(given or ".").expanduser().absolute()
    for folder in [start] if given else [start, *start.parents]:
        if (folder / PROJECT_FILE).is_file():
            return folder
    found = closest(PROJECT_FILE, os.listdir(start), 0.8) if start.is_dir() else None
    hint = f"Rename {found} to {PROJECT_FILE}." if found else "Start a project with `sqlmill init NAME`."
    if below := sorted(path.parent.name for path in start.glob(f"*/{PROJECT_FILE}")):
        hint = f"There is one in {listed(below)}. Go to that folder, or name it with --project-dir."
    raise ProjectError(f"No {PROJECT_FILE} found in {start}. {hint}")


@dataclass(frozen=True, eq=False)
class Project:
    root: Path
    shown_root: str  # what goes before this project's paths in messages
    files: FileSource
    text: str
    raw: Json
    settings: Json  # the same as `raw` until `render`, which needs the target
    vars: Json
    file_vars: Json  # those of vars.yml, which alone are known while this file is rendered
    repeats: list[Repeat]
    name: str = ""

    @staticmethod
    def read(root: Path, files: FileSource, shown_root: str = "") -> Project:
        text = files.read_text(root / PROJECT_FILE, shown_root + PROJECT_FILE)
        project = Project(root, shown_root, files, text, {}, {}, {}, {}, [])
        loaded = load_yaml(text, shown_root + PROJECT_FILE, project.repeats)
        if not isinstance(loaded, dict):
            raise project.error("The file must hold keys such as name and profile.", [])
        if "tests" in loaded and "data_tests" in loaded and not (loaded["tests"] and loaded["data_tests"]):
            del loaded["data_tests" if loaded["tests"] else "tests"]
        raw = {OLDER_SPELLINGS.get(key, str(key)): value for key, value in loaded.items()}
        if len(raw) < len(loaded):
            older = next(key for key in loaded if OLDER_SPELLINGS.get(key) in loaded)
            raise project.error(f"Use '{OLDER_SPELLINGS[older]}' or '{older}', not both.", [older])
        project = replace(project, raw=raw, settings=raw)
        own_vars, file_vars = project._mapping("vars"), project._read_vars_file()
        if own_vars and file_vars:
            raise project.error("Variables are set both here and in vars.yml. Keep them in one file.", ["vars"])
        return replace(project, vars=file_vars or own_vars, file_vars=file_vars)

    def _read_vars_file(self) -> Json:
        text = None if self.shown_root else self.read_if_present("vars.yml")  # as in dbt, a package's is not read
        document = (text and load_yaml(text, "vars.yml")) or {}
        if not isinstance(document, dict) or not isinstance(document.get("vars") or {}, dict):
            raise ProjectError("The file must hold a mapping under the key 'vars'.", "vars.yml")
        return document.get("vars") or {}

    def read_if_present(self, name: str) -> str | None:
        path = self.root / name
        return self.files.read_text(path, self.shown(name)) if self.files.is_file(path) else None

    def shown(self, path: str) -> str:
        return self.shown_root + path

    def error(self, message: str, keys: KeyPath) -> ProjectError:
        return ProjectError(message, self.shown(PROJECT_FILE), *yaml_position(self.text, keys))

    def render(self, render: Render) -> Project:
        """A copy with its Jinja rendered and its settings checked."""

        def walk(value: object, keys: tuple[str | int, ...]) -> object:
            if isinstance(value, dict):
                return {
                    key: item if _is_rendered_later(key) else walk(item, (*keys, key)) for key, item in value.items()
                }
            if isinstance(value, list):
                return [walk(item, (*keys, index)) for index, item in enumerate(value)]
            try:
                return render(value) if isinstance(value, str) else value
            except SqlmillError as error:
                raise self.error(error.message, keys) from None

        settings = {key: item if key in RENDERED_LATER else walk(item, (key,)) for key, item in self.raw.items()}
        name = settings.get("name")
        if not isinstance(name, str) or not re.fullmatch(r"[^\d\W]\w*", name):
            raise self.error("The project needs a 'name' of letters, digits and underscores.", ["name"])
        project = replace(self, settings=settings, name=name)
        project._check()
        return project

    def _check(self) -> None:
        for message, keys in strict_problems(self.settings, _SHAPES):
            raise self.error(message, keys)
        for key in CONFIG_TREES:
            self._mapping(key)

    def _mapping(self, key: str) -> Json:
        value = self.settings.get(key) or {}
        if not isinstance(value, dict):
            raise self.error(f"'{key}' must be a mapping.", [key])
        return value

    def texts(self, key: str) -> list[str]:
        """A setting that is one text or a list of them."""
        value = self.settings.get(key)
        return DEFAULT_PATHS.get(key, []) if value is None else value if isinstance(value, list) else [value]

    def paths(self, key: str) -> list[str]:
        return list(dict.fromkeys(os.path.normpath(path) for path in self.texts(key)))

    @property
    def resource_paths(self) -> list[str]:
        """The folders in which properties files and docs blocks are sought."""
        keys = (key for key in DEFAULT_PATHS if key != "asset-paths")
        return list(dict.fromkeys(path for key in keys for path in self.paths(key)))

    @property
    def flags(self) -> Json:
        return self._mapping("flags")

    @property
    def packages_dir(self) -> Path:
        return self.root / str(self.settings.get("packages-install-path") or "dbt_packages")

    def vars_for(self, package: str) -> Json:
        scoped = self.vars.get(package)
        return {**self.vars, **scoped} if isinstance(scoped, dict) else self.vars

    def dispatch_orders(self) -> dict[str, list[str]]:
        entries = self.settings.get("dispatch") or []
        for index, entry in enumerate(entries):
            if not (WORD.fits(entry.get("macro_namespace")) and WORD_LIST.fits(entry.get("search_order"))):
                raise self.error(
                    "Each entry needs 'macro_namespace' and a list as 'search_order'.", ["dispatch", index]
                )
        return {entry["macro_namespace"]: entry["search_order"] for entry in entries}

    def installed_packages(self) -> Iterator[Project]:
        folders = sorted(self.packages_dir.iterdir()) if self.packages_dir.is_dir() else []
        for folder in folders:
            if not folder.name.startswith(".") and (folder / PROJECT_FILE).is_file():
                yield Project.read(folder, self.files, os.path.relpath(folder, self.root) + "/")


def _is_rendered_later(key: object) -> bool:
    name = str(key).lstrip("+ ")
    return name in HOOK_SPELLINGS or name == "vars"
