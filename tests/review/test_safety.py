"""A review changes nothing that exists."""

import signal
import time

import pytest

SLOW = {
    "duckdb": "select count(*) as n from range(100000000000) as t(n) where n % 7 = 3",
    "postgres": "select 1 as n from pg_sleep(60)",
}


def review_leaving_all_alone(repo, flags="", code=0):
    before = repo.everything()
    report = repo.review(flags, code)
    assert repo.everything() == before
    return report


def test_every_kind_of_node_under_a_schema_macro_that_ignores_the_target(repo):
    repo.query("create table audit (id int)")
    repo.configure("""
        on-run-start: insert into audit values (1)
        on-run-end: insert into audit values (2)
        models: {+post-hook: insert into audit values (3), +pre-hook: insert into audit values (4)}
        data_tests: {+store_failures: true}
    """)
    repo.commit_shop(
        {
            "macros/names.sql": "{% macro generate_schema_name(custom, node) %}marts{% endmacro %}",
            "seeds/rates.csv": "rate\n1\n",
            "models/log.sql": """{{ config(materialized='incremental') }} select * from {{ ref('paid') }}
                {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}""",
            "models/batches.sql": """{{ config(materialized='incremental', incremental_strategy='microbatch',
                event_time='day', begin='2020-01-01', batch_size='year', unique_key='id') }}
                select *, date '2021-01-01' as day from {{ ref('paid') }}""",
            "snapshots/history.sql": """{% snapshot history %}
                {{ config(target_schema='marts', unique_key='id', strategy='check', check_cols='all') }}
                select * from {{ ref('paid') }} {% endsnapshot %}""",
        }
    )
    repo.run("build")
    repo.zero_coupons()
    repo.git("add", "models/paid.sql")
    repo.write({"seeds/rates.csv": "rate\n2\n"})
    report = review_leaving_all_alone(repo)
    diffs = {name: node["diff"] for name, node in report["nodes"].items()}
    assert [diffs[name]["rows_after"] for name in ("log", "batches", "rates", "history")] == [3, 3, 1, 4]
    assert (diffs["history"]["added"], diffs["history"]["changed"]) == (1, 1)
    assert diffs["batches"]["changed"] == 1
    assert any(note.startswith("Hooks ran only where") for note in report["notes"])


def test_a_new_snapshot_starts_at_one_moment_on_both_sides(repo):
    snapshot = """{% snapshot history %}{{ config(unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('paid') }} {% endsnapshot %}"""
    repo.commit_shop({"snapshots/history.sql": snapshot})
    repo.zero_coupons()
    diff = review_leaving_all_alone(repo)["nodes"]["history"]["diff"]
    assert (diff["added"], diff["removed"], diff["changed"]) == (1, 0, 1)


@pytest.mark.parametrize(
    "jinja",
    [
        "{% do run_query('delete from kept.t') %}",
        "{% do run_query('select 1; /* then */ DROP TABLE kept.t; select 2') %}",
        "{% call statement('x') %} insert into kept.t select 1 from {{ ref('a') }}; commit {% endcall %}",
        "{% do adapter.drop_relation(api.Relation.create(none, 'kept', 't', 'table')) %}",
        "{% do adapter.drop_schema(api.Relation.create(none, 'kept')) %}",
        "{% do run_query('create table kept.made as select 1 as id') %}",
        "{% do run_query('create table temp as select 1 as id') %}",
        "{% do run_query('explain analyze delete from kept.t') %}",
        "{% do run_query('drop table if exists ' ~ this ~ ', kept.t') %}",
        "{{ config(sql_header='update kept.t set id = 9;') }}",
    ],
)
def test_a_macros_writes_are_held_back(repo, jinja):
    repo.query("create schema kept; create table kept.t as select 1 as id")
    repo.commit({"models/a.sql": "select 1 as id", "models/m.sql": jinja + "select * from {{ ref('a') }}"})
    repo.write({"models/a.sql": "select 2 as id"})
    node = review_leaving_all_alone(repo)["nodes"]["m"]
    assert node["diff"]["added"] == 1 and "was not run" in node["notes"][0]


