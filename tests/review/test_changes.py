"""What counts as a change, and how far it reaches."""

import json

import pytest


def counts(node):
    return node["diff"]["added"], node["diff"]["removed"], node["diff"]["changed"]


@pytest.mark.parametrize("is_built", [False, True])
def test_a_changed_column_reaches_only_what_reads_it(repo, is_built):
    repo.commit_shop()
    if is_built:
        repo.run("build")
    repo.zero_coupons()
    report = repo.review("--examples")
    nodes = report["nodes"]
    assert {name: node["status"] for name, node in nodes.items()} == {
        "paid": "changed",
        "totals": "affected",
        "revenue": "affected",
    }
    assert nodes["totals"]["impact"] == {"kind": "columns", "changed": ["total"], "added": [], "removed": []}
    assert counts(nodes["paid"]) == counts(nodes["totals"]) == (0, 0, 1)
    assert nodes["totals"]["diff"]["changed_rows"] == [{"key": ["ann"], "values": {"total": [30, 10]}}]
    total = nodes["totals"]["diff"]["columns"][1]
    assert (total["before"]["sum"], total["after"]["sum"]) == (60, 40)
    assert [(each["name"], each["was_built"]) for each in report["inputs"]] == [("orders", True)]
    assert [test["status"] for test in report["tests"]] == ["pass"] * 3


def test_a_test_that_the_change_keeps_from_running_is_a_warning(repo):
    repo.commit_shop()
    repo.write({"models/m.sql": "select 1 as id", "tests/lost.sql": "select * from {{ ref('absent') }}"})
    (lost,) = [test for test in json.loads(repo.run("review --output json").stdout)["tests"] if test["name"] == "lost"]
    assert lost["status"] == "warn"
    assert lost["message"].startswith("tests/lost.sql:1: This test cannot run")


def test_comments_layout_and_descriptions_are_no_change(duckdb_repo):
    repo = duckdb_repo
    repo.commit_shop({"seeds/s.csv": "id\n1\n", "macros/m.sql": "{% macro unused() %}1{% endmacro %}"})
    repo.write(
        {"models/paid.sql": "-- Paid.\n{{ config(tags=['x']) }}SELECT id,\n customer, amount FROM {{ref('orders')}};"}
    )
    repo.write({"seeds/s.csv": b"id\r\n1\r\n", "macros/m.sql": "{% macro unused() %}2{% endmacro %}"})
    repo.edit("models/schema.yml", "- name: paid", "- description: Paid.\n    name: paid")
    assert "No changes" in repo.run("review --fail-on change").stdout


@pytest.mark.parametrize(
    ("path", "old", "new", "reason"),
    [
        ("macros/m.sql", "* 2", "* 3", "macro double"),
        ("dbt_project.yml", "extra: 1", "extra: 5", "var extra"),
        ("seeds/rates.csv", "10", "11", "rates"),
        ("models/inner_step.sql", "rate from", "rate + 1 as rate from", "inner_step"),
    ],
)
def test_macros_vars_seeds_and_ephemeral_models_count(repo, path, old, new, reason):
    repo.configure("vars: {extra: 1}")
    repo.commit(
        {
            "macros/m.sql": "{% macro double(x) %}{{ x }} * 2{% endmacro %}",
            "seeds/rates.csv": "rate\n10\n",
            "models/inner_step.sql": "{{ config(materialized='ephemeral') }} select rate from {{ ref('rates') }}",
            "models/m.sql": "select {{ double('rate') }} + {{ var('extra') }} as v from {{ ref('inner_step') }}",
            "models/other.sql": "select 1 as id",
        }
    )
    repo.edit(path, old, new)
    nodes = repo.review()["nodes"]
    assert counts(nodes["m"]) == (1, 1, 0)
    assert reason in [each for node in nodes.values() for each in node["reasons"]]
    assert "other" not in nodes


