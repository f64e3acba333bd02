"""Adding to a YAML file in its own style. Every character that it had stays, apart from an empty value."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import yaml

from sqlmill.errors import ProjectError
from sqlmill.file_changes import Edit, FileChange
from sqlmill.files import KeyPath, load_yaml
from sqlmill.project.project import Project
from sqlmill.refactor.yaml_nodes import added_key, compose, down_to, get, items, pairs, span

Entry = Mapping[str, object]  # its values are text, numbers, booleans, mappings of those, and lists of entries
_DASH = re.compile(r"^( *)-\s", re.M)


class CannotAdd(Exception):
    """The text says why."""


class YamlFile:
    def __init__(self, project: Project, path: str) -> None:
        """The file need not exist."""
        self.path, file = path, project.root / path
        self._before = project.files.read_text(file, path) if project.files.is_file(file) else None
        self._text = self._before or ""
        self._data = load_yaml(self._text, path) or {}
        self._top = compose(self._text) if self._data else None
        self._additions: dict[tuple[str | int, ...], dict[str, object]] = {}

    def at(self, keys: KeyPath) -> yaml.Node | None:
        way = down_to(self._top, keys)
        return way[-1] if len(way) == len(keys) + 1 else None

    def listed(self, keys: KeyPath) -> list[yaml.Node]:
        return items(self.at(keys))

    def set(self, keys: KeyPath, key: str, value: object) -> None:
        """Give a mapping a key that it lacks, or has without a value."""
        self._require_own(keys, key)
        self._additions.setdefault(tuple(keys), {})[key] = value

    def append(self, keys: KeyPath, key: str, entries: Sequence[Entry]) -> None:
        """Add to a mapping's list, which may be absent."""
        present = self.at([*keys, key])
        if entries and not (_is_empty(present) or isinstance(present, yaml.SequenceNode)):
            raise CannotAdd(f"its '{key}' in {self.path} is not a plain list")
        if entries:
            earlier = self._additions.get(tuple(keys), {}).get(key)
            self.set(keys, key, [*earlier, *entries] if isinstance(earlier, list) else list(entries))

    def _require_own(self, keys: KeyPath, key: str) -> None:
        if keys and not isinstance(self.at(keys), yaml.MappingNode):
            raise CannotAdd(f"Jinja writes its entry in {self.path}")
        if any(self._places[id(node)] > 1 for node in down_to(self._top, [*keys, key])):
            raise CannotAdd(f"its entry in {self.path} is shared by a YAML anchor")

    @cached_property
    def _places(self) -> Counter[int]:
        """How often each node stands in the file."""
        counts, pending = Counter[int](), [self._top] if self._top else []
        while pending:
            counts[id(node := pending.pop())] += 1
            if counts[id(node)] <= 2 and not isinstance(node, yaml.ScalarNode):
                pending += node.value if isinstance(node, yaml.SequenceNode) else [v for _, v in node.value]
        return counts

    def change(self) -> FileChange:
        if self._top is None:
            lines = ["version: 2", "", *_block(self._additions.get((), {}), 2)]
            edits = [self._lines_at(len(self._text), lines, 0)] if self._additions else []
        else:  # where two go at one place, the inner comes first
            ordered = sorted(self._additions.items(), key=lambda addition: -len(addition[0]))
            edits = [self._edit(keys, key, value) for keys, added in ordered for key, value in added.items()]
        change = FileChange(self.path, self._before, tuple(edits))
        if edits and not self._is_as_meant(change.after):
            raise ProjectError("This file's layout is not one that sqlmill can add to. No file was changed.", self.path)
        return change

    def _is_as_meant(self, text: str) -> bool:
        meant = load_yaml(self._text, self.path) or {"version": 2}
        for keys, added in self._additions.items():
            holder = meant
            for key in keys:
                holder = holder[key]
            for key, value in added.items():
                holder[key] = [*(holder.get(key) or []), *value] if isinstance(value, list) else value
        try:
            return repr(_comparable(load_yaml(text, self.path))) == repr(_comparable(meant))
        except ProjectError:
            return False

    def _edit(self, keys: KeyPath, key: str, value: object) -> Edit:
        mapping = self.at(keys)
        assert isinstance(mapping, yaml.MappingNode)
        present, is_flow, entries = get(mapping, key), bool(mapping.flow_style), isinstance(value, list)
        if isinstance(present, yaml.SequenceNode) and present.value and isinstance(value, list):
            if present.flow_style:
                end = span(present.value[-1])[1]
                return Edit(end, end, "".join(f", {_flow(entry)}" for entry in value))
            lines = [line for entry in value for line in self._gap(present) + list(_item(entry, self._indent))]
            return self._lines_at(self._end(present), lines, self._dash_column(present))
        column = mapping.value[0][0].start_mark.column if mapping.value else 0
        if present is None:
            if is_flow or not entries:
                return added_key(self._text, mapping, f"{key}: {_flow(value, is_flow)}")
            return self._lines_at(self._end(mapping), [""] * (not keys) + [*_block({key: value}, self._indent)], column)
        start, end = self._text.index(":", span(pairs(mapping)[key][0])[1]) + 1, span(present)[1]
        if is_flow or not entries:
            return Edit(start, max(start, end), f" {_flow(value, is_flow)}")
        end = max(start, end)
        rest = self._text[end:].partition("\n")[0]  # a comment stays on the key's line
        _, *lines = _block({key: value}, self._indent)
        return Edit(start, end + len(rest), rest + "".join(f"\n{' ' * column}{line}" for line in lines))

    def _lines_at(self, offset: int, lines: list[str], column: int) -> Edit:
        text = "".join(f"{' ' * column}{line}\n" if line else "\n" for line in lines)
        if offset and self._text[offset - 1] != "\n":  # the file's last line has no end, nor will it
            text = "\n" + text.removesuffix("\n")
        return Edit(offset, offset, text)

    def _line_start(self, offset: int) -> int:
        return self._text.rfind("\n", 0, offset) + 1

    def _dash_column(self, sequence: yaml.Node) -> int:
        """A list with an anchor starts before its first dash."""
        dash = _DASH.search(self._text, self._line_start(span(sequence)[0]))
        return len(dash[1]) if dash else 0

    def _end(self, block: yaml.Node) -> int:
        """After its last line. Blank lines, and comments that are not indented further, go with what follows."""
        column = (
            self._dash_column(block) if isinstance(block, yaml.SequenceNode) else block.value[0][0].start_mark.column
        )
        end = span(block)[1]
        end = end if end >= len(self._text) else self._line_start(end)
        while end:
            line = self._text[(start := self._line_start(end - 1)) : end]
            if line.strip() and not (line.lstrip().startswith("#") and len(line) - len(line.lstrip()) <= column):
                break
            end = start
        return end

    def _gap(self, sequence: yaml.Node) -> list[str]:
        """A blank line, if the list has one before its last entry."""
        last = self._line_start(span(sequence.value[-1])[0])
        return [""] if len(sequence.value) > 1 and self._text[:last].rstrip(" ").endswith("\n\n") else []

    @cached_property
    def _indent(self) -> int:
        """How far the file indents a list under its key."""
        lists = (value for _, value in pairs(self._top).values() if isinstance(value, yaml.SequenceNode))
        return next((self._dash_column(each) for each in lists if items(each) and not each.flow_style), 2)


