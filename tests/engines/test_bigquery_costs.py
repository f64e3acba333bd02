"""What a node reads, and what it reports of that."""

from datetime import UTC, datetime, timedelta

import pytest
from google.api_core.exceptions import Forbidden
from google.cloud import bigquery

from sqlmill.engines.bigquery.catalog import BigQueryCatalog
from sqlmill.engines.bigquery.driver import BigQueryDriver

BY_DAY = "partition_by={'field': 'day'}"
BATCHED = "incremental_strategy='microbatch', event_time='day', batch_size='day', begin='2024-01-01'"


def sent(statements, name):
    return [each.sql.partition("*/\n")[2] for each in statements if each.node and name in each.node.name]


def test_results_and_the_terminal_have_the_cost_of_all_of_a_nodes_jobs(project, monkeypatch):
    monkeypatch.setattr(bigquery.QueryJob, "total_bytes_billed", 3 * 2**19)  # the emulator bills nothing
    project.write(
        {
            "models/m.sql": "{{ config(materialized='table', pre_hook='select 1', post_hook='select 2') }} select 1 as id",
            "models/broken.sql": "{{ config(materialized='table', pre_hook='select 1') }} select nothing",
        }
    )
    output = project.run("run", code=1).output
    responses = {each["status"]: each["adapter_response"] for each in project.artifact("run_results.json")["results"]}
    built = responses["success"]
    assert (built["bytes_billed"], built["job_id"]) == (9 * 2**19, built["job_ids"][1])
    assert "create or replace table" in project.warehouse.client.get_job(built["job_id"]).query
    assert f"4.5 MiB billed, job {built['job_id']}" in output
    assert f"3.0 MiB billed, job {responses['error']['job_id']}" in output
    assert "In all, 7.5 MiB billed." in output


def test_a_failing_test_is_one_job_that_reads_only_its_columns(project, statements):
    project.write(
        {
            "models/m.sql": "select 'twice' as a, 'x' as b, cast(null as int64) as c from unnest([1, 2])",
            "models/s.yml": """
                models: [{name: m, columns: [{name: "a || b", tests: [unique]}, {name: c, tests: [not_null]}]}]""",
            "tests/singular.sql": "select * from {{ ref('m') }}",
        }
    )
    output = project.run("build", code=1).output
    assert "| twicex       | 2         |" in output
    assert [len(sent(statements, name)) for name in ("unique", "not_null", "singular")] == [1, 1, 1]
    assert "select c\nfrom" in sent(statements, "not_null")[0]
    assert "array_agg" not in sent(statements, "singular")[0]


@pytest.fixture
def jobs(project, monkeypatch):
    """The SQL of each job but dry runs."""
    submit, found = BigQueryDriver.submit, []

    def recording(driver, sql, config, dry_run=False):
        found.extend([] if dry_run or "create schema" in sql else [sql.partition("*/\n")[2].strip()])
        return submit(driver, sql, config, dry_run)

    monkeypatch.setattr(BigQueryDriver, "submit", recording)
    return found


def verbs(jobs):
    found = [sql.split()[0] for sql in jobs]
    jobs.clear()
    return found


def model(project, config, *rows, flags="", code=0):
    """Each row is an id, a day of January 2024 and a name."""
    select = " union all ".join(
        f"select cast({id} as int64) as id, date '2024-01-{day:02}' as day, '{name}' as name" for id, day, name in rows
    )
    project.write({"models/m.sql": f"{{{{ config(materialized='incremental', {config}) }}}} {select}"})
    return project.run(f"run {flags}", code=code).output


def names(project):
    return project.column("select name from analytics.m where day > date '2000-01-01' order by name")


@pytest.mark.parametrize("on_change", ["ignore", "sync_all_columns"])
def test_a_merge_is_one_job_and_still_refuses_duplicates(project, jobs, on_change):
    config = f"unique_key='id', on_schema_change='{on_change}'"
    twice = (3, 1, "x"), (3, 1, "y")
    assert "duplicate keys: 2 rows have id = 3." in model(project, config, *twice, code=1)
    assert (verbs(jobs), project.relations()) == (["create"], {})
    model(project, config, (1, 1, "a"), (2, 1, "b"))
    model(project, config, (2, 1, "c"))
    assert verbs(jobs) == ["create", "merge"]
    for flags in ("", "--full-refresh"):
        assert "duplicate keys: 2 rows have id = 3." in model(project, config, *twice, flags=flags, code=1)
    assert names(project) == ["a", "c"]


def test_a_null_key_is_merged_where_a_partition_filter_is_required(project, jobs):
    for name, is_required in (("a", False), ("b", True)):  # the emulator would look for the filter only in a WHERE
        model(project, f"unique_key='id', {BY_DAY}, require_partition_filter={is_required}", ("null", 1, name))
    assert names(project) == ["b"]
    assert "distinct from" not in jobs[-1]
    assert [sql.split()[0] for sql in jobs] == ["create", "merge", "merge"]  # the first finds the null, and fails
    assert "DBT_INTERNAL_DEST.day is null or DBT_INTERNAL_DEST.day is not null" in jobs[-1]


