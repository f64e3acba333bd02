"""The tests of a relation share one pass over it, and give what they give alone."""

import json
import os
import random
import signal
import time

import pytest

from sqlmill import api, events

TABLE = "{{ config(materialized='table') }} "
GROUPED = "select id, min(kind) as kind from raw.things group by id"
POSITIVE = (
    "{% test positive(model, column_name) %} select * from {{ model }} where {{ column_name }} <= 0 {% endtest %}"
)
KINDS = {"accepted_values": {"arguments": {"values": ["a", "b"]}}}
USUAL = {"id": ["unique", "not_null"], "kind": ["not_null", KINDS]}


def properties(**models):
    listed = [
        {"name": model, "columns": [{"name": name, "data_tests": tests} for name, tests in columns.items()]}
        for model, columns in models.items()
    ]
    return {"models/schema.yml": json.dumps({"models": listed})}


def lay_out(project, sql=GROUPED, tests=USUAL, rows="(1, 'a'), (2, 'b')"):
    project.query(f"create schema raw; create table raw.things as select * from (values {rows}) as v (id, kind)")
    project.write({"models/m.sql": sql, "macros/positive.sql": POSITIVE, **properties(m=tests)})


def build(project, **options):
    """The tests' results by name, and the statements that they sent."""
    seen = []
    outcome = api.build(project.options(**options), listener=seen.append)
    statements = [event for event in seen if isinstance(event, events.Statement)]
    return (
        {result.node.name: result for result in outcome.results if result.node.resource_type == "test"},
        [each.sql for each in statements if each.node and each.node.resource_type == "test"],
    )


def statuses(results):
    return sorted(result.status for result in results.values())


@pytest.mark.parametrize(("kind", "options"), [("view", {}), ("view", {"test_first": True}), ("ephemeral", {})])
def test_an_expensive_view_is_read_once(project, kind, options):
    lay_out(project, f"{{{{ config(materialized='{kind}') }}}} {GROUPED}")
    results, sent = build(project, **options)
    assert (statuses(results), len(sent)) == (["pass"] * 4, 1)


def test_a_table_is_read_once_where_a_scan_reads_whole_rows(project):
    lay_out(project, TABLE + GROUPED)
    assert len(build(project)[1]) == {"postgres": 1, "duckdb": 4}[project.engine]


def test_unique_keeps_its_query_where_an_index_may_answer_it(postgres_project):
    lay_out(postgres_project, "{{ config(materialized='table', indexes=[{'columns': ['id']}]) }}" + GROUPED)
    sent = build(postgres_project)[1]
    assert sorted("unique_field" in sql for sql in sent) == [False, True]


def test_a_view_is_computed_once_for_tests_of_any_kind(postgres_project):
    project = postgres_project
    to_itself = {"relationships": {"arguments": {"to": "ref('m')", "field": "id"}}}
    sql = f"select id, kind from ({GROUPED}) as grouped where nextval('raw.reads') > 0"
    lay_out(project, sql, {"id": ["unique", "positive", to_itself], "kind": [KINDS]})
    project.query("create sequence raw.reads")
    assert statuses(build(project)[0]) == ["pass"] * 4
    assert project.column("select last_value from raw.reads") == [2]


def test_only_the_failing_test_runs_its_own_sql(project):
    lay_out(project, rows="(1, 'a'), (2, 'c'), (3, 'c'), (4, 'd')")
    results, sent = build(project)
    failed = results["accepted_values_m_kind__a__b"]
    assert (failed.status, failed.failures, sorted(failed.preview.rows)) == ("fail", 2, [("c", 2), ("d", 1)])
    assert statuses(results) == ["fail", "pass", "pass", "pass"]
    assert all("value_field" in sql for sql in sent[1:])


def test_an_error_fails_only_its_test(project):
    lay_out(project, tests={**USUAL, "absent": ["not_null"]})
    results, _ = build(project)
    assert statuses(results) == ["error", *["pass"] * 4]
    assert "absent" in results["not_null_m_absent"].message


@pytest.mark.parametrize(
    "macro",
    [
        "{% test not_null(model, column_name) %} select * from {{ model }} {% endtest %}",
        "{% macro default__test_not_null(model, column_name) %} select * from {{ model }} {% endmacro %}",
    ],
    ids=["test", "dispatched"],
)
def test_an_overridden_test_keeps_its_own_sql(duckdb_project, macro):
    lay_out(project := duckdb_project)
    project.write({"macros/own.sql": macro})
    assert statuses(build(project)[0]) == ["fail", "fail", "pass", "pass"]


