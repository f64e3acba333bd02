# Further cases are written in PostgreSQL's SQL. Where an engine lacks a form, `replace` gives one that tests the same.
# It applies to each text in the case, and must find something. `steps` sets keys of the steps with those numbers.

- why: a date plus a number is no date
  engines: [mysql, mariadb]
  cases:
    seed-plain:
      replace: {day + 1: cast(day + interval 1 day as date)}
    microbatch-catch-up-keeps-batches-that-the-source-purged:
      replace: {current_date - 12 + n: current_date - interval (12 - n) day, current_date - 7: current_date - interval 7 day}
    microbatch-sample-keeps-rows-outside-the-sample:
      replace: {current_date - n: current_date - interval (n) day}

- why: a condition gives 1 or 0
  engines: [mysql, mariadb]
  cases:
    seed-plain:
      replace: {not ok: "case when ok then 'False' when not ok then 'True' end"}

- why: a condition gives 1 or 0
  engines: [mysql, mariadb, clickhouse]
  cases:
    seed-unicode-text-with-decimal-commas:
      replace: {"cast(qty as text) in ('1200', '1.200')": "case when cast(qty as text) in ('1200', '1.200') then 'True' end"}

- why: a whole row cannot be cast to text. The model stops, so the value is under its old name.
  engines: [mysql, mariadb, clickhouse]
  cases:
    incremental-renamed-column-keeps-its-history:
      replace: {cast(t as text): cast(t.amount as text)}

- why: the server has a table of its own named events
  engines: [mariadb, clickhouse]
  cases:
    names-do-not-change-with-a-warm-cache:
      replace: {"table_name = 'events'": "table_name = 'events' and table_schema not in ('information_schema', 'system')"}

- why: the query is valid here, as its columns are constants. So `check` must pass it, and it must build.
  engines: [mysql, mariadb]
  cases:
    check-sees-a-column-outside-group-by:
      steps:
        0: {fails: false, says: [no errors]}
        1: {run: run, query: select * from analytics.b, rows: [[1, x, 3]]}

- why: a recursive CTE names its columns in its first query, the function is MD5, and DELETE needs a WHERE
  engines: [clickhouse]
  cases:
    ephemeral-into-recursive-and-commented:
      replace: {c(n) as (select 1 union: c as (select 1 as n union}
    secret-var-that-is-a-word-or-number:
      replace: {md5(: MD5(}
    source-passed-to-a-hook-in-config:
      replace: {"delete from {{ r }}": "delete from {{ r }} where true"}
