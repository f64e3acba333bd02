# Valid DuckDB over tables.sql. A column is `name = copied feeds`, `name < computed from` or `name ? unknown`.
# `filters` are the columns that only filter, join, group or order. `partial` tables have only the hints given.
copy, rename and compute:
  sql: select id, (a) as x, a + b as y, 1 as z from t where l is null
  columns: [id = t.id, x = t.a, y < t.a t.b, z <]
  filters: t.l
case follows the table:
  sql: select ID, u.mixed, c as "Big C" from u
  columns: [id = u.id, Mixed = u.Mixed, Big C = u.c]
chain of ctes:
  sql: |
    with one as (select id, a * 2 as twice, b from t), unused as (select * from u where c > 0),
    two(k, doubled) as (select id, twice from one where b > 0) select * from two order by k
  columns: [k = t.id, doubled < t.a]
  filters: t.b
cte hides a table:
  sql: with t as (select a as id from t) select id from t
  columns: [id = t.a]
nested cte stays inside:
  sql: select * from (with v as (select c from u) select * from v) x, v
  columns: [c = u.c, id = v.id, d = v.d]
star with modifiers:
  sql: select * exclude (s, l, j) replace (a + b as a) rename (b as z) from t
  columns: [id = t.id, a < t.a t.b, z = t.b]
qualified exclude:
  sql: select * exclude (u.id) from u join v on u.id = v.id
  columns: [c = u.c, Mixed = u.Mixed, id = v.id, d = v.d]
  filters: u.id
repeated names:
  sql: select v.*, u.id, u.c as id, 1 as id_1 from v, u
  columns: [id = v.id, d = v.d, id_1 = u.id, id_2 = u.c, id_1_1 <]
repeated names in a subquery:
  sql: select id, id_1 from (select * from u, v)
  columns: [id = u.id, id_1 = v.id]
using:
  sql: select * from (select d, id from v) x left join u using (id)
  columns: [d = v.d, id = v.id, c = u.c, Mixed = u.Mixed]
  filters: u.id
right and full using:
  sql: select id, v.id as own from v right join u using (id) full join t using (id)
  columns: [id < t.id u.id, own = v.id]
natural:
  sql: select * from v natural join u
  columns: [id = v.id, d = v.d, c = u.c, Mixed = u.Mixed]
  filters: u.id
semi join:
  sql: select id, * from v semi join u on u.c = v.d
  columns: [id = v.id, id_1 = v.id, d = v.d]
  filters: u.c
asof join:
  sql: select c from u asof join v on u.id >= v.id
  columns: [c = u.c]
  filters: u.id v.id
joins in parentheses:
  sql: select a, c, d from t join (u join v using (id)) on t.id = u.id
  columns: [a = t.a, c = u.c, d = v.d]
  filters: t.id u.id v.id
joins nested by their conditions:
  sql: select a, d from t left join u join v on u.id = v.id on t.b = u.c
  columns: [a = t.a, d = v.d]
  filters: t.b u.c u.id v.id
lateral:
  sql: select y, z from t, lateral (select a + 1 as y) one, (select y + b as z) two
  columns: [y < t.a, z < t.a t.b]
union:
  sql: select id, c, 1 as n from u union all select id, d, d from v order by 1
  columns: [id = u.id v.id, c = u.c v.d, n < v.d]
union by name:
  sql: select id, c from u union all by name select d, id from v
  columns: [id = u.id v.id, c = u.c, d = v.d]
except only filters:
  sql: select c from u except select d from v
  columns: [c = u.c]
  filters: v.d
union ordered by a later name:
  sql: (select c from u) union (select d from v) order by d
  columns: [c = u.c v.d]
correlated subqueries:
  sql: |
    select (select max(c) + a from u where u.id = t.id) as m from t
    where exists (select * from v where d = b) and t.id in (select id from v)
  columns: [m < t.a u.c]
  filters: t.b t.id u.id v.d v.id
windows and qualify:
  sql: |
    select sum(a) over w as total, rank() over (order by id) as r from t
    window w as (partition by b) qualify r = 1 and lag(j) over () is null
  columns: [total < t.a t.b, r < t.id]
  filters: t.j
grouping:
  sql: select a as k, count(*), sum(id), max(b) filter (where j is null) as m from t group by 1, l having m > 0
  columns: [k = t.a, count_star() <, sum(id) < t.id, m < t.b t.j]
  filters: t.l
order by an output:
  sql: select distinct on (id) u.id from u, v order by id
  columns: [id = u.id]
lateral aliases:
  sql: select a + 1 as x, x * b as y, a + id as a, a as same from t where y > 0
  columns: [x < t.a, y < t.a t.b, a < t.a t.id, same = t.a]
prefix aliases and from first:
  sql: "from v select k: id"
  columns: [k = v.id]
structs:
  sql: "select s.x, t.s.y, s['x'] as i, (s).y as p, {'k': a} as m, struct_pack(k := b) as n from t"
  columns: [x < t.s, y < t.s, i < t.s, p < t.s, m < t.a, n < t.b]
whole row:
  sql: select v from v
  columns: [v < v.d v.id]
