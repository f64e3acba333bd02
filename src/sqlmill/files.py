"""Reading the user's text and YAML files, and writing ours."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sqlmill.errors import ProjectError, WriteError

if TYPE_CHECKING:
    import yaml

MAX_YAML_DEPTH = 100
MAX_YAML_ALIASED_VALUES = 1_000_000

T = TypeVar("T")
KeyPath = Sequence[str | int]
_COMMON_MISTAKES = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^\s*\xa0|[:-]\xa0", "this line has a no-break space, as text copied from a web page may"),
    (r"^\s*```", "remove the ``` of Markdown"),
    (r"^\.\.\.\s*$", "remove the `...`, which ends a YAML document"),
    (r"^[^'\"#]*[:-] +\{[{%]", "put quotes around a value that starts with {{"),
)
_MERGE, _NO_KEY = object(), object()


class Repeat(NamedTuple):
    """A key that a YAML mapping has for the second time."""

    keys: tuple[str | int, ...]  # from the top of the file, with this one last
    line: int
    column: int
    dropped: object  # its earlier value
    is_same: bool


def guess_encoding(content: bytes) -> str:
    """The encoding of a file that is not UTF-8."""
    import chardet  # slow to import

    found = chardet.detect(content, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    return codecs.lookup(found["encoding"] or "utf-8").name


def read_text(path: Path | str, shown_as: str) -> str:
    """The file's text, with LF line ends."""
    return with_lf(_decoded(path, shown_as, {}))


def env_file_in(folder: Path) -> dict[str, str]:
    """The variables that a folder's `.env` sets, if it has one."""
    if not (folder / ".env").is_file():
        return {}
    from dotenv import dotenv_values

    found = dotenv_values(stream=io.StringIO(read_text(folder / ".env", ".env")))
    return {name: value for name, value in found.items() if value is not None}


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _decoded(path: Path | str, shown_as: str, guesses: dict[str, str]) -> str:
    """An encoding that was guessed is put in `guesses`, under `shown_as`."""
    try:
        with open(path, "rb", buffering=0) as file:
            content = file.read()
    except OSError as error:
        raise ProjectError(f"The file cannot be read: {error.strerror}.", shown_as) from None
    try:
        text = content.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        encoding = guess_encoding(content)
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ProjectError(f"The file is not valid {encoding}. Save it as UTF-8.", shown_as, line) from None
        if not encoding.startswith("utf"):
            guesses[shown_as] = encoding
    if "\0" in text:
        raise ProjectError("The file holds NUL bytes, as UTF-16 does. Save it as UTF-8.", shown_as)
    return text


