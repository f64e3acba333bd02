# What dbt-snowflake and the native engine send differently for test_snowflake_vendor.py. comparison.py gives the format.

- why: >-
    Each tool gives its own name. sqlmill turns the driver's telemetry off, and leaves keep-alive at its default, which
    is off.
  dbt:
    '... -: option application = "dbt"': 5
    '... -: option CLIENT_SESSION_KEEP_ALIVE = false': 5
  sqlmill:
    '... -: option application = "sqlmill"': 5
    '... -: option CLIENT_TELEMETRY_ENABLED = false': 5

- why: >-
    sqlmill lists a schema only when it needs to, and never its functions. After a seed it reads the comments, which
    mark a table built under --empty or --sample.
  dbt:
    '...: show objects in db... limit 10000': 5
    '...: show user functions in db...': 5
    'again -: show terse schemas in database db limit 10000': 1
  sqlmill:
    '...: show objects in schema db... limit 10000': 5

- why: >-
    dbt asks for the session's warehouse and tag before each model that has its own, and puts them back after it.
    sqlmill asks once, and changes them when the next node needs others.
  dbt:
    '...: select current_warehouse () as warehouse': 9
    '...: use warehouse usual': 9
    '...: use warehouse large': 2
    '... routed: show parameters like ''query_tag'' in session': 2
    '... routed: alter session unset query_tag': 2
  sqlmill:
    '...: select current_warehouse ()': 3
    '...: use warehouse "USUAL"': 7
    '...: alter session unset query_tag': 2

- why: >-
    One statement is atomic without a transaction. dbt has none around a batch's DELETE and INSERT, and sqlmill has.
  dbt:
    '...: begin': 7
    '...: commit': 7
  sqlmill:
    'again batched: begin': 1
    'again batched: commit': 1

- why: >-
    dbt drops a working relation even when it made none, and leaves a snapshot's to the end of the session. CASCADE
    concerns only foreign keys.
  dbt:
    '...: drop view if exists db.prod...__dbt_tmp cascade': 10
    '... deleted: drop table if exists db.prod.deleted__dbt_tmp cascade': 2
  sqlmill:
    'again ...: drop view if exists db.prod...__dbt_tmp': 6
    'again ...: drop table if exists db.prod...__dbt_tmp': 2

- why: >-
    The tools describe tables at different steps. DESCRIBE needs no warehouse.
  dbt:
    'again ...: describe table "db"."PROD"...': 12
    'again widened: describe table db.prod.widened__dbt_tmp': 1
  sqlmill:
    'again history: describe table db.prod.history...': 3
    'again people: describe table db.prod."PEOPLE"': 1

- why: >-
    dbt learns a query's columns by running it with LIMIT 0. sqlmill has the driver compile it.
  dbt:
    '...: select * from (...) as __dbt_sbq where false limit 0': 10
  sqlmill:
    '... contracted: compile select ...': 4
    '... history: compile select ...': 4
    'again people: compile select ...': 1

- why: >-
    The same statement, spelt another way.
  dbt:
    'again ...: insert into db.prod... ("ID", "NAME", "MOMENT") (select "ID", "NAME", "MOMENT" from db.prod...__dbt_tmp)': 3
    'again overwritten: insert overwrite into db.prod.overwritten select * from db.prod.overwritten__dbt_tmp': 1
    '... clustered: create or replace table db.prod.clustered as (select * from (select id, name, moment from db.prod.people) order by (id))': 2
    'again batched: delete from db.prod.batched dbt_internal_target where (dbt_internal_target.moment >= ... and dbt_internal_target.moment < ...)': 1
    'again ...: merge into db.prod... on ((dbt_internal_source.id = dbt_internal_dest.id)) when matched then update ... when not matched then insert ...': 2
    'again widened: alter table "db"."PROD"."WIDENED" add column "A" integer, "B" integer': 1
    'again ...: show dynamic tables like ''...'' in schema "db"."PROD"': 3
    'again retuned: alter dynamic table "db"."PROD"."RETUNED" ...': 4
    '...: grant select on db.prod... to bi': 4
    'again ...: show grants on db.prod...': 2
    '...: comment on ... is $ $ people $ $': 6
    'freshness prod: select max (moment) as max_loaded_at, ... from db.prod.appended': 1
  sqlmill:
    'again ...: insert into db.prod... ("ID", "NAME", "MOMENT") select "ID", "NAME", "MOMENT" from db.prod...__dbt_tmp': 2
    'again overwritten: insert overwrite into db.prod.overwritten ("ID", "NAME", "MOMENT") select ... from db.prod.overwritten__dbt_tmp': 1
    '... clustered: create or replace table db.prod.clustered as (select * from (select id, name, moment from db.prod.people) order by id)': 2
    'again batched: delete from db.prod.batched as dbt_internal_dest where (moment >= ... and moment < ...)': 1
    'again ...: merge into db.prod... on (dbt_internal_dest."ID" = dbt_internal_source."ID") when matched then update ... when not matched then insert ...': 2
    'again widened: alter table db.prod.widened add column "A" integer, "B" integer': 1
    'again ...: show dynamic tables like ''...'' in schema db.prod': 3
    'again retuned: alter dynamic table db.prod.retuned set ...': 2
    'again retuned: alter dynamic table db.prod.retuned unset initialization_warehouse': 1
    'again retuned: alter dynamic table db.prod.retuned cluster by (id, name)': 1
    '...: grant select on ... db.prod... to bi': 4
    'again ...: show grants on ... db.prod...': 2
    '...: comment on ... is ''People''': 6
    'freshness -: select (select max (moment) from db.prod.appended) as max_loaded_at, ...': 1

