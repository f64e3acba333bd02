create table t (id int, a int, b int, s struct(x int, y int), l int[], j json);
create table u (id int, c int, "Mixed" int);
create table v (id int, d int);
insert into t values
    (1, 10, 1, {'x': 1, 'y': 2}, [1, 2], '{"k": 1}'), (2, 20, 1, {'x': 3, 'y': 4}, [3], '{"k": 2}'),
    (3, 20, 2, null, [], null), (4, null, 2, null, null, null), (5, 10, 1, {'x': 1, 'y': 9}, [5], '{}');
insert into u values (1, 7, 1), (1, 8, 2), (3, 9, 3), (6, 7, 4);
insert into v values (1, 100), (2, 200), (6, null);
