"""What MySQL and MariaDB would cut, round or confuse if they were left to."""

import contextlib
import json
import signal
import time
from datetime import datetime

import pytest
from engines.servers.mysql import MD5


@pytest.fixture
def sql(project):
    """Runs the engine's own SQL, untranslated."""
    return project.warehouse.run


@contextlib.contextmanager
def server_mode(sql, mode):
    ((before,),) = sql("select @@global.sql_mode")
    sql(f"set global sql_mode = '{mode}'")
    try:
        yield
    finally:
        sql(f"set global sql_mode = '{before}'")


def incremental(project, config, select, code=0, flags=""):
    project.write({"models/m.sql": f"{{{{ config(materialized='incremental', {config}) }}}} {select}"})
    return project.run(f"run {flags}", code=code).output


def snapshot(project, select, config="unique_key='id', strategy='check', check_cols='all'", code=0):
    project.write({"snapshots/s.sql": f"{{% snapshot s %}}{{{{ config({config}) }}}} {select} {{% endsnapshot %}}"})
    return project.run("snapshot", code=code).output


@pytest.mark.parametrize("kind", ["mysql", "mysql5", "mariadb"])
def test_a_profile_of_dbt_mysql_signs_in(project, sql, kind):
    sql("create user if not exists ada identified by 'pä55 wörd'")
    sql("grant all on analytics.* to ada")
    keys = {"type": kind, "UID": "ada", "PWD": "pä55 wörd", "schema": "analytics", "database": "analytics"}
    keys |= {"charset": "utf8mb4", "collation": "utf8mb4_bin"}
    server = project.warehouse.server
    project.write(
        {"models/m.sql": "select '{{ target.type }} {{ target.user }} {{ target.database }}' as v, 'a' = 'A' as same"}
    )
    for place in ({"host": "127.0.0.1", "port": str(server.port)}, {"unix_socket": str(server.socket)}):
        project.write({"profiles.yml": json.dumps({"trial": {"target": "dev", "outputs": {"dev": keys | place}}})})
        project.run("run")
        assert sql("select * from analytics.m") == [(f"{kind} ada None", 0)]


class TestSeeds:
    def seed(self, project, text, types=None, code=0):
        project.configure(f"seeds: {{+column_types: {json.dumps(types or {})}}}")
        project.write({"seeds/s.csv": text})
        return project.run("seed", code=code).output

    @pytest.mark.parametrize(
        ("kind", "value"),
        [
            ("tinyint", "300"),
            ("int unsigned", "1.6"),
            ("int unsigned", "-1"),
            ("decimal", "1.5"),
            ("float", "16777217"),
            ("datetime", "2024-01-02 03:04:05.6"),
            ("timestamp", "1950-01-02 03:04:05"),
            ("date", "2024-02-30"),
            ("tinytext", "x" * 300),
            ("enum('a')", "b"),
            ("int", "7 dwarfs"),
        ],
    )
    def test_a_value_that_does_not_fit_stops_it_on_a_lax_server(self, project, sql, kind, value):
        self.seed(project, "id,v\n1,\n", {"v": kind})
        with server_mode(sql, ""):
            self.seed(project, f"id,v\n2,{value}\n", {"v": kind}, code=1)
        assert (sql("select * from analytics.s"), project.relations()) == ([(1, None)], {"s": "table"})

    def test_booleans_and_offsets(self, project, sql):
        self.seed(project, "a,b,t\ntrue,FALSE,2024-01-02 03:04:05+02:00\n", {"b": "boolean", "t": "datetime"})
        assert sql("select * from analytics.s") == [(1, 0, datetime(2024, 1, 2, 1, 4, 5))]

    def test_a_table_that_fits_keeps_its_index_and_its_children(self, project, sql):
        self.seed(project, "id\n1\n")
        sql("alter table analytics.s add primary key (id)")
        assert "Duplicate" in self.seed(project, "id\n2\n2\n", code=1)
        assert sql("select * from analytics.s") == [(1,)]
        sql("create table analytics.child (id int, foreign key (id) references analytics.s (id) on delete cascade)")
        sql("insert into analytics.child values (1)")
        assert "analytics.child" in self.seed(project, "id\n2\n", code=1)
        assert "analytics.child" in self.seed(project, "id,v\n1,a\n", code=1)
        assert (sql("select * from analytics.child"), project.relations().keys()) == ([(1,)], {"s", "child"})

    def test_a_long_text(self, project, sql):
        self.seed(project, f"t\n{'😀' * 20_000}\n")
        assert sql("select t from analytics.s") == [("😀" * 20_000,)]

    def test_many_rows_go_in_one_statement(self, project, sql):
        count = "show global status like 'Com_insert'"
        before = int(sql(count)[0][1])
        self.seed(project, "id\n" + "".join(f"{n}\n" for n in range(20_000)))
        assert int(sql(count)[0][1]) - before == 2


