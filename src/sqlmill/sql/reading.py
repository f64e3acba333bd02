"""Showing that SQL only reads. Whatever cannot be shown to is refused.

A database's own read-only mode guards its tables, but not its files, its other connections or that mode itself.
So this applies there too, and is all there is where a database has no such mode.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from sqlmill.errors import DatabaseError
from sqlmill.sql.analysis.dialects import rules_for
from sqlmill.sql.analysis.parsing import parse
from sqlmill.sql.scripts import spans
from sqlmill.sql.statements import KINDS, Kind
from sqlmill.sql.words import Words


class WriteRefused(DatabaseError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"This command only reads, so it did not send a statement that {reason}.")


class Read(NamedTuple):
    """A query, or a statement that changes only its session."""

    kind: Kind
    calls: frozenset[str]  # every name in it that may be a function's, in lower case


_WRITING = frozenset(
    {"insert", "update", "delete", "merge", "into", "truncate", "copy", "unload", "create", "alter", "drop"}
    | {"grant", "revoke", "call", "exec", "execute", "attach", "export"}
)
# T-SQL needs no semicolon between statements, so its parse cannot tell a second one from an alias. These are reserved.
_TSQL = ("tsql", "fabric")
_TSQL_WRITING = _WRITING - {"call", "copy", "unload", "attach", "export"} | {
    *("deny", "backup", "restore", "dbcc", "kill", "shutdown", "reconfigure", "writetext", "updatetext", "trigger"),
}
_NEXT_VALUE = ["next", "value", "for"]
_SPARK = "(try_)?reflect|java_method|http_request"
_TSQL_FUNCTIONS = "openquery|openrowset|opendatasource"
# Functions that write, or that run SQL which is given as text. On these databases no other function can write.
_EFFECTS = {
    "duckdb": (
        r"query|json_execute_serialized_sql|\w+_(execute|exec|attach)|(postgres|mysql|sqlite|odbc|mssql)_query|"
        r"(force_)?checkpoint|(en|dis)able_(logging|profiling)|write_log|truncate_duckdb_logs|(start|stop)_ui\w*|"
        r"(create|destroy|(de)?register)_external_\w+|\w+_grammar_extension|quack_\w+|dbgen|dsdgen|"
        r"ducklake_(?!snapshots|table_|list_|current_|last_|options|settings)\w+"
    ),
    "snowflake": r"system\$(?!typeof|get_|clustering_|stream_has_data).*",
    "redshift": "pg_(cancel|terminate)_backend|set_config",
    "clickhouse": "executable",
    **dict.fromkeys(("bigquery", "trino", "athena", "dremio"), ""),
    **dict.fromkeys(("spark", "databricks", "hive"), _SPARK),
    **dict.fromkeys(_TSQL, _TSQL_FUNCTIONS),
}
# On these, `table(f())` may run a procedure, or pass SQL on to another database.
_TABLE_FUNCTIONS = {
    "snowflake": r"flatten|generator|(strtok_)?split_to_table|result_scan|(.+\.)?information_schema\.\w+",
    **dict.fromkeys(("trino", "athena"), r"(system\.builtin\.)?(sequence|exclude_columns)"),
    "dremio": r"table_\w+",
}
# Elsewhere these load rows, run a query or clear a server's logs.
_ONLY_ON = {
    "load": ("duckdb",),
    "declare": ("bigquery", *_TSQL),
    "reset": ("duckdb", "postgres", "redshift", "trino", "spark", "databricks"),
}
# Settings that outlast the session, lift its read-only mode, change how its SQL is read, or name a file to write.
_SETTINGS = re.compile(
    r"(?!.*search_path$).*(global|persist|password|^default$|transaction|read_?only|access_mode|conforming_strings|"
    r"backslash|sql_mode|character_set|client_encoding|^names$|(?<!cata)log|profil|extension|_path$|director).*"
)


def reads_in(sql: str, dialect: str, trusts_functions: bool) -> list[Read]:
    """Raises WriteRefused. With `trusts_functions`, something else keeps the database's own functions from writing."""
    if (found := spans(sql, dialect)) is None:
        raise WriteRefused("has a quote or comment which is never closed")
    if dialect == "mysql" and re.search(r"/\*M?!", sql):
        raise WriteRefused("has a comment which MySQL runs")
    reads = []
    for start, end, tokens in found:
        statement = _Statement(sql[start:end], Words(sql, tokens), [token.text.lower() for token in tokens], dialect)
        reads.append(Read(statement.kind(), frozenset(statement.calls())))
        if reason := next(statement.objections(trusts_functions), None):
            raise WriteRefused(reason)
    return reads


