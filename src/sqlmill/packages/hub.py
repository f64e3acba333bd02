"""The package hub's JSON interface."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from sqlmill.errors import ProjectError, suggest
from sqlmill.packages.network import NotFound, PassingFault, download, retrying
from sqlmill.packages.versions import Version, parse_version, satisfies
from sqlmill.version import DBT_VERSION

DEFAULT_URL = "https://hub.getdbt.com/"

T = TypeVar("T")


class Downloads(msgspec.Struct):
    tarball: str


class Release(msgspec.Struct):
    name: str
    version: str
    downloads: Downloads
    packages: list[Any] | None = None
    require_dbt_version: Any = None

    def suits_our_dbt_version(self) -> bool:
        try:
            return satisfies(DBT_VERSION, self.require_dbt_version or [])
        except ProjectError:  # an author's mistake in one release must not hide the others
            return False


class HubPackage(msgspec.Struct):
    name: str
    namespace: str
    versions: dict[str, Release]
    redirectnamespace: str | None = None
    redirectname: str | None = None

    @property
    def moved_to(self) -> str | None:
        if self.redirectnamespace or self.redirectname:
            return f"{self.redirectnamespace or self.namespace}/{self.redirectname or self.name}"
        return None

    def releases(self) -> dict[Version, Release]:
        """Oldest first."""
        found = {version: release for text, release in self.versions.items() if (version := parse_version(text))}
        return {version: found[version] for version in sorted(found)}


class Hub:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._url = (os.environ.get("DBT_PACKAGE_HUB_URL") or DEFAULT_URL).rstrip("/")
        self._say = say
        self._packages: dict[str, HubPackage] = {}

    def package(self, name: str) -> HubPackage:
        if name not in self._packages:
            try:
                package = self._packages[name] = self._get(name, HubPackage)
            except NotFound:
                hint = suggest(name, self._get("index", list[str]))
                raise NotFound(f"The hub has no package named {name}.{hint}") from None
            if package.moved_to:
                self._say(f"Warning: {name} has moved to {package.moved_to}, where its new versions appear.")
        return self._packages[name]

    def current_name(self, name: str) -> str:
        """The name under its latest owner, so that a package wanted from both is installed once.

        A redirect to another name is only advice: `x_source` points to `x`, whose old releases need it.
        """
        package, seen = self.package(name), {name}
        while (moved_to := package.moved_to) and moved_to not in seen:
            if package.redirectname not in (None, package.name):
                break
            name = moved_to
            seen.add(name)
            try:
                package = self.package(name)
            except NotFound:  # a mirror may have only the old name, which still serves its own versions
                break
        return name

    def _get(self, name: str, shape: type[T]) -> T:
        url = f"{self._url}/api/v1/{name}.json"

        def attempt() -> T:
            try:
                return msgspec.json.decode(download(url), type=shape)
            except msgspec.DecodeError as error:
                raise PassingFault(f"The answer from {url} is not in the hub's format: {error}.") from None

        return retrying(attempt, self._say)
