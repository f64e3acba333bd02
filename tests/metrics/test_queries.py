"""`metrics list` and `metrics query`: their flags, output, messages and guards."""

import csv
import io
import json
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from sqlmill import api
from sqlmill.cli.csv_rows import as_csv
from sqlmill.engines.duckdb import DuckDB
from sqlmill.graph.results import Rows
from sqlmill.metrics.layer import RENDERERS

REGION = "{{ Dimension('customer__region') }}"
ODD_TEXTS = ["o'hare", "x' or 'a' = 'a", "{{ 7 * 7 }}", "{% raw %}", "two\n-- lines\r\n", "back\\", "a; drop table b", "\ue0000\ue001"]  # fmt: skip


def test_the_list_shows_what_each_metric_can_be_grouped_by(shop_in_each_form):
    shop = shop_in_each_form
    assert shop.run("metrics list revenue").lines == [
        "revenue  [simple]  Revenue",
        "  What customers ordered.",
        "  times:      metric_time, customer__joined_on, sale__ordered_on",
        "  grains:     __day, __week, __month, __quarter, __year, __season",
        "  dimensions: customer__region, sale__status",
        "  entities:   customer, sale, sale__customer",
    ]
    found = json.loads(shop.run("metrics list --output json").stdout)
    assert len(found["metrics"]) == 19
    assert [query["name"] for query in found["saved_queries"]] == ["best_months", "by_region"]
    status = {"name": "sale__status", "kind": "categorical", "description": "Whether it is paid."}
    assert status | {"semantic_model": "orders"} in found["metrics"][0]["group_by"]


def test_the_forms_of_output(shop):
    shop.run("build")
    query = "metrics query revenue orders --group-by sale__status --order sale__status -revenue --limit 3"
    assert shop.run(query).lines == [
        "| sale__status | revenue | orders |",
        "| ------------ | ------- | ------ |",
        "| open         | 37.0    | 2      |",
        "| paid         | 146.0   | 5      |",
        "| refund       | -5.0    | 1      |",
    ]
    assert shop.run(f"{query} --output csv").lines[::3] == ["sale__status,revenue,orders", "refund,-5.0,1"]
    records = json.loads(shop.run(f"{query} --output json").stdout)
    assert records[0] == {"sale__status": "open", "revenue": 37, "orders": 2}
    assert shop.query(shop.run(f"{query} --explain").stdout) == [tuple(row.values()) for row in records]
    as_for_mf = "--metrics orders,revenue --group-by sale__status,customer --order -revenue,customer --limit 1"
    assert shop.rows(as_for_mf) == [("paid", 1, 3, 91)]
    assert shop.rows("--saved-query best_months --filter customer__region=south") == [("2024-02-01T00:00:00", 15, 1)]


def test_a_filters_values_stay_text(shop_on_each_engine):
    shop = shop_on_each_engine
    literals = ["'" + text.replace("'", "''") + "'" for text in ODD_TEXTS]
    shop.run("build")
    shop.query("create table analytics.regions (id int, region text)")
    shop.query(f"insert into analytics.regions values {', '.join(f'({n}, {text})' for n, text in enumerate(literals))}")
    shop.write({"models/customers.sql": "select id as customer_id, region, date '2024-01-01' as joined_on from analytics.regions"})  # fmt: skip
    shop.run("run -s customers")

    def regions(**keywords):
        found = api.metrics_query("signups", shop.options(), group_by="customer__region", **keywords)
        return sorted(row[0] for row in found.rows)

    assert regions(filters={"customer__region": ODD_TEXTS[1:]}) == sorted(ODD_TEXTS[1:])
    assert regions(filters={"customer__region": ODD_TEXTS[1]}) == [ODD_TEXTS[1]]
    assert regions(filters={"customer": [0, 1, None], "metric_time": date(2024, 1, 1)}) == ODD_TEXTS[:2]
    assert regions(filters={"customer": []}) == []
    # In SQL of the user's own, a string keeps its lines, and neither a comment nor an `or` reaches past its filter.
    where = [f"{REGION} in ({literals[4]}, {literals[6]}) or {REGION} = 'o''hare' -- three", f"{REGION} <> 'o''hare'"]
    assert regions(where=where) == [ODD_TEXTS[6], ODD_TEXTS[4]]
    assert shop.rows('''signups --filter "customer__region=o'hare" "customer__region={{ 7 * 7 }}"''') == [(2,)]