def as_list(value: T | list[T] | tuple[T, ...] | None) -> list[T]:
    """A setting that may be one item, several or none."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


class FileSource:
    """The files of one parse: those on disk, with an editor's unsaved text over them.

    That may be the text of a new file, or None for a file that is to be taken as gone.
    """

    def __init__(self, unsaved: Mapping[Path, str | None] | None = None) -> None:
        self._unsaved = {os.path.realpath(path): text for path, text in (unsaved or {}).items()}
        self._names = set(map(os.path.basename, self._unsaved))
        self._gone = {path for path, text in self._unsaved.items() if text is None}
        self.guessed_encodings: dict[str, str] = {}  # of the files read so far that are not Unicode
        self.as_saved: dict[str, str | None] = {}  # the text of each file read so far, if its line ends are not LF

    def with_unsaved(self, unsaved: Mapping[Path, str | None]) -> FileSource:
        return FileSource({**{Path(path): text for path, text in self._unsaved.items()}, **unsaved})

    def _unsaved_text(self, path: Path | str) -> str | None:
        # Resolving every file's path would slow a large parse.
        may_be = self._unsaved and (os.path.basename(path) in self._names or os.path.islink(path))
        return self._unsaved.get(os.path.realpath(path)) if may_be else None

    def is_file(self, path: Path) -> bool:
        if self._gone and os.path.realpath(path) in self._gone:
            return False
        return path.is_file() or self._unsaved_text(path) is not None

    def read_text(self, path: Path | str, shown_as: str) -> str:
        if (text := self._unsaved_text(path)) is not None:
            return io.StringIO(text.removeprefix("\ufeff"), newline=None).read()
        text = _decoded(path, shown_as, self.guessed_encodings)
        self.as_saved[shown_as] = text if "\r" in text else None
        return with_lf(text)

    def open(self, path: str) -> io.BufferedReader | io.BytesIO:
        if (text := self._unsaved_text(path)) is not None:
            return io.BytesIO(text.encode())
        return open(path, "rb")

    def below(self, top: str) -> list[str]:
        """The paths inside a folder, sorted with each folder's files before its subfolders.

        Hidden folders are left out: editors keep copies in them, such as .ipynb_checkpoints.
        """
        found: dict[tuple[str, ...], set[str]] = {}
        for directory, subfolders, names in os.walk(top):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            found[tuple(directory[len(top) :].split(os.sep)[1:])] = set(names)
        for path in map(Path, self._unsaved):
            if path.parent.is_relative_to(real := os.path.realpath(top)):
                folders = path.parent.relative_to(real).parts
                if str(path) in self._gone:
                    found.get(folders, set()).discard(path.name)
                elif not any(folder.startswith(".") for folder in folders):
                    found.setdefault(folders, set()).add(path.name)
        return ["/".join((*folders, name)) for folders in sorted(found) for name in sorted(found[folders])]


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Name the file in an error. The system names none for a full disk, and otherwise perhaps a temporary one."""
    try:
        yield
    except OSError as error:
        raise WriteError.of(error, path) from None


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """A reader, or the run after a kill, finds the whole old file or the whole new one."""

    def write(place: Path) -> None:
        with place.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)

    with writing(path):
        if path.exists() and not path.is_file():  # a device or a pipe, such as /dev/null, must not be replaced
            write(path)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            write(temporary)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def load_yaml(text: str, shown_as: str, repeats: list[Repeat] | None = None) -> Any:
    """YAML 1.1, as dbt reads it. Errors never quote the file, which may hold a password."""
    import yaml

    try:
        return _build(yaml.CSafeLoader(_without_last_tabs(text)), [] if repeats is None else repeats)
    except ProjectError as error:
        raise error.at(shown_as) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause, line = ", ".join(filter(None, [error.context, error.problem])), mark.line + 1 if mark else 1
        for number, written in reversed(list(enumerate(text.split("\n")[:line], 1))[-3:]):
            for pattern, advice in _COMMON_MISTAKES:
                if re.search(pattern, written):
                    raise ProjectError(f"Invalid YAML: {advice}.", shown_as, number) from None
        message = f"Invalid YAML: {cause}. Check the indentation and quotes."
        raise ProjectError(message, shown_as, line, mark.column + 1 if mark else None) from None
    except yaml.reader.ReaderError as error:
        raise ProjectError(f"Invalid YAML: {error.reason}.", shown_as) from None


def _without_last_tabs(text: str) -> str:
    """YAML refuses a blank line that holds a tab, but dbt strips the end of a file first."""
    end = len(text.rstrip())
    return text[:end] + text[end:].replace("\t", "")