def test_staged_rows_are_read_only_by_their_merge(project, jobs):
    config = "materialized='incremental', unique_key='id', on_schema_change='append_new_columns'"

    def build(select, code=0):
        project.write({"models/m.sql": f"{{{{ config({config}) }}}} select {select}"})
        jobs.clear()
        return project.run("run", code=code).output

    build("cast(null as int64) as id")
    assert "duplicate keys" in build("1 as id, a from unnest([1, 2]) as a", code=1)
    assert project.query("select * from analytics.m") == [(None,)]
    build("1 as id, 1 as a")
    assert verbs(jobs) == ["create", "alter", "merge"]
    build("cast(null as int64) as id, 2 as a, 2 as b")
    assert project.query("select * from analytics.m order by a") == [(1, 1, None), (None, 2, 2)]
    assert project.relations() == {"m": "table"}


def test_a_seed_is_loaded_and_copied_unless_a_cast_must_read_it(project, jobs):
    project.configure("seeds: {+labels: {team: it}, +column_types: {at: datetime, v: json}}")
    for id in (1, 2):
        project.write({"seeds/m.csv": f"id,ok,at\n{id},TRUE,2024-01-02 03:04:05.5\n", "seeds/cast.csv": "v\n[1]\n"})
        project.run("seed")
    assert project.query("select * from analytics.m") == [(2, True, datetime(2024, 1, 2, 3, 4, 5, 500000))]
    assert {"`cast`" in sql for sql in jobs if " as (" in sql} == {True}
    table = project.warehouse.client.get_table("analytics.m")
    assert (table.labels, table.expires) == ({"team": "it"}, None)
    assert project.relations() == {"m": "table", "cast": "table"}


def test_a_column_widens_where_a_partition_filter_is_required(project):
    config = f"materialized='incremental', incremental_strategy='append', {BY_DAY}, require_partition_filter=true"
    for value in ("1", "1.5"):
        project.write({"models/m.sql": f"{{{{ config({config}) }}}} select date '2024-01-01' as day, {value} as n"})
        project.run("run")
    assert project.column("select n from analytics.m where day = date '2024-01-01' order by n") == [1, 1.5]


def test_a_snapshot_is_one_job(project, jobs):
    config = "unique_key=\"id || '-'\", strategy='timestamp', updated_at='moment', hard_deletes='invalidate'"

    def snapshot(*rows, code=0):
        select = " union all ".join(f"select '{id}' as id, timestamp '2024-01-0{day}' as moment" for id, day in rows)
        project.write({"snapshots/m.sql": f"{{% snapshot m %}}{{{{ config({config}) }}}}{select}{{% endsnapshot %}}"})
        return project.run("snapshot", code=code).output

    snapshot(("a", 1), ("b", 1))
    snapshot(("a", 2), ("c", 2))
    assert "duplicate keys" in snapshot(("d", 3), ("d", 4), code=1)
    assert verbs(jobs) == ["create", "merge", "merge"]
    versions = project.query("select id, dbt_valid_to is null from analytics.m order by id, moment")
    assert versions == [("a", False), ("a", True), ("b", False), ("c", True)]


def test_a_batch_is_one_job_that_names_its_partition(project, jobs):
    config, day = f"{BATCHED}, {BY_DAY}, unique_key='id'", "--event-time-start 2024-01-0{} --event-time-end 2024-01-0{}"
    model(project, config, (1, 1, "a"), flags=day.format(1, 2))
    for name in "bc":
        model(project, config, (2, 2, name), flags=day.format(2, 3))
    assert "(DBT_INTERNAL_DEST.`day` >= date '2024-01-02' and DBT_INTERNAL_DEST.`day` < date '2024-01-03')" in jobs[-1]
    assert verbs(jobs) == ["create", "merge", "merge"]
    assert "day is 2024-01-01, outside its batch" in model(project, config, (3, 1, "d"), flags=day.format(2, 3), code=1)
    assert names(project) == ["a", "c"]


@pytest.mark.parametrize(("field", "can_browse"), [("moment", True), ("moment", False), ("day", False)])
def test_missed_batches_are_found_without_reading_the_history(project, jobs, field, can_browse, monkeypatch):
    def browsing(client, table, fields, **options):
        """The emulator cannot browse a partition."""
        if not can_browse:
            raise Forbidden("The table has a row access policy.")
        where = f"date(moment) = parse_date('%Y%m%d', '{table.table_id.removeprefix('m$')}')"
        return project.warehouse.run(f"select {fields[0].name} from analytics.m where {where}")

    monkeypatch.setattr(bigquery.Client, "list_rows", browsing)
    today = datetime.now(UTC).date()
    first, kind = today - timedelta(3), {"moment": "timestamp", "day": "date"}[field]
    config = f"event_time='moment', begin='{first}', partition_by={{'field': '{field}', 'data_type': '{kind}'}}"
    config += ", materialized='incremental', incremental_strategy='microbatch', batch_size='day'"
    select = "select moment, date(moment) as day from (select timestamp '{{ model.batch.event_time_start }}' as moment)"
    project.write({"models/m.sql": f"{{{{ config({config}) }}}} {select}"})
    project.run(f"run --event-time-start {first} --event-time-end {first + timedelta(1)}")
    jobs.clear()
    project.run("run")
    assert project.column("select day from analytics.m order by day")[:4] == [first + timedelta(n) for n in range(4)]
    assert ("INFORMATION_SCHEMA.PARTITIONS" in jobs[0]) != can_browse
    assert field == "moment" or f"`day` >= '{first}'" in jobs[1]
    assert f"DBT_INTERNAL_DEST.{'`moment`' if field == 'moment' else field} >= {kind} '" in jobs[-1]


