from datetime import datetime

import pytest


def take(project, config, *values, code=0):
    """Each value is (id, v, day of January 2024 or None)."""
    moments = {day: f"'2024-01-{day:02} 00:00:00'" if day else "null" for _, _, day in values}
    selects = [f"select {id} as id, {v} as v, cast({moments[day]} as timestamp) as changed" for id, v, day in values]
    project.write(
        {
            "models/m.sql": " union all ".join(selects),
            "snapshots/s.yml": f"snapshots: [{{name: s, relation: ref('m'), config: {{unique_key: id, {config}}}}}]",
        }
    )
    return project.run("build", code=code).output


def assert_ranges_are_in_order(project):
    history = project.query("select id, dbt_valid_from, dbt_valid_to from analytics.s")
    for key in {row[0] for row in history}:
        spans = sorted((start, end or datetime.max) for id, start, end in history if id == key)
        moments = [moment for span in spans for moment in span]
        assert moments == sorted(moments)
    assert len(set(project.column("select dbt_scd_id from analytics.s"))) == len(history)


TIMESTAMP, CHECK = "strategy: timestamp, updated_at: changed", "strategy: check, check_cols: [v]"
CURRENT = "select id, v from analytics.s where dbt_valid_to is null order by id"


def test_the_timestamp_strategy_uses_the_rows_own_times(project):
    take(project, TIMESTAMP, (1, 10, 1), (2, 20, 1))
    take(project, TIMESTAMP, (1, 11, 5), (2, 99, 1), (3, 30, 2))
    january = [datetime(2024, 1, day) for day in range(1, 6)]
    assert project.query("select id, v, dbt_valid_from, dbt_valid_to from analytics.s order by id, v") == [
        (1, 10, january[0], january[4]),
        (1, 11, january[4], None),
        (2, 20, january[0], None),
        (3, 30, january[1], None),
    ]


def test_ids_are_those_that_dbt_makes(project):
    moment = "cast(changed as {{ dbt.type_string() }})"
    hashed = "halfMD5(joined)" if project.engine == "clickhouse" else "{{ dbt.hash('joined') }}"
    project.write(
        {"models/id.sql": f"select {hashed} as id from (select '1|' || {moment} as joined from {{{{ ref('s') }}}}) t"}
    )
    take(project, TIMESTAMP, (1, 10, 1))
    assert project.column("select dbt_scd_id from analytics.s") == project.column("select * from analytics.id")


def test_the_check_strategy_watches_only_its_columns(project):
    take(project, CHECK, (1, 10, 1), (2, 20, 1))
    take(project, CHECK, (1, "cast(null as integer)", 1), (2, 20, 9))
    assert project.query(CURRENT) == [(1, None), (2, 20)]
    assert project.column("select count(*) from analytics.s") == [3]


@pytest.mark.parametrize("strategy", [TIMESTAMP, CHECK])
@pytest.mark.parametrize(("hard_deletes", "count"), [("invalidate", 4), ("new_record", 5)])
def test_a_row_leaves_and_returns_and_changes(project, strategy, hard_deletes, count):
    config = f"{strategy}, hard_deletes: {hard_deletes}"
    for others in ([(2, 20, 1)], [], [], [(2, 20, 1)], [(2, 21, 2)]):
        take(project, config, (1, 10, 1), *others)
    assert project.query(CURRENT) == [(1, 10), (2, 21)]
    assert project.column("select count(*) from analytics.s") == [count]
    assert_ranges_are_in_order(project)


def test_no_change_is_lost_to_a_null_time(project):
    for v, day in [(10, 1), (11, None), (11, None), (12, None), (13, 2), (14, 3)]:
        take(project, TIMESTAMP, (1, v, day))
    assert project.column("select v from analytics.s order by v") == [10, 11, 12, 13, 14]
    assert project.query(CURRENT) == [(1, 14)]
    assert_ranges_are_in_order(project)


def test_renamed_columns_and_an_end_for_current_rows(project):
    config = f"{TIMESTAMP}, snapshot_meta_column_names: {{dbt_valid_to: ends}}, dbt_valid_to_current: \"timestamp '2999-01-01 00:00:00'\""
    take(project, config, (1, 10, 1))
    take(project, config, (1, 11, 2))
    assert project.column("select ends from analytics.s order by v") == [datetime(2024, 1, 2), datetime(2999, 1, 1)]
    assert "dbt_valid_to" in take(project, TIMESTAMP, (1, 12, 3), code=1)


def test_a_wider_value_is_kept(project):
    take(project, CHECK, (1, 10, 1))
    take(project, CHECK, (1, 10.5, 1))
    assert [float(v) for v in project.column("select v from analytics.s order by v")] == [10, 10.5]