@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES"])
def test_text_stays_text_in_any_sql_mode(project, sql, mode):
    text = "it's a\\nb\\"
    tests = [{"accepted_values": {"values": [text]}}]
    seed = {"name": "s", "description": text, "columns": [{"name": "t", "description": text, "data_tests": tests}]}
    project.configure("seeds: {+persist_docs: {relation: true, columns: true}}")
    project.write({"seeds/s.csv": f"t\n{text}\n", "seeds/s.yml": json.dumps({"seeds": [seed]})})
    with server_mode(sql, mode):
        project.run("build")
        project.run("build")
    assert sql("select t from analytics.s") == [(text,)]
    assert sql("show full columns from analytics.s")[0][-1] == sql("show table status from analytics")[0][17] == text


class TestCollations:
    @pytest.mark.parametrize("strategy", ["merge", "delete+insert"])
    @pytest.mark.parametrize("other", ["A", "á", "a "])
    def test_a_key_that_only_looks_the_same_replaces_nothing_unasked(self, project, sql, strategy, other):
        def run(key, id, v, code=0):
            config = f"incremental_strategy='{strategy}', unique_key='{key}'"
            return incremental(project, config, f"select '{id}' collate utf8mb4_general_ci as id, {v} as v", code)

        run("id", "a", 1)
        run("id", "a", 2)
        assert "cast(id as binary)" in run("id", other, 3, code=1)
        run("cast(id as binary)", other, 3)
        assert sql("select * from analytics.m order by v") == [("a", 2), (other, 3)]

    def test_a_number_replaces_no_code(self, project, sql):
        incremental(project, "unique_key='id'", "select '007' as id")
        assert "'007' would match 7" in incremental(project, "unique_key='id'", "select 7 as id", code=1)
        assert sql("select id from analytics.m") == [("007",)]

    def test_a_snapshot_sees_a_change_of_case_accent_or_spaces(self, project, sql):
        names = ["ann", "Ann", "Ánn", "Ánn "]
        for name in [*names, names[-1]]:
            snapshot(project, f"select 'k' as id, '{name}' collate utf8mb4_general_ci as v")
        assert [v for (v,) in sql("select v from analytics.s order by dbt_valid_from")] == names
        assert "spell the key" in snapshot(project, "select 'K' as id, 'x' as v", code=1)

    def test_a_review_sees_a_change_of_case(self, project, repository):
        project.write({"models/m.sql": "select 1 as id, 'ann' as v union all select 2, 'bo'"})
        repository(project.root).commit()
        project.run("run")
        project.write({"models/m.sql": "select 1 as id, 'Ann' as v union all select 2, 'bo'"})
        (node,) = json.loads(project.run("review --output json").stdout)["nodes"]
        assert (node["diff"]["changed"] or 0) + node["diff"]["added"] == 1

    def test_a_table_whose_name_differs_in_case_is_another(self, project, sql):
        sql("create schema analytics")
        sql("create table analytics.M as select 7 as id")
        incremental(project, "", "select 1 as id")
        assert sql("select * from analytics.M, analytics.m") == [(7, 1)]


