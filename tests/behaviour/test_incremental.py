from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest


def run_with(project, config, select, code=0, flags=""):
    project.write({"models/m.sql": f"{{{{ config(materialized='incremental', {config}) }}}}\n{select}"})
    return project.run(f"run {flags}", code=code).output


def rows(*values, columns="id, v"):
    names = columns.split(", ")
    return " union all ".join(
        "select " + ", ".join(f"{value} as {name}" for value, name in zip(row, names, strict=True)) for row in values
    )


NULL = "cast(null as integer)"


@pytest.mark.parametrize("strategy", ["merge", "delete+insert"])
@pytest.mark.parametrize("key", ["'id'", "['id']", "'id + 0'"])
def test_keys_match_null_safely(project, strategy, key):
    config = f"incremental_strategy='{strategy}', unique_key={key}"
    run_with(project, config, rows((1, 10), (2, 20), (NULL, 30)))
    run_with(project, config, rows((2, 21), (NULL, 31), (4, 41)))
    assert project.column("select v from analytics.m order by v") == [10, 21, 31, 41]


def test_delete_insert_allows_repeated_keys(project):
    config = "incremental_strategy='delete+insert', unique_key='id'"
    run_with(project, config, rows((1, 10), (1, 11), (2, 20)))
    run_with(project, config, rows((1, 12), (1, 13)))
    assert project.column("select v from analytics.m order by v") == [12, 13, 20]


def test_merge_leaves_excluded_columns_and_obeys_predicates(project):
    config = "incremental_strategy='merge', unique_key='id', merge_exclude_columns=['first_v'], incremental_predicates=['DBT_INTERNAL_DEST.id < 2']"
    run_with(project, config, rows((1, 10, 10), (2, 20, 20), columns="id, v, first_v"))
    run_with(project, config, rows((1, 11, 11), (2, 21, 21), columns="id, v, first_v"))
    assert project.query("select * from analytics.m order by v") == [(1, 11, 10), (2, 20, 20), (2, 21, 21)]


def test_full_refresh_rebuilds_unless_the_model_forbids_it(project):
    run_with(project, "", rows((1, 10)))
    run_with(project, "full_refresh=false", rows((2, 20)), flags="--full-refresh")
    assert project.column("select count(*) from analytics.m") == [2]
    run_with(project, "", rows((3, 30)), flags="--full-refresh")
    assert project.column("select id from analytics.m") == [3]


def test_empty_never_alters_stored_rows(project):
    run_with(project, "unique_key='id'", rows((1, 10)))
    run_with(project, "unique_key='id'", rows((1, 11)), flags="--empty --full-refresh")
    assert project.query("select * from analytics.m") == [(1, 10)]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("append_new_columns", [(1, 10, None), (2, None, 5)]),
        ("sync_all_columns", [(1, None), (2, 5)]),
        ("fail", [(1, 10)]),
        ("ignore", [(1, 10)]),
    ],
)
def test_on_schema_change(project, choice, expected):
    config = f"on_schema_change='{choice}'"
    config += ", meta={'renamed_columns': {'v': none}}"
    run_with(project, config, rows((1, 10)))
    run_with(project, config, rows((2, 5), columns="id, w"), code=int(choice in ("fail", "ignore")))
    assert project.query("select * from analytics.m order by id") == expected


@pytest.mark.parametrize("choice", ["sync_all_columns", "append_new_columns", "fail", "ignore"])
def test_a_rename_stops_the_model_until_it_is_declared(project, choice):
    config, renamed = f"on_schema_change='{choice}'", rows((2, 5), columns="id, w")
    run_with(project, config, rows((1, 10)))
    assert "renamed_columns" in run_with(project, config, renamed, code=1)
    for _ in range(2):
        run_with(project, f"{config}, meta={{'renamed_columns': {{'v': 'w'}}}}", renamed)
    assert project.query("select id, w from analytics.m order by id") == [(1, 10), (2, 5), (2, 5)]


def test_a_merges_first_build_and_full_refresh_refuse_duplicate_keys(project):
    config, repeated = "incremental_strategy='merge', unique_key='id'", rows((1, 10), (1, 11))
    assert "duplicate" in run_with(project, config, repeated, code=1)
    assert not project.relations()
    run_with(project, config, rows((1, 10)))
    assert "duplicate" in run_with(project, config, repeated, code=1, flags="--full-refresh")
    assert project.query("select * from analytics.m") == [(1, 10)]


