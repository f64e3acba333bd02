"""Finding the base in git."""

import shutil

import pytest


@pytest.fixture
def repo(duckdb_repo):
    return duckdb_repo


def test_the_default_base_is_where_the_branch_left_main(repo):
    repo.commit_shop()
    fork = repo.git("rev-parse", "HEAD").strip()
    repo.commit({"models/later.sql": "select 1 as id"})
    repo.git("checkout", "-qb", "work", fork)
    repo.zero_coupons()
    repo.commit()
    report = repo.review()
    assert (report["base_commit"], list(report["nodes"])) == (fork, ["paid", "totals", "revenue"])
    assert repo.review("--base main")["nodes"]["later"]["status"] == "removed"
    assert repo.review("--base HEAD")["nodes"] == {}


def test_no_git(repo, tmp_path):
    assert "not in a git repository" in repo.run("review", 2).output
    assert "not installed" in repo.run("review", 2, {"PATH": str(tmp_path)}).output
    repo.git("init", "-q")
    assert "no commit yet" in repo.run("review", 2).output


def test_an_unknown_ref(repo):
    repo.commit_shop()
    assert "named 'mian'. Did you mean 'main'?" in repo.run("review --base mian", 2).output
    assert "named '--all'" in repo.run("review --base=--all", 2).output
    repo.git("branch", "-m", "trunk")
    assert "--base REF" in repo.run("review", 2).output


def test_a_shallow_clone(repo, tmp_path):
    repo.commit_shop()
    repo.git("checkout", "-qb", "work")
    repo.commit({"models/new.sql": "select 1 as id"})
    repo.git("clone", "-q", "--depth", "1", repo.root.as_uri(), tmp_path / "clone")
    flags = f"--project-dir {tmp_path / 'clone'} --profiles-dir {repo.root}"
    for base in ("", "--base HEAD~1"):
        assert "git fetch --unshallow" in repo.run(f"review {flags} {base}", 2).output


def test_a_base_that_does_not_parse(repo):
    repo.commit({"models/m.sql": "select 1\nfrom {{ ref('absent') }}"})
    repo.write({"models/m.sql": "select 1 as id"})
    output = repo.run("review", 2).output
    assert "The base, main" in output and "does not parse" in output and "models/m.sql:2:" in output


def test_a_project_in_a_subfolder_with_a_local_package_beside_it(repo, tmp_path):
    top = tmp_path / "a [repo]"
    repo.project.root = shutil.move(repo.root, top / "the dbt")
    repo.commit({"../notes.txt": ""}, folder=top)
    repo.git("rm", "-rq", "--cached", "the dbt", folder=top)
    repo.git("commit", "-qm", "Empty", folder=top)
    assert "has no the dbt/dbt_project.yml" in repo.run("review", 2).output
    files = {
        "../shared/dbt_project.yml": "name: shared",
        "../shared/macros/m.sql": "{% macro rate() %}1{% endmacro %}",
        "packages.yml": "packages: [{local: ../shared}]",
        "models/m.sql": "select {{ shared.rate() }} as rate",
        ".gitattributes": "models/** export-ignore",
    }
    repo.write(files)
    repo.run("deps")
    repo.commit(folder=top)
    assert repo.review()["nodes"] == {}
    repo.edit("../shared/macros/m.sql", "1", "2")
    assert repo.review()["nodes"]["m"]["reasons"] == ["macro rate"]


def test_a_package_that_is_upgraded_or_added(repo, tmp_path):
    def package(name, value):
        files = {"dbt_project.yml": f"name: {name}", f"models/{name}.sql": f"select {value} as id"}
        repo.commit({str(tmp_path / name / path): text for path, text in files.items()}, folder=tmp_path / name)
        repo.git("tag", f"v{value}", folder=tmp_path / name)
        return f"\n  - {{git: '{(tmp_path / name).as_uri()}', revision: v{value}}}"

    def install(entries):
        repo.write({"packages.yml": f"packages:{entries}"})
        repo.run("deps")

    install(first := package("rates", 1))
    repo.commit()
    install(first + package("extra", 1))
    assert {name: node["status"] for name, node in repo.review()["nodes"].items()} == {"extra": "added"}
    install(package("rates", 2))
    assert repo.review()["nodes"]["rates"]["diff"]["added"] == 1


def test_files_that_git_ignores_serve_both_sides(repo):
    repo.commit(
        {
            ".gitignore": "profiles.yml\n.env\n*.csv\ndbt_packages\n",
            "dbt_packages/copied/dbt_project.yml": "name: copied",
            "dbt_packages/copied/models/theirs.sql": "select 1 as id",
            ".env": "RATE=2",
            "seeds/private.csv": "a\n3\n",
            "data/file.csv": "b\n5\n",
            "models/m.sql": "select a * b * {{ env_var('RATE') }} as v from {{ ref('private') }}, 'data/file.csv'",
        }
    )
    repo.edit("models/m.sql", " as v", " + 1 as v")
    nodes = repo.review("--examples")["nodes"]
    assert list(nodes) == ["m"]
    assert (nodes["m"]["diff"]["removed_rows"]["rows"], nodes["m"]["diff"]["added_rows"]["rows"]) == ([[30]], [[31]])


def test_models_in_a_submodule(repo, tmp_path):
    repo.commit({str(tmp_path / "m.sql"): "select 1 as id"}, folder=tmp_path)
    repo.commit()
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path), "models/shared")
    repo.commit()
    repo.write({"models/shared/m.sql": "select 2 as id"})
    assert repo.review()["nodes"]["m"]["status"] == "changed"
