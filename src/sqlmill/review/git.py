"""Reading a git repository without writing to it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sqlmill.errors import UsageError, suggest
from sqlmill.git import git

_SHALLOW = (
    "This clone is shallow. Fetch its history with `git fetch --unshallow`; on GitHub Actions, set `fetch-depth: 0`."
)
_SUBMODULE = "160000"


class Commit(NamedTuple):
    id: str
    label: str  # as people know it


class Repository:
    def __init__(self, folder: Path) -> None:
        """`folder` is anywhere in the working tree."""
        self.root = folder
        try:
            self.root = Path(self._git("rev-parse", "--show-toplevel")).resolve()
        except UsageError as error:
            if "not a git repository" not in error.message:
                raise
            raise UsageError(
                f"A review compares the project with a git commit, and {folder} is not in a git repository. "
                "Run `git init`, and commit the version to compare with."
            ) from None

    def _git(self, *arguments: str, given: str = "", **variables: str) -> str:
        settings = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false")
        return git(self.root, "--literal-pathspecs", *settings, *arguments, given=given, **variables)

    def _answer(self, *arguments: str) -> str | None:
        try:
            return self._git(*arguments).strip()
        except UsageError:
            return None

    def commit_of(self, ref: str) -> str | None:
        return self._answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def _refusal(self, message: str) -> UsageError:
        if self.commit_of("HEAD") is None:
            return UsageError("The git repository has no commit yet. Commit the version to compare with.")
        is_shallow = self._answer("rev-parse", "--is-shallow-repository") == "true"
        return UsageError(f"{message} {_SHALLOW}" if is_shallow else message)

    def _branches(self) -> list[str]:
        return self._git("for-each-ref", "--format=%(refname:lstrip=2)").split()

    def base(self, ref: str | None) -> Commit:
        """The commit that a ref names, or else the one at which the work left the main branch."""
        if ref is not None:
            if commit := self.commit_of(ref):
                return Commit(commit, ref)
            known = self._branches()
            hint = f" Did you mean 'origin/{ref}'?" if f"origin/{ref}" in known else suggest(ref, known)
            raise self._refusal(f"git knows no branch, tag or commit named '{ref}'.{hint}")
        names = self._main_branches()
        if not names:
            raise self._refusal("No branch named main or master was found. Name what to compare with: --base REF.")
        # Given both the local and the remote branch, git takes whichever is further on.
        if commit := self._answer("merge-base", "HEAD", *names):
            return Commit(commit, names[0])
        raise self._refusal(f"HEAD shares no history with {names[0]}. Name what to compare with: --base REF.")

    def _main_branches(self) -> list[str]:
        known = self._branches()
        default = None
        # In a clone of a single branch, origin/HEAD is that branch, whichever it is.
        if "origin/HEAD" in known and "*" in (self._answer("config", "--get-all", "remote.origin.fetch") or ""):
            default = self._answer("symbolic-ref", "--short", "refs/remotes/origin/HEAD")
        for name in filter(None, [(default or "").removeprefix("origin/"), "main", "master"]):
            if found := [each for each in (name, f"origin/{name}") if each in known]:
                return found
        return []

    def export(self, commit: str, paths: Iterable[str], folder: Path) -> None:
        """Write a commit's files under these paths into a folder, as a checkout would."""
        listing = self._git("ls-tree", "-r", "-z", commit, "--", *paths)
        if not listing:
            return
        with tempfile.TemporaryDirectory(prefix="sqlmill-index-") as private:
            # `git archive` would leave out files marked export-ignore, and `git checkout` would run hooks.
            index = os.path.join(private, "index")
            self._git("update-index", "-z", "--index-info", given=listing, GIT_INDEX_FILE=index)
            self._git("checkout-index", "--all", "--force", f"--prefix={folder}/", GIT_INDEX_FILE=index)
        for entry in listing.split("\0"):
            details, _, path = entry.partition("\t")
            if details.startswith(_SUBMODULE) and (self.root / path / ".git").exists():
                Repository(self.root / path).export(details.split()[2], ["."], folder / path)

    def changed_since(self, commit: str) -> list[str]:
        """The files that later commits or the working tree add, edit or remove."""
        # `git diff` would write the index.
        status = self._git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        committed = self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", commit, "HEAD")
        return sorted({*(entry[3:] for entry in status.split("\0")), *committed.split("\0")} - {""})

    def ignored(self, paths: Iterable[str]) -> list[str]:
        """The files under these paths that git is told to leave alone."""
        found = self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths)
        return list(filter(None, found.split("\0")))
