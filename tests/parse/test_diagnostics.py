"""Parsing goes on after a mistake, reads unsaved text, and leaves the caller's process alone."""

import gc
import os
import sys

import pytest

from sqlmill import api
from sqlmill.events import Reporter
from sqlmill.files import FileSource
from sqlmill.parse import loading
from sqlmill.parse.parser import Parser
from sqlmill.workspace.invocation import Invocation

TESTED = "columns: [{name: id, tests: [unique]}]"
# In each, only the first file is wrong.
CONSEQUENCES = {
    "model": {
        "models/a.sql": "{{ ref( }}",
        "models/b.sql": "{{ ref('a') }} {{ config(post_hook='x' ~ ref('a')) }}",
        "tests/t.sql": "{{ ref('a') }}",
        "models/s.yml": f"""
            models: [{{name: a, {TESTED}}}]
            unit_tests: [{{name: u, model: a, given: [], expect: {{rows: []}}}}]
            exposures: [{{name: e, type: ml, owner: {{name: o}}, depends_on: ["ref('a')"]}}]
            semantic_models: [{{name: s, model: "ref('a')"}}]
        """,
    },
    "version": {
        "models/a_v1.sql": "{{ ref( }}",
        "models/b.sql": "{{ ref('a') }}",
        "models/s.yml": f"models: [{{name: a, versions: [{{v: 1}}], {TESTED}}}]",
    },
    "entry of a version": {
        "models/s.yml": "models: [{name: a, latest_version: 1, versions: [1, {v: 2}]}]",
        "models/a_v2.sql": "select 1",
        "models/b.sql": "{{ ref('a') }}",
    },
    "entry beside metrics": {"models/s.yml": "models: [oops]\nmetrics: []"},
    "properties file": {
        "models/s.yml": "sources: [{name: s, tables: [{name: t}]}]\ngroups: [{name: g}]\nmodels: [{name: f}",
        "models/a.sql": "{{ source('s', 't') }} {{ config(group='g') }}",
        "functions/f.sql": "1",
    },
    "source": {
        "models/s.yml": "sources: [{name: s, schema: \"{{ env_var('NONE') }}\", tables: [{name: t}]}]",
        "models/a.sql": "{{ source('s', 't') }}",
    },
    "macro file": {
        "macros/m.sql": "{% macro f() %}{% test own(model) %}",
        "models/a.sql": "{{ ref(f()) }}",
        "models/b.sql": "{{ trial.f() }} {{ ref('a') }}",
        "models/c.sql": "select 1",
        "models/s.yml": "models: [{name: c, tests: [own]}]\nmacros: [{name: f}]",
    },
    "macro's body": {
        "macros/m.sql": "{% macro f() %}{{ 1 / 0 }}{% endmacro %}",
        "models/a.sql": "{{ f() }}",
        "models/b.sql": "{{ f() }}",
    },
    "docs block": {
        "models/d.md": "{% docs d %}",
        "models/a.sql": "select 1",
        "models/b.sql": "{{ ref('a') }}",
        "models/s.yml": "models: [{name: a, description: \"{{ doc('d') }}\"}]",
    },
    "snapshot": {"snapshots/s.sql": "{% snapshot old %}", "models/a.sql": "{{ ref('old') }}"},
    "project's config": {
        "dbt_project.yml": "name: trial\nprofile: trial\nmodels: {+enabled: maybe}",
        "models/a.sql": "select 1",
        "models/b.sql": "{{ ref('a') }}",
    },
}


def parse(project, unsaved=()):
    files = FileSource({project.root / path: text for path, text in dict(unsaved).items()})
    settings = loading.open_project(Invocation("parse", project.options(), Reporter()), files)
    engine = loading.load_engine(settings)
    settings = loading.with_rendered_project(loading.with_target(settings, engine))
    parser = Parser(settings, engine, loading.load_packages(settings))
    workspace = parser.parse()
    parser.save_cache()
    return workspace


