"""Keeping a Python model from writing. It is the user's own program, so this is a check and not a sandbox."""

from __future__ import annotations

import ast
import re

from sqlmill.review.guard import NotRun
from sqlmill.sql.unrendered import WRITES

# Of DuckDB, pandas, Polars, Arrow, Snowpark, PySpark and the standard library.
_WRITER = re.compile(
    r"(to|write|sink)_(csv|parquet|json|ndjson|excel|sql|table|view|feather|ipc|pickle|orc|hdf|delta|gbq|database|"
    r"text|bytes|pandas_table|dataset)|write|writelines|writerows?|dump|save\w*|create|create_view|insert_?into|"
    r"unlink|rmtree|rmdir|mkdir|makedirs|system|popen|urlopen|post|put|connect|cursor|executemany|"
    r"session\.append|session\.table\(.*\)\.(insert|update|delete|merge)",
    re.I,
)
_RUNS_SQL = ("execute", "sql", "query")


def refuse_if_it_writes(code: str) -> None:
    nodes = list(ast.walk(ast.parse(code)))
    called = [node.func.attr for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
    called += [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
    if writer := next(filter(_WRITER.fullmatch, called), None):
        raise NotRun(f"Its Python calls {writer}(), which may write to something that exists.")
    if any(name in _RUNS_SQL for name in called):
        # An f-string's pieces are put together again, with a name for each gap.
        texts = (ast.unparse(node) for node in nodes if isinstance(node, ast.JoinedStr | ast.Constant))
        if any(WRITES.search(text.replace("\\n", " ")) for text in texts):
            raise NotRun("Its Python runs SQL that writes.")
