"""What an engine can do, as one flat record."""

from __future__ import annotations

from msgspec import Struct

STRATEGIES = ("append", "delete+insert", "merge", "microbatch")
MATERIALIZATIONS = ("view", "table", "incremental")


class Capabilities(Struct, frozen=True, kw_only=True):
    """The defaults describe a database with standard SQL and transactional DDL."""

    hosts_adapter: bool = False  # a dbt adapter's macros and materializations stand in for the built-in ones
    has_transactions: bool = True  # which also roll back DDL
    changes_rows_atomically: bool = True  # `Writer.together` makes one change of a DELETE and an INSERT
    puts_back: bool = False  # without them, `Connection.put_back` undoes a replacement whose post-hook fails
    takes_scripts: bool = True  # the driver can be given several statements at once
    has_read_only_mode: bool = False  # which `Driver.open` turns on, and which holds a query's functions too
    subqueries_keep_order: bool = True
    casts_to_any_type: bool = True  # CAST takes every type that a column can have
    compares_text_exactly: bool = True  # by default, `=` heeds letter case, accents and trailing spaces
    comments_on_views: bool = True
    lists_in_parallel: bool = False  # listing a schema is slow, and one more connection costs nothing
    bills_queries: bool = False  # so a test that fails is not run again for its rows
    counts_rows_freely: bool = True  # so the documentation site has each small table's count
    combines_tests: bool = False  # one query for the tests of an expensive view is less work than one for each
    combines_tests_of_tables: bool = False  # and so it is for a table, since a scan reads whole rows
    clones_tables: bool = False  # `Ddl.clone` makes a table that shares another's storage, and reads no rows
    overwrites_rows: bool = False  # `Writer.refill` costs no more than a new table, so a seed keeps its own
    strips_leading_comments: bool = False  # from its query history, so the query comment goes last
    labels_jobs: bool = False
    renames_with_indexes: bool = False
    has_grants: bool = True
    runs_python: bool = False
    overloads_functions: bool = False  # a function with other arguments does not replace the first
    constraints: tuple[str, ...] = ("check", "not_null", "unique", "primary_key", "foreign_key", "custom")
    default_strategy: str = "delete+insert"
    strategies: tuple[str, ...] = STRATEGIES
    merges_batches: bool = False  # as in its dbt adapter, a batch with a key deletes no row of another key
    materializations: tuple[str, ...] = MATERIALIZATIONS
    # Built-in materializations that only an override written for this engine replaces, as in its dbt adapter.
    own_materializations: tuple[str, ...] = ()
    # Configs that this engine acts on, and those that would change a result but that it does not.
    configs: tuple[str, ...] = ()
    refused_configs: tuple[str, ...] = ()