def test_added_removed_moved_and_retyped(repo):
    repo.commit_shop({"models/gone.sql": "select 1 as id", "models/moving.sql": "select 1 as id"})
    (repo.root / "models/gone.sql").unlink()
    repo.write({"models/fresh.sql": "select id from {{ ref('paid') }}"})
    repo.write({"models/moving.sql": "{{ config(alias='moved') }} select 1 as id"})
    repo.write({"models/totals.sql": "select cast(count(*) as text) as total, 1 as n from {{ ref('paid') }}"})
    nodes = repo.review()["nodes"]
    assert nodes["gone"]["breaking"] == ["analytics.gone is no longer built"]
    assert nodes["moving"]["breaking"] == ["it moves from analytics.moving to analytics.moved"]
    assert (nodes["fresh"]["status"], nodes["fresh"]["diff"]["rows_after"]) == ("added", 3)
    assert nodes["totals"]["breaking"][0].startswith("total changes from")
    assert nodes["totals"]["breaking"][1] == "the column customer is gone"


def test_exit_codes(duckdb_repo):
    repo = duckdb_repo

    def fails_on():
        return [word for word in ("change", "breaking", "tests") if repo.run(f"review --fail-on {word}", None).code]

    repo.commit_shop()
    repo.write({"models/paid.sql": "with o as (select * from {{ ref('orders') }}) select id, customer, amount from o"})
    assert fails_on() == []
    repo.edit("models/paid.sql", "amount", "amount, method")
    assert repo.review()["nodes"]["paid"]["impact"]["kind"] == "additive"
    assert fails_on() == ["change"]
    repo.edit("models/paid.sql", "amount,", "nullif(amount, 10) as amount,")
    assert fails_on() == ["change", "tests"]
    assert "fails on 1 row, and passed on the base" in repo.run("review").stdout
    repo.git("checkout", "models")
    repo.edit("models/totals.sql", "as total", "as spent")
    assert fails_on() == ["change", "breaking"]
    repo.run("review --fail-on tests,breaking", 1)
    assert "Did you mean 'breaking'" in repo.run("review --fail-on braking", 2).output


def test_a_model_that_no_longer_builds(repo):
    repo.commit_shop()
    repo.edit("models/paid.sql", ", amount", "")
    nodes = repo.review(code=1)["nodes"]
    assert next(iter(nodes)) == "totals"
    assert nodes["totals"]["error"].startswith("models/totals.sql:1:") and "amount" in nodes["totals"]["error"]


def test_a_model_that_did_not_build_on_the_base(repo):
    repo.commit({"models/m.sql": "select nothing"})
    repo.write({"models/m.sql": "select 1 as id"})
    assert "not on the base" in repo.review()["nodes"]["m"]["not_compared"]


def test_an_unchanged_parent_that_does_not_build_is_an_error(duckdb_repo):
    repo = duckdb_repo
    repo.commit_shop({"models/orders.sql": "select * from absent"})
    repo.zero_coupons()
    output = repo.run("review", 1).stdout
    assert "Build fails in 1 unchanged parent: orders" in output and "It needs orders" in output


def test_a_wider_type_breaks_nothing(duckdb_repo):
    repo = duckdb_repo
    repo.commit_shop()
    repo.edit("models/paid.sql", "amount", "amount::bigint as amount")
    nodes = repo.review("--fail-on breaking")["nodes"]
    assert (nodes["paid"]["diff"]["columns"][2]["type_after"], counts(nodes["paid"])) == ("BIGINT", (0, 0, 0))
    assert nodes["revenue"]["reads_changed_data"] is False


def test_a_broken_key_falls_back_to_whole_rows(repo):
    repo.commit_shop()
    repo.edit("models/orders.sql", "(3, 'bob'", "(2, 'ann', 20, 'coupon'), (3, 'bob'")
    paid = repo.review()["nodes"]["paid"]
    assert (paid["diff"]["key"], paid["diff"]["broken_keys"], counts(paid)) == ([], [["id"]], (1, 0, 0))


