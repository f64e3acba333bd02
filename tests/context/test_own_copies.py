"""What a template changes is its own copy, which its node's hooks and materialization see, and no other node."""

import pytest

SETTINGS = "name: trial\nprofile: trial\nvars: {listed: [1]}\n"
SHARED = "models: {trial: {+meta: {m: [1], v: \"{{ var('given') | as_native }}\"}, +pre-hook: 'select 1'}}\n"
SEEN = "[config.get('meta'), config.get('grants'), config.model.tags, model.config.meta, pre_hooks, target.get('x')]"
CHANGES = (
    "config.get('meta').update({'x': 1})",
    "config.require('grants').update({'select': []})",
    "config.meta_get('m').append(2)",
    "config.model.tags.append('x')",
    "config.model.config.meta.m.append(2)",
    "model.config.meta.m.append(2)",
    "pre_hooks[0].update({'sql': 'select 2'})",
    "target.update({'x': 1})",
    "adapter.config.models.trial['+meta'].m.append(2)",
    "var('given').append(2)",
)
IN_MACROS = {
    "macros/name.sql": "{% macro generate_alias_name(given, node) %}{% do node.config.meta.m.append(3) %}"
    "{% do node.tags.append('x') %}{% do node.depends_on.nodes.append('x') %}{{ node.name }}{% endmacro %}",
    "macros/comment.sql": "{% macro comment(node) %}{% do node.tags.append('x') if node %}hi{% endmacro %}",
}


def parsed(project):
    fields = ("config", "tags", "meta", "depends_on")
    return {key: [node[field] for field in fields] for key, node in project.artifact("manifest.json")["nodes"].items()}


@pytest.mark.parametrize("kind", ["table", "ephemeral"])
def test_a_change_reaches_no_other_node_and_no_parsed_node(project, kind):
    def outcome(changes, macros, comment):
        first = f"{{{{ config(materialized='{kind}') }}}} {{% if execute %}}{changes}{{% endif %}} select 1 as id"
        project.write(macros | {"dbt_project.yml": SETTINGS + SHARED + comment, "models/a.sql": first})
        project.write({"models/b.sql": "select $${{ " + SEEN + " }}$$ as seen from {{ ref('a') }}"})
        project.run("run --threads 1 --vars '{given: [1]}'")
        return project.query("select seen from analytics.b"), parsed(project)

    clean = outcome("", {}, "")
    changes = "".join(f"{{% do {change} %}}" for change in CHANGES)
    assert outcome(changes, IN_MACROS, 'query-comment: "{{ comment(node) }}"') == clean


def test_the_build_follows_a_change_to_the_nodes_own_config(project):
    model = """{{ config(materialized='incremental', unique_key=['id'],
        post_hook="update {{ this }} set mark = '{{ config.meta_get('mark') }}'") }}
        {% if execute %}{% do config.get('unique_key').append('part') %}
        {% do config.get('meta').update({'mark': 'own'}) %}{% endif %}
        select 1 as id, {{ var('part') }} as part, 'unset' as mark"""
    project.write({"models/a.sql": model})
    for part in (1, 2):
        project.run(f"run --vars '{{part: {part}}}'")
    assert project.query("select part, mark from analytics.a order by 1") == [(1, "own"), (2, "own")]


def test_the_list_in_a_var_is_shared_as_in_dbt(project):
    first = "{% do var('listed').append(2) if execute %} select 1 as id"
    second = "select {{ var('listed') | length }} as n from {{ ref('a') }}"
    project.write({"dbt_project.yml": SETTINGS, "models/a.sql": first, "models/b.sql": second})
    project.run("run")
    assert project.query("select n from analytics.b") == [(2,)]
