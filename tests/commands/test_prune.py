import pytest

from sqlmill import api

PROPERTIES = """
    sources:
      - {name: loaded, schema: analytics, tables: [{name: feed, identifier: FEED_1}, {name: paused, config: {enabled: false}}]}
    models:
      - {name: kept, columns: [{name: a, data_tests: [unique]}]}
      - {name: versioned, versions: [{v: 1}], config: {latest_version_pointer: {enabled: true}}}
"""


def with_leftovers(project):
    project.write(
        {
            "models/kept.sql": "{{ config(alias='kept_as') }} select 1 as a",
            "models/versioned_v1.sql": "select 1 as a",
            "models/retired.sql": "{{ config(materialized='table') }} select 1 as a union all select 2",
            "models/p.yml": PROPERTIES,
        }
    )
    project.run("build --store-failures")
    project.write({"models/retired.sql": "{{ config(enabled=false) }} select 1 as a"})
    for table in ("analytics.feed_1", "analytics.paused", "analytics.old", "elsewhere"):
        project.query(f"create table {table} as select 1 as a")
    project.query("create view analytics.on_old as select * from analytics.old")
    return project


@pytest.fixture
def used(project):
    return with_leftovers(project)


def test_it_lists_what_nothing_accounts_for_and_drops_nothing(used):
    before = used.relations()
    assert [(found.name, found.rows, found.remark) for found in api.prune(used.options())] == [
        ("analytics.old", 1, ""),
        ("analytics.on_old", None, ""),
        ("analytics.retired", 2, "the model retired is disabled"),
    ]
    assert "| analytics.retired | table | 2 " in used.run("prune").stdout
    assert used.relations() == before


def test_it_drops_just_what_is_named_in_whatever_order(used):
    before = used.relations()
    used.run("prune --drop old analytics.on_old OLD")
    assert before.keys() - used.relations().keys() == {"old", "on_old"}


def test_one_wrong_name_and_nothing_is_dropped(used):
    before = used.relations()
    for name, cause in {
        "feed_1": "belongs to source.trial.loaded.feed",
        "analytics.paused": "belongs to source.trial.loaded.paused",
        "kept_as": "belongs to model.trial.kept",
        "elsewhere": "not among what prune lists",
        "analytics.*": "not among what prune lists",
        "old": "on_old",
    }.items():
        output = used.run(f"prune --drop retired {name}", code=2).output
        assert cause in output and "Nothing was dropped" in output and "CASCADE" not in output
    assert used.relations() == before


def test_a_name_is_text(used):
    used.query('create table analytics."a""; drop table old --" (a int)')
    used.run("""prune --drop 'a"; drop table old --'""")
    assert [found.name for found in api.prune(used.options())] == [
        "analytics.old",
        "analytics.on_old",
        "analytics.retired",
    ]


def test_a_name_in_two_schemas_must_be_spelt_out(used):
    used.query("create table analytics_dbt_test__audit.retired (a int)")
    assert "could be" in used.run("prune --drop retired", code=2).output


def test_a_sources_partitions_are_not_offered_and_sizes_are_given(postgres_project):
    used = with_leftovers(postgres_project)
    used.query("drop table analytics.feed_1; create table analytics.feed_1 (a int) partition by list (a)")
    used.query("create table analytics.feed_part partition of analytics.feed_1 default")
    listed = used.run("prune").stdout
    assert "feed_part" not in listed and "KiB" in listed
    used.run("prune --drop feed_part", code=2)


def test_without_transactions_a_views_text_shows_what_it_needs(duckdb_project):
    duckdb_project.write_profile(disable_transactions=True)
    used = with_leftovers(duckdb_project)
    assert "analytics.on_old would stop working" in used.run("prune --drop old", code=2).output
    used.run("prune --drop old on_old retired")
    assert api.prune(used.options()) == []
