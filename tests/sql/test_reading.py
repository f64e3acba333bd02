"""The engines that have no read-only mode, for which the SQL's text is all that there is to judge."""

import pytest

from sqlmill.sql.reading import WriteRefused, reads_in

EVERYWHERE = ("bigquery", "snowflake", "spark", "trino", "redshift", "databricks", "tsql", "clickhouse", "mysql", "")


@pytest.mark.parametrize("dialect", EVERYWHERE)
@pytest.mark.parametrize(
    "sql",
    [
        "delete from t",
        "select 1; drop table t",
        "/* select */ truncate table t",
        "with x as (select 1 as a) insert into t select * from x",
        "with gone as (delete from t returning *) select * from gone",
        "select * into u from t",
        "explain analyze update t set a = 1",
        "call clear_all()",
        "begin delete from t; end",
        "create temporary table u as select 1; delete from t",
        "select nextval('s')",
        "select 'never closed",
    ],
)
def test_a_write_is_refused_everywhere(dialect, sql):
    with pytest.raises(WriteRefused):
        reads_in(sql, dialect, trusts_functions=False)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("bigquery", "export data options (uri = 'gs://b/*') as select 1"),
        ("bigquery", "execute immediate 'delete from t where true'"),
        ("bigquery", "create function d.f(a int64) as (a)"),
        ("snowflake", "select 1 ->> delete from t"),
        ("snowflake", "select * from table(clear_all())"),
        ("snowflake", "with p as procedure () returns int language sql as $$ begin return 1; end $$ call p()"),
        ("snowflake", "select system$abort_session(1)"),
        ("snowflake", "select s.nextval"),
        ("trino", "select * from table(pg.system.query(query => 'delete from t returning *'))"),
        ("spark", "from t insert overwrite table u select *"),
        ("spark", "select reflect('java.lang.System', 'exit', 0)"),
        ("spark", "select transform(a) using 'cat' as b from t"),
        ("spark", "load data inpath 'f' overwrite into table t"),
        ("tsql", "select 1 delete from t"),
        ("tsql", "if 1 = 1 exec clear_all"),
        ("tsql", "select next value for s"),
        ("tsql", "select * from openquery(other, 'select 1')"),
        ("clickhouse", "select 1 into outfile 'f'"),
        ("mysql", "select 1 /*! into outfile 'f' */"),
        ("mysql", "set session transaction read write"),
        ("mysql", "set @a = 1, @@session.`transaction_read_only` = 0"),
        ("mysql", "start transaction read write"),
        ("mysql", "set global max_connections = 1"),
        ("mysql", "reset master"),
        ("postgres", "select clear_all()"),  # as on a hosted adapter
        ("postgres", "select mine.lower('a')"),
    ],
)
def test_an_engines_own_way_to_write_is_refused(dialect, sql):
    with pytest.raises(WriteRefused):
        reads_in(sql, dialect, trusts_functions=False)


@pytest.mark.parametrize(
    ("dialect", "sql", "kinds"),
    [
        ("bigquery", "create temp function f(a int64) as (a); select f(1), d.udf(2)", ["setting", "read"]),
        ("bigquery", "declare a int64 default 1; set a = 2; select a", ["setting", "setting", "read"]),
        ("snowflake", "alter session set week_start = 1", ["setting"]),
        ("snowflake", "select udf(f.value), insert('a', 1, 1, 'b') from t, table(flatten(a)) f", ["read"]),
        ("snowflake", "select * from table(db.information_schema.policy_references(a => 1))", ["read"]),
        ("spark", "describe table extended t", ["read"]),
        ("trino", "select call, t.merge, 'delete from t' from t -- drop table t", ["read"]),
        ("tsql", "use [db]; select [delete] from t", ["setting", "read"]),
        ("mysql", "show create table t", ["read"]),
        ("mysql", "set sql_select_limit = default", ["setting"]),
        ("postgres", "begin; select lower(a), count(*) from t group by 1; commit", ["begin", "read", "commit"]),
    ],
)
def test_a_read_is_sent(dialect, sql, kinds):
    assert [read.kind for read in reads_in(sql, dialect, trusts_functions=False)] == kinds
