"""Unpacking a package's archive, with nothing written or linked outside its folder."""

from __future__ import annotations

import io
import lzma
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from sqlmill.errors import SqlmillError
from sqlmill.files import writing
from sqlmill.packages.network import PassingFault, download, retrying

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 4 << 30


def fetch_archive(url: str, scratch: Path, say: Callable[[str], None]) -> Path:
    """Download and unpack an archive under `scratch`, and return the folder with its dbt_project.yml."""
    folder = retrying(lambda: _unpack(download(url), Path(tempfile.mkdtemp(dir=scratch), "package")), say)
    for candidates in ([folder], list(folder.iterdir())):
        roots = [path for path in candidates if not path.is_symlink() and (path / "dbt_project.yml").exists()]
        if len(roots) == 1:
            drop_outward_links(roots[0], say)
            return roots[0]
    raise SqlmillError("The archive must hold one dbt_project.yml, at its top or one folder down.")


def drop_outward_links(root: Path, say: Callable[[str], None]) -> None:
    """A link out of a downloaded package would let it read the user's files as its own."""
    inside = root.resolve()
    for link in [path for path in root.rglob("*") if path.is_symlink()]:
        try:
            stays = not link.readlink().is_absolute() and link.resolve(strict=True).is_relative_to(inside)
        except (OSError, RuntimeError):  # dangling, or a loop
            stays = False
        if not stays:
            link.unlink()
            say(f"Left out the link {link.relative_to(root)}, which leads to nothing inside its package.")


def _unpack(content: bytes, folder: Path) -> Path:
    folder.mkdir()
    try:
        tar = tarfile.open(fileobj=io.BytesIO(content))  # noqa: SIM115
    except (tarfile.TarError, EOFError, zlib.error):
        raise SqlmillError("The download is not a tar archive. Is it a sign-in page or a zip file?") from None
    with tar, writing(folder):
        try:
            _write(tar, _checked_members(tar), folder)
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            raise SqlmillError("The archive is refused: two of its entries claim one path.") from None
    return folder


def _checked_members(tar: tarfile.TarFile) -> list[tarfile.TarInfo]:
    sizes: dict[str, int] = {}
    members, total = [], 0
    try:
        for member in tar:
            for name in (member.name, member.linkname if member.islnk() else ""):
                path = PureWindowsPath(name)  # it knows both separators, and drives
                if path.anchor or ".." in path.parts:
                    raise SqlmillError(f"The archive is refused: '{name}' is outside its folder.")
            sizes[member.name] = sizes.get(member.linkname, 0) if member.islnk() else member.size
            total += sizes[member.name]
            members.append(member)
            if total > MAX_UNPACKED_BYTES or len(members) > MAX_MEMBERS:
                raise SqlmillError(f"An archive may hold {MAX_MEMBERS:,} files and {MAX_UNPACKED_BYTES:,} bytes.")
        tar.fileobj.read(1 << 20)  # the checksum follows the last member, and is tested when read
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError):
        raise PassingFault("The archive is damaged or cut short.") from None
    return members


def _write(tar: tarfile.TarFile, members: list[tarfile.TarInfo], folder: Path) -> None:
    # Every folder is made before any link, so no later path can pass through a link.
    for member in members:
        path = folder / member.name
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.isfile() and (source := tar.extractfile(member)):
            with source, path.open("wb") as file:
                shutil.copyfileobj(source, file)
        elif member.islnk():
            shutil.copyfile(folder / member.linkname, path)
    for member in members:
        if member.issym():
            os.symlink(member.linkname, folder / member.name)
