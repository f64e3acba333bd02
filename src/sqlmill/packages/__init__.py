"""Installing a project's packages, and telling which of them are missing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sqlmill.packages.missing import lines_to_add, missing_packages
from sqlmill.packages.versions import satisfies

if TYPE_CHECKING:
    from sqlmill.packages.installer import InstalledPackage, install

__all__ = ["InstalledPackage", "install", "lines_to_add", "missing_packages", "satisfies"]


def __getattr__(name: str) -> Any:
    """The installer brings in HTTP, TLS and tar, which no command but `deps` should wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sqlmill.packages import installer

    return getattr(installer, name)
