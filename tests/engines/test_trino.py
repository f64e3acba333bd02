import signal
import time

import pytest
from engines.faults import cut_everywhere

READ = "select id, v from analytics.m order by id"


def table(config, select="select 1 as id, {{ var('round', 0) }} as v"):
    return {"models/m.sql": f"{{{{ config(materialized='table', {config}) }}}} {select}"}


def definition(project, kind="table"):
    return project.warehouse.run(f"show create {kind} analytics.m")[0][0]


def test_properties(project):
    project.write(table("""properties={'format': "'ORC'", 'partitioning': "array['v']"}"""))
    for _ in range(2):
        project.run("run")
        assert "format = 'ORC'" in definition(project)
        assert "partitioning = ARRAY['v']" in definition(project)


@pytest.mark.parametrize("choice", ["rename", "drop", "replace"])
def test_no_way_to_replace_a_table_loses_it(project, choice):
    project.write(table(f"on_table_exists='{choice}'"))
    writes = cut_everywhere(project, "run", READ, lambda round: [(1, round)])
    assert writes == {"rename": 4, "drop": 4, "replace": 1}[choice]
    project.write(table(f"on_table_exists='{choice}'", "select 1 as id, 1 / 0 as v"))
    project.run("run", code=1)
    assert (project.query(READ), project.relations()) == ([(1, writes)], {"m": "table"})


def test_skip_keeps_the_table_and_a_misspelt_choice_is_refused(project):
    project.write(table("on_table_exists='skip'"))
    project.run("run")
    project.run("run --vars '{round: 1}'")
    project.write(table("on_table_exists='renam'"))
    assert "Did you mean 'rename'?" in project.run("run --vars '{round: 2}'", code=1).output
    assert project.query(READ) == [(1, 0)]


def test_a_catalog_that_cannot_replace_a_table_gets_a_rename(project):
    project.write_profile(catalog="memory")
    project.write(table(""))
    project.run("run")
    project.run("run --vars '{round: 1}'")
    assert project.query("select * from memory.analytics.m") == [(1, 1)]


def test_views_and_materialized_views(project):
    project.write({"models/m.sql": "{{ config(view_security='invoker') }} select 1 as id, 0 as v"})
    project.run("run")
    assert "SECURITY INVOKER" in definition(project, "view")
    for v in (1, 2):
        project.write({"models/m.sql": f"{{{{ config(materialized='materialized_view') }}}} select 1 as id, {v} as v"})
        project.run("run")
        assert project.query(READ) == [(1, v)]
    assert "MATERIALIZED VIEW" in definition(project, "materialized view")


def test_the_profile_and_a_hook_set_the_session(project):
    project.write_profile(timezone="Asia/Tokyo", session_properties={"query_max_run_time": "77m"}, schema="Analytics")
    shown = (
        "{% if execute %}{{ run_query('show session like \\'query_max_%_time\\'').columns[1] | join(' ') }}{% endif %}"
    )
    project.write(table("", f"select current_timezone() as id, '{shown}' as v"))
    project.configure('models: {+pre-hook: "set session query_priority = 2; set session query_priority = 3"}')
    for _ in range(2):
        project.run("run")
    ((zone, limits),) = project.query(READ)
    assert (zone, "77m" in limits) == ("Asia/Tokyo", True)


def test_a_hooks_session_ends_with_its_model(project):
    project.write_profile(threads=1)
    zone = "{{ config(materialized='table') }} select current_timezone() as zone"
    hook = """{{ config(pre_hook="set time zone 'Asia/Tokyo'") }}"""
    project.write({"models/a.sql": hook + zone, "models/b.sql": zone + " from {{ ref('a') }}"})
    project.run("run")
    assert project.query("select * from analytics.a, analytics.b") == [("Asia/Tokyo", "UTC")]


def test_weeks_start_on_monday_and_a_seeds_json_is_parsed(project):
    project.write_profile(catalog="memory")
    project.configure("seeds: {+column_types: {doc: json}}")
    weeks = [f"{{{{ dbt.datediff(dbt.date(2024, 1, {d}), dbt.date(2024, 1, {d + 1}), 'week') }}}}" for d in (6, 7)]
    select = f"select {weeks[0]} as sunday, {weeks[1]} as monday, json_array_length(doc) as n from {{{{ ref('s') }}}}"
    project.write({"seeds/s.csv": 'doc\n"[1, 2]"\n', "models/weeks.sql": select})
    project.run("build")
    assert project.query("select * from memory.analytics.weeks") == [(0, 1, 2)]


