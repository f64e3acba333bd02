"""Fetching one revision of a git repository."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from sqlmill.errors import ProjectError, SqlmillError, suggest
from sqlmill.packages.listing import Request
from sqlmill.packages.network import PassingFault, retrying

_PROVIDER_URLS = {
    "github": "git@github.com:{}.git",
    "gitlab": "git@gitlab.com:{}.git",
    "ado": "git@ssh.dev.azure.com:v3/{}",
    "azure_devops": "git@ssh.dev.azure.com:v3/{}",
}
_PASSING = re.compile(
    r"could not resolve host|failed to connect|timed out|connection (reset|refused|closed)|early EOF"
    r"|hung up unexpectedly|RPC failed|empty reply|returned error: (408|429|5\d\d)",
    re.IGNORECASE,
)
# A git hook that runs `deps` has these set to the user's own repository.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)


def repository_url(request: Request) -> str:
    if request.kind == "git":
        return request.location
    provider = request.values.get("provider", "github")
    if provider not in _PROVIDER_URLS:
        hint = suggest(provider, _PROVIDER_URLS)
        raise ProjectError(f"`provider` must be one of {', '.join(_PROVIDER_URLS)}.{hint}")
    on_azure = provider in ("ado", "azure_devops")
    if not re.fullmatch(r"[^/:]+(/[^/:]+){2}" if on_azure else r"[^/:]+(/[^/:]+)+", request.location):
        raise ProjectError(f"`private` must have the form {'org/project/repo' if on_azure else 'org/repo'}.")
    return _PROVIDER_URLS[provider].format(request.location)


def check_out(url: str, revision: str, *, cwd: Path, scratch: Path, say: Callable[[str], None]) -> tuple[Path, str]:
    """A new folder with the revision's files, and its commit. It has no .git, where a token could stay."""
    if url.startswith("-"):
        raise ProjectError(f"'{url}' is not a git URL.")
    if re.search(r"^[-+]|[\s:*?^~\[\\]|\.\.|@\{", revision):
        raise ProjectError(f"'{revision}' is not the name of a branch, tag or commit.")
    home = Path(tempfile.mkdtemp(dir=scratch))
    files = home / "files"
    files.mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}

    def git(*arguments: str) -> str:
        try:
            done = subprocess.run(
                ["git", f"--git-dir={home / 'git'}", f"--work-tree={files}", *arguments],
                cwd=cwd,
                env=environment | {"LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except FileNotFoundError:
            raise SqlmillError("This package needs git, which is not installed or not on PATH.") from None
        if done.returncode:
            kind = PassingFault if _PASSING.search(done.stderr) else SqlmillError
            raise kind(f"Cannot fetch {revision} of {url}: {' '.join(done.stderr.split())}")
        return done.stdout.strip()

    def fetch() -> str:
        try:
            git("fetch", "--quiet", "--no-tags", "--depth=1", "--", url, revision)
            return git("rev-parse", "--verify", "FETCH_HEAD^{commit}")
        except PassingFault:
            raise
        except SqlmillError as error:
            is_commit = re.fullmatch(r"[0-9a-fA-F]{4,64}", revision)
            if "shallow" in error.message and not is_commit:  # a plain file server sends whole histories
                git("fetch", "--quiet", "--no-tags", "--", url, revision)
                return git("rev-parse", "--verify", "FETCH_HEAD^{commit}")
            if not is_commit:
                raise
        # No server finds a shortened commit, and some find no commit, so look in the whole history.
        git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        try:
            return git("rev-parse", "--verify", f"{revision}^{{commit}}")
        except SqlmillError:
            raise SqlmillError(f"{url} has no branch, tag or single commit named {revision}.") from None

    git("init", "--quiet", "--template=")
    commit = retrying(fetch, say)
    git("checkout", "--quiet", "--force", "--detach", commit)
    (files / ".git").unlink(missing_ok=True)
    return files, commit