def test_a_macro_may_use_temporary_tables(repo):
    repo.write_profile(threads=1)
    repo.query("create table work as select 0 as id")
    model = """{% do run_query('create temp table work as select * from ' ~ ref('a')) %}
        {% do run_query('update work set id = id * 10') %} select * from work"""
    repo.commit({"models/a.sql": "select 1 as id", "models/m.sql": model})
    repo.write({"models/a.sql": "select 2 as id"})
    diff = review_leaving_all_alone(repo, "--examples")["nodes"]["m"]["diff"]
    assert (diff["removed_rows"]["rows"], diff["added_rows"]["rows"]) == ([[10]], [[20]])


def test_queries_that_write(postgres_repo):
    repo = postgres_repo
    repo.query("create table t as select 1 as id; create sequence s")
    repo.query("create function wipe() returns int language sql as 'delete from t returning id'")
    reads = "select * from {{ ref('a') }}"
    repo.commit(
        {
            "models/a.sql": "select 1 as id",
            "models/by_function.sql": "{% call statement('x') %}select wipe(){% endcall %}{{ adapter.commit() }}"
            + reads,
            "models/by_own_sql.sql": "select wipe() as n, id from {{ ref('a') }}",
            "models/by_cte.sql": "with gone as (delete from t returning id) " + reads,
            "models/by_into.sql": "{% do run_query('select 1 as id into made') %}" + reads,
            "models/by_sequence.sql": "select nextval('s') as n, id from {{ ref('a') }}",
        }
    )
    repo.write({"models/a.sql": "select 2 as id"})
    nodes = review_leaving_all_alone(repo, "--query 'select wipe()'")["nodes"]
    assert nodes["by_function"]["diff"]["added"] == 1
    assert all("also writes" in nodes[name]["not_compared"] for name in ("by_cte", "by_into", "by_sequence"))
    assert "function that writes" in nodes["by_own_sql"]["not_compared"]
    assert repo.column("select is_called from s") == [False]


def test_custom_materializations(repo):
    repo.query("create table published as select 0 as id")
    macros = """
        {% materialization doubled, default %}
          {% call statement('main') %}create table {{ this }} as select id * 2 as id from ({{ sql }}) as t{% endcall %}
          {% call statement('also') %}insert into published select * from {{ this }}{% endcall %}
          {{ adapter.commit() }}{{ return({'relations': [this]}) }}
        {% endmaterialization %}
        {% materialization elsewhere, default %}
          {% call statement('main') %}insert into published {{ sql }}{% endcall %}{{ return({'relations': []}) }}
        {% endmaterialization %}
    """
    repo.commit(
        {
            "macros/m.sql": macros,
            "models/a.sql": "{{ config(materialized='doubled') }} select 1 as id",
            "models/b.sql": "{{ config(materialized='elsewhere') }} select * from {{ ref('a') }}",
        }
    )
    repo.edit("macros/m.sql", "id * 2", "id * 3")
    nodes = review_leaving_all_alone(repo, "--examples")["nodes"]
    assert nodes["a"]["reasons"] == ["materialization doubled"]
    assert nodes["b"]["diff"]["added_rows"]["rows"] == [[3]]


def test_external_and_python_models(duckdb_repo):
    repo = duckdb_repo
    python = "def model(dbt, session):\n    rows = dbt.ref('paid')\n    {}\n    return rows\n"
    repo.commit_shop(
        {
            "models/file.sql": "{{ config(materialized='external', location='out.csv') }} from {{ ref('paid') }}",
            "models/pure.py": python.format("rows = rows.filter('amount > 0')"),
            "models/saves.py": python.format("rows.write_csv('saved.csv')"),
            "models/runs_sql.py": python.format("session.execute(f'create or replace table {\"x\"} as select 1')"),
        }
    )
    repo.run("run")
    repo.zero_coupons()
    nodes = review_leaving_all_alone(repo)["nodes"]
    assert (nodes["file"]["diff"]["added"], nodes["pure"]["diff"]["removed"]) == (1, 1)
    assert "write_csv" in nodes["saves"]["not_compared"] and "SQL that writes" in nodes["runs_sql"]["not_compared"]


