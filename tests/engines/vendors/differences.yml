# Why sqlmill and dbt Core send different statements. Each pattern is searched for in `STEP NODE: STATEMENT`, or in
# `STEP read: STATEMENT`. A reason holds for every vendor unless it lists some. `added` are patterns for text that sqlmill
# adds to a statement.

- why: the guards check the keys of new rows, and that a batch's rows are inside it
  sqlmill:
    - 'read: .*select max\(dbt_rows\), max\(case when dbt_key_0 is null'
    - 'read: select 1 as found from \S+ where \(id\) is null'
    - 'read: .*select (top 1 )?earlier\.\* from'
    - 'read: .*select (top 1 )?changed_at from \S+ where changed_at is null or not'

- why: the guards check that the partitions which a batch replaces are that batch
  vendors: [hive-mock, athena]
  sqlmill:
    - 'read: .*select distinct cast\(changed_on as'
    - 'read: select 1 as found from \S+batched\W? where .* then 0 else 1 end = 1'

- why: the guards check that a snapshot's versions will not overlap
  sqlmill:
    - 'read: .*select (top 1 )?1 as found from \(select .* as dbt_keys'
    - 'read: select max\(dbt_valid_from\), max\(case when not held'

- why: the guards compare the query's columns with the stored ones
  sqlmill: ['read: .* from dbt_limited where 1 = 0']

- why: where the session and the catalog have different names for a type, the guards check that the new values fit
  vendors: [glue, athena]
  sqlmill: ['read: select 1 from (\( .* \) as dbt_new_rows|\S+batched__dbt_tmp.) where not \(case when']

- why: a test that fails shows its first rows
  sqlmill: ['^first read: with dbt_limited as \( select id from \S+ where name = .Bo.']

- why: the guards read tables' comments, which say if one was built under --empty. The catalog is read by schema.
  sqlmill:
    - 'read: (USE \S+ )?with (principals|late_binding|tables|t_query) as'
    - 'read: select .. as table_database'
    - 'read: select "schema" as table_schema, .* from svv_table_info'
    - 'read: SELECT current_catalog\(\)'

- why: a clone runs no hooks, which could write to the original through a view
  dbt: ['^clone read: select (1 as before_whole|count\(\*\) as n)']

- why: a table that is built under --empty gets a comment that says so
  sqlmill: ['^empty whole: .*Rows are missing']

- why: a seed's text is not trimmed, and a snapshot's outer joins give nulls
  vendors: [clickhouse]
  added: [' SETTINGS join_use_nulls=1', ' SETTINGS input_format_csv_trim_whitespaces=.*?(?= format CSV)', '(?<=format CSV) ,,']

- why: dbt begins a transaction to read the columns of a unit test's input, and makes its temporary table in that
  vendors: [redshift]
  dbt: ['doubled: (BEGIN|COMMIT)$']
