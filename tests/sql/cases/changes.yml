# Each edit replaces some text in `sql`. A change is its kind, then `~changed`, `+added` and `-removed` columns.
ctes:
  sql: |
    with base as (select id, a * 2 as twice, b + 1 as next, a - b as spare from t where id > 0),
    totals as (select id, sum(c) as total, count(*) as n from u group by 1)
    select base.id, twice, twice + total as mixed, n from base left join totals on base.id = totals.id
    where next < 9
  edits:
    - [select base.id, "SELECT /* the key */\n  base.id", unchanged]
    - [a - b, a + b, unchanged]
    - [totals, sums, unchanged]
    - [left join, left outer join, unchanged]
    - [" as mixed", " mixed", unchanged]
    - [a * 2, a * 3, columns ~twice ~mixed]
    - [sum(c), max(c), columns ~mixed]
    - [", n from base", ", n, spare from base", additive +spare]
    - [", n from base", " from base", columns -n]
    - [as mixed, as blend, columns +blend -mixed]
    - ["base.id, twice,", "totals.id, twice,", columns ~id]
    - ["base.id, twice,", "twice, base.id,", columns ~twice]
    - [b + 1, b + 7, model-wide]
    - [id > 0, id > 1, model-wide]
    - [left join, join, model-wide]
    - ["select id, sum", "select id + 1 as id, sum", model-wide]
    - [where next < 9, where next < 9 limit 1, model-wide]
    - [where next < 9, where (, unknown]
self join:
  sql: select x.id, x.d from v x join v y on x.id < y.id
  edits:
    - [x.d, y.d, columns ~d]
    - [x.id < y.id, y.id < x.id, model-wide]
distinct:
  sql: select distinct b from t
  edits:
    - [b from, "b, a from", model-wide +a]
group by all:
  sql: select b, sum(a) as total from t group by all
  edits:
    - [sum(a), max(a), columns ~total]
    - ["b,", "b, count(*) as n,", additive +n]
    - ["b,", "b, id,", model-wide +id]
first aggregate:
  sql: select 1 as one from t
  edits:
    - [one, "one, count(*) as n", model-wide +n]
    - [one, "one, count(*) over () as n", additive +n]
    - [one, "one, unnest(l) as e", model-wide +e]
unions:
  sql: select id, c from u union all select id, d from v
  edits:
    - ["id, d", "id, d + 1", columns ~c]
    - [union all, union, model-wide]
windows:
  sql: select id, sum(a) over w as run, (select max(c) from u where u.id = t.id) as m from t window w as (order by id)
  edits:
    - [order by id, order by id desc, columns ~run]
    - [u.id = t.id, u.id = t.b, columns ~m]
    - [u.id = t.id, u.id = id, columns ~m]
recursion:
  sql: with recursive r(n, x) as (select 1, 1 union all select n + 1, x * 2 from r where x < 9) select n from r
  edits:
    - [x * 2, x * 3, model-wide]
pivot:
  sql: select * from u pivot (sum(mixed) as s for c in (7, 8))
  edits:
    - [sum(, count(, model-wide]
types:
  sql: select a::decimal(9, 2) / 3 as x, 'a' as y from t
  edits:
    - ["9, 2", "9, 1", columns ~x]
    - ["'a'", "'A'", columns ~y]
    - [as y, as Y, columns +Y -y]
columns not known:
  sql: select *, 1 as one from v
  partial: {v: []}
  edits:
    - [1 as one, 2 as one, columns ~one]
    - [1 as one, "1 as one, d as again", additive +again]
    - [1 as one, "1 as one, d", unknown +d]
    - ["*", "* exclude (d)", columns -d]
    - ["*", "* replace (d + 1 as d)", columns ~d]
    - ["*, ", "id, ", unknown +id]
