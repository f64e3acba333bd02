"""How each engine binds and names columns, where sqlglot does not say."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from functools import cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, NormalizationStrategy

from sqlmill.sql.analysis.reserved import STRICT_ENGINES, VALUE_WORDS, reserved_words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DATE_PARTS = _words("""
    millennium century decade year isoyear quarter month week isoweek day date hour minute second
    millisecond microsecond nanosecond epoch dayofweek dayofweekiso dayofyear dayofmonth weekday weekofyear
    years quarters months weeks days hours minutes seconds milliseconds microseconds dow doy isodow
    yy yyyy qq mm wk dd dw hh mi ss ms monday tuesday wednesday thursday friday saturday sunday
""")

# Bare words that functions take. The last are Unicode's normal forms.
ARGUMENT_WORDS = DATE_PARTS | _words("nfc nfkc nfd nfkd")
# Functions that multiply rows when they stand in a select list, and that sqlglot has no class for.
SET_RETURNING = _words("""
    unnest unlist generate_series generate_subscripts regexp_matches regexp_split_to_table string_to_table
    json_array_elements json_array_elements_text json_each json_each_text json_object_keys
    jsonb_array_elements jsonb_array_elements_text jsonb_each jsonb_each_text jsonb_object_keys
    json_populate_recordset jsonb_populate_recordset jsonb_path_query each skeys svals stack inline
""")

_BARE_FUNCTIONS = _words("""
    user current_user session_user system_user current_role current_schema current_catalog
    current_date current_time current_timestamp localtime localtimestamp
""")
_ELSEWHERE = _words("""
    rowid rownum level sysdate systimestamp oid default _metadata _partitiontime _partitiondate
    _table_suffix _file_name input__file__name current_path current_timezone connect_by_isleaf _dbt_max_partition
""")


class Readers(threading.local):
    """Each thread's tokenizer and parser. Making them takes longer than reading a short query."""

    def __init__(self, dialect: Dialect) -> None:
        self.tokenizer, self.parser = dialect.tokenizer(), dialect.parser()


@cache
def _readers(dialect: type[Dialect]) -> Readers:
    return Readers(dialect())


class Rules(Struct, frozen=True):
    dialect: Dialect
    # The rules below were checked against the engine. For any other, a doubtful name raises no finding.
    exact: bool = False
    implicit: frozenset[str] = _BARE_FUNCTIONS | _ELSEWHERE  # names that no table has to list
    reserved: frozenset[str] = frozenset()  # in lower case: names that are best written in quotes
    refused: frozenset[str] = frozenset()  # those of them that are an error without
    lateral_aliases: bool = True  # a select list's aliases can be used later in it, and in WHERE
    left_wins: Literal["never", "using", "always"] = "never"  # the joins in which a name on both sides is the left's
    lists_all_columns: bool = False  # `as t(a, b)` names every column of the table
    names_casts: bool = False  # `a::int` is named a
    names_fields: bool = False  # `f(a).b` is named b
    names_pivots: bool = False  # a pivot's columns are named after its words, and `_1` after a number
    dotted_fields: bool = True  # `a.b` can be the field b of the column a
    dotted_calls: bool = False  # `a.f()` is `f(a)`
    unnests_structs: bool = False  # `select unnest(a)` gives a column for each field of a struct
    numbers_duplicates: bool = False  # a second column `a` becomes `a_1`
    using_first: bool = True  # `*` puts a join's USING columns before the others
    checks_unused_ctes: bool = False
    allows_ungrouped: bool = False  # a grouped query may select any column, at least under some settings
    groups_by_key: bool = False  # grouping by a table's primary key groups by all of its columns
    longest_name: int | None = None  # in bytes; longer names are cut
    values_names: tuple[str, int] | None = None  # the prefix and first number of VALUES' columns
    # Table functions' columns. "" is a column that is named after the table's alias or the function.
    table_functions: Mapping[str, tuple[str, ...]] = {}

    @property
    def readers(self) -> Readers:
        return _readers(type(self.dialect))

    @property
    def folds_case(self) -> bool:
        """Whether an unquoted name is stored in one case, however it is written."""
        return self.dialect.normalization_strategy in _FOLDING

    def spelling(self, name: str, quoted: bool = False) -> str:
        """The name that a column gets from an identifier."""
        if not quoted and (fold := _FOLDING.get(self.dialect.normalization_strategy)):
            name = fold(name)
        if self.longest_name and len(name) * 4 > self.longest_name:
            return name.encode()[: self.longest_name].decode(errors="ignore")
        return name

    def key(self, stored: str) -> str:
        """What two stored names share if the engine takes them for the same."""
        return stored if self.dialect.normalization_strategy in _EXACT_MATCH else stored.lower()

    def is_reserved(self, name: str) -> bool:
        """Whether a word is a poor name. DuckDB's are nearly those of standard SQL, so they count everywhere."""
        return name.lower() in self.reserved | rules_for("duckdb").reserved

    def written(self, stored: str) -> str:
        """How SQL names a column: in quotes only if it has to."""
        keyword = self.dialect.tokenizer_class.KEYWORDS.get(stored.upper())
        is_word = stored.isidentifier() and (self.exact or stored.isascii()) and self.spelling(stored) == stored
        is_unreadable = keyword is not None and keyword not in self.dialect.parser_class.ID_VAR_TOKENS  # to sqlglot
        is_plain = is_word and not is_unreadable and stored.lower() not in self.reserved
        return exp.to_identifier(stored, quoted=not is_plain).sql(self.dialect)

    def name_of(self, identifier: exp.Expr) -> str:
        return self.spelling(identifier.name, bool(identifier.args.get("quoted")))

    def key_of(self, identifier: exp.Expr) -> str:
        return self.key(self.name_of(identifier))


