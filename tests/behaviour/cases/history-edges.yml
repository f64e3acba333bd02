# Neighbours of the cases in history.yml.

codes-in-text-never-become-numbers:
  - write: {models/m.sql: "{{ config(materialized='incremental', unique_key='id') }} select {{ var('id', 7) }} as id"}
    run: run
  - write: {models/m.sql: "{{ config(materialized='incremental', unique_key='id') }} select cast('007' as {{ dbt.type_string() }}) as id"}
    run: run
    fails: true
  - query: select id from analytics.m
    rows: [[7]]

sync-never-rewrites-stored-text:
  - only: duckdb
  - write: {models/m.sql: "{{ config(materialized='incremental', on_schema_change='sync_all_columns') }} select {{ 10115 if is_incremental() else \"'00420'\" }} as zip"}
    run: run
  - run: run
  - query: select zip from analytics.m order by 1
    rows: [["00420"], ["10115"]]

a-column-of-nulls-takes-any-type:
  - write: {models/m.sql: "{{ config(materialized='incremental') }} select {% if is_incremental() %}cast('x' as {{ dbt.type_string() }}){% else %}cast(null as integer){% endif %} as v"}
    run: run
  - run: run
  - query: select max(v) from analytics.m
    rows: [[x]]

a-large-decimal-is-not-rounded-into-a-float:
  - only: postgres
  - write: {models/m.sql: "{{ config(materialized='incremental') }} select {{ '12345678901234567891::numeric' if is_incremental() else '1.5::float8' }} as v"}
    run: run
  - run: run
  - query: select v from analytics.m order by 1
    rows: [[1.5], [12345678901234567891]]

a-contracts-type-is-never-widened:
  - write:
      models/m.sql: select cast(1.555 as decimal(6, 3)) as v
      models/s.yml: "models: [{name: m, config: {materialized: incremental, on_schema_change: fail, contract: {enforced: true}}, columns: [{name: v, data_type: 'decimal(10,2)'}]}]"
    run: run
  - run: run
  - query: select count(distinct v) from analytics.m
    rows: [[1]]

empty-runs-no-hook-on-history:
  - write:
      models/src.sql: select 1 as id
      models/m.sql: "{{ config(materialized='incremental', post_hook=\"delete from {{ this }} where id not in (select id from {{ ref('src') }})\") }} select * from {{ ref('src') }}"
    run: run
  - run: run --empty --select m
  - query: select count(*) from analytics.m
    rows: [[1]]

microbatch-rows-outside-the-batch:
  - write: {models/m.sql: "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='t', batch_size='year', begin='2020-01-01') }} select timestamp '2020-05-05 00:00:00' as t"}
    run: run
    fails: true
    says: [outside its batch]
  - query: select count(*) from analytics.m
    rows: [[1]]

microbatch-refresh-is-all-or-nothing:
  - only: postgres
  - write: {models/m.sql: "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='t', batch_size='year', begin='2020-01-01') }} {% if execute %} select timestamp '{{ model.batch.id }}-05-05' as t, 1 / ({{ model.batch.id }} - {{ var('bad', 0) }}) as n {% endif %}"}
    run: run --event-time-start 2020-01-01 --event-time-end 2023-01-01
  - run: "run --full-refresh --vars '{bad: 2021}'"
    fails: true
  - query: select count(*) from analytics.m
    rows: [[3]]

sample-closes-no-snapshot-row:
  - write:
      models/m.sql: "{{ config(event_time='t') }} select 1 as id, timestamp '2020-01-01 00:00:00' as t"
      snapshots/s.yml: "snapshots: [{name: s, relation: \"ref('m')\", config: {unique_key: id, strategy: check, check_cols: all, hard_deletes: invalidate}}]"
    run: build
  - run: "build --sample '3 days'"
  - query: select count(*) from analytics.s where dbt_valid_to is null
    rows: [[1]]

snapshot-with-several-current-versions:
  - write: {snapshots/s.sql: "{% snapshot s %}{{ config(unique_key='id', strategy='check', check_cols='all') }} select 1 as id, {{ var('v', 1) }} as v {% endsnapshot %}"}
    run: snapshot
  - sql: insert into analytics.s select * from analytics.s
  - run: "snapshot --vars '{v: 2}'"
  - query: select v from analytics.s where dbt_valid_to is null
    rows: [[2]]

snapshot-with-a-counter-for-its-time:
  - write: {snapshots/s.sql: "{% snapshot s %}{{ config(unique_key='id', strategy='timestamp', updated_at='v') }} select 1 as id, {{ var('v', 1) }} as v {% endsnapshot %}"}
    run: snapshot
  - run: "snapshot --vars '{v: 2}'"
  - query: select dbt_valid_from, dbt_valid_to from analytics.s order by 1
    rows: [[1, 2], [2, null]]

snapshot-whose-open-end-was-removed:
  - write: {snapshots/s.sql: "{% snapshot s %}{{ config(unique_key='id', strategy='check', check_cols='all', dbt_valid_to_current=var('end', none)) }} select 1 as id {% endsnapshot %}"}
    run: "snapshot --vars \"{end: timestamp '2999-01-01 00:00:00'}\""
  - run: snapshot
    fails: true
    says: [dbt_valid_to_current]

incremental-never-writes-into-its-source:
  - sql: create schema analytics; create table analytics.m as select 1 as id
  - write:
      models/s.yml: "sources: [{name: raw, schema: analytics, tables: [{name: m}]}]"
      models/m.sql: "{{ config(materialized='incremental') }} select * from {{ source('raw', 'm') }}"
    run: run
    fails: true
    says: [source]

external-model-never-overwrites-its-source:
  - only: duckdb
  - write:
      d/o.csv: "id\n1\n"
      models/s.yml: "sources: [{name: raw, meta: {external_location: 'd/{name}.csv'}, tables: [{name: o}]}]"
      models/m.sql: "{{ config(materialized='external', location='d/o.csv') }} select * from {{ source('raw', 'o') }}"
    run: run
    fails: true
    says: [source]

delete-insert-never-cascades:
  - only: postgres
  - write: {models/m.sql: "{{ config(materialized='incremental', unique_key='id') }} select 1 as id"}
    run: run
  - sql: alter table analytics.m add primary key (id); create table child (id int references analytics.m on delete cascade); insert into child values (1)
  - run: run
    fails: true
    says: [child, merge]
  - query: select count(*) from child
    rows: [[1]]

row-security-survives-a-rebuild:
  - only: postgres
  - write: {models/m.sql: "{{ config(materialized='table') }} select 1 as id"}
    run: run
  - sql: alter table analytics.m enable row level security; create policy some_rows on analytics.m for select using (id > 5)
  - run: run
  - query: select relrowsecurity, qual from pg_class, pg_policies where oid = 'analytics.m'::regclass
    rows: [[true, (id > 5)]]

a-view-by-position-is-never-given-other-values:
  - only: postgres
  - write: {models/m.sql: "{{ config(materialized='table') }} select {{ var('columns', '1 as a, 2 as b') }}"}
    run: run
  - sql: create view report as select x from analytics.m t (x, y)
  - run: "run --vars \"{columns: '2 as b, 1 as a'}\""
    fails: true
  - query: select x from report
    rows: [[1]]
