"""`deps --add-package`: a change to the listing that keeps its comments and layout."""

from __future__ import annotations

import json
import re

import yaml

from sqlmill.errors import ProjectError, UsageError
from sqlmill.packages.listing import Listing, parse_listing


def with_package(listing: Listing, argument: str, source: str) -> Listing:
    """The listing with the package added, or with its version changed if it is there already."""
    entry = _entry(argument, source)
    (kind, location), *pin = entry.items()
    entries = list(listing.entries)
    position = next((n for n, e in enumerate(entries) if isinstance(e, dict) and e.get(kind) == location), None)
    if position is None:
        text = _append(listing, entry)
        entries.append(entry)
    elif pin:
        text = _set(listing.text, position, *pin[0])
        entries[position] = entries[position] | entry
    else:
        return listing
    try:
        changed = parse_listing(text, listing.shown_as)
        if changed.entries == entries:
            return changed
    except ProjectError:
        pass
    raise ProjectError(
        f"The file's layout cannot be edited safely. Add this entry by hand:\n{_block(entry, '  ')}", listing.shown_as
    )


def _entry(argument: str, source: str) -> dict[str, object]:
    if source == "local":
        return {"local": argument}
    if source == "hub":
        name, _, version = argument.partition("@")
        if not version:
            raise UsageError(f"--add-package needs a version, as in {name}@1.0.0.")
        bounds = [bound.strip() for bound in version.split(",")]
        return {"package": name, "version": bounds if len(bounds) > 1 else version}
    if source == "git":
        # An @ before the path belongs to the URL: git@host:repo, https://token@host/repo.
        match = re.fullmatch(r"((?:\w+://[^/]*/|[^/:]*:)?+[^@]*)@(.+)", argument)
        return {"git": match[1], "revision": match[2]} if match else {"git": argument}
    raise UsageError(f"--source must be hub, git or local, not '{source}'.")


def _inline(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _block(entry: dict[str, object], indent: str) -> str:
    lines = yaml.safe_dump([entry], sort_keys=False, allow_unicode=True, width=1 << 20).splitlines()
    return "".join(f"{indent}{line}\n" for line in lines)


def _child(node: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value for name, value in reversed(pairs) if name.value == key), None)


def _end_of_last_line(text: str, node: yaml.Node) -> int:
    """A block's own end mark lies after the comments that follow it, so go by its last value."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return text.index("\n", node.end_mark.index - 1) + 1


def _append(listing: Listing, entry: dict[str, object]) -> str:
    text = listing.text.removesuffix("\n") + "\n" if listing.text else ""
    node = _child(yaml.compose(text, yaml.SafeLoader), "packages")
    if node is None:
        return f"{text}packages:\n{_block(entry, '  ')}"
    end = _end_of_last_line(text, node)
    if not listing.entries:
        before, after = text[: node.start_mark.index].rstrip(" "), text[node.end_mark.index : end]
        return before + after + _block(entry, "  ") + text[end:]
    if isinstance(node, yaml.SequenceNode) and node.flow_style:
        end = node.value[-1].end_mark.index
        return f"{text[:end]}, {_inline(entry)}{text[end:]}"
    return text[:end] + _block(entry, " " * node.start_mark.column) + text[end:]


def _set(text: str, position: int, key: str, value: object) -> str:
    text = text.removesuffix("\n") + "\n"
    packages = _child(yaml.compose(text, yaml.SafeLoader), "packages")
    if packages is None:  # it comes through a merge key
        return text
    entry = packages.value[position]
    node = _child(entry, key)
    if node is None and entry.flow_style:
        start = entry.start_mark.index + 1
        return f"{text[:start]}{key}: {_inline(value)}, {text[start:]}"
    if node is None:
        end = _end_of_last_line(text, entry)
        return f"{text[:end]}{' ' * entry.start_mark.column}{key}: {_inline(value)}\n{text[end:]}"
    is_block = isinstance(node, yaml.CollectionNode) and not node.flow_style
    end = _end_of_last_line(text, node) - 1 if is_block else node.end_mark.index
    colon = next(name for name, child in entry.value if child is node).end_mark.index
    return f"{text[:colon]}: {_inline(value)}{text[end:]}"