def test_keys_come_from_unique_key_and_constraints(repo):
    contract = """
        models:
          - name: b
            config: {contract: {enforced: true}, materialized: table}
            constraints: [{type: primary_key, columns: [x, y]}]
            columns: [{name: x, data_type: int}, {name: y, data_type: int}, {name: v, data_type: int}]
    """
    repo.commit(
        {
            "models/a.sql": "{{ config(materialized='incremental', unique_key='X') }} select 1 as x, 2 as y, 3 as v",
            "models/b.sql": "select * from {{ ref('a') }}",
            "models/b.yml": contract,
        }
    )
    repo.edit("models/a.sql", "3 as v", "4 as v")
    nodes = repo.review()["nodes"]
    assert (nodes["a"]["diff"]["key"], nodes["b"]["diff"]["key"]) == (["x"], ["x", "y"])


@pytest.mark.parametrize("is_built", [False, True])
def test_a_model_whose_sql_is_written_from_its_parent(repo, is_built):
    listing = "{% for c in adapter.get_columns_in_relation(ref('paid')) if c.name != 'id' %}{{ c.name }}, {% endfor %}"
    repo.commit_shop({"models/wide.sql": f"select {listing} 1 as one from {{{{ ref('paid') }}}}"})
    if is_built:
        repo.run("run")
    repo.edit("models/paid.sql", "amount", "amount, method")
    assert "method" in [column["name"] for column in repo.review()["nodes"]["wide"]["diff"]["columns"]]
    repo.git("checkout", "models")
    repo.edit("models/wide.sql", "'id'", "'amount'")
    assert repo.review()["nodes"]["wide"]["breaking"] == ["the column amount is gone"]


def test_sql_that_holds_the_time_is_not_a_change(duckdb_repo):
    repo = duckdb_repo
    stamped = "select '{{ modules.datetime.datetime.now() }}' as a, '{{ run_started_at }} {{ invocation_id }}' as b"
    repo.commit({"models/m.sql": stamped})
    repo.write({"macros/m.sql": "{% macro unused() %}{% endmacro %}"})
    assert repo.review()["nodes"] == {}


def test_a_model_read_by_a_hard_coded_name_is_unknown(repo):
    repo.commit_shop(
        {
            "models/sly.sql": "select amount from analytics.paid -- after {{ ref('names') }}",
            "models/after_sly.sql": "select * from {{ ref('sly') }}",
            "models/innocent.sql": "with paid as (select 1 as id) select * from paid",
        }
    )
    repo.run("run")
    repo.zero_coupons()
    nodes = repo.review()["nodes"]
    assert nodes["sly"]["impact"]["kind"] == "unknown" and "by name" in nodes["sly"]["not_compared"]
    assert nodes["after_sly"]["not_compared"] and "innocent" not in nodes


def test_a_change_to_later_runs_of_an_incremental_model(repo):
    repo.query("create table events as select * from (values (1, 5), (2, 6)) as t(id, day)")
    model = """{{ config(materialized='incremental') }} select * from events
        {% if is_incremental() %} where day > (select max(day) from {{ this }}) {% endif %}"""
    repo.commit({"models/m.sql": model})
    repo.edit("models/m.sql", "day >", "day >=")
    assert counts(repo.review()["nodes"]["m"]) == (1, 0, 0)
    repo.run("run")
    repo.query("insert into events values (3, 6), (4, 7)")
    diff = repo.review()["nodes"]["m"]["diff"]
    assert (diff["rows_before"], diff["rows_after"]) == (3, 5)


def test_a_source_that_points_elsewhere(repo):
    repo.query("create schema raw; create table raw.a as select 1 as id; create table raw.b as select 2 as id")
    sources = "sources: [{name: raw, tables: [{name: t, identifier: a}]}]"
    repo.commit({"models/s.yml": sources, "models/m.sql": "select * from {{ source('raw', 't') }}"})
    repo.edit("models/s.yml", "identifier: a", "identifier: b")
    nodes = repo.review()["nodes"]
    assert (nodes["raw.t"]["reasons"], counts(nodes["m"])) == (["its location"], (1, 1, 0))


