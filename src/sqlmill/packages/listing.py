"""What packages.yml or dependencies.yml asks for."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from sqlmill.errors import ProjectError, SqlmillError, closest, suggest
from sqlmill.files import load_yaml, read_text, yaml_line
from sqlmill.graph.nodes import Json
from sqlmill.packages.versions import parse_requirement
from sqlmill.secrets import without_credentials

Render = Callable[[str], str]

# For each kind of entry, the keys that it takes beside its own and `name`.
OPTIONS = {
    "package": ("version", "install_prerelease"),
    "git": ("revision", "subdirectory", "warn-unpinned"),
    "private": ("provider", "revision", "subdirectory", "warn-unpinned"),
    "tarball": (),
    "local": (),
}
_OTHER_SPELLINGS = {"install-prerelease": "install_prerelease", "warn_unpinned": "warn-unpinned"}
_SWITCHES = ("install_prerelease", "warn-unpinned")


class Listing(NamedTuple):
    """A file's list of packages, as written."""

    shown_as: str
    text: str
    entries: list[Any]

    def line_of(self, index: int) -> int | None:
        return yaml_line(self.text, ["packages", index]) if self.text else None


class Request(NamedTuple):
    """One checked entry of a listing."""

    kind: str
    values: Json  # with Jinja rendered
    written: Json
    listing: Listing
    position: int

    @property
    def location(self) -> str:
        return str(self.values[self.kind])

    @property
    def shown(self) -> str:
        return without_credentials(self.location)

    @property
    def revision(self) -> str | None:
        revision = self.values.get("revision")
        if revision is None or isinstance(revision, str):
            return revision or None
        return _as_typed(self.listing, self.position, "revision")

    def locate(self, error: SqlmillError) -> SqlmillError:
        return error.at(self.listing.shown_as, self.listing.line_of(self.position))


def parse_listing(text: str, shown_as: str) -> Listing:
    document = load_yaml(text, shown_as) or {}
    if not isinstance(document, dict):
        raise ProjectError("The file must start with `packages:`, followed by a list.", shown_as)
    if "packages" not in document and (near := closest("packages", map(str, document), cutoff=0.8)):
        raise ProjectError(f"Unknown key '{near}'. Did you mean 'packages'?", shown_as, yaml_line(text, [near]))
    entries = document.get("packages") or []
    if not isinstance(entries, list):
        raise ProjectError(
            "`packages` must be a list: start each entry with a dash.", shown_as, yaml_line(text, ["packages"])
        )
    return Listing(shown_as, text, entries)


def read_listing(folder: Path, prefix: str = "") -> Listing:
    """The listing of the project in `folder`. Messages put `prefix` before the file's name."""
    listings = [
        parse_listing(read_text(folder / name, prefix + name), prefix + name)
        for name in ("packages.yml", "dependencies.yml")
        if (folder / name).is_file()
    ]
    filled = [listing for listing in listings if listing.entries]
    if len(filled) > 1:
        raise ProjectError(
            "packages.yml lists packages too. Keep them all in one of the two files.", filled[1].shown_as
        )
    return next(iter(filled + listings), Listing(prefix + "packages.yml", "", []))


def read_project_name(folder: Path, shown_as: str) -> str | None:
    path, shown_as = folder / "dbt_project.yml", f"{shown_as}/dbt_project.yml"
    project = load_yaml(read_text(path, shown_as), shown_as) if path.is_file() else None
    name = project.get("name") if isinstance(project, dict) else None
    return name if isinstance(name, str) else None


def has_jinja(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and any(opening in value for opening in ("{{", "{%", "{#"))


def requests_in(listing: Listing, render: Render) -> list[Request]:
    requests = []
    for position, written in enumerate(listing.entries):
        try:
            kind, values = _check(written, render)
        except SqlmillError as error:
            raise error.at(listing.shown_as, listing.line_of(position)) from None
        requests.append(Request(kind, values, written, listing, position))
    return requests


def _check(written: object, render: Render) -> tuple[str, Json]:
    kinds = [kind for kind in OPTIONS if kind in written] if isinstance(written, dict) else []
    if len(kinds) != 1 or not isinstance(written, dict):
        raise ProjectError(f"Each entry needs exactly one of these keys: {', '.join(OPTIONS)}.")
    kind = kinds[0]
    values: Json = {}
    allowed = (kind, "name", *OPTIONS[kind])
    for written_key, value in written.items():
        key = _OTHER_SPELLINGS.get(written_key, written_key)
        if key not in allowed:
            hint = suggest(str(key), allowed) or f" It takes: {', '.join(allowed[1:])}."
            raise ProjectError(f"A `{kind}` entry has no key '{written_key}'.{hint}")
        if value is not None:
            values[key] = _value(key, value, render)
    for key in (kind, *{"package": ["version"], "tarball": ["name"]}.get(kind, [])):
        if not values.get(key):
            raise ProjectError(f"This entry needs a value for `{key}`.")
    if kind == "package":
        parse_requirement(values["version"])
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", values[kind], re.ASCII):
            raise ProjectError(f"'{values[kind]}' is not a hub package's name, such as dbt-labs/dbt_utils.")
    return kind, values


def _value(key: str, written: object, render: Render) -> object:
    if key == "version" and isinstance(written, list):
        return [render(item) if has_jinja(item) else item for item in written]
    value = render(written) if has_jinja(written) else written
    if key in _SWITCHES:
        if str(value).lower() not in ("true", "false"):
            raise ProjectError(f"`{key}` must be true or false.")
        return str(value).lower() == "true"
    if key == "version":
        is_rendered_list = isinstance(value, str) and value.lstrip().startswith("[")
        return re.findall(r"[^][,'\"\s][^][,'\"]*", str(value)) if is_rendered_list else value
    if isinstance(value, list | dict) or (key != "revision" and not isinstance(value, str)):
        raise ProjectError(f"`{key}` must be text. Put quotes around it.")
    if "\0" in str(value):
        raise ProjectError(f"`{key}` holds a NUL character.")
    return str(value) if has_jinja(written) else value


def _as_typed(listing: Listing, position: int, key: str) -> str:
    """YAML reads the tag 1.10 as 1.1 and the commit 0123456 as 42798, which name other revisions."""
    import yaml

    if listing.text:
        entry = yaml.load(listing.text, yaml.CBaseLoader).get("packages", listing.entries)[position]
        if isinstance(entry.get(key), str):
            return str(entry[key])
    raise ProjectError(f"`{key}` must be text. Put quotes around it.")
