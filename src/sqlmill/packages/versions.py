"""Semantic versions, and requirements such as `>=1.0.0`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from sqlmill.errors import ProjectError
from sqlmill.files import as_list

_VERSION = re.compile(
    r"v?(\d{1,18}(?:\.\d{1,18}){0,2})(?:-?([a-z][0-9a-z.-]*)|-([0-9][0-9a-z.-]*))?(?:\+[0-9a-z.-]+)?",
    re.IGNORECASE | re.ASCII,
)


class Version(NamedTuple):
    """Its fields are in order of precedence, so versions compare as tuples do."""

    release: tuple[int, ...]
    is_final: bool
    prerelease: tuple[tuple[str, int], ...]


def _is_below(version: Version, bound: Version) -> bool:
    # `<2.0.0` is written to keep out version 2, and that includes its prereleases.
    return version.release < bound.release if bound.is_final else version < bound


_COMPARISONS: dict[str, Callable[[Version, Version], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": _is_below,
    "=": operator.eq,
    "": operator.eq,
}


class Bound(NamedTuple):
    compare: Callable[[Version, Version], bool]
    version: Version


def parse_version(text: str, *, may_be_short: bool = False) -> Version | None:
    match = _VERSION.fullmatch(text.strip())
    if not match or (match[1].count(".") < 2 and not may_be_short):
        return None
    release = (*map(int, match[1].split(".")), 0, 0)[:3]
    # Digits compare as numbers, so that b10 follows b2.
    parts = re.findall(r"([a-zA-Z]+)|(\d{1,18})", match[2] or match[3] or "")
    return Version(release, not parts, tuple((word, int(number or 0)) for word, number in parts))


def parse_requirement(requirement: str | list[str]) -> list[Bound]:
    return [_parse_bound(part.strip()) for text in as_list(requirement) for part in str(text).split(",")]


def _parse_bound(text: str) -> Bound:
    sign = next(sign for sign in _COMPARISONS if text.startswith(sign))
    # `>=1.2` and `<2` have one meaning; `1.2`, `>1.2` and `<=1.2` could each have two.
    version = parse_version(text.removeprefix(sign), may_be_short=sign in (">=", "<"))
    if version is None:
        raise ProjectError(
            f"'{text}' is not a version requirement. "
            'Write a version such as "1.2.0" or a range such as [">=1.2.0", "<2.0.0"].'
        )
    return Bound(_COMPARISONS[sign], version)


def within(version: Version, bounds: list[Bound]) -> bool:
    return all(bound.compare(version, bound.version) for bound in bounds)


def satisfies(version: str, requirement: str | list[str]) -> bool:
    """Whether a version meets every part of a requirement: a list, or text with commas."""
    parsed = parse_version(version)
    if parsed is None:
        raise ProjectError(f"'{version}' is not a version such as 1.2.0.")
    return within(parsed, parse_requirement(requirement))
