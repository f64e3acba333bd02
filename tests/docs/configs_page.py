"""Writes docs/reference/configs.md from the table of config keys. `make reference` runs it."""

import json
from pathlib import Path

from msgspec import UNSET

from sqlmill.project import config_keys as table

PAGE = Path(__file__).parents[2] / "docs/reference/configs.md"
HEADINGS = {
    "Several kinds of node": None,
    "Models, seeds, snapshots, analyses and functions": table.BUILT,
    "Models": table.MODEL,
    "Seeds": table.SEED,
    "Snapshots": table.SNAPSHOT,
    "Functions": table.FUNCTION,
    "Data tests": table.TEST,
    "Sources": table.SOURCE,
}
INTRO = """<!-- Made by `make reference` from src/sqlmill/project/config_keys.py. Do not edit it by hand. -->
# Configs

A config is a setting of a node. Set it for a folder in `dbt_project.yml` with a `+` before its name, for one node under
`config:` in a YAML file, or in the node's own file with `{{ config(...) }}`. Each of these is more specific than the one before,
and replaces its value unless the table says otherwise. The root project has the last word on a package's nodes.

"Changes" says what [review](../review.md) expects of an edit to the config: that it may change rows, that it changes how they
are stored, or that it changes no data. "Place" marks those that decide whether and where a node is built.
"Guarded" marks those in which a slip [stops a node](../coming-from-dbt.md#misspelt-keys) that it would damage.

A template that changes a list or mapping from `config.get()` changes its own copy. That node's hooks and materialization see
the change. Other nodes and the manifest do not.
"""
ENDING = """
## sqlmill's own settings

These go under `meta`, which dbt ignores, so dbt can still read the project.

| Key | Value | What it does |
|---|---|---|
| `test_first` | `false` | Leaves the node out of [`--test-first`](../production.md). |
| `renamed_columns` | a mapping of old names to new ones, or to null | Says which columns were \
[renamed or removed](../safety.md#renamed-columns). |
| `replaces_source` | `true` | Lets the node [replace a source's table](../safety.md#sources-are-not-overwritten). |
"""


def names(words):
    return ", ".join(f"`{word}`" for word in words)


def row(name, key, shows_kinds):
    shape = key.shape
    value = names(shape.choices) or shape.wanted.split(" (")[0].replace(", in straight quotes or none", "")
    value += f" of {names(shape.members)}" if shape.members else ""
    given = {"": key.default} | {f" for {kind}": each for kind, each in key.default_for.items()}
    defaults = [f"`{json.dumps(each)}`{kind}" for kind, each in given.items() if each not in (None, UNSET)]
    changes = "no data" if key.traits & table.NO_DATA else "rows"
    changes = "storage" if key.traits & table.STORAGE and not key.traits & table.LATER_ROWS else changes
    notes = [key.description]
    notes += [f"A more specific value {key.merge.value}."] if key.merge is not table.Merge.REPLACE else []
    notes += ["Guarded."] if key.traits & (table.HISTORY | table.SEED_VALUES) else []
    kinds = ", ".join(kind for kind in key.kinds if kind != "operations")
    notes += [f"For {'every kind' if key.kinds == table.EVERY else kinds}."] if shows_kinds else []
    cells = (
        f"`{name}`",
        " ".join(notes),
        value,
        "; ".join(defaults),
        changes + ", place" * bool(key.traits & table.PLACE),
    )
    return f"| {' | '.join(cells)} |\n"


def page():
    text = INTRO
    for heading, kinds in HEADINGS.items():
        text += f"\n## {heading}\n\n| Config | What it does | Value | Default | Changes |\n|---|---|---|---|---|\n"
        for name, key in sorted(table.KEYS.items()):
            if key.kinds and (key.kinds if key.kinds in HEADINGS.values() else None) == kinds:
                text += row(name, key, shows_kinds=kinds is None)
    text += "\n## Configs of some engines\n\nAn engine ignores those of another. See [Engines](../engines.md) for "
    return f"{text}each one's own.\n\n{names(sorted(table.keys_with(table.OF_ENGINES)))}\n{ENDING}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
