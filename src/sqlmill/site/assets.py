"""The project's asset folders, published beside the site, and the list of what was published."""

from __future__ import annotations

import base64
import mimetypes
import posixpath
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

import msgspec

from sqlmill.errors import ProjectError
from sqlmill.files import write_atomically
from sqlmill.project.project import Project

# The site shares its folder with artifacts that must stay private, so it lists its own files.
LISTING = "site_files.json"


def find_assets(assets: Mapping[str, Path]) -> dict[str, Path]:
    """Each file by its published path. Dotfiles, and links that lead out of their folder, stay private."""
    found = {}
    for name, folder in assets.items():
        published = PurePosixPath(posixpath.normpath(name.replace("\\", "/")))
        if published.is_absolute() or published.parts[:1] in ((), ("..",)):
            raise ProjectError(f"The asset path '{name}' must be a folder inside the project.", "dbt_project.yml")
        for file in sorted(folder.rglob("*")):
            parts = file.relative_to(folder).parts
            is_dotfile = any(part.startswith(".") for part in parts)
            if file.is_file() and not is_dotfile and file.resolve().is_relative_to(folder.resolve()):
                found[str(published.joinpath(*parts))] = file
    return found


def package_assets(package: Project) -> dict[str, Path]:
    """A package is someone else's, so a wrong asset path stops nothing, and no file outside it is taken."""
    found: dict[str, Path] = {}
    with suppress(ProjectError):
        for name in package.paths("asset-paths"):
            with suppress(ProjectError):
                found |= find_assets({name: package.root / name})
    return {name: file for name, file in found.items() if file.resolve().is_relative_to(package.root.resolve())}


class Assets:
    """The files to publish: all of the root project's, and those of packages that a description names."""

    def __init__(self, own: Mapping[str, Path], of_packages: Mapping[str, Mapping[str, Path]]) -> None:
        self.files, self._of_packages = dict(own), of_packages

    def address_of(self, written: str, package: str) -> str:
        """Packages' files go in folders of their own, since two may have the same path.

        A docs block may be another package's, so after a description's own package all others are tried.
        """
        name = _named_by(written)
        holders = [each for each, files in self._of_packages.items() if name in files]
        if not holders or (name in self.files and package not in holders):
            return written
        holder = package if package in holders else holders[0]
        published = f"package_assets/{holder}/{name}"
        self.files[published] = self._of_packages[holder][name]
        return urlsplit(written)._replace(path=quote(published)).geturl()


def _named_by(address: str) -> str:
    """The published path that an address stands for. Empty if it leads to another site."""
    with suppress(ValueError):
        url = urlsplit(address)
        if not (url.scheme or url.netloc):
            return posixpath.normpath(unquote(url.path)).lstrip("/")
    return ""


def copy_assets(folder: Path, files: Mapping[str, Path]) -> None:
    for name, file in files.items():
        copy = folder / name
        if copy.resolve() != file.resolve():
            write_atomically(copy, file.read_bytes())


def embed_images(addresses: Iterable[str], files: Mapping[str, Path]) -> dict[str, str]:
    """A data URL for each of the image addresses that names an asset."""
    embedded = {}
    for address in sorted(addresses):
        if file := files.get(_named_by(address)):
            content = base64.b64encode(file.read_bytes()).decode()
            embedded[address] = f"data:{media_type(file)};base64,{content}"
    return embedded


def media_type(file: Path) -> str:
    return mimetypes.guess_type(file.name)[0] or "application/octet-stream"


def published_file(folder: Path, name: str) -> Path | None:
    """The file with this name, if it belongs to the site last written to `folder`."""
    return _file_within(folder, name) if name in _listed(folder) else None


def replace_listing(folder: Path, names: list[str]) -> None:
    """List the new site's files, and remove what only the site before it had."""
    for name in _listed(folder).difference(names):
        if file := _file_within(folder, name):
            file.unlink()
    write_atomically(folder / LISTING, msgspec.json.encode(names))


def _listed(folder: Path) -> set[str]:
    try:
        return msgspec.json.decode((folder / LISTING).read_bytes(), type=set[str])
    except (OSError, msgspec.DecodeError):
        return set()


def _file_within(folder: Path, name: str) -> Path | None:
    file = folder / name
    return file if file.is_file() and file.resolve().is_relative_to(folder.resolve()) else None
