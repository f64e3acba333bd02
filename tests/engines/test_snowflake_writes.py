"""Clones, dynamic tables, and the writes that read their rows only once."""

import pytest
from engines.test_snowflake import sent

from sqlmill.engines.driver import DriverError
from sqlmill.engines.snowflake.driver import SnowflakeDriver
from sqlmill.engines.snowflake.dynamic import DynamicTable, is_defined_as
from sqlmill.errors import TemplateError

MERGED = "materialized='incremental', unique_key='id'"
DYNAMIC = "materialized='dynamic_table', snowflake_warehouse='w'"


def model(config, sql="select * from raw.t"):
    return {"models/m.sql": f"{{{{ config({config}) }}}} {sql}"}


def starting(statements, *starts):
    return [sql for sql in sent(statements) if sql.startswith(starts)]


@pytest.fixture
def raw(project):
    project.query("create schema raw; create table raw.t (id int, v int); insert into raw.t values (1, 1)")


def stored(project, schema="analytics"):
    return project.query(f"select id, v from {schema}.m order by v")


def test_a_merge_stages_its_rows_only_for_a_repeated_key(project, raw, statements):
    project.write(model(MERGED))
    project.run("run")
    for rows, code, is_staged, expected in [
        ("(1, 2), (2, 3)", 0, False, [(1, 2), (2, 3)]),
        ("(null, 4)", 0, False, [(1, 2), (2, 3), (None, 4)]),
        ("(null, 5)", 0, False, [(1, 2), (2, 3), (None, 5)]),
        ("(1, 6), (7, 7), (7, 8)", 1, True, [(1, 2), (2, 3), (None, 5)]),
    ]:
        project.query(f"delete from raw.t; insert into raw.t values {rows}")
        statements.clear()
        assert ("2 rows have id = 7" in project.run("run", code=code).output) == bool(code)
        assert bool(starting(statements, "create or replace temporary table")) == is_staged
        assert stored(project) == expected
        assert project.relations() == {"m": "table"}


@pytest.mark.parametrize("config", ["incremental_strategy='delete+insert'", "tmp_relation_type='table'"])
def test_staged_rows_are_checked_by_the_statements_that_write_them(project, raw, statements, config):
    project.write(model(f"materialized='incremental', unique_key=['id', 'k'], {config}", "select *, 1 as k from raw.t"))
    project.run("run")
    for v in (2, 4):
        project.query(f"delete from raw.t; insert into raw.t values (1, {v}), (null, {v + 1})")
        statements.clear()
        project.run("run")
        assert (len(starting(statements, "create")), starting(statements, "select")) == (1, [])
        assert stored(project) == [(1, v), (None, v + 1)]
    assert '."K" = ' in starting(statements, "merge", "delete")[-1]
    assert project.relations() == {"m": "table"}


def test_a_new_column_is_added_without_staging_and_goes_if_the_write_is_refused(project, raw, statements):
    config = f"{MERGED}, on_schema_change='append_new_columns'"
    project.write(model(config))
    project.run("run")
    project.write(model(config, "select *, 7 as w from raw.t union all select *, 8 from raw.t"))
    assert "duplicate keys" in project.run("run", code=1).output
    assert project.query("select * from analytics.m") == [(1, 1)]
    project.write(model(config, "select *, 7 as w from raw.t union all select null, 2, 8"))
    statements.clear()
    project.run("run")
    assert not starting(statements, "create or replace temporary table")
    assert project.query("select * from analytics.m order by v") == [(1, 1, 7), (None, 2, 8)]


def test_a_text_that_is_too_long_is_staged(project, raw, statements, monkeypatch):
    project.write(model(MERGED, "select id, v, 'abc' as name from raw.t"))
    project.run("run")
    project.query("update raw.t set v = 2")
    refusals, send = [DriverError("String 'abc' is too long and would be truncated")], SnowflakeDriver.send

    def refusing(driver, sql, *arguments):  # the emulator enforces no length
        if sql.startswith("merge") and refusals:
            raise refusals.pop()
        return send(driver, sql, *arguments)

    monkeypatch.setattr(SnowflakeDriver, "send", refusing)
    project.run("run")
    assert starting(statements, "create or replace temporary table")
    assert stored(project) == [(1, 2)]