def test_a_query_only_reads(shop_on_each_engine):
    shop = shop_on_each_engine
    shop.run("build")
    shop.query("create sequence analytics.counter")
    for where in ("true; drop table analytics.raw_visits; select 1 where true", "nextval('analytics.counter') > 0"):
        with pytest.raises(api.SqlmillError, match="only reads"):
            api.metrics_query(["orders"], shop.options(), where=[where], explain=True)
    # What the text does not show, the database does.
    if shop.engine == "postgres":
        shop.query("create function analytics.bump() returns bigint language sql as $$ select nextval('analytics.counter') $$")  # fmt: skip
    else:
        shop.query("create macro analytics.bump() as nextval('analytics.counter')")
    refusal = "nextval" if shop.engine == "postgres" else "read-only"
    assert refusal in shop.run("metrics query orders --where 'analytics.bump() > 0'", 2).stderr
    assert shop.query("select nextval('analytics.counter'), (select count(*) from analytics.raw_visits)") == [(1, 5)]


def test_a_cell_that_a_spreadsheet_would_run_stays_text():
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1", "-", "-inf"]
    others = [-5, -0.25, Decimal("-1.50"), -1e-9, "-7", "a=b", "a\r=1", 'say "hi", twice', Decimal("0E-8"), True, None]
    text = as_csv(Rows(["=name", "n"], [(value, 1) for value in formulas + others]))
    assert [row[0] for row in csv.reader(io.StringIO(text, newline=""))] == [
        *("'=name", *(f"'{formula}" for formula in formulas)),
        *("-5", "-0.25", "-1.50", "-1e-09", "-7", "a=b", "a\r=1", 'say "hi", twice', "0.00000000", "true", ""),
    ]


MISTAKES = {
    "revenu": "There is no metric 'revenu'. Did you mean 'revenue'?",
    "best_months": "Run it with --saved-query best_months.",
    "--saved-query best_month": "Did you mean 'best_months'?",
    "": "Name a metric",
    "revenue --group-by customer__regoin": "'revenue' has no dimension or entity 'customer__regoin'. Did you mean 'customer__region'?",
    "revenue --group-by region": "Did you mean 'customer__region'?",
    "revenue visits --group-by sale__status": "'visits' has no dimension or entity 'sale__status'.",
    "revenue --group-by metric_time__mnth": "'metric_time' has no grain 'mnth' here. Did you mean 'month'?",
    "revenue --filter sale__staus=paid": "Did you mean 'sale__status'?",
    "revenue --filter paid": "--filter takes NAME=VALUE",
    'revenue --filter "x\') }}=1"': "is the name of neither",
    "revenue --where \"{{ Dimension('sale__staus') }} = 1\"": "Did you mean 'sale__status'?",
    "revenue --order -revenu": "no column 'revenu' to order by. Did you mean 'revenue'?",
    "revenue --limit 0": "A limit must be at least 1.",
    "growth": "has values only over time",
    "revenue --start-time 2024-02-01 --end-time 2024-01-01": "The start time is after the end time.",
    "revenue --start-time 2024-02-01T00:00+02:00": "without a zone",
    "revenue": "'orders' is not built. Run `sqlmill build --select +orders`.",
}


def test_a_mistake_is_named(shop):
    for arguments, message in MISTAKES.items():
        assert message in shop.run(f"metrics query {arguments}", 2).stderr


def test_a_broken_definition_stops_only_what_is_built_on_it(shop):
    shop.edit("models/metrics.yml", "      - {name: customer, type: primary, expr: customer_id}", "      - {name: customer, type: foreign, expr: customer_id}")  # fmt: skip
    shop.run("build")
    place = shop.line_of("- name: customers")
    assert shop.rows("orders") == [(8,)]
    assert shop.run("metrics query signups", 2).stderr.startswith(f"Error: {place}: ")
    assert place in shop.run("metrics query orders --group-by customer__region", 2).stderr
    listed = shop.run("metrics list")
    assert place in listed.stderr and "signups" not in listed.stdout and "revenue" in listed.stdout


