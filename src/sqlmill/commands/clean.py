"""clean."""

from __future__ import annotations

import shutil
from pathlib import Path

from sqlmill.commands.deps import open_without_database
from sqlmill.commands.session import Outcome, masking_errors, new_invocation
from sqlmill.events import Listener
from sqlmill.project.options import Options
from sqlmill.workspace.invocation import Settings

_PROJECT_FILES = (
    *("dbt_project.yml", "profiles.yml", "packages.yml", "dependencies.yml", "selectors.yml", "vars.yml"),
    *(".env", ".git"),
)


def clean(
    options: Options | None = None, *, project_files_only: bool = True, listener: Listener | None = None
) -> Outcome:
    """Delete the folders under `clean-targets`. If one holds source files, nothing is deleted."""
    invocation = new_invocation("clean", options, listener)
    with masking_errors(invocation.reporter):
        settings = open_without_database(invocation)
        project = settings.project
        listed = project.texts("clean-targets") if "clean-targets" in project.settings else [str(settings.target_dir)]
        for name in listed:
            if reason := _reason_to_keep(settings, project.root / name, project_files_only):
                raise project.error(f"Nothing was deleted: '{name}' {reason}.", ["clean-targets"])
        for path in (project.root / name for name in listed):
            if path.is_symlink() or path.is_file():
                path.unlink()
            elif path.is_dir():
                shutil.rmtree(path)
            else:
                continue
            settings.reporter.info(f"Deleted {path}")
    return Outcome(success=True)


def _reason_to_keep(settings: Settings, path: Path, project_files_only: bool) -> str | None:
    project = settings.project
    root = project.root.resolve()
    deleted = path.parent.resolve() / path.name if path.is_symlink() else path.resolve()
    if root.is_relative_to(deleted):
        return "holds the project"
    if project_files_only and not deleted.is_relative_to(root):
        return "is outside the project; pass --no-clean-project-files-only if that is meant"
    for name in (*project.resource_paths, *project.paths("docs-paths"), *project.paths("asset-paths"), *_PROJECT_FILES):
        kept = (root / name).resolve()
        if kept.exists() and (kept.is_relative_to(deleted) or (deleted.is_relative_to(kept) and kept != root)):
            return f"holds source files, as it overlaps '{name}'"
    return None