def _is_empty(node: yaml.Node | None) -> bool:
    return node is None or not node.value or node.tag.endswith(":null")


def _comparable(value: object) -> object:
    """A block of text at the very end of a file gains a line break when something follows it."""
    if isinstance(value, str):
        return value.rstrip("\n")
    if isinstance(value, dict):
        return sorted((repr(key), _comparable(item)) for key, item in value.items())
    return list(map(_comparable, value)) if isinstance(value, list) else value


def _flow(value: object, in_flow: bool = True) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"

    def dumped(style: str | None) -> str:
        text = yaml.safe_dump(
            [value], default_flow_style=in_flow, default_style=style, width=sys.maxsize, allow_unicode=True
        )
        return text[1:-2] if in_flow else text[2:-1]

    if not isinstance(value, str) or dumped(None) == value:
        return dumped(None)
    return dumped("'" if '"' in value and "'" not in value and value.isprintable() else '"')


def _block(entry: Entry, indent: int) -> Iterator[str]:
    for key, value in entry.items():
        if isinstance(value, list):
            yield f"{key}:"
            yield from (" " * indent + line for each in value for line in _item(each, indent))
        else:
            yield f"{key}: {_flow(value, in_flow=False)}"


def _item(entry: Entry, indent: int) -> Iterator[str]:
    return (("  " if number else "- ") + line for number, line in enumerate(_block(entry, indent)))
