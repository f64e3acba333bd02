"""The `deps` command: resolve, fetch, then change the project's files in one step."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.files import write_atomically
from sqlmill.packages.add import with_package
from sqlmill.packages.folder import replacing
from sqlmill.packages.hub import Hub
from sqlmill.packages.listing import Request, read_listing, requests_in
from sqlmill.packages.lock import LOCK_FILE, fingerprint, lock_entry, lock_text, read_lock
from sqlmill.packages.resolve import resolve
from sqlmill.packages.sources import Choice, Sources, blaming
from sqlmill.secrets import mask_package_text as mask


def install(
    project_dir: Path,
    *,
    project_name: str,
    install_path: Path,
    render: Callable[[str], str],
    say: Callable[[str], None],
    upgrade: bool = False,
    lock_only: bool = False,
    add_package: str | None = None,
    source: str = "hub",
) -> None:
    """Install the project's packages and write its lock file. A failure changes nothing.

    `render` renders a Jinja string from a listing, and `say` prints a line of progress.
    """

    def say_masked(line: str) -> None:
        say(mask(line))

    project_dir = project_dir.resolve()
    install_path = project_dir / install_path
    with _masking_errors(), tempfile.TemporaryDirectory(prefix="sqlmill-deps-") as scratch:
        listed = read_listing(project_dir)
        listing = with_package(listed, add_package, source) if add_package else listed
        if not listing.entries:
            if (project_dir / "packages.yaml").is_file():
                raise ProjectError("This file is not read. Rename it to packages.yml.", "packages.yaml")
            say_masked("No packages are listed in packages.yml or dependencies.yml.")
            return
        sources = Sources(project_dir, Path(scratch), Hub(say_masked), render, say_masked)
        roots = requests_in(listing, render)
        sha1_hash = fingerprint(roots)
        locked = [] if upgrade else read_lock(project_dir, sha1_hash, render)
        choices = resolve(roots, locked, sources)
        _refuse_shared_names([(choice.name, choice.request) for choice in choices], project_name)
        edits = {} if listing is listed else {listing.shown_as: listing.text}
        if not _lock_holds(choices, locked, sources):
            entries = [lock_entry(choice.request, choice.name, choice.version) for choice in choices]
            edits[LOCK_FILE] = lock_text(entries, sha1_hash)
        if lock_only:
            _save(edits, project_dir)
        else:
            copies, links = _fetch(choices, sources, project_name, install_path)
            with replacing(install_path, copies, links):
                _save(edits, project_dir)
        for choice in choices:
            _report(choice, "Locked" if lock_only else "Installed", say_masked)
        for name in edits:
            say_masked(f"Wrote {name}")


@contextmanager
def _masking_errors() -> Iterator[None]:
    try:
        yield
    except SqlmillError as error:
        raise type(error)(mask(error.message), error.path and mask(error.path), error.line) from None
    except OSError as error:
        raise SqlmillError(mask(f"Cannot install the packages: {error}.")) from None


def _lock_holds(choices: list[Choice], locked: list[Request], sources: Sources) -> bool:
    pins = {sources.identify(each): each.values.get("version") or each.revision for each in locked}
    return pins == {sources.identify(choice.request): choice.version for choice in choices}


def _fetch(
    choices: list[Choice], sources: Sources, project_name: str, install_path: Path
) -> tuple[dict[str, Path], dict[str, Path]]:
    """The folders to move into place and the folders to link, by name."""
    if sources.project_dir.is_relative_to(install_path.resolve()):
        raise ProjectError(
            "`packages-install-path` must be a folder of its own, not the project's or one above it.", "dbt_project.yml"
        )
    copies: dict[str, Path] = {}
    links: dict[str, Path] = {}
    own_names = []
    for choice in choices:
        request = choice.request
        with blaming(request):
            folder = choice.files if isinstance(choice.files, Path) else sources.archive(choice.files)
            if request.kind == "local" and folder.is_relative_to(install_path.resolve()):
                raise ProjectError(f"{request.shown} is inside the folder that `deps` replaces. Move it out of there.")
            own_names.append((sources.project_name(request, folder), request))
            (links if request.kind == "local" else copies)[choice.name] = folder
    _refuse_shared_names(own_names, project_name)
    return copies, links


def _refuse_shared_names(named: list[tuple[str, Request]], project_name: str) -> None:
    owners = {project_name.casefold(): "this project"}
    for name, request in named:
        if owner := owners.get(name.casefold()):
            raise request.locate(
                ProjectError(f"{request.shown} and {owner} are both named '{name}'. Only one can be used.")
            )
        owners[name.casefold()] = f"{request.shown} (from {request.listing.shown_as})"


def _save(edits: dict[str, str], project_dir: Path) -> None:
    for name, text in edits.items():
        path = (project_dir / name).resolve()
        newline = "\r\n" if path.is_file() and b"\r\n" in path.read_bytes() else "\n"
        write_atomically(path, text.replace("\n", newline).encode())


def _report(choice: Choice, verb: str, say: Callable[[str], None]) -> None:
    request = choice.request
    version = f" at {choice.version}" if choice.version else ""
    newer = f" ({choice.newer_version} is available)" if choice.newer_version else ""
    say(f"{verb} {choice.name} from {request.shown}{version}{newer}")
    is_unpinned = request.kind in ("git", "private") and request.revision in (None, "HEAD", "main", "master")
    if is_unpinned and request.values.get("warn-unpinned", True):
        say(f"Warning: {request.shown} follows a branch. Set `revision` to a tag or commit to pin it.")
