"""Any name or text from a database, written so that SQL, Jinja and YAML give it back as it is."""

from __future__ import annotations

import re
from collections.abc import Collection

from sqlmill.engines.engine import Engine
from sqlmill.sql.analysis.cursor import as_written
from sqlmill.sql.analysis.dialects import rules_for

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def without_jinja(text: str) -> str:
    """A template that renders to the text."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


def bare(stored: str, engine: Engine) -> str | None:
    """A name as SQL takes it without quotes, if it does."""
    written = as_written(stored, rules_for(engine.dialect.name))
    is_bare = written.lower() == stored.lower() and stored.lower() not in engine.dialect.bare_functions
    return written if is_bare else None


def in_sql(stored: str, engine: Engine) -> str:
    return bare(stored, engine) or without_jinja(engine.relation.quoted(stored))


def column_entry(stored: str, engine: Engine) -> dict[str, object]:
    """The start of its entry in YAML. With `quote`, tests find a column whose name needs that."""
    name = bare(stored, engine)
    return {"name": name} if name else {"name": without_jinja(stored), "quote": True}


def snake_case(name: str) -> str:
    """Empty for a name that has no letter or digit."""
    words = re.findall(r"[^\W_]+", _WORD_START.sub(" ", name).lower())
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else "_".join(words)


def unused_name(name: str, taken: Collection[str]) -> str:
    """`taken` is in lower case."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each.lower() not in taken)
