"""The table of config keys. Parsing, `state:`, review, the site and docs/reference/configs.md all read it."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from msgspec import UNSET

from sqlmill.project import shapes
from sqlmill.project.shapes import (
    ANY,
    COUNT,
    MAPPING,
    MAPPINGS,
    NAME,
    SWITCH,
    WORD,
    WORDS,
    Shape,
    loose,
    one_of,
    unchecked,
)

# A key with neither of the first two traits may change a node's rows, as may any key that the table lacks.
NO_DATA = 1 << 0  # it changes no data
STORAGE = 1 << 1  # it changes how or when rows are stored, and not which
LATER_ROWS = 1 << 2  # it decides what becomes of rows that arrive, change or go later, so today's need not show it
NOT_FIRST_BUILD = 1 << 3  # it has no effect on a model's first build
PLACE = 1 << 4  # it decides whether and where a node is built
NOT_IN_STATE = 1 << 5  # `state:modified.configs` leaves it out
PUBLIC = 1 << 6  # the site shows it in a node's source code
LISTED = 1 << 7  # the site lists it on a node's page too
OF_ENGINES = 1 << 8  # only some engines have it, and a portable project sets it beside the rest
# A slip that leaves one of these without effect would lose or falsify stored data, so it stops the node.
HISTORY = 1 << 9  # for a node that keeps rows between runs
SEED_VALUES = 1 << 10  # for a seed
_LABEL, _NAME = NO_DATA | PUBLIC, NO_DATA | PUBLIC | PLACE | NOT_IN_STATE
_MATCHING = LATER_ROWS | HISTORY
_UPDATES = _MATCHING | PUBLIC


class Merge(Enum):
    """What a more specific value does to a less specific one."""

    REPLACE = "replaces"
    UNLESS_NULL = "replaces it, unless that is null"
    APPEND = "adds to the list"
    HOOKS = "adds to the hooks"
    BY_KEY = "replaces only the keys that it has"
    GRANTS = "replaces each privilege, or adds to it with a `+`"


class Key(NamedTuple):
    kinds: tuple[str, ...]  # of node, by their sections of dbt_project.yml
    shape: Shape
    default: object  # UNSET keeps it out of a node's config until it is set
    traits: int
    description: str
    merge: Merge = Merge.REPLACE
    default_for: Mapping[str, object] = {}  # the kinds that have another


MODEL, SEED, SNAPSHOT, FUNCTION = ("models",), ("seeds",), ("snapshots",), ("functions",)
TEST, SOURCE = ("data_tests",), ("sources",)
BUILT = (*MODEL, *SEED, *SNAPSHOT, "analyses", "operations", *FUNCTION)
NAMED = (*BUILT, *TEST)
EVERY = (*NAMED, *SOURCE, "unit_tests", "exposures")
_TEXT, _TEXTS, _SQL = unchecked("text"), unchecked(WORDS.wanted), unchecked("SQL")
_HOOKS = unchecked("SQL, a mapping of `sql` and `transaction`, or a list of those")

# In the order of dbt's manifest. Defaults are shared between nodes, so a merge replaces them and never changes them.
# fmt: off
KEYS: dict[str, Key] = {
    "enabled": Key(EVERY, SWITCH, True, _LABEL | PLACE, "Whether the node is part of the project.", Merge.UNLESS_NULL),
    "alias": Key(NAMED, NAME, None, _NAME, "The relation's name, in place of the node's."),
    "schema": Key(NAMED, NAME, None, _NAME, "A suffix for the target's schema, or what `generate_schema_name` takes.",
        default_for={"data_tests": "dbt_test__audit"}),
    "database": Key(NAMED, NAME, None, _NAME, "The database to build in, in place of the target's."),
    "tags": Key(EVERY, WORDS, [], _LABEL | NOT_IN_STATE, "Labels to select the node by.", Merge.APPEND),
    "meta": Key(EVERY, MAPPING, {}, _LABEL, "Your own settings, for macros and the site.", Merge.BY_KEY),
    "group": Key(NAMED, WORD, None, _LABEL | PLACE | NOT_IN_STATE, "The group that owns the node."),
    "static_analysis": Key((*NAMED, *SOURCE, "unit_tests"), _TEXT, None, NO_DATA, "Kept for dbt; it has no effect."),
    "materialized": Key(NAMED, WORD, "view", PLACE | PUBLIC | HISTORY,
        "How the node is stored, such as `view`, `table`, `incremental` or `ephemeral`.", Merge.UNLESS_NULL,
        {"seeds": "seed", "snapshots": "snapshot", "functions": "function", "data_tests": "test"}),
    "incremental_strategy": Key(BUILT, WORD, None, _UPDATES | NOT_FIRST_BUILD | LISTED,
        "How an incremental model adds rows, such as `append`, `merge`, `delete+insert` or `microbatch`."),
    "batch_size": Key(BUILT, _TEXT, None, _UPDATES, "A microbatch model's period: `hour`, `day`, `month` or `year`."),
    "lookback": Key(BUILT, unchecked(COUNT.wanted), 1, _UPDATES, "How many earlier batches each run builds again."),
    "begin": Key(BUILT, unchecked("a date or time"), None, PUBLIC | HISTORY, "Where a microbatch model starts."),
    "persist_docs": Key(BUILT, shapes.PERSIST_DOCS, {}, _LABEL, "Which descriptions become comments in the database."),
    "post-hook": Key(BUILT, _HOOKS, [], HISTORY, "SQL to run after the node is built; also `post_hook`.", Merge.HOOKS),
    "pre-hook": Key(BUILT, _HOOKS, [], HISTORY, "SQL to run before the node is built; also `pre_hook`.", Merge.HOOKS),
    "quoting": Key(BUILT, loose(shapes.QUOTING), {}, STORAGE | PLACE, "Which parts of its name are quoted.",
        Merge.BY_KEY),
    "column_types": Key(BUILT, shapes.TYPES, {}, SEED_VALUES, "A seed's types, in place of the inferred ones.",
        Merge.BY_KEY),
    "full_refresh": Key(BUILT, SWITCH, None, STORAGE | _UPDATES, "Always or never rebuild, whatever the flag says."),
    "unique_key": Key(BUILT, shapes.KEY, None, _UPDATES | NOT_FIRST_BUILD | LISTED,
        "The columns that identify a row of an incremental model or a snapshot."),
    "on_schema_change": Key(BUILT, one_of("ignore", "fail", "append_new_columns", "sync_all_columns"), "ignore",
        NOT_FIRST_BUILD | PUBLIC | HISTORY, "What an incremental model does when its columns change."),
    "on_configuration_change": Key(BUILT, one_of("apply", "continue", "fail"), "apply", STORAGE,
        "What a materialized view does when its config changes."),
    "grants": Key(BUILT, MAPPING, {}, STORAGE, "Who has each privilege on the relation.", Merge.GRANTS),
    "packages": Key(BUILT, _TEXTS, [], 0, "The Python packages that a Python model needs.", Merge.APPEND),
    "docs": Key(BUILT, shapes.DOCS, {"show": True, "node_color": None}, _LABEL,
        "Whether the site shows the node, and in which colour.", Merge.BY_KEY),
    "event_time": Key((*BUILT, *SOURCE), _TEXT, None, _UPDATES | LISTED,
        "The column that dates each row, for microbatch models and `--sample`."),
    "concurrent_batches": Key(BUILT, unchecked("true or false"), None, STORAGE, "Kept for dbt; batches run in turn."),
    "contract": Key(BUILT, shapes.CONTRACT, {"enforced": False, "alias_types": True}, PLACE | PUBLIC,
        "Whether a model must have the columns and types that its YAML declares.", Merge.BY_KEY),
    "access": Key(MODEL, one_of("private", "protected", "public"), "protected", _LABEL | PLACE, "Who may `ref()` it."),
    "freshness": Key(MODEL + SOURCE, shapes.FRESHNESS, None, NO_DATA,
        "How old a source's newest row may be, or with `build_after` how long `--reuse` lets a model wait."),
    "state": Key(MODEL + SEED + SNAPSHOT + TEST, loose(MAPPING), UNSET, NO_DATA,
        "What `--reuse` may overlook, such as new rows within a `lag_tolerance`."),
    "on_error": Key(MODEL, one_of("skip_children", "continue"), None, NO_DATA, "Whether its children run if it fails."),
    "latest_version_pointer": Key(MODEL, unchecked("a mapping"), {"enabled": None, "alias": None}, STORAGE | PLACE,
        "Whether a view without a version in its name shows the latest version, and that view's name."),
    "incremental_predicates": Key(MODEL, _TEXTS, UNSET, _MATCHING, "Conditions on the stored rows that may match."),
    "predicates": Key(MODEL, _TEXTS, UNSET, _MATCHING, "Another name for `incremental_predicates`."),
    "merge_update_columns": Key(MODEL, loose(WORDS), UNSET, _MATCHING, "The only columns that a merge updates."),
    "merge_exclude_columns": Key(MODEL, loose(WORDS), UNSET, _MATCHING, "The columns that a merge leaves as they are."),
    "indexes": Key(MODEL + SEED + SNAPSHOT, loose(MAPPINGS), UNSET, STORAGE | PUBLIC,
        "The indexes to create on the table."),
    "delimiter": Key(SEED, WORD, ",", SEED_VALUES, "What separates the fields of the file."),
    "quote_columns": Key(SEED, SWITCH, None, 0, "Whether column names are quoted."),
    "encoding": Key(SEED, loose(WORD), UNSET, SEED_VALUES, "The file's text encoding."),
    "strategy": Key(SNAPSHOT, WORD, None, _UPDATES | LISTED, "How changes are found: `timestamp` or `check`."),
    "target_schema": Key(SNAPSHOT, WORD, None, _LABEL | PLACE, "The exact schema, whatever the target."),
    "target_database": Key(SNAPSHOT, WORD, None, _LABEL | PLACE, "The exact database, whatever the target."),
    "updated_at": Key(SNAPSHOT, WORD, None, _UPDATES | LISTED, "The column that says when a row last changed."),
    "check_cols": Key(SNAPSHOT, WORDS, None, _UPDATES | LISTED, "The columns that `check` compares, or `all`."),
    "dbt_valid_to_current": Key(SNAPSHOT, _SQL, None, HISTORY, "A current row's `dbt_valid_to`, in place of null."),
    "snapshot_meta_column_names": Key(SNAPSHOT, shapes.META_COLUMNS, dict.fromkeys(shapes.META_COLUMNS.members or ()),
        HISTORY, "Other names for the columns that a snapshot adds.", Merge.BY_KEY),
    "hard_deletes": Key(SNAPSHOT, one_of("ignore", "invalidate", "new_record"), UNSET, _UPDATES,
        "What becomes of a row that the query no longer gives."),
    "invalidate_hard_deletes": Key(SNAPSHOT, loose(SWITCH), UNSET, _UPDATES,
        "The older form of `hard_deletes: invalidate`."),
    "type": Key(FUNCTION, _TEXT, "scalar", 0, "The kind of function: `scalar`, or with dbt's adapter `aggregate`."),
    "volatility": Key(FUNCTION, one_of("deterministic", "stable", "non-deterministic"), None, 0,
        "Whether the same arguments always give the same result."),
    "runtime_version": Key(FUNCTION, _TEXT, None, 0, "The version of Python that a Python function needs."),
    "entry_point": Key(FUNCTION, _TEXT, None, 0, "The name to call in a Python function's file."),
    "snowflake": Key(FUNCTION, unchecked("a mapping"), {"quote_args": True}, 0, "Kept for dbt's Snowflake adapter."),
    "severity": Key(TEST, WORD._replace(choices=("error", "warn")), "ERROR", PUBLIC,
        "Whether the test can fail, or only warn.", Merge.UNLESS_NULL),
    "store_failures": Key(TEST, SWITCH, None, PLACE | PUBLIC, "Whether the failing rows are kept in the database."),
    "store_failures_as": Key(TEST, one_of("table", "view", "ephemeral"), None, PLACE | PUBLIC, "How they are kept."),
    "sql_header": Key(MODEL + SNAPSHOT + TEST, _SQL, UNSET, 0, "SQL to run just before the node's own.",
        default_for={"data_tests": None}),
    "where": Key(TEST, loose(WORD), None, PUBLIC | LISTED, "A condition on the rows to test."),
    "limit": Key(TEST, COUNT, None, PUBLIC, "The most failing rows to return."),
    "fail_calc": Key(TEST, _SQL, "count(*)", 0, "What is worked out from the failing rows."),
    "warn_if": Key(TEST, _SQL, "!= 0", PUBLIC, "The condition on that number for a warning."),
    "error_if": Key(TEST, _SQL, "!= 0", PUBLIC, "The condition on that number for a failure."),
    "loaded_at_field": Key(SOURCE, WORD, None, NO_DATA, "The column that says when each row was loaded."),
    "loaded_at_query": Key(SOURCE, _SQL, None, NO_DATA, "A query for when the table was last loaded."),
    "description": Key((), shapes.PROSE, UNSET, NO_DATA, "It belongs beside `config`, and does no harm inside."),
}
# fmt: on
for _traits, _names in {
    _UPDATES | LISTED: "partition_by",
    _MATCHING: "partitions",
    STORAGE | PUBLIC | LISTED: "cluster_by",
    STORAGE: "unlogged sort dist transient labels location format",
    0: "partitioned_by clustered_by sort_type file_format location_root query_tag copy_grants secure bind options "
    "properties tblproperties databricks_tags",
}.items():
    KEYS |= dict.fromkeys(_names.split(), Key((), ANY, UNSET, _traits | OF_ENGINES, "See docs/engines.md."))

HOOKS = ("pre-hook", "post-hook")
# Those whose texts are the node's own columns, or expressions on them.
COLUMN_CONFIGS = (
    *("unique_key", "event_time", "updated_at", "check_cols", "merge_update_columns", "merge_exclude_columns"),
    *("incremental_predicates", "predicates", "indexes", "partition_by", "partitioned_by", "cluster_by"),
    *("clustered_by", "sort", "dist"),
)
HOOK_SPELLINGS = {spelling: key for key in HOOKS for spelling in (key, key.replace("-", "_"))}
KNOWN_CONFIGS = frozenset({*KEYS, *HOOK_SPELLINGS, "vars"})
# A key means the same wherever it stands in YAML.
SHAPES = shapes.PROPERTIES | {name: key.shape for name, key in KEYS.items() if key.shape.fits is not ANY.fits}
_OWN_ORDER = {  # in dbt's manifest
    "sources": ("event_time", "freshness", "loaded_at_field", "loaded_at_query", "static_analysis", "enabled", "meta"),
    "unit_tests": ("tags", "meta"),
}


def keys_with(trait: int) -> tuple[str, ...]:
    return tuple(name for name, key in KEYS.items() if key.traits & trait)


def differing_keys(before: Mapping[str, object], after: Mapping[str, object], ignoring: int) -> list[str]:
    """Where two configs differ, apart from the keys that have a trait."""
    changed = (key for key in {**before, **after} if before.get(key) != after.get(key))
    return [key for key in changed if key not in KEYS or not KEYS[key].traits & ignoring]


def _defaults(kind: str) -> dict[str, object]:
    given = {name: key.default_for.get(kind, key.default) for name, key in KEYS.items() if kind in key.kinds}
    return {name: given[name] for name in (*_OWN_ORDER.get(kind, ()), *given) if given[name] is not UNSET}


DEFAULTS = {kind: _defaults(kind) for kind in EVERY}