def test_a_merge_without_a_key_is_an_insert(project, raw, statements):
    project.write(model("materialized='incremental', incremental_strategy='merge'"))
    for _ in range(2):
        project.run("run")
    assert not starting(statements, "merge")
    assert stored(project) == [(1, 1), (1, 1)]


@pytest.mark.parametrize("order", ["", " order by v"])
def test_a_full_refresh_with_a_repeated_key_keeps_the_table(project, raw, statements, order):
    project.write(model(f"{MERGED}, copy_grants=true", f"select * from raw.t{order}"))
    project.run("run")
    project.query("insert into raw.t values (2, 2)")
    statements.clear()
    project.run("run --full-refresh")
    assert " copy grants" in starting(statements, "create")[-1]
    assert [bool(starting(statements, "select")), "qualify" not in starting(statements, "create")[0]] == [
        bool(order)
    ] * 2
    project.query("insert into raw.t values (2, 3)")
    assert "duplicate keys" in project.run("run --full-refresh", code=1).output
    assert (stored(project), project.relations()) == ([(1, 1), (2, 2)], {"m": "table"})


@pytest.mark.parametrize(("kind", "made"), [("table", "temporary table"), ("transient", "transient table")])
def test_tmp_relation_type_chooses_what_holds_the_new_rows(project, raw, statements, kind, made):
    project.write(model(f"{MERGED}, tmp_relation_type='{kind}'"))
    project.run("run")
    statements.clear()
    project.run("run")
    (creating,) = starting(statements, "create")
    assert creating.startswith(f"create or replace {made} ")
    assert project.relations() == {"m": "table"}


def test_a_clone_is_a_table_that_later_runs_extend(project, raw):
    project.write(model(MERGED) | {"models/v.sql": "select * from {{ ref('m') }}"})
    project.run("run --target prod --target-path state")
    project.run("clone --state state")
    assert project.relations() == {"m": "table", "v": "view"}
    assert all(each["adapter_response"]["query_id"] for each in project.artifact("run_results.json")["results"])
    project.query("delete from raw.t; insert into raw.t values (2, 2)")
    project.run("run")
    assert (stored(project), stored(project, "prod")) == ([(1, 1), (2, 2)], [(1, 1)])


def test_test_first_and_review_clone_the_tables_that_they_copy(project, raw, statements, repository):
    project.write(model(MERGED, "select * from raw.t {% if is_incremental() %} where true {% endif %}"))
    project.write({"models/m.yml": "models: [{name: m, columns: [{name: id, data_tests: [unique]}]}]"})
    project.run("run --target prod")
    repository(project.root).commit()
    project.write(model(MERGED, "select id, v + 1 as v from raw.t {% if is_incremental() %} where true {% endif %}"))
    for command in ("review --against prod", "build --test-first --target prod"):
        statements.clear()
        project.run(command)
        assert [sql for sql in sent(statements) if " clone " in sql and ".prod." in sql.partition(" clone ")[2]]
        assert not [sql for sql in starting(statements, "create") if "as ( select * from trial" in sql]
    assert stored(project, "prod") == [(1, 2)]


def test_a_dynamic_table_is_refreshed_altered_or_replaced_as_little_as_will_do(project, raw, statements):
    def changes(config, sql="select * from raw.t", command="run"):
        project.write(model(f"{DYNAMIC}, {config}", sql))
        statements.clear()
        project.run(command)
        place = f" {project.warehouse.output['database']}.analytics.m"
        return [each.replace(place, "").partition(" = ")[0] for each in starting(statements, "create", "alter")]

    assert changes("") == ["create dynamic table warehouse"]
    project.query("insert into raw.t values (2, 2)")
    assert changes("") == ["alter dynamic table refresh"]
    assert stored(project) == [(1, 1), (2, 2)]
    assert changes("target_lag='1 hour'") == ["alter dynamic table set target_lag"]
    assert changes("target_lag='60 minutes'", "SELECT * -- all\n from RAW.t") == []
    assert changes("target_lag='1 hour', cluster_by=['id', 'v']") == ["alter dynamic table cluster by (id, v)"]
    assert changes("target_lag='1 hour'") == ["alter dynamic table drop clustering key"]
    replaced = ["create or replace dynamic table target_lag"]
    assert changes("target_lag='1 hour'", command="run --full-refresh") == replaced
    assert changes("target_lag='1 hour', refresh_mode='full'") == replaced
    assert changes("target_lag='1 hour'", "select * from raw.t where id = 2") == replaced
    assert stored(project) == [(2, 2)]