class TestHistory:
    def test_closing_a_version_leaves_its_own_time(self, project, sql):
        sql("create schema raw")
        sql("create table raw.t (id int, changed timestamp default current_timestamp on update current_timestamp)")
        sql("insert into raw.t values (1, '2024-01-01')")
        for day in (1, 2):
            sql(f"update raw.t set changed = '2024-01-0{day}'")
            snapshot(project, "select * from raw.t", "unique_key='id', strategy='timestamp', updated_at='changed'")
        assert sql("select day(changed) from analytics.s order by 1") == [(1,), (2,)]

    def test_a_snapshot_needs_no_md5(self, project, sql):
        if project.engine == "mysql":
            sql(f"uninstall component {MD5}")
        try:
            for v in (1, 2):
                snapshot(project, f"select 1 as id, {v} as v")
        finally:
            if project.engine == "mysql":
                sql(f"install component {MD5}")
        assert sql("select count(distinct dbt_scd_id) from analytics.s") == [(2,)]

    def test_a_failed_insert_brings_back_the_deleted_rows(self, project, sql):
        incremental(project, "unique_key='id'", "select 1 as id, 1 as v")
        sql("alter table analytics.m add check (v < 5)")
        incremental(project, "unique_key='id'", "select 1 as id, 9 as v", code=1)
        assert (sql("select * from analytics.m"), project.relations()) == ([(1, 1)], {"m": "table"})

    def test_a_merge_adds_no_row_that_its_update_took_out_of_the_predicate(self, project, sql):
        config = "incremental_strategy='merge', unique_key='id', incremental_predicates=['DBT_INTERNAL_DEST.v = 1']"
        for v in (1, 2):
            incremental(project, config, f"select 1 as id, {v} as v")
        assert sql("select * from analytics.m") == [(1, 2)]

    def test_a_wider_column_keeps_its_collation_and_comment(self, project, sql):
        incremental(project, "", "select 'a' as v, timestamp '2024-01-01 00:00:00' as t")
        sql("alter table analytics.m modify v varchar(1) collate utf8mb4_bin not null comment 'Kept'")
        incremental(project, "", "select 'é東😀' as v, timestamp '2024-01-01 00:00:00.5' as t")
        assert sql("select v, microsecond(t) from analytics.m order by t") == [("a", 0), ("é東😀", 500_000)]
        _, _, collation, takes_null, *_, comment = sql("show full columns from analytics.m")[0]
        assert (collation, takes_null, comment) == ("utf8mb4_bin", "NO", "Kept")

    def test_a_contracts_types_are_the_tables(self, project, sql):
        types = {"id": "smallint", "ok": "boolean", "v": "text", "t": "datetime"}
        columns = [{"name": name, "data_type": kind} for name, kind in types.items()]
        project.write({"models/m.yml": json.dumps({"models": [{"name": "m", "columns": columns}]})})
        config, select = (
            "contract={'enforced': true}, on_schema_change='fail'",
            "select 1 id, true ok, 'a' v, now({}) t",
        )
        for _ in range(2):
            incremental(project, config, select.format(""))
        assert "would round it" in incremental(project, config, select.format(6), code=1)
        assert sql("select count(*) from analytics.m") == [(2,)]

    def test_a_zero_date_is_kept_or_refused(self, project, sql):
        with server_mode(sql, "NO_ZERO_DATE"):
            project.write({"seeds/s.csv": "d\n0000-00-00\n"})
            project.configure("seeds: {+column_types: {d: date}}")
            project.run("seed", code=1)
        with server_mode(sql, ""):
            project.run("seed")
        assert sql("select d from analytics.s") == [("0000-00-00",)]


def test_a_long_list_is_not_cut(project, sql):
    values = "select repeat('x', 2000) as v union all select 'y'"
    project.write(
        {
            "models/m.sql": f"{{{{ config(materialized='table') }}}} select {{{{ dbt.listagg('v') }}}} as v from ({values}) t"
        }
    )
    project.run("run")
    assert sql("select length(v) from analytics.m") == [(2002,)]


def test_safe_cast_gives_null_and_not_zero(project, sql):
    casts = ", ".join(
        f"{{{{ dbt.safe_cast(\"'{v}'\", dbt.type_int()) }}}} as c{n}" for n, v in enumerate(["x", "7x", "-7"])
    )
    project.write({"models/m.sql": f"{{{{ config(materialized='table') }}}} select {casts}"})
    project.run("run")
    assert sql("select * from analytics.m") == [(None, None, -7)]


def test_a_name_of_64_characters(project, sql):
    project.write({f"models/{'n' * 64}.sql": "{{ config(materialized='table') }} select 1 as id"})
    project.run("run")
    project.run("run")
    assert project.relations() == {"n" * 64: "table"}


