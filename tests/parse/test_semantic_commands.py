def test_semantic_nodes_are_configured_selectable_and_in_the_manifest(duckdb_project):
    project = duckdb_project
    project.configure("saved-queries: {trial: {+export_as: table}}")
    project.write({
        "models/orders.sql": "select 1 as amount",
        "models/sales.yml": """
            semantic_models:
              - name: sales
                model: ref('orders')
                measures: [{name: amount, label: 2024, agg: sum, create_metric: true}]
            saved_queries:
              - {name: weekly, query_params: {metrics: [amount]}, exports: [{name: sheet}]}
            exposures:
              - {name: board, type: dashboard, owner: {name: Finance}, depends_on: ["metric('amount')"]}
        """,
    })  # fmt: skip
    assert len(project.run("ls --quiet -s orders+").lines) == 5
    manifest = project.artifact("manifest.json")
    assert manifest["parent_map"]["exposure.trial.board"] == ["metric.trial.amount"]
    assert manifest["metrics"]["metric.trial.amount"]["label"] == "2024"
    sales = manifest["semantic_models"]["semantic_model.trial.sales"]
    assert (sales["description"], sales["node_relation"]["schema_name"]) == (None, "analytics")
    export = manifest["saved_queries"]["saved_query.trial.weekly"]["exports"][0]["config"]
    assert (export["export_as"], export["schema_name"]) == ("table", "analytics")
