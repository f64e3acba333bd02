"""Fetching one revision of a git repository."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from sqlmill.errors import ProjectError, SqlmillError, suggest
from sqlmill.git import GitError, git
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

    def run(*arguments: str) -> str:
        try:
            return git(cwd, f"--git-dir={home / 'git'}", f"--work-tree={files}", *arguments)
        except GitError as error:
            kind = PassingFault if _PASSING.search(error.complaint) else SqlmillError
            raise kind(f"Cannot fetch {revision} of {url}: {' '.join(error.complaint.split())}") from None

    def fetch_revision(*options: str) -> str:
        run("fetch", "--quiet", "--no-tags", *options, "--", url, revision)
        return run("rev-parse", "--verify", "FETCH_HEAD^{commit}")

    def fetch() -> str:
        try:
            return fetch_revision("--depth=1")
        except PassingFault:
            raise
        except SqlmillError as error:
            if not re.fullmatch(r"[0-9a-fA-F]{4,64}", revision):  # it is no commit
                if "shallow" in error.message:  # a plain file server sends whole histories
                    return fetch_revision()
                raise
        # No server finds a shortened commit, and some find no commit, so look in the whole history.
        run("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        try:
            return run("rev-parse", "--verify", f"{revision}^{{commit}}")
        except SqlmillError:
            raise SqlmillError(f"{url} has no branch, tag or single commit named {revision}.") from None

    run("init", "--quiet", "--template=")
    commit = retrying(fetch, say)
    run("checkout", "--quiet", "--force", "--detach", commit)
    (files / ".git").unlink(missing_ok=True)
    return files, commit
