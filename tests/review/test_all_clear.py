"""No data changes must mean that merging changes no data. What cannot be shown is unknown."""

import json

import pytest

RAW = {"seeds/raw.csv": "id,n,day\n1,10,1\n2,20,2\n3,30,3\n"}
ROWS = "select id, n, day from {{ ref('raw') }}"
SNAPSHOT = "snapshots: [{name: s, relation: \"ref('m')\", config: {unique_key: id, strategy: check, check_cols: all}}]"


def incremental(sql=ROWS, branch=None, **config):
    later = f"{{% if is_incremental() %}} where {branch} {{% endif %}}" if branch else ""
    return f"{{{{ config({ {'materialized': 'incremental'} | config }) }}}} {sql} {later}"


def newer(column):
    return f"{column} > (select max({column}) from {{{{ this }}}})"


def reviewed(repo, before, after, built="build", code=1, flags=""):
    """The nodes of a review with --fail-on change. A text stands for the model `m`."""
    before, after = ({"models/m.sql": each} if isinstance(each, str) else each for each in (before, after))
    repo.commit(RAW | before)
    if built:
        repo.run(built)
    repo.write(after)
    return repo.review(f"--fail-on change {flags}", code)["nodes"]


def counts(node):
    return node["diff"]["added"], node["diff"]["removed"], node["diff"]["changed"]


@pytest.mark.parametrize("built", [None, "build"])
@pytest.mark.parametrize("before", [incremental(unique_key="id"), "{{ config(materialized='table') }}" + ROWS])
def test_a_next_run_that_repeats_rows(repo, before, built):
    node = reviewed(repo, before, incremental(f"{ROWS} where id > 0"), built)["m"]
    assert counts(node) == (3, 0, 0) and "After a full refresh: no change." in node["notes"]


def test_tests_see_the_next_run(duckdb_repo):
    tested = {"models/m.yml": "models: [{name: m, columns: [{name: id, data_tests: [unique]}]}]"}
    reviewed(duckdb_repo, tested | {"models/m.sql": incremental(unique_key="id")}, incremental(), None)
    assert "fails on 3 rows, and passed on the base" in duckdb_repo.run("review --fail-on tests", 1).stdout


@pytest.mark.parametrize("before", [incremental(branch=newer("id")), {}])
def test_a_broken_branch_of_an_edited_or_new_model(repo, before):
    after = incremental(ROWS.replace(" n,", " n + 0 as n,"), "idd > 1")
    assert "idd" in reviewed(repo, before, after, None)["m"]["error"]


@pytest.mark.parametrize("built", [None, "build"])
def test_a_refactored_incremental_model_is_cleared(repo, built):
    after = incremental(f"with r as (select distinct * from ({ROWS}) as t) select * from r", "r." + newer("day"))
    reviewed(
        repo,
        incremental(branch=newer("day"), unique_key="id"),
        after.replace("'}", "', 'unique_key': ['id']}"),
        built,
        0,
    )


def test_a_filter_that_moves_past_a_window(duckdb_repo):
    summed = "select id, sum(n) over () as total from {{ ref('raw') }}"
    before, after = incremental(f"select * from ({summed}) as t", newer("id")), incremental(summed, newer("id"))
    assert counts(reviewed(duckdb_repo, before, after)["m"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (incremental(branch=newer("id")), incremental(branch=newer("day")), "met no rows"),
        (incremental(branch=newer("day"), unique_key="id"), incremental(branch=newer("day")), "unique_key"),
        (incremental(unique_key="id"), incremental(unique_key="id", full_refresh=True), "full_refresh"),
        (incremental(unique_key="id"), incremental(materialized="table", unique_key="id"), "materialized"),
        (f"{ROWS} where id > 7", f"{ROWS} where id > 8", "none on either side"),
        (
            "select sum(n * 3) as v from {{ ref('raw') }} where id > 7",
            "select sum(n * 5) as v from {{ ref('raw') }} where id > 7",
            "nulls",
        ),
    ],
)
def test_logic_that_met_no_rows_is_unknown(duckdb_repo, before, after, why):
    assert why in reviewed(duckdb_repo, before, after)["m"]["not_compared"]