- why: >-
    sqlmill comments only the columns that have descriptions, and a view's after it is made.
  dbt:
    '...: alter table db.prod... alter "ID" comment $ $ the key $ $, ...': 4
    '... described_view: create or replace view db.prod.described_view ("ID" comment ...) as (select id, name, moment from db.prod.people)': 2
  sqlmill:
    '...: alter ... alter column "ID" comment ''The key''': 6
    '... described_view: create or replace view db.prod.described_view as (select id, name, moment from db.prod.people)': 2
    '... described_view: describe table db.prod.described_view': 2

- why: >-
    sqlmill's view of the new rows fails the write at a repeated or null key, or at a row outside its batch.
  dbt:
    'again ...: create or replace temporary view db.prod...__dbt_tmp as (select id, name, moment...)': 3
  sqlmill:
    'again ...: create or replace temporary view db.prod...__dbt_tmp as (select * from (select id, name, moment...) qualify cast (repeat (''sqlmill_must_stage'', ...)': 3

- why: >-
    The statement of a first build fails at a repeated key, or at a row outside its batch.
  dbt:
    'first merged: create or replace transient table db.prod.merged as (select id, name, moment from db.prod.people)': 1
    'first widened: create or replace transient table db.prod.widened as (select id, name, moment from db.prod.people)': 1
    'first batched: create or replace transient table db.prod.batched as (select id, name, moment from ...)': 1
  sqlmill:
    'first ...: create or replace transient table db.prod... as (select * from (select id, name, moment from ...) qualify ...)': 3

- why: >-
    delete+insert fails at a null key, which dbt would add again at each run. It is then sent again, matching nulls.
  dbt:
    'again deleted: delete from db.prod.deleted as dbt_internal_dest where (id) in (select distinct id from ...)': 1
  sqlmill:
    'again deleted: delete from db.prod.deleted as dbt_internal_dest where (exists (... where dbt_internal_dest."ID" = dbt_internal_source."ID"))': 1
    'again deleted: insert into db.prod.deleted ... from (select * from db.prod.deleted__dbt_tmp where cast (repeat (...) = 0)': 1

- why: >-
    A snapshot is the same two writes. sqlmill's also check the keys, and read the keys and times of ended versions, so
    that no version starts before the last one ended.
  dbt:
    'first history: create or replace transient table db.prod.history as (...)': 1
    'again history: create or replace temporary table "db"."PROD"."HISTORY__dbt_tmp" as (...)': 1
    'again history: merge into "db"."PROD"."HISTORY" ...': 1
  sqlmill:
    'first history: create or replace transient table db.prod.history as (... qualify cast (repeat (''sqlmill_must_stage'', ...) || ''1'' as integer) = 1) as snapshot_query)': 1
    'again history: create or replace temporary view db.prod.history__dbt_tmp as (select id, name, moment from db.prod.people)': 1
    'again history: create or replace temporary table db.prod.history__dbt_tmp as (... qualify cast (repeat (''sqlmill_must_stage'', ...) || ''1'' as integer) = 1...)': 1
    'again history: merge into db.prod.history as snapshotted_data ...': 1

- why: >-
    sqlmill makes a seed's table with its rows in one statement, and casts each value itself.
  dbt:
    'first people: create transient table db.prod.people (id integer, name text, moment timestamp without time zone)': 1
    '... people: insert overwrite into db.prod.people (id, name, moment) values ...': 2
  sqlmill:
    'first people: create or replace transient table db.prod.people as (select ... from (values ...) as texts (c0, c1, c2))': 1
    'again people: insert overwrite into db.prod.people ("ID", "NAME", "MOMENT") select ... from (values ...) as texts (c0, c1, c2))': 1

- why: >-
    A dynamic table that was just filled needs no refresh, and its own statement says whether it is transient.
  dbt:
    'first on_demand: alter dynamic table db.prod.on_demand refresh': 1
    'again retuned: show tables like ''RETUNED'' in schema "db"."PROD"': 1

- why: >-
    Both read the same views of INFORMATION_SCHEMA. For the catalog, dbt joins two that sqlmill reads apart.
  dbt:
    'freshness -: select table_schema as schema, ... from db.information_schema.tables where ...': 1
    'docs -: with tables as (...) select * from tables join columns ...': 1
  sqlmill:
    'freshness -: select table_name, last_altered, current_timestamp () from db.information_schema.tables where table_schema = ''PROD''': 1
    'docs -: select ... from db.information_schema.tables where upper (table_schema) in (''PROD'')': 1
    'docs -: select ... from db.information_schema.columns where upper (table_schema) in (''PROD'') order by ordinal_position': 1
