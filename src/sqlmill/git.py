"""Running git."""

from __future__ import annotations

import os
from pathlib import Path

from sqlmill.errors import UsageError

# A git hook sets these for its own repository, which need not be the one that is meant.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class GitError(UsageError):
    def __init__(self, complaint: str) -> None:
        super().__init__(f"git says: {complaint}")
        self.complaint = complaint


def git(folder: Path, *arguments: str, given: str = "", **variables: str) -> str:
    """Git's answer, without its last line break. `given` is its input, and `variables` join its environment."""
    import subprocess

    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    environment = inherited | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"} | variables
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, input=os.fsencode(given), capture_output=True
        )
    except FileNotFoundError:
        raise UsageError("This needs git, which is not installed or not on the PATH.") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout).removesuffix("\n")
