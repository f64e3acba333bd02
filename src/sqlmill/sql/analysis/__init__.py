"""What SQL means: columns, lineage and the reach of a change. Nothing here touches a database.

    analysis = project.analyze(
        "duckdb",
        [Query("model.shop.paid", '"db"."main"."paid"', compiled_sql, parents=["seed.shop.orders"])],
        [Relation("seed.shop.orders", '"db"."main"."orders"', ["id", "amount"], complete=True)],
    )
    analysis["model.shop.paid"].columns     # and .findings, .filters, .complete, .parse_failure
    lineage.upstream(analysis, ColumnRef("model.shop.paid", "amount"))

Whatever is not understood is "unknown", and is never a finding. Syntax is for the engine to judge:
sqlglot rejects some valid SQL and accepts some that is not.

`sqlmill.check` applies it to a parsed project.
Its modules load sqlglot, so import them where they are needed.
"""
