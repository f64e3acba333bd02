"""Words that an engine takes for a name only in quotes."""

from __future__ import annotations

from sqlglot.dialects.dialect import Dialect

# From each vendor's list of reserved words. sqlglot has those of the other engines.
_LISTS = {
    "postgres": """
        all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation
        column concurrently constraint create cross default deferrable desc distinct do else end except fetch for
        foreign freeze from full grant group having ilike in initially inner intersect into is isnull join lateral
        leading left like limit natural not notnull offset on only or order outer overlaps placing primary references
        returning right select similar some symmetric table tablesample then to trailing union unique using variadic
        verbose when where window with
    """,
    # Without those that are reserved only in SHOW, or as the name of a table.
    "snowflake": """
        all alter and any as between by check column connect create current delete distinct drop else exists following
        for from grant group having ilike in increment insert intersect into is like minus not of on or order qualify
        regexp revoke rlike row rows sample select set some start table tablesample then to trigger union unique update
        values whenever where with
    """,
    "trino": """
        alter and as between by case cast constraint create cross cube deallocate delete describe distinct drop else end
        escape except exists extract for from full group grouping having in inner insert intersect into is join
        json_array json_exists json_object json_query json_table json_value left like listagg natural normalize not on
        or order outer prepare recursive right rollup select skip table then trim uescape union unnest using values when
        where with
    """,
}
# Reserved or not, these mean something where a column's name may stand.
VALUE_WORDS = frozenset({"null", "true", "false", "default"})
_ALLOWED_BY_DUCKDB = frozenset({"columns", "generated", "grant", "map", "struct", "try_cast", "tuple"})
# The other engines allow some words of their lists, or do so under some settings.
STRICT_ENGINES = frozenset({"duckdb", "postgres", "bigquery", "snowflake", "trino", "athena"})


def reserved_words(name: str, dialect: Dialect) -> frozenset[str]:
    listed = _LISTS.get("trino" if name == "athena" else name)
    words = frozenset(listed.split() if listed else dialect.generator_class.RESERVED_KEYWORDS)
    return words - _ALLOWED_BY_DUCKDB if name == "duckdb" else words
