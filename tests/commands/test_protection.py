import os

import pytest

PROTECTED = """
    flags:
      protected_targets:
        prod: [main, release/*]
    on-run-start: ["create table if not exists hooked (a int)"]
"""


def protect(project, repository):
    project.configure(PROTECTED)
    project.write({"models/m.sql": "select 1 as a"})
    git = repository(project.root)
    git.commit()
    return git


@pytest.fixture
def git(duckdb_project, repository):
    return protect(duckdb_project, repository)


def test_it_is_written_from_the_named_branches_only(project, repository):
    git = protect(project, repository)
    git("switch", "-qc", "idea")
    assert "This is the branch idea." in project.run("build -t prod", code=2).output
    assert project.relations("prod") == {}
    project.run("build")
    for branch in ("release/1", "main"):
        git("switch", "-qC", branch)
        project.run("build -t prod")
    assert project.relations("prod") == {"m": "view"}


@pytest.mark.parametrize(
    "command",
    [
        *("build", "run", "seed", "snapshot", "test --store-failures", "clone --state target", "source freshness"),
        *("run-operation --sql 'create table a (a int)'", "prune --drop m", "review"),
        *("""compile --inline "{{ run_query('drop table a') }}" """,),
    ],
)
def test_whatever_could_write_is_refused_before_it_connects(duckdb_project, git, command):
    git("switch", "-qc", "idea")
    assert "is protected" in duckdb_project.run(command, code=2, env={"DBT_TARGET": "prod"}).output
    assert not os.path.exists(duckdb_project.warehouse.path)


def test_a_retry_is_refused_though_it_does_not_name_the_target(duckdb_project, git):
    duckdb_project.write({"models/m.sql": "select nonsense"})
    git.commit()
    duckdb_project.run("build -t prod", code=1)
    duckdb_project.write({"models/m.sql": "select 2 as a"})
    assert "Not committed: models/m.sql." in duckdb_project.run("retry", code=2).output


@pytest.mark.parametrize(
    "command", ["parse", "ls", "prune", "debug", "check", "lineage m", "docs generate", "show -s m"]
)
def test_what_cannot_write_works_anywhere(duckdb_project, git, command):
    git("switch", "-qc", "idea")
    assert "protected" not in duckdb_project.run(f"{command} -t prod").output


def test_show_reads_a_protected_target_and_cannot_write_it(project, repository):
    git = protect(project, repository)
    project.run("build -t prod")
    git("switch", "-qc", "idea")
    assert "| 1 |" in project.run("show -t prod --inline 'select * from prod.m'").output
    for sql in ("drop view prod.m", "{% do run_query('drop view prod.m') %} select 1", "select 1; drop view prod.m"):
        assert "only reads" in project.run(f'show -t prod --limit -1 --inline "{sql}"', code=2).output
        project.run(f'show -t prod --inline "{sql}"', code=2)
    assert project.relations("prod") == {"m": "view"}


def test_a_new_file_is_a_change_wherever_git_is_told_to_look_away(duckdb_project, git):
    git("config", "status.showUntrackedFiles", "no")
    duckdb_project.write({"models/new one.sql": "select 1 as a"})
    for flags in ("", "--target-path models", "--log-path ."):
        assert "models/new one.sql" in duckdb_project.run(f"run -t prod {flags}", code=2).output


def test_a_detached_checkout_must_be_a_branchs_tip(duckdb_project, git):
    first, second = git("rev-parse", "HEAD"), git.commit()
    git("update-ref", "refs/remotes/origin/main", second)
    git("switch", "-q", "--detach")
    git("branch", "-D", "main")
    duckdb_project.run("run -t prod")
    git("switch", "-q", "--detach", first)
    git("tag", "main")
    assert "not the tip" in duckdb_project.run("run -t prod", code=2).output


def test_a_project_that_git_does_not_hold_is_refused(duckdb_project, repository):
    duckdb_project.configure(PROTECTED)
    assert "not a git repository" in duckdb_project.run("run -t prod", code=2, env={"LC_ALL": "C"}).output
    duckdb_project.write({".gitignore": "*"})
    repository(duckdb_project.root)
    assert "dbt_project.yml is not committed" in duckdb_project.run("run -t prod", code=2).output


@pytest.mark.parametrize(
    "setting",
    [
        "flags: {protected-targets: {prod: [main]}}",
        "flags: {protected_targets: [prod]}",
        "flags: {protected_targets: {prod: }}",
        "flags: {protected_targets: {prod: {branches: [main]}}}",
        "protected_targets: {prod: [main]}",
    ],
)
def test_a_mistyped_setting_protects_by_failing(duckdb_project, setting):
    duckdb_project.configure(setting)
    output = duckdb_project.run("run -t prod", code=2).output
    assert "dbt_project.yml:3" in output and "protected_targets" in output


def test_a_branch_can_be_reviewed_against_it(duckdb_project, git):
    duckdb_project.run("build -t prod")
    git("switch", "-qc", "idea")
    duckdb_project.write({"models/m.sql": "select 2 as a"})
    assert "protected" not in duckdb_project.run("review --against prod --fail-on change", code=1).output
    assert "is protected" in duckdb_project.run("review -t prod", code=2).output
