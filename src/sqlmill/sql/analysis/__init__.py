"""What SQL means: columns, lineage and the reach of a change. What is exported here touches no database.

    analysis = analyze(
        "duckdb",
        [Query("model.shop.paid", '"db"."main"."paid"', compiled_sql, parents=["seed.shop.orders"])],
        [Relation("seed.shop.orders", '"db"."main"."orders"', ["id", "amount"], complete=True)],
    )
    analysis["model.shop.paid"].columns     # and .findings, .filters, .complete, .parse_failure
    upstream(analysis, ColumnRef("model.shop.paid", "amount"))

Whatever is not understood is "unknown", and is never a finding. Syntax is for the engine to judge:
sqlglot rejects some valid SQL and accepts some that is not.

`sqlmill.check` applies it to a parsed project.
Importing this package loads sqlglot, so import it where it is needed.
"""

from sqlmill.sql.analysis.changes import Change, ChangeKind, classify_change, propagate
from sqlmill.sql.analysis.ctes import select_cte
from sqlmill.sql.analysis.lineage import Downstream, column_lineage, downstream, upstream
from sqlmill.sql.analysis.parsing import fingerprint
from sqlmill.sql.analysis.project import analyze
from sqlmill.sql.analysis.values import Column, ColumnKind, ColumnRef, Finding, NodeAnalysis, Query, Relation

__all__ = [
    "Change",
    "ChangeKind",
    "Column",
    "ColumnKind",
    "ColumnRef",
    "Downstream",
    "Finding",
    "NodeAnalysis",
    "Query",
    "Relation",
    "analyze",
    "classify_change",
    "column_lineage",
    "downstream",
    "fingerprint",
    "propagate",
    "select_cte",
    "upstream",
]