def test_an_overridden_judge_sees_every_test(duckdb_project):
    lay_out(duckdb_project)
    judge = "select 1 as failures, true as should_warn, true as should_error"
    macro = f"{{% macro get_test_sql(sql, fail_calc, warn_if, error_if, limit) %}} {judge} {{% endmacro %}}"
    duckdb_project.write({"macros/own.sql": macro})
    assert statuses(build(duckdb_project)[0]) == ["fail"] * 4


def test_a_tests_macro_logs_and_queries_once(project):
    lay_out(project, tests={"id": ["unique", "not_null", "talks", "writes"]})
    project.query("create table raw.calls (n int)")
    ending = "select * from {{ model }} where false {% endtest %}"
    talks = "{% test talks(model, column_name) %}{% if execute %}{{ log('spoke', true) }}{% endif %}"
    writes = "{% test writes(model, column_name) %}{% do run_query('insert into raw.calls values (1)') %}"
    project.write({"macros/own.sql": talks + ending + writes + ending})
    assert project.run("build").output.count("spoke") == 1
    assert project.column("select count(*) from raw.calls") == [1]


def test_a_relations_name_in_a_text_stays(project):
    lay_out(project, tests={"id": ["unique", "named"]})
    sql = "select * from {{ model }} where 'from {{ model }}' like '%analytics%'"
    project.write({"macros/own.sql": f"{{% test named(model, column_name) %}} {sql} {{% endtest %}}"})
    assert build(project)[0]["named_m_id"].failures == 2


def test_random_rows_get_one_chance_to_pass(duckdb_project):
    lay_out(duckdb_project, "select * from {{ ref('drawn') }}")
    duckdb_project.write({"models/drawn.sql": GROUPED + " having random() < 2"})
    assert len(build(duckdb_project)[1]) == 4


def test_a_test_of_two_models_waits_for_both(project):
    to_later = {"relationships": {"arguments": {"to": "ref('later')", "field": "id"}}}
    lay_out(project, tests={"id": ["unique", "not_null", to_later]})
    project.write({"models/later.sql": TABLE + "select id from {{ ref('m') }}"})
    assert statuses(build(project)[0]) == ["pass"] * 3
    project.write({"models/later.sql": TABLE + "select id from {{ ref('m') }} where id = 1"})
    assert statuses(build(project)[0]) == ["fail", "pass", "pass"]


def test_a_deferred_relation_is_read_once(project):
    lay_out(project)
    project.run("run --target prod --target-path state")
    results, sent = build(project, resource_types=["test"], defer=True, state="state")
    assert statuses(results) == ["pass"] * 4
    assert ['"prod"."m"' in sql for sql in sent if "dbt_count" in sql or "dbt_internal_test" in sql] == [True]


def test_a_role_that_can_only_read(postgres_project):
    project = postgres_project
    lay_out(project, tests={"id": ["unique", "not_null", "positive"]})
    project.run("run")
    project.query("do $$ begin create role reader; exception when duplicate_object then null; end $$")
    project.query("grant usage on schema analytics to reader; grant select on analytics.m to reader")
    project.query(f"revoke temporary on database {project.column('select current_database()')[0]} from public")
    project.write_profile(role="reader")
    results, sent = build(project, resource_types=["test"])
    assert (statuses(results), len(sent)) == (["pass"] * 3, 1)
    project.query("revoke select on analytics.m from reader; grant select (id) on analytics.m to reader")
    assert statuses(build(project, resource_types=["test"])[0]) == ["error", "pass", "pass"]