def test_a_changed_hook_is_unknown(duckdb_repo):
    repo = duckdb_repo
    repo.commit_shop()
    repo.edit("models/paid.sql", "select", "{{ config(post_hook='delete from {{ this }}') }} select")
    nodes = repo.review("--fail-on change", code=1)["nodes"]
    assert "hooks" in nodes["paid"]["not_compared"] and nodes["totals"]["not_compared"]


@pytest.fixture
def start_slow():
    """Starts a review, and returns once it is running a slow model or query, with its scratch schemas made."""
    started = []

    def start(repo, as_query=False, env=None):
        announced = "{{ log('now ' ~ ref('a').schema, true) }}" + SLOW[repo.engine]
        slow = "{% if '_old' in ref('a').schema %}select 1{% else %}" + announced + "{% endif %}"
        repo.commit({"models/a.sql": "select 1 as n"})
        repo.write({"models/a.sql": "select 2 as n"} | ({} if as_query else {"models/slow.sql": slow}))
        started.append(process := repo.start("review --debug" + f' --query "{slow}"' * as_query, env))
        assert any("now sqlmill_review_" in line for line in process.stdout)
        time.sleep(0.2)
        (repo.root / "models/slow.sql").unlink(missing_ok=True)
        return process

    yield start
    for process in started:
        process.kill()


@pytest.mark.parametrize(("stop", "as_query"), [(signal.SIGINT, False), (signal.SIGINT, True), (signal.SIGTERM, False)])
def test_an_interrupted_review_clears_up(repo, start_slow, stop, as_query):
    process = start_slow(repo, as_query)
    process.send_signal(stop)
    assert "Interrupted." in process.communicate(timeout=30)[0] and process.returncode == 2
    assert repo.scratch_schemas() == []


def test_schemas_left_by_another_machine_are_dropped(postgres_repo):
    postgres_repo.commit()
    postgres_repo.query(f"create schema sqlmill_review_{int(time.time()):08x}00c0ffee_new0")
    assert "Dropped 1 scratch schema" in postgres_repo.review()["notes"][-1]


def test_the_next_review_clears_up_after_a_killed_one(repo, start_slow):
    process = start_slow(repo)
    process.kill()
    process.communicate()
    if repo.engine == "postgres":  # as when the server notices that its client has gone
        repo.query(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
            "where datname = current_database() and pid <> pg_backend_pid()"
        )
    repo.query("create schema sqlmill_review_notes")
    assert len(repo.scratch_schemas()) == 3
    assert "Dropped 2 scratch schemas" in repo.run("review").stdout
    assert repo.scratch_schemas() == ["sqlmill_review_notes"]


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_review_leaves_a_running_one_alone(postgres_repo, start_slow, tmp_path, is_elsewhere):
    repo = postgres_repo
    process = start_slow(repo, env={"TMPDIR": str(tmp_path)} if is_elsewhere else {})
    try:
        running = repo.scratch_schemas()
        assert "Data changes" in repo.run("review").stdout
        assert repo.scratch_schemas() == running != []
    finally:
        process.terminate()
        process.communicate(timeout=30)


def test_a_foreign_key_does_not_tie_a_scratch_table_to_a_real_one(repo):
    contracts = """
        models:
          - name: parent
            columns: [{name: id, data_type: int, constraints: [{type: primary_key}]}]
          - name: child
            columns:
              - {name: id, data_type: int, constraints: [{type: foreign_key, to: ref('parent'), to_columns: [id]}]}
    """
    repo.configure("models: {+materialized: table, +contract: {enforced: true}}")
    models = {"parent": "select 1 as id union all select 2", "child": "select min(id) as id from {{ ref('parent') }}"}
    repo.commit({f"models/{name}.sql": sql for name, sql in models.items()} | {"models/m.yml": contracts})
    repo.run("run")
    repo.edit("models/child.sql", "min", "max")
    assert review_leaving_all_alone(repo)["nodes"]["child"]["diff"]["added"] == 1
