import json

import pytest
from harness import Project, site

MODELS = """
    models:
      - {name: orders, access: public, latest_version: 1, versions: [{v: 1}, {v: 2}], description: One row an order}
      - {name: ledger}
      - {name: old, access: public, deprecation_date: 2020-01-01}
"""


@pytest.fixture
def finance(project, tmp_path):
    other = Project(tmp_path, project.warehouse)
    other.write_profile(schema="finance")
    other.write(
        {
            "dbt_project.yml": "name: finance\nprofile: trial\nmodels: {+materialized: table}",
            "models/orders_v1.sql": "select 1 as id, 10 as amount",
            "models/orders_v2.sql": "select 1 as id, 20 as amount",
            "models/ledger.sql": "select 1 as id",
            "models/old.sql": "select 1 as id",
            "models/models.yml": MODELS,
        }
    )
    other.run("run")
    depend(project, path=str(other.root))
    project.write({"models/report.sql": "select amount as total from {{ ref('finance', 'orders') }}"})
    return other


def depend(project, **entry):
    project.write({"dependencies.yml": json.dumps({"projects": [{"name": "finance", **entry}]})})


@pytest.mark.parametrize("path", ["", "target", "target/manifest.json"])
def test_a_public_model_is_read_and_never_built(project, finance, path):
    depend(project, path=str(finance.root / path))
    project.write({"models/orders.sql": "select amount from {{ ref('finance', 'orders', v=2) }}"})
    for _ in ("cold", "warm"):
        project.run("build --select +report +orders")
        assert project.statuses() == {"report": "success", "orders": "success"}
    assert project.query("select * from analytics.report, analytics.orders") == [(10, 20)]
    manifest = project.artifact("manifest.json")
    assert manifest["parent_map"]["model.trial.report"] == ["model.finance.orders.v1"]
    assert manifest["nodes"]["model.finance.orders.v1"]["alias"] == "orders_v1"
    assert "ledger" not in json.dumps(manifest)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("'finance', 'ledger'", "'ledger' is protected in the project 'finance'"),
        ("'finance', 'ordres'", "Did you mean 'orders'?"),
        ("'finance', 'orders', v=3", "of version 3"),
        ("'old'", "No model, seed or snapshot named 'old'"),
    ],
)
def test_what_cannot_be_named(project, finance, reference, message):
    project.write({"models/report.sql": f"select * from {{{{ ref({reference}) }}}}"})
    assert message in project.run("parse", code=2).output


def test_a_change_in_the_other_project_is_seen(project, finance):
    project.run("run --target-path before")
    assert not project.run("ls --quiet --select state:modified --state before").lines
    finance.write({"models/models.yml": MODELS.replace("latest_version: 1", "latest_version: 2")})
    project.run("run")
    assert project.column("select total from analytics.report") == [20]


def test_the_target_of_the_same_name_is_read_unless_another_is_named(project, finance):
    assert '"prod"."orders_v1"' in project.run("compile --select report --target prod").output
    depend(project, path=str(finance.root), target="dev")
    assert '"finance"."orders_v1"' in project.run("compile --select report --target prod").output


def test_projects_may_depend_on_each_other(project, finance):
    project.write({"models/m.yml": "models: [{name: report, access: public}]"})
    finance.write(
        {
            "dependencies.yml": json.dumps({"projects": [{"name": "trial", "path": str(project.root)}]}),
            "models/ledger.sql": "select total from {{ ref('trial', 'report') }}",
        }
    )
    project.run("run")
    finance.run("run --select ledger")
    assert project.column("select total from finance.ledger") == [10]


def test_an_entry_that_is_not_found_stops_only_a_project_that_reads_it(project):
    depend(project)
    project.run("parse")
    project.write({"models/report.sql": "select * from {{ ref('finance', 'orders') }}"})
    assert "a `path` in dependencies.yml" in project.run("parse", code=2).output


def test_a_deprecated_model_is_named(project, finance):
    project.write({"models/report.sql": "select * from {{ ref('finance', 'old') }}"})
    assert "deprecated from 2020-01-01" in project.run("parse").output


def test_check_lineage_review_prune_and_the_site(project, finance, repository):
    project.run("build")
    repository(project.root).commit()
    assert "amount" in project.run("lineage report.total").output
    project.run("docs generate")
    assert "One row an order" in json.dumps(site(project))
    assert "orders" not in project.run("prune").output
    project.write({"models/report.sql": "select amount * 2 as total from {{ ref('finance', 'orders') }}"})
    assert "10 → 20" in project.run("review").output
    project.write({"models/report.sql": "select amuont from {{ ref('finance', 'orders') }}"})
    assert "amuont" in project.run("check", code=1).output