class _Statement(NamedTuple):
    text: str
    words: Words
    names: list[str]  # as the words, but with what is between quotes
    dialect: str

    def kind(self) -> Kind:
        words, verb = self.words, self.words[0]
        if verb == "explain":
            return "read"
        if words[:2] == ["alter", "session"] or self._makes_temporary():
            return "setting"
        if verb == "if" and self.dialect in _TSQL:  # as in `if @@trancount > 0 commit`
            return "read"
        kind = KINDS.get(verb, "unknown")
        is_block = kind == "begin" and not {*words[1:]} <= {"transaction", "tran", "work"}
        if kind == "unknown" or is_block or self.dialect not in _ONLY_ON.get(verb, [self.dialect]):
            raise WriteRefused(f"starts with {' '.join(self.text.split()[:2] if is_block else [verb]).upper()}")
        return kind

    def _makes_temporary(self) -> bool:
        """Headers make temporary functions. Elsewhere, making one may run code."""
        words = self.words
        is_temporary = words.at(words.skip(1, frozenset({"or", "replace"}))) in ("temp", "temporary")
        return words[0] == "create" and is_temporary and self.dialect in ("duckdb", "bigquery")

    def calls(self) -> Iterator[str]:
        """PostgreSQL also calls `f(x)` for `(x).f`."""
        words = self.words
        for at, name in enumerate(self.names):
            if words.at(at + 1) == "(" or (words.at(at - 1) == "." and words.at(at - 2) == ")"):
                yield name

    def objections(self, trusts_functions: bool) -> Iterator[str]:
        words, dialect = self.words, self.dialect
        for name in self.calls():
            if name in ("nextval", "setval") or re.fullmatch(_EFFECTS.get(dialect, ""), name):
                yield f"calls {name}(), which may write"
        yield from (f"calls {name}() for a table, which may write" for name in self._table_functions())
        for at, word in enumerate(words):
            if (word == "." and self.names[at + 1 : at + 2] == ["nextval"]) or words[at : at + 3] == _NEXT_VALUE:
                yield "advances a sequence"
            elif word == "->>" and dialect == "snowflake":
                yield "chains statements with ->>"
            elif word == "using" and at + 1 in words.strings and _EFFECTS.get(dialect) == _SPARK:
                yield "runs a script"
        if dialect == "postgres" and 'u&"' in self.text.lower():
            yield "spells a name with escapes"
        if words[0] in ("set", "reset"):
            yield from (f"changes the setting {name}" for name in self._settings() if _SETTINGS.fullmatch(name))
        if (verb := self._writing_word()) and (dialect in _TSQL or not self._is_query()):
            yield f"has {verb.upper()} in it"
        if not trusts_functions and dialect not in _EFFECTS:
            yield from self._unknown_functions()

    def _settings(self) -> Iterator[str]:
        """The names in a SET, without their values and the session's own variables."""
        is_value = self.words.at(1) == "variable"
        for at, name in enumerate(self.names[1:], 1):
            if name in ("=", "to", ":=", ","):
                is_value = name != "," or self.dialect != "mysql"
            elif not is_value and at not in self.words.strings and self.dialect not in ("bigquery", "snowflake"):
                yield name

    def _table_functions(self) -> Iterator[str]:
        words, reading = self.words, _TABLE_FUNCTIONS.get(self.dialect)
        for at in range(len(words)) if reading else ():
            if words[at : at + 2] == ["table", "("]:
                parts, end = words.name(at + 2)
                name = ".".join(part.text.lower() for part in parts)
                if words.at(end) == "(" and not re.fullmatch(reading or "", name):
                    yield name

    def _writing_word(self) -> str | None:
        words = self.words
        for at, word in enumerate(words[1:], 1):
            if self.dialect in _TSQL:
                if word in _TSQL_WRITING:
                    return word
            elif word in _WRITING and words[at - 1] not in (".", "show"):
                is_function = word in ("insert", "truncate") and words.at(at + 1) == "("
                if not is_function:
                    return word
        return None

    def _is_query(self) -> bool:
        """So a word such as `copy` is only a name in it."""
        tree, failure = parse(self.text, rules_for(self.dialect))
        tree = tree.this if isinstance(tree, exp.Describe) else tree
        if failure or not isinstance(tree, exp.Query | exp.Values | exp.Pivot):
            return False
        if not all(isinstance(cte.this, exp.Query | exp.Values | exp.Pivot) for cte in tree.find_all(exp.CTE)):
            return False
        return not tree.find(exp.DML, exp.Create, exp.Drop, exp.Alter, exp.Command, exp.Into, exp.Lock)

    def _unknown_functions(self) -> Iterator[str]:
        if "(" not in self.words:
            return
        tree, failure = parse(self.text, rules_for(self.dialect))
        if failure or tree is None or isinstance(tree, exp.Command):
            yield "is not understood"
        for call in tree.find_all(exp.Anonymous, exp.Dot) if tree else ():
            function = call.expression if isinstance(call, exp.Dot) else call
            if isinstance(function, exp.Func):
                yield f"calls {function.name}(), which may write"
