"""Choosing and fetching one package, given everything that asks for it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sqlmill.errors import ProjectError, SqlmillError
from sqlmill.packages.archive import drop_outward_links, fetch_archive
from sqlmill.packages.git import check_out, repository_url
from sqlmill.packages.hub import Hub
from sqlmill.packages.listing import Listing, Render, Request, has_jinja, read_listing, read_project_name, requests_in
from sqlmill.packages.versions import parse_requirement, parse_version, within
from sqlmill.secrets import without_credentials

Identity = tuple[str, ...]


class Conflict(SqlmillError):
    """No version of a package meets all the requests for it."""


@dataclass(frozen=True)
class Choice:
    request: Request
    name: str  # of its folder
    version: str | None  # a hub version or a commit
    listing: Listing  # of the packages that it needs
    files: Path | str  # a folder, or the URL of an archive that is yet to be fetched
    newer_version: str | None = None


@contextlib.contextmanager
def blaming(request: Request) -> Iterator[None]:
    """Give an error the file and line of the entry that led to it."""
    try:
        yield
    except SqlmillError as error:
        raise request.locate(error) from None
    except OSError as error:
        raise request.locate(SqlmillError(f"Cannot install {request.shown}: {error}.")) from None


@dataclass
class Sources:
    project_dir: Path
    scratch: Path
    hub: Hub
    render: Render
    say: Callable[[str], None]
    _archives: dict[str, Path] = field(default_factory=dict)
    _checkouts: dict[tuple[Identity, str], tuple[Path, str]] = field(default_factory=dict)

    def identify(self, request: Request) -> Identity:
        """Equal for all the ways of naming one package."""
        with blaming(request):
            if request.kind == "package":
                return "hub", self.hub.current_name(request.location)
            if request.kind == "local":
                return "local", str((self.project_dir / request.location).resolve())
            if request.kind == "tarball":
                return "tarball", request.shown
            url = without_credentials(repository_url(request)).rstrip("/").removesuffix(".git")
            return "git", url, Path(request.values.get("subdirectory", "")).as_posix()

    def choices(self, requests: list[Request], locked: Request | None) -> list[Choice]:
        """All that meet every request, the best first. Raises Conflict if none does."""
        first = requests[0]
        with blaming(first):
            if first.kind == "package":
                return self._releases(requests, locked)
            if first.kind == "local":
                # As in dbt, the path starts at the root project even when a package lists it.
                return [self._describe(first, (self.project_dir / first.location).resolve())]
            if first.kind == "tarball":
                return [self._describe(first, self.archive(first.location), name=first.values["name"])]
            return [self._choose_commit(requests, locked)]

    def needs(self, choice: Choice) -> list[Request]:
        with blaming(choice.request):
            return requests_in(choice.listing, self.render)

    def archive(self, url: str) -> Path:
        if url not in self._archives:
            self._archives[url] = fetch_archive(url, self.scratch, self.say)
        return self._archives[url]

    def project_name(self, request: Request, folder: Path) -> str:
        if not folder.is_dir():
            raise ProjectError(f"There is no folder {request.shown}, counting from the root project.")
        name = read_project_name(folder, request.shown)
        if name is None:
            hint = " If it is further down, set `subdirectory`." if request.kind in ("git", "private") else ""
            raise ProjectError(f"{request.shown} has no dbt_project.yml with a `name`.{hint}")
        return self.render(name) if has_jinja(name) else name

    def _describe(self, request: Request, folder: Path, name: str = "", commit: str | None = None) -> Choice:
        own_name = self.project_name(request, folder)
        return Choice(request, _folder_name(name or own_name), commit, read_listing(folder, f"{own_name}/"), folder)

    def _releases(self, requests: list[Request], locked: Request | None) -> list[Choice]:
        request = min(requests, key=lambda request: bool(self.hub.package(request.location).moved_to))
        releases = self.hub.package(request.location).releases()
        bounds = [bound for each in requests for bound in parse_requirement(each.values["version"])]
        take_prereleases = any(each.values.get("install_prerelease") for each in requests) or any(
            not bound.version.is_final for bound in bounds
        )
        offered = [version for version in releases if version.is_final or take_prereleases]
        usable = [version for version in offered if releases[version].suits_our_dbt_version()]
        newest_usable = releases[usable[-1]] if usable else None
        version = parse_version(str(locked.values["version"])) if locked else None
        if locked and version and within(version, bounds):
            request, releases = locked, self.hub.package(locked.location).releases()
            if version not in releases:
                message = f"The hub no longer has {locked.shown} {locked.values['version']}."
                raise locked.locate(SqlmillError(f"{message} `sqlmill deps --upgrade` chooses again."))
            fitting = [version]
        else:
            # A release that asks for another dbt is a last resort; loading it gives the exact complaint.
            fitting = [v for v in dict.fromkeys(reversed(offered + usable)) if within(v, bounds)]
        if not fitting:
            wanted = _who_wants(requests, lambda each: each.values["version"])
            if any(within(version, bounds) for version in releases):
                hint = "Only a prerelease fits: set `install_prerelease: true` to take it."
            else:
                newest = [releases[version].version for version in offered[-10:]]
                hint = f"Its newest versions: {', '.join(newest) or 'none'}."
            raise Conflict(f"No version of {request.shown} meets every request:\n{wanted}\n{hint}")
        return [
            Choice(
                request,
                _folder_name(release.name),
                release.version,
                Listing(f"{request.shown} {release.version}", "", release.packages or []),
                release.downloads.tarball,
                newest_usable.version if newest_usable and usable[-1] > version else None,
            )
            for version in fitting
            for release in [releases[version]]
        ]

    def _choose_commit(self, requests: list[Request], locked: Request | None) -> Choice:
        pinned = [request for request in requests if request.revision not in (None, "HEAD")] or requests[:1]
        request = pinned[0]
        revisions = [locked.revision] if locked and locked.revision else [each.revision or "HEAD" for each in pinned]
        checkouts = [self._check_out(request, revision) for revision in revisions]
        if len({commit for _, commit in checkouts}) > 1:
            wanted = _who_wants(pinned, lambda each: each.revision)
            raise Conflict(f"{request.shown} is wanted at different commits:\n{wanted}")
        folder, commit = checkouts[0]
        return self._describe(request, folder, commit=commit)

    def _check_out(self, request: Request, revision: str) -> tuple[Path, str]:
        key = self.identify(request), revision
        if key not in self._checkouts:
            url, subdirectory = repository_url(request), request.values.get("subdirectory", "")
            files, commit = check_out(url, revision, cwd=self.project_dir, scratch=self.scratch, say=self.say)
            folder = (files / subdirectory).resolve()
            if not (folder.is_relative_to(files.resolve()) and folder.is_dir()):
                raise ProjectError(f"{request.shown} has no folder '{subdirectory}' at {revision}.")
            drop_outward_links(folder, self.say)
            self._checkouts[key] = folder, commit
        return self._checkouts[key]


def _who_wants(requests: list[Request], wish: Callable[[Request], object]) -> str:
    def text(value: object) -> str:
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    return "\n".join(f"  {each.listing.shown_as} asks for {text(wish(each))}" for each in requests)


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w. -]*", name):
        raise ProjectError(f"'{name}' cannot be a package's name. Use letters, digits and underscores.")
    return name