def test_an_empty_source_behind_an_ephemeral_model(repo):
    repo.query("create schema raw; create table raw.t (n int)")
    step = "{{ config(materialized='ephemeral') }} select n from {{ source('raw', 't') }} where n > "
    before = {
        "models/s.yml": "sources: [{name: raw, tables: [{name: t}]}]",
        "models/step.sql": step + "1",
        "models/m.sql": "select count(*) as n from {{ ref('step') }}",
    }
    assert "raw.t is empty" in reviewed(repo, before, {"models/step.sql": step + "2"})["m"]["not_compared"]


def test_a_column_that_only_the_branch_reads(duckdb_repo):
    child = incremental("select id from {{ ref('p') }}", "day > 3")
    before = {"models/p.sql": ROWS, "models/m.sql": child}
    nodes = reviewed(duckdb_repo, before, {"models/p.sql": ROWS.replace("day", "day + 1 as day")})
    assert counts(nodes["m"]) == (1, 0, 0)


@pytest.mark.parametrize("kind", ["table", "incremental"])
def test_an_emptied_parent_is_built(repo, kind):
    parent = incremental(branch=newer("id"), materialized=kind)
    before = {"models/p.sql": parent, "models/m.sql": "select n * 3 as v from {{ ref('p') }}"}
    assert counts(reviewed(repo, before, "select n * 5 as v from {{ ref('p') }}", "build --empty")["m"]) == (3, 3, 0)


def test_sql_written_from_an_emptied_parent(duckdb_repo):
    model = "select 0 {% for row in run_query('select n from ' ~ ref('p')) or [] %} + {{ row[0] }} {% endfor %} as v"
    before = {"models/p.sql": ROWS, "models/m.sql": model}
    assert counts(reviewed(duckdb_repo, before, model.replace("+", "-"), "build --empty")["m"]) == (1, 1, 0)


def test_an_unchanged_parent_read_by_name_is_unknown(duckdb_repo):
    model = "select n from analytics.raw"
    assert "by name" in reviewed(duckdb_repo, model, f"{model} where n > 0", "seed")["m"]["not_compared"]


def test_rows_that_only_a_stored_parent_holds(repo):
    before = {"models/p.sql": incremental(unique_key="id"), "models/m.sql": "select id from {{ ref('p') }}"}
    repo.commit(RAW | before)
    repo.run("build")
    repo.query("insert into analytics.p values (0, 0, 0)")
    repo.edit("models/m.sql", "}}", "}} where day > 0")
    assert counts(repo.review()["nodes"]["m"]) == (0, 1, 0)


@pytest.mark.parametrize("builds", [1, 2])
def test_a_snapshot_whether_or_not_the_change_is_built(repo, builds):
    repo.commit(RAW | {"models/m.sql": ROWS, "snapshots/s.yml": SNAPSHOT})
    repo.run("build")
    repo.write({"seeds/raw.csv": "id,n,day\n1,11,1\n2,20,2\n3,30,3\n4,40,4\n"})
    if builds == 2:
        repo.run("build")
    assert counts(repo.review()["nodes"]["s"]) == (2, 0, 1)


def test_a_snapshot_that_checks_fewer_columns_is_unknown(duckdb_repo):
    before = {"models/m.sql": ROWS, "snapshots/s.yml": SNAPSHOT}
    nodes = reviewed(duckdb_repo, before, {"snapshots/s.yml": SNAPSHOT.replace("all", "[n]")})
    assert "check_cols" in nodes["s"]["not_compared"]


def test_a_parents_hook_shapes_its_rows(repo):
    parent = "{{ config(materialized='table', post_hook='update {{ this }} set n = 0 where id = 1') }}" + ROWS
    before = {"models/p.sql": parent, "models/m.sql": "select id from {{ ref('p') }}"}
    assert counts(reviewed(repo, before, "select id from {{ ref('p') }} where n > 0")["m"]) == (0, 1, 0)


def test_a_hook_that_writes_another_node_is_unknown(duckdb_repo):
    parent = "{{ config(post_hook='delete from {{ ref(\"raw\") }} where id = 1') }}" + ROWS
    model = "select id from {{ ref('p') }}"
    nodes = reviewed(duckdb_repo, {"models/p.sql": parent, "models/m.sql": model}, f"{model} where id > 0")
    assert "hook of p" in nodes["m"]["not_compared"]


def test_a_table_that_only_a_hook_fills_is_unknown(duckdb_repo):
    model = "{{ config(pre_hook='create or replace table rates as select 1 as id') }} select id from rates"
    node = reviewed(duckdb_repo, model, f"{model} where id > 0")["m"]
    assert "reads rates, which is written by a hook of m" in node["not_compared"]