def test_a_date_spine_takes_text_and_gives_dates(project):
    project.write({"models/m.sql": """{{ dbt.date_spine('day', "'2024-01-01'", "'2024-01-02'") }}"""})
    project.run("run")
    assert project.column("select typeof(date_day) from analytics.m") == ["date"]


def test_insert_overwrite_is_refused_before_anything_is_written(project):
    config = "materialized='incremental', incremental_strategy='insert_overwrite'"
    project.write({"models/m.sql": f"{{{{ config({config}) }}}} select 1 as id"})
    assert "trino has: append, delete+insert, merge, microbatch" in project.run("run", code=1).output
    assert project.relations() == {}


def test_ctrl_c_cancels_the_query_on_the_server(project):
    numbers = " cross join ".join(f"unnest(sequence(1, 10000)) t{n} (n{n})" for n in range(4))
    project.write(table("", f"select 1 as id, sum(n0 % n1 + n2 % n3) as v from {numbers}"))
    states = "select state from system.runtime.queries where source = 'sqlmill' and query like '%n2 % n3%'"
    process = project.start("run")
    while project.column(states) != ["RUNNING"]:
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (project.statuses(), project.column(states), project.relations()) == ({"m": "error"}, ["FAILED"], {})


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"method": "ldap", "password": "a-long-password"}, "BasicAuthentication"),
        ({"method": "jwt", "jwt_token": "a.long.token"}, "JWTAuthentication"),
        ({"method": "certificate", "client_certificate": "a", "client_private_key": "b"}, "CertificateAuthentication"),
        ({"method": "kerberos", "principal": "me@EXAMPLE.COM"}, "KerberosAuthentication"),
        ({"method": "gssapi", "mutual_authentication": "OPTIONAL"}, "GSSAPIAuthentication"),
        ({"method": "oauth"}, "OAuth2Authentication"),
        ({"method": "oauth_console"}, "OAuth2Authentication"),
    ],
)
def test_credentials_go_only_over_verified_tls(settings, kind):
    from sqlmill.engines.trino import Trino
    from sqlmill.engines.trino.driver import authentication, client_arguments
    from sqlmill.project.profile import Target

    place = {"host": "127.0.0.1", "port": "443", "user": "me", "catalog": "c", "schema": "s", "http_scheme": "http"}
    engine = Trino(Target("dev", "trial", "trino", 1, place | settings, "profiles.yml", 1))
    arguments = client_arguments(engine.profile)
    assert (type(authentication(engine.profile)).__name__, arguments["http_scheme"], arguments["verify"]) == (
        kind,
        "https",
        True,
    )


def test_a_run_builds_on_schemas_that_it_listed_side_by_side(project):
    model = "{{ config(materialized='incremental', schema='%s') }} select 1 as id"
    project.write({f"models/in_{name}.sql": model % name for name in "abc"})
    for _ in range(2):
        project.run("run")
    assert [project.query(f"select count(*) from analytics_{name}.in_{name}") for name in "abc"] == [[(2,)]] * 3


@pytest.mark.parametrize(("schema", "named"), [("filtered", "row filter"), ("masked", "column mask")])
def test_a_table_whose_rows_or_values_are_hidden_is_never_copied_over_itself(project, schema, named):
    project.write_profile(catalog="guarded", schema=schema)
    model = "{{ config(materialized='incremental') }} select 1 as id, {{ var('v', 1) }} as v"
    project.write({"models/m.sql": model, "tests/t.sql": "select * from {{ ref('m') }} where false"})
    project.run("run")
    assert named in project.run("run --vars 'v: 1.5'", code=1).output
    assert named in project.run("build --test-first", code=1).output
    project.warehouse.run(f"alter table guarded.{schema}.m rename to guarded.{schema}.whole")
    assert project.query(f"select * from guarded.{schema}.whole") == [(1, 1)]
