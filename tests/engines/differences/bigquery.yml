# What only dbt-bigquery, or only sqlmill, sends for the project of test_bigquery_vendor.py. See comparison.py.

- why: The query comment, and so the labels, also has sqlmill_version. Loads and copies are labelled too.
  dbt:
    '...: option labels = ["app", ..."dbt_invocation_id", "dbt_version", ..."profile_name", "target_name"]': 39
    "... -: option labels = []": 2
  sqlmill:
    '...: option labels = ["app", ..."dbt_invocation_id", "dbt_version", ..."sqlmill_version", "target_name"]': 41

- why: >-
    A seed is loaded beside its table, which a copy then replaces. Both are free. dbt drops the table first, and its
    policies with it. The count reads no column, and shows row access policies.
  dbt:
    "... -: load people": 2
    "... people: alter table `db`.`prod`.`people` set options ()": 2
  sqlmill:
    "... -: load people__dbt_tmp": 2
    '... -: option sourceFormat = "NEWLINE_DELIMITED_JSON"': 2
    '... -: option writeDisposition = "WRITE_APPEND"': 2
    "... people: create or replace table `db`.`prod`.`people__dbt_tmp` (`id` int64, `name` string, `day` date) options ()": 2
    "... people: create or replace table `db`.`prod`.`people` copy `db`.`prod`.`people__dbt_tmp`": 2
    "again people: select count (*) from `db`.`prod`.`people`": 1

- why: dbt learns a query's columns from a job that gives no rows, and sqlmill from a dry run.
  dbt:
    "... contracted: select * from (...) as __dbt_sbq where false ... limit 0": 4
    "... history: select * from (...) as __dbt_sbq where false ... limit 0": 5

- why: The same description, in other quotes.
  dbt:
    '... described: create or replace table ... options (description = "" "People" "") as ...': 2
  sqlmill:
    "... described: create or replace table ... options (description = 'People') as ...": 2

- why: BigQuery's defaults are left out, and the statement also serves to replace a view whose query has changed.
  dbt:
    "first kept_view: create materialized view if not exists ... cluster by id options (enable_refresh = true, refresh_interval_minutes = 30, labels = [ ], tags = [ ]) as ...": 1
  sqlmill:
    "first kept_view: create or replace materialized view ... cluster by id options () as ...": 1

- why: A test's first failing rows come with its verdict, from the same column.
  dbt:
    "... unique_a_table_day: select count (*) as failures, ... as should_error from (with ...": 2
  sqlmill:
    "... unique_a_table_day: select count (*) as failures, ... as first_rows from (select day as unique_field, ...": 2

- why: The one statement that builds the table also refuses duplicate keys, or rows outside the batch.
  dbt:
    "first ...: create or replace table ... options () as (select id, name, day from `db`.`prod`.`people`)": 2
    "first batched: create or replace table ... partition by day options () as (select id, name, day from (...": 1
    "first history: create or replace table `db`.`prod`.`history` options () as (select *, to_hex ...": 1
    "again merged: merge into ... using (select id, name, day from `db`.`prod`.`people`) as ...": 1
  sqlmill:
    "first ...: create or replace table ... options () as (select * from (select id, name, day from `db`.`prod`.`people`) qualify ...": 2
    "first batched: create or replace table ... partition by day options () as (select * replace (if (...": 1
    "first history: create or replace table `db`.`prod`.`history` options () as (select *, to_hex ... qualify ...": 1
    "again merged: merge into ... using (select * from (select id, name, day from `db`.`prod`.`people`) qualify ... on (dbt_internal_dest.`id` = dbt_internal_source.`id`) ...": 1

- why: The same MERGE, but that its values are qualified, and a date is not made a date again.
  dbt:
    "again appended: merge into ... on (false) when not matched then insert (...) values (`id`, `name`, `day`)": 1
    "again listed: merge into ... when not matched by source and date (dbt_internal_dest.day) in (date '2024-01-01') ...": 1
  sqlmill:
    "again appended: merge into ... using (select id, name, day from `db`.`prod`.`people`) ... on (false) when not matched then insert ...": 1
    "again listed: merge into ... using (select id, name, day from `db`.`prod`.`people`) ... by source and (dbt_internal_dest.day in (date '2024-01-01')) ...": 1

- why: >-
    Both stage the rows, list their partitions and merge: dbt in one script, and sqlmill in three jobs, so that it
    compares the bare column with constants. dbt's arithmetic on an integer column reads every partition.
  dbt:
    "again by_...: declare dbt_partitions_for_replacement ... ; create or replace table ... ; set ... ; merge into ... ; drop table ...": 2
  sqlmill:
    "again by_...: create or replace table `db`.`prod`.`by_...__dbt_tmp` options (expiration_timestamp = ...": 2
    "again by_...: select distinct ... from `db`.`prod`.`by_...__dbt_tmp`": 2
    "again by_days: merge into ... by source and ((dbt_internal_dest.day >= date '2024-01-01' and dbt_internal_dest.day < date '2024-01-02')) ...": 1
    "again by_tens: merge into ... by source and ((dbt_internal_dest.id >= 0 and dbt_internal_dest.id < 10)) ...": 1

- why: A batch's partition is known, so its rows need no staging. Nor do a snapshot's changes. Both bill less.
  dbt:
    "again batched: declare dbt_partitions_for_replacement ... ; create or replace table ... ; set ... ; merge into ...": 1
    "again history: create or replace table `db`.`prod`.`history__dbt_tmp` ...": 1
    "again history: merge into ... using `db`.`prod`.`history__dbt_tmp` ...": 1
  sqlmill:
    "again batched: merge into ... by source and (dbt_internal_dest.`day` >= date '2024-01-01' and dbt_internal_dest.`day` < date '2024-01-02') ...": 1
    "again history: merge into `db`.`prod`.`history` as snapshotted_data using (...": 1

- why: >-
    In the one run that adds columns, both stage the rows. sqlmill's statement for that refuses duplicate keys, and its
    MERGE fails at a null one. dbt adds columns through the API.
  dbt:
    "again widened: create or replace table `db`.`prod`.`widened__dbt_tmp` ...": 1
    "again widened: merge into ... using (select * from `db`.`prod`.`widened__dbt_tmp`) ...": 1
  sqlmill:
    "again widened: create or replace table `db`.`prod`.`widened__dbt_tmp` ... qualify ...": 1
    "again widened: alter table `db`.`prod`.`widened` add column `a` int64, add column `b` int64": 1
    "again widened: merge into ... using (select * from `db`.`prod`.`widened__dbt_tmp` where case when (id) is null ...": 1

- why: A table is dropped before it is cloned only if its layout is in the way.
  dbt:
    "clone ...: drop table if exists ... ; create or replace table ... clone ...": 2
  sqlmill:
    "clone ...: create or replace table ... clone ...": 2
