# DuckDB rejects each of these. A finding is `line:column message`.
misspelt:
  sql: |
    select id,
      mixd
    from u
  findings: ["2:3 Unknown column 'mixd'. Did you mean 'Mixed'?"]
reported once:
  sql: with x as (select zz from v), y as (select zz from x) select * from y, x as again
  findings: ["1:19 Unknown column 'zz'."]
dropped by a cte:
  sql: with x as (select id from v) select d from x
  findings: ["1:37 Unknown column 'd'. Did you mean 'id'?"]
in the other table:
  sql: select v.c from u, v
  findings: ["1:8 Unknown column 'v.c'. Did you mean 'u.c'?"]
table hidden by its alias:
  sql: select v.d from v as w
  findings: ["1:8 Unknown column 'v.d': there is no table 'v' here. Did you mean 'w.d'?"]
star of no table:
  sql: select w.* from v
  findings: ["1:8 Unknown column 'w.*': there is no table 'w' here."]
ambiguous:
  sql: select id from u join v on u.id = v.id
  findings: ["1:8 Column 'id' is ambiguous: it is in u and v. Did you mean 'u.id'?"]
ambiguous group:
  sql: select u.id from u, v group by id
  findings: ["1:32 Column 'id' is ambiguous: it is in u and v. Did you mean 'u.id'?"]
every clause:
  sql: select 1 from v join u on p1 where p2 group by p3 having p4 order by p5
  findings:
    - "1:27 Unknown column 'p1'."
    - "1:36 Unknown column 'p2'."
    - "1:48 Unknown column 'p3'."
    - "1:58 Unknown column 'p4'."
    - "1:70 Unknown column 'p5'."
using:
  sql: select 1 from u join v using (c)
  findings: ["1:31 Unknown column 'c'."]
exclude:
  sql: select * exclude (zz) from v
  findings: ["1:19 Unknown column 'zz'."]
inside a lambda:
  sql: "select list_transform(l, lambda x: x + zz) from t"
  findings: ["1:40 Unknown column 'zz'."]
beside an unnamed column:
  sql: select total from (select d + 1 from v)
  findings: ["1:8 Unknown column 'total'."]
complete table beside a partial one:
  sql: select v.zz, t.a from t, v
  partial: {t: []}
  findings: ["1:8 Unknown column 'v.zz'."]
after wide characters and windows line ends:
  sql: "select 'é😀' as e,\r\n\tzz from v"
  findings: ["2:2 Unknown column 'zz'."]
