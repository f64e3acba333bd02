"""Where a command may write. A protected target is written only from certain branches, with nothing uncommitted."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from pathlib import Path

from sqlmill.errors import UsageError, closest
from sqlmill.files import as_list
from sqlmill.git import git
from sqlmill.project.project import PROJECT_FILE, Project
from sqlmill.wording import listed
from sqlmill.workspace.invocation import Settings
from sqlmill.workspace.workspace import Workspace

SETTING = "protected_targets"
# These send the database nothing that the project wrote. Others may, unless their sessions only read.
_HARMLESS = ("parse", "ls", "history", "prune")


def guard_target(settings: Settings) -> None:
    """Refuse a command that could write to a protected target from the wrong checkout."""
    if settings.invocation.command not in _HARMLESS:
        require_right_to_write(settings)


def refuse_second_database_file(workspace: Workspace) -> None:
    """A profile's relative path starts at the working directory, where a run would begin its tables' history anew."""
    path, root = workspace.engine.target.settings.get("path"), workspace.project.root
    if isinstance(path, str) and not os.path.exists(path) and os.path.isfile(root / path):
        raise UsageError(
            f"The profile's path '{path}' starts at the working directory, so this would use a second database "
            f"beside the one in {root}. Run from that folder, or give the profile an absolute path."
        )


def require_right_to_write(settings: Settings) -> None:
    name = str(settings.target_fields["name"])
    branches = protected_targets(settings.project).get(name.lower())
    if branches and (objection := _objection(settings, branches)):
        raise UsageError(
            f"The target '{name}' is protected: it is used only from {' or '.join(branches)}, "
            f"with everything committed. {objection}"
        )


def protected_targets(project: Project) -> dict[str, list[str]]:
    """Branch patterns by target. A setting that cannot be understood is an error, never an open door."""
    flags, example = project.flags, f"flags:\n  {SETTING}:\n    prod: [main]"
    for key in flags:
        if key != SETTING and closest(str(key), [SETTING], 0.8):
            raise project.error(f"Unknown flag '{key}'. Did you mean '{SETTING}'?", ["flags", key])
    for key in project.settings:
        if closest(key, [SETTING], 0.8):
            raise project.error(f"'{key}' belongs under 'flags':\n{example}", [key])
    setting = flags.get(SETTING, {})
    if not isinstance(setting, dict):
        raise project.error(f"Give each protected target its branches:\n{example}", ["flags", SETTING])
    found = {}
    for target, value in setting.items():
        branches = as_list(value)
        if not branches or not all(isinstance(branch, str) and branch for branch in branches):
            raise project.error(f"'{target}' needs a list of branch names:\n{example}", ["flags", SETTING, target])
        found[str(target).lower()] = branches
    return found


def _objection(settings: Settings, allowed: list[str]) -> str | None:
    # Cosmos runs from a folder of links to the project's files.
    project_file = (settings.project.root / PROJECT_FILE).resolve()
    folder = project_file.parent
    try:
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
        if not git(folder, "ls-files", "--", project_file.name):
            return f"{PROJECT_FILE} is not committed."
        branch = git(folder, "branch", "--show-current")
        names = [branch] if branch else _tips(folder)
        if not any(fnmatchcase(name, pattern) for name in names for pattern in allowed):
            return f"This is the branch {branch}." if branch else "This commit is not the tip of such a branch."
        changed = _uncommitted(top, _own_folders(settings, folder))
    except UsageError as error:
        return error.message
    return f"Not committed: {listed(changed, 5)}." if changed else None


def _tips(folder: Path) -> list[str]:
    """The branches that end at this commit. CI systems check out a commit rather than a branch."""
    refs = git(folder, "for-each-ref", "--points-at=HEAD", "--format=%(refname)", "refs/heads", "refs/remotes/origin")
    return [ref.removeprefix("refs/heads/").removeprefix("refs/remotes/origin/") for ref in refs.splitlines()]


def _own_folders(settings: Settings, root: Path) -> list[Path]:
    """What sqlmill itself writes is no change to the project, whether or not git ignores it."""
    project = settings.project
    usual = {"target-path": "target", "log-path": "logs", "packages-install-path": "dbt_packages"}
    folders = [root / str(project.settings.get(key) or name) for key, name in usual.items()]
    folders += [project.root / given for given in (settings.options.target_path, settings.options.log_path) if given]
    inputs = [(root / path).resolve() for path in project.resource_paths]
    return [
        folder
        for folder in map(Path.resolve, folders)
        if not any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in inputs)
    ]


def _uncommitted(top: Path, own_folders: list[Path]) -> list[str]:
    entries = git(top, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all").split("\0")
    return [
        entry[3:]
        for entry in entries
        if entry and not (entry.startswith("??") and any((top / entry[3:]).is_relative_to(own) for own in own_folders))
    ]
