# Valid PostgreSQL over the tables u and v of tables.sql, with the names that it gives to the columns.
select ID as Big, "Mixed", c as "Kept" from U: big Mixed Kept
select * from (select d, id from v) x join u using (id): id d c Mixed
select * from v as w, v join u using (id): id d id d c Mixed
select count(*), max(d) over (), d + 1, 1, d::text, coalesce(d, 0), now() from v group by d:
  count max ?column? ?column? d coalesce now
select case when d > 0 then 1 end, case when d > 0 then 1 else id end, (select c from u limit 1) from v: case id c
select array[d], exists (select 1), trim('a'), extract(day from now()), current_date, current_user from v:
  array exists btrim extract current_date current_user
select * from generate_series(1, 2) g, unnest(array[1]) with ordinality x(e, n): g e n
select * from jsonb_each('{}') e, jsonb_array_elements_text('[]') a: key value value
select * from json_to_record('{}') as r(p int, q text): p q
select * from (values (1, 2)) x: column1 column2
select y from v cross join lateral (values (d), (id)) x(y): y
select (v).*, v.ctid, v.to_json from v: id d ctid to_json
select d + 1 as n from v group by rollup (n) order by n: n
select d::text collate "C" as n, make_interval(days => d) as i, make_interval(days := d) as j from v: n i j
select normalize('a', nfc) as n: n
select xmlelement(name foo, d) as x from v: x
select count from (select count(*) from v) x: count
select int4 from (select 1::int) x: int4
select x.c from v, lateral (select c from u where u.id = v.id) x: c
with recursive x as (select * from y), y as (select d from v) select d from x: d
? select a_name_that_is_longer_than_the_sixty_three_bytes_that_are_kept_2 from
  (select d as a_name_that_is_longer_than_the_sixty_three_bytes_that_are_kept_1 from v) x
: a_name_that_is_longer_than_the_sixty_three_bytes_that_are_kept_