def test_overwriting_compares_the_bare_partition_column(project, jobs):
    by_tens = "partition_by={'field': 'id', 'data_type': 'int64', 'range': {'start': 0, 'end': 90, 'interval': 10}}"
    config = f"incremental_strategy='insert_overwrite', {by_tens}"
    model(project, config, (1, 1, "a"), (25, 1, "b"), (41, 1, "c"), (-3, 1, "d"))
    model(project, config, (2, 1, "e"), (11, 1, "f"), (49, 1, "g"))
    test = "(DBT_INTERNAL_DEST.id >= {} and DBT_INTERNAL_DEST.id < {})".format
    assert f"({test(0, 20)} or {test(40, 50)}) then delete" in jobs[-1]
    assert verbs(jobs) == ["create", "create", "select", "merge"]
    model(project, f"{config}, partitions=[20]", (21, 1, "h"))
    assert (verbs(jobs), names(project)) == (["merge"], ["d", "e", "f", "g", "h"])


@pytest.fixture
def copies(project, monkeypatch):
    """The emulator cannot copy a partition, so SQL does. Gives the ids of those that were copied."""
    copy_table, found = bigquery.Client.copy_table, []

    def copying(client, sources, destination, job_config, **options):
        (source, given), (table, day) = (each.table_id.split("$") for each in (*sources, destination))
        assert (given, job_config.write_disposition) == (day, "WRITE_TRUNCATE")
        assert client.get_table(f"analytics.{source}").time_partitioning.field == "day"
        found.append(day)
        where = f"where day = parse_date('%Y%m%d', '{day}')"
        project.warehouse.run(f"delete from analytics.{table} {where}")
        project.warehouse.run(f"insert into analytics.{table} select * from analytics.{source} {where}")
        return copy_table(client, f"analytics.{source}", f"analytics.{source}", job_config=job_config)

    monkeypatch.setattr(bigquery.Client, "copy_table", copying)
    return found


def test_partitions_are_copied_for_free(project, jobs, copies):
    layout = "partition_by={'field': 'day', 'copy_partitions': true}"
    config = f"incremental_strategy='insert_overwrite', {layout}"
    model(project, config, (1, 1, "a"), (2, 2, "b"), (3, 3, "c"), (4, 4, "d"))
    model(project, config, (2, 2, "e"))
    model(project, f"{config}, partitions=[\"'2024-01-03'\"]", (5, 5, "unlisted"))
    model(
        project, f"{BATCHED}, {layout}", (4, 4, "f"), flags="--event-time-start 2024-01-04 --event-time-end 2024-01-05"
    )
    assert (copies, names(project)) == (["20240102", "20240103", "20240104"], ["a", "e", "f"])
    assert "merge" not in verbs(jobs)
    assert project.relations() == {"m": "table"}


def test_a_table_with_policies_gets_a_merge_in_place_of_a_copy(project, copies, monkeypatch):
    config = "incremental_strategy='insert_overwrite', partition_by={'field': 'day', 'copy_partitions': true}"
    model(project, config, (1, 1, "a"), (2, 2, "b"), (3, 3, "c"))
    monkeypatch.setattr(BigQueryCatalog, "policies", lambda catalog, table: ["row access policies"])
    model(project, config, (2, 2, "d"))
    model(project, f"{config}, partitions=[\"'2024-01-03'\"]", (3, 3, "e"), (5, 5, "unlisted"))
    assert (copies, names(project), project.relations()) == ([], ["a", "d", "e"], {"m": "table"})


def test_jobs_are_labelled(project):
    project.configure(
        """query-comment: {job-label: true, comment: '{"Cost Centre": "R&D", "node": "{{ node.name }}"}'}"""
    )
    project.write({"models/m.sql": "select 1 as id"})
    project.write_profile(job_link_info_level_log=True)
    output, results = project.run("run").output, project.artifact("run_results.json")
    job = project.warehouse.client.get_job(results["results"][0]["adapter_response"]["job_id"])
    assert job.labels == {"cost_centre": "r_d", "node": "m", "dbt_invocation_id": results["metadata"]["invocation_id"]}
    assert f"j=bq:US:{job.job_id}" in output
