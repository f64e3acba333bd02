"""A post-hook that fails where DDL cannot be rolled back."""

import pytest


def build(project, n, hooks, materialized="table", flags="", code=0):
    config = f"materialized='{materialized}', post_hook={hooks!r}"
    project.write({"models/m.sql": f"{{{{ config({config}) }}}} select {n} as n"})
    return project.run(f"run {flags}", code=code).output


def stored(project):
    assert list(project.relations()) == ["m"]
    return project.column("select n from analytics.m order by n")


@pytest.mark.parametrize("old", ["table", "view"])
def test_the_old_relation_returns_after_hooks_that_changed_only_the_new(project, old):
    hooks = ["alter table {{ this }} add column extra integer", "insert into elsewhere.missing values (1)"]
    build(project, 1, [], old)
    assert "was put back" in build(project, 2, hooks, code=1)
    assert (project.relations(), project.query("select * from analytics.m")) == ({"m": old}, [(1,)])
    build(project, 3, hooks[:1])
    assert stored(project) == [3]


def test_a_full_refresh_that_was_undone_is_done_again_by_retry(project):
    hooks = ["select {{ env_var('CHECKED', 'broken') }}"]
    build(project, 1, [], "incremental")
    build(project, 2, hooks, "incremental", "--full-refresh", code=1)
    assert stored(project) == [1]
    project.run("retry", env={"CHECKED": "1"})
    assert stored(project) == [2]


def test_the_new_table_stays_if_a_hook_has_emptied_its_source(project):
    project.query("create schema raw; create table raw.queue as select 2 as n")
    build(project, 1, [])
    output = build(project, "n from raw.queue --", ["truncate table raw.queue", "select broken"], code=1)
    assert "stays, since its hooks" in output
    assert project.column("select n from analytics.m") == [2]


def test_a_hook_outside_the_transaction_undoes_nothing(project):
    build(project, 1, [])
    build(project, 2, [{"sql": "select broken", "transaction": False}], code=1)
    assert stored(project) == [2]