@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_parent_left_empty_stops_a_model_that_would_lose_rows(project, kind):
    project.write(
        {
            "models/raw_rows.sql": rows((1, 10), (1, 11)),
            "models/parent.sql": f"{{{{ config(materialized='{kind}') }}}} select * from {{{{ ref('raw_rows') }}}}",
        }
    )
    model = "unique_key='id'", "select 1 as id, count(*) as v from {{ ref('parent') }}"
    run_with(project, *model)
    run_with(project, *model, flags="--empty")
    assert "parent was last built under --empty" in run_with(project, *model, code=1, flags="--select m")
    assert project.query("select * from analytics.m") == [(1, 2)]
    run_with(project, *model, flags="--select parent")
    run_with(project, *model, flags="--select m")


def test_an_ignored_new_column_is_named(project):
    run_with(project, "", rows((1, 10)))
    assert "extra" in run_with(project, "", rows((2, 20, 1), columns="id, v, extra")).lower()
    assert project.query("select * from analytics.m order by id") == [(1, 10), (2, 20)]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("1", "3000000000", [1, 3000000000]),
        ("cast(1.5 as decimal(4,1))", "cast(2.125 as decimal(6,3))", [Decimal("1.5"), Decimal("2.125")]),
        ("1", "cast(2.5 as {{ dbt.type_float() }})", [1, 2.5]),
        ("cast('ab' as varchar(2))", "cast('abcdef' as varchar(6))", ["ab", "abcdef"]),
        ("date '2024-01-01'", "timestamp '2024-01-02 03:04:05'", [datetime(2024, 1, 1), datetime(2024, 1, 2, 3, 4, 5)]),
        ("date '2024-01-01'", "timestamp '2024-01-02 00:00:00'", [date(2024, 1, 1), date(2024, 1, 2)]),
    ],
)
def test_a_column_widens_only_for_values_that_need_it(project, first, second, expected):
    run_with(project, "", rows((1, first)))
    run_with(project, "", rows((2, second)))
    assert project.column("select v from analytics.m order by v") == expected


def test_a_view_follows_a_column_that_widens(project):
    project.write({"models/child.sql": "select v from {{ ref('m') }}"})
    run_with(project, "", rows((1, 1)))
    run_with(project, "", rows((2, 3000000000)), flags="--select m")
    assert project.column("select v from analytics.child order by v") == [1, 3000000000]


def test_a_value_that_no_type_can_share_stops_the_model(project):
    run_with(project, "", rows((1, 7)))
    assert "no type that holds both" in run_with(
        project, "", rows((2, "cast('seven' as {{ dbt.type_string() }})")), code=1
    )
    assert project.query("select * from analytics.m") == [(1, 7)]


def test_a_custom_strategy(project):
    project.write(
        {
            "macros/s.sql": "{% macro get_incremental_newest_sql(a) %}delete from {{ a.target_relation }} where true; {{ get_incremental_append_sql(a) }}{% endmacro %}"
        }
    )
    run_with(project, "incremental_strategy='newest'", rows((1, 10)))
    run_with(project, "incremental_strategy='newest'", rows((2, 20)))
    assert project.column("select id from analytics.m") == [2]


class TestMicrobatch:
    today = datetime.now(UTC).date()

    def build(self, project, days_ago, flags="", key=None):
        events = rows(
            *[(n, f"timestamp '{self.today - timedelta(n)} 00:00:00'") for n in days_ago], columns="id, happened"
        )
        config = f"incremental_strategy='microbatch', event_time='happened', batch_size='day', begin='{self.today - timedelta(6)}'"
        if key:
            config += f", unique_key='{key}'"
        project.write({"models/events.sql": f"{{{{ config(event_time='happened') }}}} {events}"})
        run_with(project, config, "select * from {{ ref('events') }}", flags=flags)
        return project.column("select id from analytics.m order by id")

    def test_it_catches_up_on_missed_batches(self, project):
        assert self.build(project, [9, 6, 5]) == [5, 6]
        assert self.build(project, [9, 6, 5, 4, 3, 0]) == [0, 3, 4, 5, 6]

    @pytest.mark.parametrize("key", [None, "id"])
    def test_catching_up_keeps_what_the_source_purged(self, project, key):
        self.build(project, [6, 5], key=key)
        assert self.build(project, [3], key=key) == [3, 5, 6]

    def test_a_sample_keeps_what_the_source_purged(self, project):
        self.build(project, [2, 1])
        assert self.build(project, [0], "--sample '2 days'") == [0, 1, 2]

    def test_a_backfill_keeps_a_newer_row_of_the_same_key(self, project):
        self.build(project, [1], key="id - id")
        span = f"--event-time-start {self.today - timedelta(4)} --event-time-end {self.today - timedelta(3)}"
        assert self.build(project, [4, 1], span, key="id - id") == [1]

    def test_a_batch_run_again_equals_its_source(self, project):
        self.build(project, [5, 4, 0])
        span = f"--event-time-start {self.today - timedelta(4)} --event-time-end {self.today - timedelta(3)}"
        assert self.build(project, [0], span) == [0, 5]
