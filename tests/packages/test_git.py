import pytest

from sqlmill.errors import SqlmillError


def test_each_kind_of_revision(project, repository):
    first = repository.commit("tools", "one", tag="v1")
    repository.git("branch", "feature/x")
    repository.commit("tools", "two")
    for revision in ("v1", "feature/x", first, first[:9] if not first[:9].isdigit() else first[:20]):
        project.lists({"git": repository.url, "revision": revision}).deps()
        assert project.versions() == {"tools": "one"}
        assert project.lock()["packages"] == [{"git": repository.url, "name": "tools", "revision": first}]
    assert not any("Warning" in line for line in project.said)
    project.lists({"git": "../repository"}).deps()
    assert project.versions() == {"tools": "two"}
    assert any("follows a branch" in line for line in project.said)


def test_a_revision_that_looks_like_a_number_is_taken_as_typed(project, repository):
    repository.commit("tools", "early", tag="1.1")
    repository.commit("tools", "late", tag="1.10")
    (project.path / "packages.yml").write_text(f"packages:\n- git: {repository.url}\n  revision: 1.10\n")
    project.deps()
    assert project.versions() == {"tools": "late"}


def test_a_branch_stays_locked_until_upgrade(project, repository):
    repository.commit("tools", "one")
    project.lists({"git": repository.url, "revision": "trunk"}).deps()
    repository.commit("tools", "two")
    project.deps()
    assert project.versions() == {"tools": "one"}
    project.deps(upgrade=True)
    assert project.versions() == {"tools": "two"}


def test_subdirectories_and_their_needs(project, repository, hub):
    hub.publish("acme/base", "1.0.0")
    repository.commit("a", "one", folder="dbt/a", needs=[{"package": "acme/base", "version": "1.0.0"}])
    repository.commit("b", "two", folder="dbt/b")
    project.lists(*({"git": repository.url, "subdirectory": path} for path in ("dbt/a", "dbt/b/"))).deps()
    assert project.versions() == {"a": "one", "b": "two", "base": "1.0.0"}


def test_two_revisions_conflict_only_if_their_commits_differ(project, repository):
    first = repository.commit("tools", "one", tag="v1")
    repository.commit("tools", "two", tag="v2")
    project.lists(*({"git": repository.url, "revision": each} for each in (None, "v1", first))).deps()
    assert project.versions() == {"tools": "one"}
    with pytest.raises(SqlmillError, match=r"(?s)different commits.*asks for v1.*asks for v2"):
        project.lists(*({"git": repository.url, "revision": each} for each in ("v1", "v2"))).deps()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"git": "--version"}, "is not a git URL"),
        ({"revision": "--all"}, "is not the name of a branch"),
        ({"revision": "trunk:other"}, "is not the name of a branch"),
        ({"revision": "v9"}, "Cannot fetch v9"),
        ({"revision": "abcdef123"}, "no branch, tag or single commit named abcdef123"),
        ({"subdirectory": ".."}, "has no folder '..'"),
        ({"subdirectory": "macros"}, "has no dbt_project.yml"),
    ],
)
def test_bad_entries(project, repository, entry, message):
    repository.commit("tools", "one")
    with pytest.raises(SqlmillError, match=rf"packages.yml:2: .*{message}"):
        project.lists({"git": repository.url} | entry).deps()
    assert not project.installed.exists()


@pytest.mark.parametrize(
    ("entry", "url"),
    [
        ({"private": "acme/tools"}, "git@github.com:acme/tools.git"),
        ({"private": "acme/team/tools", "provider": "gitlab"}, "git@gitlab.com:acme/team/tools.git"),
        ({"private": "acme/data/tools", "provider": "ado"}, "git@ssh.dev.azure.com:v3/acme/data/tools"),
    ],
)
def test_private_packages(project, repository, monkeypatch, entry, url):
    commit = repository.commit("tools", "one")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{repository.url}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", url)
    project.lists(entry).deps()
    assert project.lock()["packages"] == [entry | {"name": "tools", "revision": commit}]


def test_a_busy_git_server_is_tried_again(project, hub):
    hub.faults["/tools.git/info/refs?service=git-upload-pack"] = [503, 503, 403]
    with pytest.raises(SqlmillError, match="403"):
        project.lists({"git": f"{hub.url}/tools.git"}).deps()
    assert len(hub.seen) == 3


def test_a_git_hook_s_own_index_is_left_alone(project, repository, monkeypatch):
    repository.commit("tools", "one")
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.path / "index"))
    project.lists({"git": repository.url}).deps()
    assert not (project.path / "index").exists()


def test_a_secret_reaches_no_file_or_message(project, repository, monkeypatch):
    repository.commit("tools", "one")
    monkeypatch.setenv("DBT_ENV_SECRET_PLACE", str(repository.path))
    entry = {"git": "file://{{ env_var('DBT_ENV_SECRET_PLACE') }}"}
    project.lists(entry).deps()
    project.deps()
    assert project.lock()["packages"][0]["git"] == entry["git"]
    with pytest.raises(SqlmillError) as raised:
        project.lists(entry | {"revision": "v9"}).deps()
    assert str(repository.path) not in repr([project.said, project.contents(), str(raised.value)])