def test_a_project_with_no_time_spine_a_hidden_metric_and_odd_names(duckdb_project):
    project = duckdb_project
    project.write({
        "models/sales.sql": "{{ config(alias='v1.sales') }} select 1 as id, date '2024-01-01' as day, 5 as amount",
        "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('sales') }}",
        "models/sales.yml": """
            models:
              - name: sales
                semantic_model: true
                agg_time_dimension: sold_on
                columns: &columns
                  - {name: id, entity: primary}
                  - {name: day, granularity: day, dimension: {name: sold_on, type: time}}
                metrics: [{name: amount, agg: sum, hidden: true, expr: "amount -- in euros"}]
              - name: inlined
                semantic_model: true
                agg_time_dimension: day_of
                primary_entity: other
                columns: [{name: day, granularity: day, dimension: {name: day_of, type: time}}]
                metrics: [{name: inlined_amount, agg: sum, expr: amount}]
            metrics:
              - {name: doubled, type: derived, expr: amount * 2, input_metrics: [amount]}
              - {name: running, type: cumulative, input_metric: amount}
        """,
    })  # fmt: skip
    project.run("build")
    assert api.metrics_query(["doubled"], project.options(), group_by=["metric_time__year"]).rows[0][1] == 10
    assert "needs a time spine" in project.run("metrics query running --group-by metric_time", 2).stderr
    assert "is hidden" in project.run("metrics query amount", 2).stderr
    assert "'inlined' is ephemeral" in project.run("metrics query inlined_amount", 2).stderr
    assert [m.name for m in api.metrics_list(options=project.options()).metrics] == ["doubled", "inlined_amount", "running"]  # fmt: skip


def test_a_query_defers_and_masks_secrets(shop):
    shop.run("build --target prod --target-path prod")
    assert shop.rows("orders --defer --state prod") == [(8,)]
    query, env = "metrics query orders --group-by customer__region --target prod", {"DBT_ENV_SECRET_X": "o'hare-9f8e7d6c"}  # fmt: skip
    shop.query("update prod.raw_customers set region = 'o''hare-9f8e7d6c'")
    assert "9f8e7d6c" not in shop.run(f"{query} --output csv", env=env).stdout


def test_each_of_metricflows_engines_has_its_sql_and_another_says_so(shop, monkeypatch):
    written = {}
    for name in RENDERERS:
        monkeypatch.setattr(DuckDB, "profile_type", name)
        written[name] = api.metrics_query(["growth"], shop.options(), group_by=["metric_time__month"], explain=True).sql
    assert "TIMESTAMP_TRUNC" in written["bigquery"] and "MAKE_INTERVAL" in written["postgres"]
    assert "DATEADD(month" in written["redshift"] and "DATE_ADD('month'" in written["trino"]
    monkeypatch.setattr(DuckDB, "profile_type", "mysql")
    monkeypatch.setattr(type(DuckDB.dialect), "name", "mysql")
    assert "MetricFlow writes no SQL for mysql. It does for athena, " in shop.run("metrics query revenue", 2).stderr
    assert "sale__status" in shop.run("metrics list revenue").stdout


def test_only_a_question_about_metrics_loads_metricflow(shop):
    script = """
import sys
from sqlmill import api
api.parse(), api.build(), api.prune()
print([name for name in sys.modules if name.startswith(('metricflow', 'pydantic'))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=shop.root, text=True) == "[]\n"


def test_without_the_extra_everything_else_works(shop, repository, without_metricflow):
    command = f"{sys.executable} -m pip install 'sqlmill[metrics]'"
    shop.run("build")
    assert len(shop.artifact("semantic_manifest.json")["metrics"]) == 19
    for arguments in ("list", "query revenue", "query misspelt"):
        assert command in shop.run(f"metrics {arguments}", 2).stderr
    assert command in shop.run("build --export-saved-queries", 1).output
    assert shop.statuses()["orders"] == "success"
    assert "revenue  [metric]" in shop.run("lineage till.raw_orders.cents").stdout
    assert command in shop.run("docs generate").stdout

    repository(shop.root).commit()
    shop.edit("models/metrics.yml", "agg: max, expr: amount", "agg: max, expr: amuont")
    checked = shop.run("check", 1).stdout
    assert "Did you mean 'amount'?" in checked
    assert "models/metrics.yml: MetricFlow, which comes with sqlmill[metrics], is not installed" in checked
    reviewed = shop.run("review --fail-on change", 1).stdout
    assert "The effect is unknown in" in reviewed and "is not installed, so its figures are not compared." in reviewed
    assert "No data changes" not in reviewed and sys.executable not in reviewed


def test_a_name_that_two_definitions_have_gives_no_figure(shop):
    shop.edit("models/metrics.yml", "{name: visits, agg: count", "{name: largest, agg: max, expr: 1}\n      - {name: visits, agg: count")  # fmt: skip
    shop.edit("models/metrics.yml", "  - {name: buyers, label", "  - {name: Revenue, label: R, type_params: {measure: gifts}}\n  - {name: buyers, label")  # fmt: skip
    for name in ("largest", "revenue"):
        assert "Error: models/metrics.yml:" in shop.run(f"metrics query {name} --explain", 2).stderr


def test_a_project_with_no_metrics(duckdb_project):
    assert duckdb_project.run("metrics list").lines == ["The project has no metrics to query."]
    assert "There is no metric 'revenue'." in duckdb_project.run("metrics query revenue", 2).stderr