@pytest.mark.parametrize(
    ("settings", "name", "body"),
    [
        ("models: {+post-hook: '{{ tidy() }}'}", "tidy()", "delete from {{ this }} where id > 7"),
        ("on-run-end: '{{ tidy() }}'", "tidy()", "select 7"),
        (
            "models: {+incremental_strategy: own}",
            "get_incremental_own_sql(a)",
            "delete from {{ a.target_relation }} where id > 7",
        ),
    ],
)
def test_a_macro_that_only_a_hook_or_a_strategy_calls(duckdb_repo, settings, name, body):
    duckdb_repo.configure(settings)
    macro = f"{{% macro {name} %}}{body}{{% endmacro %}}"
    before = {"macros/m.sql": macro, "models/m.sql": incremental(unique_key="id")}
    reviewed(duckdb_repo, before, {"macros/m.sql": macro.replace("7", "8")})
    assert "The effect is unknown" in duckdb_repo.run("review").stdout


def test_a_committed_env_file_that_changes_is_unknown(duckdb_repo):
    before = {".gitignore": "profiles.yml", ".env": "N=1", "models/m.sql": "select {{ env_var('N') }} as n"}
    reviewed(duckdb_repo, before, {".env": "N=2"}, None)
    assert "unknown: .env changed" in duckdb_repo.run("review").stdout


@pytest.mark.parametrize(
    "read",
    [
        "read_csv('data/a.csv')",
        "read_csv(['data/a.csv'])",
        "'./data/*.csv'",
        "'{{ \"data\" }}/**/a.csv'",
        "{{ source('files', 'a') }}",
    ],
)
def test_a_data_file_counts_as_an_edit(duckdb_repo, read):
    before = {
        "data/a.csv": "id,rate\n1,5\n2,6\n",
        "models/s.yml": "sources: [{name: files, meta: {external_location: 'data/{name}.csv'}, tables: [{name: a}]}]",
        "models/m.sql": f"-- it's a file\nselect *, 'data/a.csv' as file from {read}",
        "models/other.sql": "select 'data' as word, 'a/b' as path",
    }
    nodes = reviewed(duckdb_repo, before, {"data/a.csv": "id,rate\n1,500\n2,6\n", "README.md": "Hello."})
    assert (list(nodes), nodes["m"]["reasons"], counts(nodes["m"])) == (["m"], ["file data/a.csv"], (1, 1, 0))


@pytest.mark.parametrize("flags", ["", "--against prod"])
def test_a_clock_is_no_change(repo, flags):
    clocks = "current_timestamp as a, cast(now() as timestamp) as b, localtimestamp as c, 'now()' as d"
    before = {"models/m.sql": f"select 2 as n, {clocks}", "models/after.sql": "select * from {{ ref('m') }}"}
    repo.configure("models: {+materialized: table}")
    after = (
        f"with one as (select 1 + 1 as n where true) select n, {clocks.replace('current_timestamp', 'now()')} from one"
    )
    reviewed(repo, before, after, "build --target prod", 0, flags)
    repo.edit("models/m.sql", "now() as a", "now() - interval '1 hour' as a")
    repo.review(f"--fail-on change {flags}", 1)


def test_a_test_that_fails_on_more_rows_than_on_the_base(duckdb_repo):
    repo = duckdb_repo
    repo.commit(RAW | {"models/m.sql": ROWS, "tests/small.sql": "select * from {{ ref('m') }} where n > 25"})
    repo.edit("models/m.sql", " n,", " n + 1 as n,")
    assert "fails on 1 row, as it did on the base" in repo.run("review").stdout
    repo.edit("models/m.sql", "+ 1", "+ 10")
    assert "fails on 2 rows, and failed on 1 row on the base" in repo.run("review").stdout


@pytest.mark.parametrize("form", ["text", "markdown", "json", "html"])
def test_a_side_that_does_not_parse_replaces_the_report(duckdb_repo, form):
    repo, command = duckdb_repo, f"review --output {form} --output-path report"
    repo.commit({"models/a.sql": "select 1 as id", "models/b.sql": "select id from {{ ref('a') }}"})
    repo.run(command)
    earlier = (repo.root / "report").read_text()
    (repo.root / "models/a.sql").unlink()
    repo.run(command, 2)
    report = (repo.root / "report").read_text()
    assert report != earlier and (form == "html" or ("did not finish" in report or '"error": "' in report))
    assert "models/b.sql" in json.loads(repo.run("review --output json", 2).stdout)["error"]