@pytest.mark.parametrize("is_built", [False, True])
def test_a_source_that_is_a_seed_follows_it(repo, is_built):
    repo.commit(
        {
            "seeds/rates.csv": "rate\n1\n",
            "models/s.yml": "sources: [{name: raw, schema: analytics, tables: [{name: rates}]}]",
            "models/m.sql": "select rate from {{ source('raw', 'rates') }}",
        }
    )
    if is_built:
        repo.run("seed")
    repo.edit("models/m.sql", "rate from", "rate + 1 as rate from")
    assert counts(repo.review()["nodes"]["m"]) == (1, 1, 0)
    repo.git("checkout", "models")
    repo.write({"seeds/rates.csv": "rate\n1\n2\n"})
    model = repo.review()["nodes"]["m"]
    assert (counts(model), model["not_compared"]) == ((1, 0, 0), None)


def test_new_tests_and_unit_tests_run(repo):
    repo.commit_shop()
    unit = """
        unit_tests:
          - name: sums
            model: totals
            given: [{input: ref('paid'), rows: [{customer: ann, amount: 1}]}]
            expect: {rows: [{customer: ann, total: 2}]}
    """
    repo.write({"tests/small.sql": "select * from {{ ref('paid') }} where amount > 25", "models/unit.yml": unit})
    report = repo.review("--fail-on tests", code=1)
    assert {test["name"]: test["status"] for test in report["tests"]} == {"small": "fail", "sums": "fail"}


def test_against_production(repo):
    repo.commit_shop()
    repo.configure("models: {+materialized: table}")
    repo.commit()
    repo.run("run --target prod --exclude totals")
    repo.query("update prod.orders set amount = 31 where id = 3")
    repo.zero_coupons()
    nodes = repo.review("--against prod --examples")["nodes"]
    assert [row["values"] for row in nodes["paid"]["diff"]["changed_rows"]] == [
        {"amount": [20, 0]},
        {"amount": [30, 31]},
    ]
    assert nodes["totals"]["not_compared"] == "prod.totals does not exist in prod."
    assert "Did you mean 'prod'" in repo.run("review --against prd", 2).output


def test_against_production_in_another_file(duckdb_repo, tmp_path):
    repo = duckdb_repo
    profile = json.loads((repo.root / "profiles.yml").read_text())
    profile["trial"]["outputs"]["prod"]["path"] = str(tmp_path / "live.duckdb")
    repo.write({"profiles.yml": json.dumps(profile)})
    repo.commit_shop()
    repo.zero_coupons()
    assert "has no database" in repo.run("review --against prod", 2).output
    repo.git("stash")
    repo.run("run --target prod")
    repo.git("stash", "pop")
    stored = (tmp_path / "live.duckdb").read_bytes()
    assert counts(repo.review("--against prod")["nodes"]["totals"]) == (0, 0, 1)
    assert (tmp_path / "live.duckdb").read_bytes() == stored


def test_the_users_own_query(repo):
    repo.commit_shop()
    repo.zero_coupons()
    sql = "select sum(total) as t, (select count(*) from {{ ref('names') }}) as n from {{ ref('totals') }};"
    (query,) = repo.review(f'--query "{sql}"')["queries"]
    assert (query["before"]["rows"], query["after"]["rows"], query["diff"]["added"]) == ([[60, 2]], [[40, 2]], 1)
    assert "Did you mean 'paid'" in repo.run("""review --query "select * from {{ ref('pad') }}" """, 1).output