schema in a column's name:
  sql: select main.v.d, memory.main.v.id from v
  columns: [d = v.d, id = v.id]
lambdas:
  sql: |
    select list_transform(l, lambda a: a + b) as m, [x < a for x in l if x > id] as c,
        list_transform([s], lambda e, i: e.x + i) as f from t
  columns: [m < t.b t.l, c < t.a t.id t.l, f < t.s]
json arrow in an argument:
  sql: select coalesce(j -> 'k', '1') as k, j ->> 'k' as m from t
  columns: [k < t.j, m < t.j]
dotted call:
  sql: select a.abs() as x, t.b.abs().sign() as y from t
  columns: [x < t.a, y < t.b]
words that are no columns:
  sql: |
    select current_schema as s, user as w, rowid as r, extract(year from now()) as y,
        'a' collate nocase as c, interval (id) day as i from v limit all
  columns: [s <, w <, r <, y <, c <, i < v.id]
unnest in the select list:
  sql: select id, unnest(l) as e from t
  columns: [id = t.id, e < t.l]
unnest in from:
  sql: select e, n from t, unnest(t.l) with ordinality as x(e, n)
  columns: [e < t.l, n < t.l]
unnest of a struct:
  sql: select x from (select unnest(s) as whole from t)
  columns: ["x ? t.s"]
fields of a struct:
  sql: select y from (select s.* from t)
  columns: [y < t.s]
values:
  sql: select * from (values (1, 2), (3, 4)) x(k)
  columns: [k <, col1 <]
series:
  sql: select * from range(3) r(i), generate_series(1, 2), range(2) as n
  columns: [i <, generate_series <, n <]
other table function:
  sql: select e.key, d from (select id as n, j from t) x, json_each(x.j) e, v
  columns: [key < t.j, d = v.d]
unknown table function:
  sql: select d, *, name as n from v, duckdb_settings()
  columns: [d = v.d, id = v.id, d_1 = v.d, "n ?"]
  complete: false
recursive:
  sql: |
    with recursive r(x, y, z, n) as (
        select a, b, id, 0 from t union all select y, z, z, n + 1 from r where n < 2
    ) select x, z from r
  columns: [x = t.a t.b t.id, z = t.id]
pivot clause:
  sql: select * from u pivot (sum(mixed) for c in (7, 8 as eight))
  columns: [id = u.id, 7 < u.Mixed u.c, eight < u.Mixed u.c]
pivot with two aggregates:
  sql: select p.* from u pivot (sum(mixed) as s, count(*) as n for c in (7) group by id) p
  columns: [id = u.id, 7_s < u.Mixed u.c, 7_n < u.c]
pivot named by data:
  sql: select id, "7" as seven from (pivot u on c using sum(mixed) group by id)
  columns: [id = u.id, seven < u.Mixed u.c]
unpivot clause:
  sql: select * from u unpivot (n for k in (c, mixed))
  columns: [id = u.id, k <, n < u.Mixed u.c]
unpivot statement:
  sql: unpivot u on c, mixed into name k value n
  columns: [id = u.id, k <, n < u.Mixed u.c]
columns by pattern:
  sql: select max(columns('^[ab]$')), columns(['id']) from t group by all
  columns: [a < t.a, b < t.b, id = t.id]
unpacked columns:
  sql: select coalesce(*columns('^[ab]$')) as x, [unpack(columns('^[ab]$') + 1)] as y from t
  columns: [x < t.a t.b, y < t.a t.b]
renaming what is not there:
  sql: select * rename (zz as y) from v
  columns: [id = v.id, d = v.d]
exclude from one partial table:
  sql: select id from (select * exclude (u.id) from u, v)
  partial: {u: [], v: []}
  columns: [id = v.id]
star by pattern:
  sql: select * like 'i%' from v
  columns: []
  complete: false
by position:
  sql: "select #2 from v"
  columns: [d = v.d]
name that the engine makes up:
  sql: select "(d + 1)" as n from (select d + 1 from v)
  columns: ["n ? v.d"]
mistake in an unused cte:
  sql: with unused as (select nothing from v) select id from v
  columns: [id = v.id]
partial table:
  sql: with x as (select * from t) select a, b as z, a + 1 as n from x where l is null
  partial: {t: [a]}
  columns: [a = t.a, z = t.b, n < t.a]
  filters: t.l
partial beside complete:
  sql: select a, d from t join v using (id)
  partial: {t: []}
  columns: [a = t.a, d = v.d]
  filters: t.id v.id
two partial tables:
  sql: select a, t.b, c from t, u
  partial: {t: [], u: [c]}
  columns: ["a ?", b = t.b, c = u.c]
stale hint is not ambiguous:
  sql: select d from t, v
  partial: {t: [d]}
  columns: [d = v.d]
alias or column of a partial table:
  sql: select a + 1 as a, a * 2 as n, n + 1 as m from t
  partial: {t: []}
  columns: [a < t.a, n < t.a, "m ? t.a"]
union with a partial star:
  sql: select id, d from v union all select * from v
  partial: {v: [d, id]}
  columns: ["id ? v.id", "d ? v.d"]