def test_a_signal_cancels_the_pass(postgres_project):
    project = postgres_project
    lay_out(project, GROUPED + " having pg_sleep(60) is not null")
    process = project.start("build")
    while not project.column(
        "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    )[0]:
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    assert sorted(project.statuses().values()) == ["error", "skipped", "skipped", "skipped", "success"]


VALUES = {
    "id": ["1", "2", "3", "4", "5", "6", "-1"],
    "kind": ["'a'", "'b'", "'A'", "'a '", "''", "'it''s'", "'7'"],
    "size": ["cast('0' as float8)", "cast('-0' as float8)", "cast('nan' as float8)", "cast(1.5 as float8)"],
    "span": ["interval '1 month'", "interval '30 days'", "interval '1 day'"],
    "list": ["array[1]", "array[1, null]", "array[2]"],
}
TYPES = {"id": "int", "kind": "varchar(9)", "size": "float8", "span": "interval", "list": "int[]"}
QUERIES = [
    "select distinct * from raw.t{n}",
    "select a.* from raw.t{n} as a left join raw.t{n} as b on a.id = b.id + 1",
    "select * from raw.t{n}",
    "select a.id, a.kind, size, span, list from raw.t{n} as a join (select 1 as one) as b on cast(kind as int) > 0",
]
CONFIGS = [
    *[{}] * 8,
    *({"where": where} for where in ("id > 2", "id > 2", "kind = 'a' or id = 1", "absent = 1")),
    *({"limit": limit} for limit in (1, 0)),
    *({"severity": "warn"}, {"warn_if": "= 0"}, {"error_if": "> 1", "limit": 1}, {"error_if": "< 1"}),
    *({"fail_calc": calc} for calc in ("count(*) + 1", "sum(n_records)", "coalesce(sum(n_records), 0)")),
    *({"store_failures": True}, {"store_failures_as": "view"}, {"store_failures": True, "error_if": "> 1"}),
]


def random_test(chance, number):
    column = chance.choice([*VALUES, *VALUES, '"id"', "ID", "id + 1"] if chance.random() < 0.97 else ["absent", "user"])
    name, arguments = chance.choice(
        [
            *[("unique", {}), ("not_null", {})] * 3,
            ("accepted_values", {"column_name": "kind", "values": chance.sample(["a", "b", "A", "it's", "", "7"], 5)}),
            (
                "accepted_values",
                {"column_name": "id", "values": [1, 2, 3, 4, 5, chance.choice([6, "null", "size"])], "quote": False},
            ),
            ("relationships", {"column_name": "id", "to": f"ref('m{chance.randrange(3)}')", "field": "id"}),
            ("positive", {"column_name": "id"}),
        ]
    )
    test = {"name": f"t{number}", "arguments": {"column_name": column} | arguments, "config": chance.choice(CONFIGS)}
    return {name: test}


def observed(project, combines, options):
    """All that a run leaves or says, but for its times and its statements."""
    project.configure(f"flags: {{combine_tests: {combines}}}")
    project.query("drop schema if exists analytics_dbt_test__audit cascade; drop schema if exists analytics cascade")
    seen = []
    outcome = api.build(project.options(**options, target_path=f"target/{combines}"), listener=seen.append)
    folder, audit = project.root / f"target/{combines}", "analytics_dbt_test__audit"
    stored = project.relations(audit)
    steps = [
        (type(event).__name__, getattr(event, "result", event).node.name)
        for event in seen
        if isinstance(event, events.NodeStarted | events.NodeFinished) or getattr(event, "name", "") == "NodeExecuting"
    ]
    return {
        "results": {
            each.node.name: (each.status, each.failures, each.message, each.adapter_response)
            for each in outcome.results
        },
        "files": {str(path.relative_to(folder)): path.read_text() for path in folder.glob("*/**/t*.sql")},
        "stored": {
            name: kind if kind == "view" else project.column(f"select count(*) from {audit}.{name}")
            for name, kind in stored.items()
        },
        "steps": steps if options["threads"] == 1 else sorted(steps),
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("SQLMILL_SEQUENCES", 2))))
def test_combined_results_are_those_of_separate_tests(project, seed):
    chance, models = random.Random(seed), []
    project.query("create schema raw")
    for n in range(3):
        rows = [
            ", ".join("null" if chance.random() < 0.06 else chance.choice(values) for values in VALUES.values())
            for _ in range(chance.randrange(5))
        ]
        project.query(f"create table raw.t{n} ({', '.join(f'{name} {kind}' for name, kind in TYPES.items())})")
        for row in rows:
            project.query(f"insert into raw.t{n} values ({row})")
        kind, sql = chance.choice(["view", "view", "table", "ephemeral"]), chance.choices(QUERIES, [5, 5, 2, 1])[0]
        project.write({f"models/m{n}.sql": f"{{{{ config(materialized='{kind}') }}}} {sql.format(n=n)}"})
        models.append({"name": f"m{n}", "data_tests": [random_test(chance, f"{n}_{each}") for each in range(10)]})
    project.write({"models/schema.yml": json.dumps({"models": models}), "macros/positive.sql": POSITIVE})
    options = chance.choice([{"threads": 1}, {"threads": 4}, {"threads": 1, "fail_fast": True}])
    assert observed(project, "true", options) == observed(project, "false", options)