def test_a_command_reports_every_error(duckdb_project):
    duckdb_project.configure("model-path: [x]")
    duckdb_project.write(
        {
            "macros/m.sql": "{% macro f() %}",
            "models/a.sql": "{% if %}",
            "models/b.sql": "{{ ref('x') }}\n{{ ref('y') }}",
            "models/c.sql": "{{ config(materialised='table') }}",
            "models/s.yml": "models:\n- name: c\n  tests:\n  - notnull\n  - 3\n- oops",
            "models/t.yml": "models: [",
        }
    )
    output = duckdb_project.run("run", code=2).output
    places = ["dbt_project.yml:3", "m.sql:1", "a.sql:1", "b.sql:1", "b.sql:2", "c.sql:1", "t.yml:2"]
    places += ["s.yml:4", "s.yml:5", "s.yml:6"]
    assert [output.count(f"{place}: ") for place in places] == [1] * (len(output.splitlines()) - 1)  # and the summary


@pytest.mark.parametrize("files", CONSEQUENCES.values(), ids=CONSEQUENCES)
def test_what_only_follows_from_an_error_is_not_reported(duckdb_project, files):
    duckdb_project.write(files)
    lines = [line for line in duckdb_project.run("parse", code=2).output.splitlines() if "Called from" not in line]
    assert len(lines) == 1, lines
    assert next(iter(files)) in lines[0]


def test_a_workspace_has_what_parsed_and_a_diagnostic_for_the_rest(duckdb_project):
    duckdb_project.write(
        {
            "models/a.sql": "\n{% if %}",
            "models/b.sql": "{{ ref('a') }}",
            "models/c.sql": "\nselect {{ ref('zz') }}",
            "models/d.sql": "select 1",
            "models/s.yml": "models:\n- name: d\n  config: {materialised: table}",
        }
    )
    workspace = parse(duckdb_project)
    assert [node.name for node in workspace.manifest.nodes.values()] == ["b", "c", "d"]
    assert [(d.severity, d.path, d.line, d.column, d.node, d.is_consequence) for d in workspace.diagnostics] == [
        ("error", "models/a.sql", 2, None, "model.trial.a", False),
        ("slip", "models/s.yml", 3, 12, "model.trial.d", False),
        ("error", "models/b.sql", 1, 8, "model.trial.b", True),
        ("error", "models/c.sql", 2, 15, "model.trial.c", False),
    ]


@pytest.mark.parametrize(
    "unsaved",
    [
        {"models/b.sql": "select 2 from {{ ref('a') }}\r\n"},
        {"models/b.sql": "{{ ref('c') }}", "models/new/c.sql": "select 3"},
        {"models/s.yml": f"models: [{{name: a, {TESTED}}}]"},
        {"macros/m.sql": "{% macro generate_alias_name(custom, node) %}x_{{ node.name }}{% endmacro %}"},
        {"dbt_project.yml": "name: trial\nprofile: trial\nmodels: {+schema: s}"},
        {"seeds/s.csv": "n\n2"},
        {".dbtignore": "b.sql"},
    ],
)
def test_unsaved_text_parses_as_it_will_once_saved(duckdb_project, unsaved):
    def nodes(workspace):
        assert not workspace.diagnostics
        found = workspace.manifest.nodes.values()
        return [(n.unique_id, n.relation_name, n.raw_code, n.checksum, n.parents) for n in found]

    duckdb_project.write({"models/a.sql": "select 1", "models/b.sql": "{{ ref('a') }}", "seeds/s.csv": "n\n1"})
    before, edited = nodes(parse(duckdb_project)), nodes(parse(duckdb_project, unsaved))
    assert nodes(parse(duckdb_project)) == before != edited
    duckdb_project.write({path: text.encode() for path, text in unsaved.items()})
    assert nodes(parse(duckdb_project)) == edited


def test_an_api_call_leaves_the_process_alone(duckdb_project, monkeypatch):
    changes = []
    for module, name in ((os, "fork"), (gc, "freeze"), (gc, "disable")):
        monkeypatch.setattr(module, name, lambda name=name: changes.append(name) or 1 / 0)
    duckdb_project.write({f"models/m{n}.sql": "{{ 1 }}" for n in range(200)})
    duckdb_project.write(
        {"macros/f.sql": "{% macro f(n) %}{{ n and f(n - 1) }}{% endmacro %}", "models/deep.sql": "{{ f(190) }}"}
    )
    limit = sys.getrecursionlimit()
    assert api.parse(duckdb_project.options()).success
    assert (changes, sys.getrecursionlimit()) == ([], limit)