@pytest.mark.parametrize(
    ("config", "code", "says"),
    [
        ("on_configuration_change='continue'", 0, "left as they were"),
        ("on_configuration_change='fail'", 1, "on_configuration_change is 'fail'"),
        ("immutable_where='id < 5'", 1, "--full-refresh"),
    ],
)
def test_a_changed_query_may_leave_a_dynamic_table_alone(project, raw, config, code, says):
    project.write(model(f"{DYNAMIC}, {config}"))
    project.run("run")
    project.write(model(f"{DYNAMIC}, {config}", "select id, 2 as v from raw.t"))
    assert says in project.run("run", code=code).output
    assert stored(project) == [(1, 1)]


def test_a_model_changes_to_a_dynamic_table_and_back(project, raw):
    for number, config in enumerate(["materialized='table'", DYNAMIC, "materialized='view'", DYNAMIC, MERGED]):
        project.write(model(config, f"select id, {number} as v from raw.t"))
        project.run("run")
        assert (stored(project), list(project.relations())) == ([(1, number)], ["m"])
        assert len(project.warehouse.run("show dynamic tables like 'm' in schema " + _schema(project))) == number % 2


def _schema(project):
    return f"{project.warehouse.output['database']}.analytics"


def test_a_dynamic_table_is_tested_and_reviewed_as_a_plain_one(project, raw, statements, repository):
    project.write(
        model(DYNAMIC) | {"models/m.yml": "models: [{name: m, columns: [{name: v, data_tests: [not_null]}]}]"}
    )
    project.run("build --test-first")
    assert len(starting(statements, "create dynamic")) == 1
    repository(project.root).commit()
    project.write(model(DYNAMIC, "select id, cast(null as int) as v from raw.t"))
    statements.clear()
    project.run("build --test-first", code=1)
    assert "Data changes in 1 model" in project.run("review", code=None).output
    assert not [sql for sql in sent(statements) if "dynamic" in sql]
    assert (stored(project), list(project.relations())) == ([(1, 1)], ["m"])


def test_what_snowflake_shows_in_its_own_words_is_no_change():
    config = {"snowflake_warehouse": "w", "target_lag": "90 minutes", "cluster_by": ["a", "b"], "transient": False}
    shown = {"warehouse": "W", "target_lag": "1 hour 30 minutes", "cluster_by": "LINEAR(A,B)", "refresh_mode": "FULL"}
    shown |= {"immutable_where": "IMMUTABLE WHERE (a < 'x')", "scheduler": None, "initialization_warehouse": ""}
    shown["text"] = "create or replace dynamic table T lag = '90 minutes' warehouse = W as select 'a' as v /* note */"
    assert DynamicTable.of(config | {"immutable_where": "(a<'x')"}).changes_from(shown) == {}
    assert DynamicTable.of(config | {"immutable_where": "a<'X'"}).changes_from(shown) == {"immutable_where": "a<'X'"}
    assert [is_defined_as(shown, sql) for sql in ("select 'a' AS V", "select 'A' as v", "select a as v")] == [1, 0, 0]


@pytest.mark.parametrize("config", [{"scheduler": "enable"}, {"scheduler": "disable", "target_lag": "1 hour"}])
def test_a_scheduler_must_agree_with_the_lag(config):
    with pytest.raises(TemplateError, match="scheduler"):
        DynamicTable.of({"snowflake_warehouse": "w", **config})


def test_a_snapshot_of_a_dynamic_table_waits_until_its_parent_is_whole(project):
    config = "unique_key='id', strategy='check', check_cols='all', hard_deletes='invalidate'"
    project.write(model(DYNAMIC, "select * from {{ ref('s') }}") | {"seeds/s.csv": "id,v\n1,1\n"})
    rows = "select * from {{ ref('m') }}"
    project.write({"snapshots/h.sql": f"{{% snapshot h %}}{{{{ config({config}) }}}} {rows} {{% endsnapshot %}}"})
    project.run("build")
    project.run("seed --empty")
    for command in ("snapshot", "build --exclude s"):
        assert "last built under --empty" in project.run(command, code=1).output
    project.run("build")
    project.run("snapshot")
    assert project.column("select dbt_valid_to from analytics.h") == [None]
