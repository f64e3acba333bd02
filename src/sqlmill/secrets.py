"""Keeping secrets out of what is printed and written.

Messages are masked for every secret. Files are read by programs too, so there a secret is masked where it can have
come to be: one that Jinja can read in all that Jinja makes, and any other only if it is no chance likeness.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

SECRET_PREFIX = "DBT_ENV_SECRET"
MASK = "*****"
PLACE = ("database", "schema", "alias")
_SHORT = 4  # anything shorter is part of too many words and numbers

# The fields of nodes and artifacts, by what they hold. Those of no list hold what a project's files say.
_IDENTITIES = frozenset(
    {"unique_id", "id", "name", "package_name", "fqn", "depends_on", "attached_node", "parent_map", "child_map"}
    | {"group_map", "path", "original_file_path", "patch_path", "compiled_path", "build_path", "checksum"}
    | {"select", "exclude", "selector", "target", "profile", "which", "macro", "dbt_schema_version", "dbt_version"}
)
_PLACES = frozenset({*PLACE, "identifier", "relation_name"})
_CONFIGS = frozenset({"config", "unrendered_config"})
_RENDERED = frozenset(
    {"compiled_code", "sql", "description", "source_description", "meta", "source_meta", "tags", "label", "url"}
    | {"owner", "loader", "loaded_at_field", "loaded_at_query", "filter", "external", "expression", "expr", "rows"}
    | {"overrides", "message", "error", "errors", "comment", "env"}
)
_FIXED_CONFIGS = frozenset(
    {"materialized", "incremental_strategy", "on_schema_change", "on_configuration_change", "strategy", "access"}
    | {"severity", "limit", "lookback", "batch_size", "fail_calc", "warn_if", "error_if", "hard_deletes", "group"}
    | {"store_failures_as", "delimiter", "contract", "docs", "inputs_checksum"}
)


def is_distinctive(secret: str) -> bool:
    """Masking a word such as `postgres` wherever it occurs would garble SQL, and give the secret away."""
    is_word = len(secret) <= 12 and secret.isalpha() and secret.islower()
    return len(secret) >= 6 and not is_word and not secret.isdecimal()


def _is_unlikely(secret: str) -> bool:
    """Whether a project is unlikely to hold it by chance, as it may `customer_id`."""
    return is_distinctive(secret) and not re.fullmatch(r"[a-z_]{,24}|[A-Z_]{,24}", secret)


def _texts(value: object) -> list[str]:
    if isinstance(value, Mapping | list | tuple):
        return [text for item in (value.values() if isinstance(value, Mapping) else value) for text in _texts(item)]
    return [] if isinstance(value, bool | None) or not str(value).strip() else [str(value).strip()]


def secrets_among(named: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """The names and values of the secrets among variables. A list or a mapping is secret in each of its values."""
    for name, value in named.items():
        if str(name).startswith(SECRET_PREFIX):
            yield from ((name, text) for text in _texts(value))
        elif isinstance(value, Mapping):  # a package's own vars
            yield from secrets_among(value)


def without_secrets(named: Mapping[str, object]) -> dict[str, object]:
    return {
        name: MASK if str(name).startswith(SECRET_PREFIX) else without_secrets(value) if type(value) is dict else value
        for name, value in named.items()
    }


def without_credentials(text: str) -> str:
    """With no user, password or token in its URLs."""
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def mask_package_text(text: str) -> str:
    """What is said of packages, whose URLs and paths may hold any secret of the environment."""
    from urllib.parse import quote

    for secret in _longest_first(value for _, value in secrets_among(os.environ)):
        text = text.replace(secret, MASK).replace(quote(secret), MASK)
    return without_credentials(text)


def _spellings(secret: str) -> set[str]:
    """As it is, and as SQL, JSON, Python and URLs escape it. A message may quote one line of a key."""
    from urllib.parse import quote

    lines = [line for line in map(str.strip, secret.splitlines()) if _is_unlikely(line)]
    escaped = [secret.replace("'", "''"), secret.replace("'", "\\'"), _in_json(secret), repr(secret)[1:-1]]
    return {secret, *lines, *escaped, quote(secret), quote(secret, safe="")}


def _in_json(text: str) -> str:
    return msgspec.json.encode(text.encode(errors="replace").decode())[1:-1].decode()


def _longest_first(texts: Iterable[str]) -> list[str]:
    return sorted(texts, key=lambda text: (-len(text), text))


class _Finder:
    """Finds secrets in any letter case, except inside the `names` given."""

    def __init__(self, secrets: Iterable[str], names: Iterable[str] = ()) -> None:
        self.spellings = _longest_first({spelt.lower() for secret in secrets for spelt in _spellings(secret)})
        self._names = names
        self._pattern: re.Pattern[str] | None = None

    def mask(self, text: str) -> str:
        if not self.spellings or not any(map(text.lower().__contains__, self.spellings)):
            return text
        if self._pattern is None:
            names = "|".join(map(re.escape, _longest_first(self._names))) or "(?!)"
            secrets = "|".join(map(_whole, self.spellings))
            self._pattern = re.compile(rf"(?<!\w)(?:{names})(?![\w-])|({secrets})", re.IGNORECASE)
        return self._pattern.sub(lambda found: MASK if found[1] else found[0], text)


def _whole(secret: str) -> str:
    """A pattern that finds a short secret only where it is no part of a longer word or number."""
    if len(secret) >= _SHORT:
        return re.escape(secret)
    alike = r"\d" if secret.isdecimal() else r"[^\W_]"
    return f"(?<!{alike}){re.escape(secret)}(?!{alike})"


class Secrets:
    """Those of one command."""

    def __init__(self) -> None:
        self._all: set[str] = set()
        self.readable: set[str] = set()  # by Jinja: secret vars, and what the profile puts in `target`
        self._in_places: dict[str, set[str]] = {part: set() for part in PLACE}  # what relations' names are made from
        self._names: set[str] = set()
        self._prepare()

    def add(self, values: Iterable[str], readable: bool = False, places: Iterable[str] = ()) -> None:
        """`places` are the parts of a relation's name that they go into."""
        if new := set(filter(str.strip, values)):
            self._all |= new
            self.readable |= new if readable else set()
            for part in places:
                self._in_places[part] |= new
            self._prepare()

    def notice_copies(self, values: Iterable[object]) -> None:
        """Jinja is given these. Since it may not read a secret variable, people pass its value on by another name."""
        if candidates := [secret for secret in self._all - self.readable if len(secret) >= _SHORT]:
            given = "\n".join(_texts(list(values)))
            self.add((s for s in candidates if re.search(rf"(?<!\w){re.escape(s)}(?!\w)", given)), readable=True)

    def exempt_names(self, names: Iterable[tuple[str, str | None]]) -> None:
        """The project's names, each after its field. A secret that did not go into one is like it by chance."""
        if spellings := self._rendered.spellings:
            alike = {
                (part, name) for part, name in set(names) if name and any(map(name.lower().__contains__, spellings))
            }
            self._names |= {name for part, name in alike if self._place(part, name) == name}
            self._prepare()

    def _prepare(self) -> None:
        unlikely = set(filter(_is_unlikely, self._all))
        self._in_messages = _Finder(self._all)
        self._rendered = _Finder(unlikely | self.readable, self._names)
        self._written = _Finder(unlikely, self._names)

    @property
    def in_files(self) -> list[str]:
        """The values that no file may hold."""
        return [secret for secret in self._all if self._rendered.mask(secret) != secret]

    def mask_message(self, text: str) -> str:
        return self._in_messages.mask(text)

    def mask_code(self, text: str) -> str:
        return self._rendered.mask(text)

    def may_be_in(self, json: bytes) -> bool:
        """A quick test that spares most documents a walk through their values."""
        spellings = self._rendered.spellings
        return bool(spellings) and any(map(json.decode().lower().__contains__, map(_in_json, spellings)))

    def mask_json(self, content: bytes, field: str = "") -> bytes:
        """`content` is an artifact, or the value of one of its fields."""
        if not self.may_be_in(content):
            return content
        return msgspec.json.encode(self.mask_field(field, msgspec.json.decode(content)))

    def mask_field(self, field: str, value: object) -> Any:
        """A field of a node or of an artifact, with its keys, names and fixed words as they were."""
        if field in _IDENTITIES:
            return value
        if field in _RENDERED:
            return self.mask_value(value)
        if field == "vars" and isinstance(value, dict):
            # A short one that is like a secret is so by chance, and a retry needs it.
            return {key: self.mask_value(item) if len(str(item)) >= _SHORT else item for key, item in value.items()}
        if isinstance(value, str):
            return self._place(field, value) if field in _PLACES else self._written.mask(value)
        if isinstance(value, list):
            return [self.mask_field(field, item) for item in value]
        if not isinstance(value, dict):
            return value
        if field in _CONFIGS:
            return {key: self._config(key, item) for key, item in value.items()}
        if field == "columns":
            return {key: self.mask_field("", item) for key, item in value.items()}
        return {key: self.mask_field("vars" if key == field == "args" else key, item) for key, item in value.items()}

    def _config(self, key: str, value: object) -> object:
        if key in _FIXED_CONFIGS:
            return value
        return self.mask_field(key, value) if key in _PLACES else self.mask_value(value)

    def mask_value(self, value: object) -> Any:
        """What Jinja made, or a query gave."""
        if isinstance(value, dict):
            return {
                self._written.mask(key) if isinstance(key, str) else key: self.mask_value(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.mask_value(item) for item in value]
        if isinstance(value, str):
            return self.mask_code(value)
        return MASK if not isinstance(value, bool | None) and str(value) in self.readable else value

    def _place(self, field: str, name: str) -> str:
        if field == "relation_name":
            parts = name.rsplit(".", 2)
            return ".".join(map(self._place, PLACE[-len(parts) :], parts))
        for secret in _longest_first(self._in_places.get(field, ())):
            name = re.sub(_whole(secret), _placeholder(secret), name, flags=re.IGNORECASE)
        return name

    def restore_place(self, part: str, name: str) -> str:
        """A name from an earlier manifest. It keeps a mask if this command lacks the secret."""
        for secret in list(self._all) if MASK in name else ():
            if _placeholder(secret) in name:
                name = name.replace(_placeholder(secret), secret)
                self.add({secret} - self._in_places[part], readable=True, places=[part])
        return name


def _placeholder(secret: str) -> str:
    """Four digits tell one environment's secret from another's, and are too few to give it back."""
    return MASK + hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:4]