def _lower_ascii(name: str) -> str:
    return name.encode().lower().decode()


def _upper_ascii(name: str) -> str:
    return name.encode().upper().decode()


_FOLDING = {NormalizationStrategy.LOWERCASE: _lower_ascii, NormalizationStrategy.UPPERCASE: _upper_ascii}
_EXACT_MATCH = {*_FOLDING, NormalizationStrategy.CASE_SENSITIVE}


@cache
def rules_for(name: str) -> Rules:
    rules = _binding_rules(name, Dialect.get_or_raise(name))
    words, values = reserved_words(name, rules.dialect), VALUE_WORDS | _BARE_FUNCTIONS
    refused = words - values if name in STRICT_ENGINES else frozenset[str]()
    return replace(rules, reserved=words | (values if rules.exact else values - {"user"}), refused=refused)


def _binding_rules(name: str, dialect: Dialect) -> Rules:
    if name == "duckdb":
        return Rules(
            dialect,
            exact=True,
            implicit=_BARE_FUNCTIONS | {"rowid"},
            dotted_calls=True,
            unnests_structs=True,
            numbers_duplicates=True,
            using_first=False,
            values_names=("col", 0),
            table_functions={"range": ("",), "generate_series": ("",)},
        )
    if name == "postgres":
        functions: dict[str, tuple[str, ...]] = dict.fromkeys(
            _words("""generate_series generate_subscripts regexp_matches regexp_split_to_table
                string_to_table json_object_keys jsonb_object_keys jsonb_path_query"""),
            ("",),
        )
        for kind in ("json", "jsonb"):
            for suffix in ("", "_text"):
                functions[f"{kind}_each{suffix}"] = ("key", "value")
                functions[f"{kind}_array_elements{suffix}"] = ("value",)
        return Rules(
            dialect,
            exact=True,
            implicit=_BARE_FUNCTIONS | _words("ctid xmin xmax cmin cmax tableoid"),
            lateral_aliases=False,
            dotted_fields=False,
            checks_unused_ctes=True,
            groups_by_key=True,
            longest_name=63,
            values_names=("column", 1),
            table_functions=functions,
        )
    if name == "snowflake":
        pieces = ("seq", "index", "value")
        functions = {"split_to_table": pieces, "strtok_split_to_table": pieces, "generator": ()}
        functions["flatten"] = ("seq", "key", "path", "index", "value", "this")
        return Rules(dialect, left_wins="using", values_names=("column", 1), table_functions=functions)
    if name == "bigquery":
        return Rules(dialect, lateral_aliases=False, names_fields=True, names_pivots=True)
    if name in ("trino", "athena"):
        return Rules(dialect, lateral_aliases=False, lists_all_columns=True, names_fields=True)
    if name in ("spark", "databricks"):
        return Rules(dialect, lists_all_columns=True, names_fields=True)
    return Rules(
        dialect,
        left_wins="always" if name == "clickhouse" else "never",
        names_casts=name == "redshift",
        allows_ungrouped=name in ("mysql", "sqlite"),
    )