@pytest.mark.parametrize("quoting", ["true", "false"])
def test_names_in_mixed_case_and_models_of_one_name_in_two_schemas(repo, quoting):
    repo.configure(f"quoting: {{schema: {quoting}, identifier: {quoting}}}")
    repo.commit(
        {
            "models/a.sql": """{{ config(alias='Same', schema='One') }} select 1 as "Größe ""x"" %" """,
            "models/b.sql": "{{ config(alias='Same', schema='Two') }} select * from {{ ref('a') }}",
            "models/kept.sql": "{{ config(alias='Kept') }} select 5 as five",
            "models/c.sql": "select * from {{ ref('b') }}, {{ ref('kept') }}",
        }
    )
    repo.run("run")
    repo.edit("models/a.sql", "1 as", "2 as")
    report = repo.review("--examples")
    assert report["nodes"]["c"]["diff"]["added_rows"] == {"columns": ['Größe "x" %', "five"], "rows": [[2, 5]]}
    assert [each["was_built"] for each in report["inputs"]] == [True]


def test_a_changed_function(repo):
    declared = "functions: [{name: twice, arguments: [{name: x, data_type: int}], returns: {data_type: int}}]"
    repo.commit(
        {
            "functions/twice.sql": "select x * 2",
            "functions/f.yml": declared,
            "models/m.sql": "select {{ function('twice') }}(5) as v",
        }
    )
    repo.run("build")
    repo.edit("functions/twice.sql", "2", "3")
    assert repo.review("--examples")["nodes"]["m"]["diff"]["added_rows"]["rows"] == [[15]]
    assert repo.column("select analytics.twice(5)") == [10]


def test_parents_can_be_deferred(repo):
    repo.commit_shop()
    repo.run("run --target prod --target-path target/prod")
    repo.zero_coupons()
    repo.run("run --empty")
    (parent,) = repo.review("--defer --state target/prod")["inputs"]
    assert (parent["was_built"], parent["trusted"]) == (False, "prod.orders")
    assert "Trusted as they are stored, and not built: prod.orders" in repo.run("review --against prod").stdout


def test_a_view_that_becomes_ephemeral(repo):
    repo.commit_shop()
    repo.edit("models/paid.sql", "select", "{{ config(materialized='ephemeral') }} select")
    repo.edit("models/totals.sql", "sum(amount)", "sum(amount) + 1")
    nodes = repo.review()["nodes"]
    assert nodes["paid"]["breaking"] == ["analytics.paid is no longer built"]
    assert counts(nodes["totals"]) == (0, 0, 2) and "names" not in nodes


@pytest.mark.parametrize(
    ("before", "after", "least", "key", "said"),
    [
        ("(1, 'a', 5), (2, 'a', 6)", "(1, 'a', 5), (2, 'a', 7)", [0, 0, 1], ["id"], "The values differ in n. id is unique"),
        ("(1, 'a', 5), (2, 'b', 6)", "(1, 'c', 5), (2, 'b', 6), (3, 'd', 7)", [0, 1, 0], ["id"], "differ in kind."),
        ("(1, 'a', 5), (2, 'b', 6)", "(1, 'a', 6), (2, 'b', 5)", [0, 0, 0], ["id"], "in other combinations"),
        ("(1, 'a', 5), (1, 'b', 5), (2, 'a', 5)", "(1, 'a', 5), (1, 'b', 5), (2, 'a', 6)", [0, 0, 1], ["id", "kind"], "id and kind together"),
        ("(1, 'a', 5), (1, 'a', 6)", "(1, 'a', 5), (1, 'a', 7)", [0, 0, 1], [], "differ in n."),
        ("(1, 'a', 5), (2, 'a', 5)", "(1, 'a', 5), (2, 'a', 5), (2, 'a', 5)", [None] * 3, [], "one removed and one added."),
    ],
)  # fmt: skip
def test_without_a_key_the_columns_are_named_and_a_key_is_suggested(repo, before, after, least, key, said):
    repo.commit({"models/m.sql": f"select * from (values {before}) as t(id, kind, n)"})
    repo.edit("models/m.sql", before, after)
    diff = repo.review()["nodes"]["m"]["diff"]
    assert ([column["at_least_changed"] for column in diff["columns"]], diff["suggested_key"]) == (least, key)
    assert said in repo.run("review").stdout