def test_grants_follow_the_config(project, sql):
    for user in ("bo", "cy@localhost"):
        sql(f"create user if not exists {user}")
    held = "select grantee from information_schema.table_privileges where table_name = 'granted'"
    for user, grantee in [("bo", "'bo'@'%'"), ("cy@localhost", "'cy'@'localhost'"), ("bo", "'bo'@'%'")]:
        project.write(
            {
                "models/granted.sql": f"{{{{ config(materialized='table', grants={{'select': ['{user}']}}) }}}} select 1 as id"
            }
        )
        project.run("run")
        assert sql(held) == [(grantee,)]


@pytest.mark.parametrize(
    "hook",
    [
        "update {{ this }} m join raw.t t on m.id = t.id set t.id = 9",
        "delete t from {{ this }} m join raw.t as t on m.id = t.id",
        "rename table raw.t to raw.gone",
    ],
)
def test_a_review_writes_no_joined_table(project, sql, repository, hook):
    sql("create schema raw")
    sql("create table raw.t as select 1 as id")
    repository(project.root).commit()
    project.write({"models/m.sql": f"{{{{ config(materialized='table', post_hook=\"{hook}\") }}}} select 1 as id"})
    project.run("review", code=None)
    assert sql("select * from raw.t") == [(1,)]


def test_two_runs_take_turns(project, sql):
    select = (
        "select 1 as id {% if is_incremental() %} from dual where not exists (select 1 from {{ this }}) {% endif %}"
    )
    project.write(
        {"models/m.sql": f"{{{{ config(materialized='incremental', pre_hook='select sleep(4)') }}}} {select}"}
    )
    outputs = [process.communicate()[0] for process in [project.start("run") for _ in range(2)]]
    assert any("Waiting for another run" in output for output in outputs), outputs
    assert sql("select * from analytics.m") == [(1,)]


def test_ctrl_c_stops_the_query_on_the_server(project, sql):
    project.write(
        {
            "models/m.sql": "{{ config(materialized='table') }} select sleep(600) as slept from (select 1 union select 2) t"
        }
    )
    process = project.start("run")
    running = "select 1 from information_schema.processlist where state = 'User sleep'"
    while not sql(running):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (sql(running), project.relations()) == ([], {})


def test_a_hook_can_use_the_names_that_the_kept_table_has(project, sql):
    sql("create schema raw")
    sql("create table raw.ids (id int primary key) select 1 as id")
    hooks = [
        "alter table {{ this }} add constraint known foreign key (id) references raw.ids (id)",
        "alter table {{ this }} add constraint positive check (id > 0)",
        "create trigger analytics.same before insert on {{ this }} for each row set new.id = 1",
    ]
    project.write({"models/m.sql": f"{{{{ config(materialized='table', post_hook={hooks}) }}}} select id from raw.ids"})
    project.run("run")
    project.run("run")
    assert project.relations() == {"m": "table"}
    assert sql("select event_object_table from information_schema.triggers where trigger_name = 'same'") == [("m",)]


def test_a_view_is_put_back_after_its_post_hook_fails(project, sql):
    for n, hook, code in (1, "select 1", 0), (2, "select 1", 0), (3, "select broken", 1):
        project.write({"models/m.sql": f"{{{{ config(post_hook='{hook}') }}}} select {n} as n"})
        project.run("run", code=code)
    assert (project.relations(), sql("select * from analytics.m")) == ({"m": "view"}, [(2,)])


@pytest.mark.parametrize("strategy", ["merge", "delete+insert"])
def test_a_predicate_can_read_the_models_own_table(project, sql, strategy):
    predicate = "'DBT_INTERNAL_DEST.id >= (select max(id) from ' ~ this ~ ')'"
    config = f"incremental_strategy='{strategy}', unique_key='id', incremental_predicates=[{predicate}]"
    for v in (10, 20):
        incremental(project, config, f"select 1 as id, {v} as v union all select 2, {v}")
    assert sql("select * from analytics.m order by id, v") == [(1, 10), (1, 20), (2, 20)]
    assert project.relations() == {"m": "table"}


def test_a_table_takes_a_constant_time_from_a_subquery(project, sql):
    select = (
        "select * from (select 1 as id, timestamp '2020-01-02 03:04:05.678' as t, date '2020-01-02' as d, 2 as n) s"
    )
    project.write({"models/m.sql": f"{{{{ config(materialized='table') }}}} {select}"})
    project.run("run")
    moment = datetime(2020, 1, 2, 3, 4, 5, 678000)
    assert sql("select * from analytics.m") == [(1, moment, moment.date(), 2)]