def _build(loader: Any, repeats: list[Repeat]) -> Any:
    """Build values from libyaml's events.

    PyYAML's own composer recurses in C without limit and is several times slower.
    """
    import yaml

    scalar, alias = yaml.ScalarEvent, yaml.AliasEvent
    starts = yaml.MappingStartEvent, yaml.SequenceStartEvent
    ends = yaml.MappingEndEvent, yaml.SequenceEndEvent
    documents: list[Any] = []
    anchors: dict[str, tuple[Any, int]] = {}
    plain: dict[str, Any] = {"<<": _MERGE, "=": "="}
    stack: list[tuple[Any, Any, str | None, int]] = []
    holder: Any = documents
    key: Any = _NO_KEY
    merged: set[tuple[int, Any]] = set()
    repeated: dict[int, Repeat] = {}  # by depth, until the key's new value is known
    count = aliased = 0
    for event in iter(loader.get_event, None):
        kind = type(event)
        count += 1
        if kind is scalar:
            value = event.value
            if event.implicit[0]:
                if value not in plain:
                    plain[value] = _construct(loader, event)
                value = plain[value]
            elif event.tag:
                value = _construct(loader, event)
            if event.anchor:
                anchors[event.anchor] = value, 1
        elif kind in starts:
            if len(stack) >= MAX_YAML_DEPTH:
                raise _refusal(f"YAML may nest {MAX_YAML_DEPTH} levels deep, and this goes deeper.", event)
            stack.append((holder, key, event.anchor, count))
            holder, key = {} if kind is starts[0] else [], _NO_KEY
            continue
        elif kind in ends:
            value = holder
            holder, key, anchor, first = stack.pop()
            if anchor:
                anchors[anchor] = value, count - first
        elif kind is alias:
            if event.anchor not in anchors:
                raise _refusal("Invalid YAML: no anchor has this name. Quote a value that starts with *.", event)
            value, size = anchors[event.anchor]
            count += size
            aliased += size
            if aliased > MAX_YAML_ALIASED_VALUES:
                raise _refusal(f"YAML aliases may expand to {MAX_YAML_ALIASED_VALUES:,} values.", event)
        else:
            continue
        if type(holder) is list:
            holder.append("<<" if value is _MERGE else value)
        elif key is _NO_KEY:
            if type(value) in (dict, list):
                raise _refusal("Invalid YAML: put quotes around a value that starts with {{.", event)
            if value in holder and (id(holder), value) not in merged:
                above = [len(outer) if type(outer) is list else name for outer, name, _, _ in stack[1:]]
                keys, mark = (*("<<" if name is _MERGE else name for name in above), value), event.start_mark
                repeated[len(stack)] = Repeat(keys, mark.line + 1, mark.column + 1, holder[value], False)
            key = value
        elif key is _MERGE:
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _refusal("Invalid YAML: << takes a mapping or a list of mappings.", event)
                merged.update((id(holder), name) for name in source)
                holder.update({name: item for name, item in source.items() if name not in holder})
            key = _NO_KEY
        else:
            holder[key], key = "<<" if value is _MERGE else value, _NO_KEY
            if repeated and (repeat := repeated.pop(len(stack), None)):
                repeats.append(repeat._replace(is_same=repr(repeat.dropped) == repr(value)))
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise ProjectError("Invalid YAML: the file holds several documents. Remove the --- between them.")
    return documents[0] if documents else None


def _construct(loader: Any, event: Any) -> Any:
    import yaml

    tag = event.tag or loader.resolve(yaml.ScalarNode, event.value, event.implicit)
    if tag in ("tag:yaml.org,2002:str", "!"):
        return event.value
    try:
        return loader.construct_object(yaml.ScalarNode(tag, event.value, event.start_mark))
    except (ValueError, KeyError, AttributeError, yaml.constructor.ConstructorError):
        raise _refusal("Invalid YAML: this value is not of the type it seems. Put quotes around it.", event) from None


def _refusal(message: str, event: Any) -> ProjectError:
    return ProjectError(message, line=event.start_mark.line + 1, column=event.start_mark.column + 1)


@lru_cache(maxsize=4)
def yaml_tree(text: str) -> yaml.Node | None:
    """Loaded YAML as nodes that know their places. Messages about one file tend to come together."""
    import yaml

    return next(yaml.compose_all(_without_last_tabs(text), yaml.CSafeLoader), None)


def yaml_line(text: str, keys: KeyPath) -> int:
    return yaml_position(text, keys)[0]


def yaml_position(text: str, keys: KeyPath) -> tuple[int, int]:
    """The line and column of a key in loaded YAML. They are sought only for a message, so loading tracks neither."""
    import yaml

    node, mark = yaml_tree(text), None
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            pairs = [pair for pair in node.value if pair[0].value == str(key)]
            if not pairs:
                break
            mark, node = pairs[-1][0].start_mark, pairs[-1][1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            mark = node.start_mark
    return (mark.line + 1, mark.column + 1) if mark else (1, 1)