@pytest.mark.parametrize(
    "model",
    [
        "select cast(email as integer) as n from people",
        "select cast(big as smallint) as n from people",
        "select {{ run_query('select cast(email as integer) from people') }}",
        "{% if execute %}select cast('{{ run_query('select email from people')[0][0] }}' as integer){% endif %}",
        "{% if execute %}{{ exceptions.raise_compiler_error(run_query('select * from people')[0][0]) }}{% endif %}",
        incremental(
            "select email from people, (values (1), (2)) as t(n)", unique_key="email", incremental_strategy="merge"
        ),
    ],
)
def test_without_examples_no_error_holds_a_rows_value(repo, model):
    repo.query("create table people as select 'jane@private.example' as email, 7654321 as big")
    repo.commit({"models/m.sql": "select 1 as id"})
    failing = "select * from people where cast(email as integer) > 0"
    repo.write({"models/n.sql": model, "tests/t.sql": failing})
    # Every form of output is made from what the JSON holds.
    report = repo.review(f"--query '{failing}'", 1)
    assert "--examples shows it" in report["nodes"]["n"]["error"]
    assert "private" not in str(report) and "7654321" not in str(report)
    assert "private" in repo.review("--examples", 1)["tests"][0]["message"]


def test_a_clock_in_jinja_is_no_change(duckdb_repo):
    stamps = "'{{ modules.datetime.datetime.now() }}' as a, '{{ modules.datetime.datetime.utcnow().isoformat() }}' as b"
    reviewed(duckdb_repo, f"select 2 as n, {stamps}", f"select 1 + 1 as n, {stamps}", None, 0)


@pytest.mark.parametrize(
    "guarded",
    [
        "{% if target.name == 'prod' %} where id > 1 {% endif %}",
        "{% set live = target.name == 'prod' %}{% if false %}{% elif live %} where id > 1 {% endif %}",
        "{% if is_live() %}{% if true %} where true {% endif %} and id > 1 {% endif %}",
        "{{ 'where id > 1' if env_var('LIVE', '') }}",
    ],
)
def test_logic_that_only_another_target_reaches_is_unknown(duckdb_repo, guarded):
    macro = {"macros/m.sql": "{% macro is_live() %}{{ return(target.name == 'prod') }}{% endmacro %}"}
    model = f"{ROWS} {guarded}"
    reviewed(duckdb_repo, macro | {"models/m.sql": model}, model.replace(" n,", " n + 0 as n,"), None, 0)
    duckdb_repo.write({"models/m.sql": model.replace("> 1", "> 2")})
    assert "depends on the target" in duckdb_repo.review("--fail-on change", 1)["nodes"]["m"]["not_compared"]


def test_a_materialization_that_only_another_target_gets_is_unknown(duckdb_repo):
    duckdb_repo.configure("""models: {+materialized: "{{ 'incremental' if target.name == 'prod' else 'view' }}"}""")
    after = (duckdb_repo.root / "dbt_project.yml").read_text().replace("incremental", "table")
    assert "depends on the target" in reviewed(duckdb_repo, ROWS, {"dbt_project.yml": after}, None)["m"]["not_compared"]


@pytest.mark.parametrize("built", [None, "build"])
def test_a_branch_that_queries_its_own_table(duckdb_repo, built):
    model = incremental(branch="id > {{ run_query('select max(id) from ' ~ this)[0][0] }}")
    reviewed(duckdb_repo, model, model.replace(" n,", " n + 0 as n,"), built, 0)
    duckdb_repo.write({"models/m.sql": model.replace("max(id)", "max(day)")})
    assert "met no rows" in duckdb_repo.review("--fail-on change", 1)["nodes"]["m"]["not_compared"]


@pytest.mark.parametrize(("columns", "why"), [("id, n", "no longer gives: day"), ("id, n, day as d", "a rename")])
def test_columns_that_the_next_run_refuses(duckdb_repo, columns, why):
    after = incremental(ROWS.replace("id, n, day", columns))
    assert why in reviewed(duckdb_repo, incremental(), after, None)["m"]["error"]
