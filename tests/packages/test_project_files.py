import subprocess
import sys
from pathlib import Path

import pytest

from sqlmill.errors import SqlmillError
from sqlmill.packages.add import with_package
from sqlmill.packages.listing import parse_listing
from sqlmill.packages.missing import lines_to_add, missing_packages


def test_a_local_package_is_linked_and_its_files_outlive_the_link(project):
    project.lists({"local": project.neighbour("near")}).deps()
    assert (project.installed / "near").readlink() == project.path.parent / "near"
    (project.installed / "notes.txt").write_text("mine")
    project.lists({"local": project.neighbour("other")}).deps()
    assert {path.name for path in project.installed.iterdir()} == {"other", "notes.txt"}
    assert (project.path.parent / "near/dbt_project.yml").exists()


@pytest.mark.parametrize("failing_rename", range(4))
def test_an_interrupted_swap_is_undone(project, monkeypatch, failing_rename):
    project.lists(*({"local": project.neighbour(name)} for name in "ab")).deps()
    before = project.lists(*({"local": project.neighbour(name)} for name in "bc")).contents()
    rename, calls = Path.rename, iter(range(99))

    def rename_until_interrupted(source, destination):
        if next(calls) == failing_rename:
            raise KeyboardInterrupt
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", rename_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        project.deps()
    assert project.contents() == before


def test_the_user_s_own_work_is_never_replaced(project):
    project.lists({"local": project.neighbour("near")})
    for install_path in (".", ".."):
        with pytest.raises(SqlmillError, match="must be a folder of its own"):
            project.deps(install_path=install_path)
    project.installed.mkdir()
    (project.path.parent / "near").rename(project.installed / "near")
    with pytest.raises(SqlmillError, match="inside the folder that `deps` replaces"):
        project.lists({"local": "dbt_packages/near"}).deps()
    assert project.versions() == {"near": "1.0.0"}


def test_names_must_differ(project, hub):
    hub.publish("acme/near", "1.0.0")
    with pytest.raises(SqlmillError, match="both named 'near'"):
        project.lists({"local": project.neighbour("near")}, {"package": "acme/near", "version": "1.0.0"}).deps()
    with pytest.raises(SqlmillError, match="this project are both named 'shop'"):
        project.lists({"local": "."}).deps()


def test_dependencies_yml(project):
    (project.path / "dependencies.yml").write_text(f"packages:\n- local: {project.neighbour('near')}\n")
    project.lists().deps()
    assert project.versions() == {"near": "1.0.0"}
    with pytest.raises(SqlmillError, match="one of the two files"):
        project.lists({"local": "../near"}).deps()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- local: x", "must start with `packages:`"),
        ("package:\n- local: x", ":1: Unknown key 'package'"),
        ("packages:\n  local: x", ":1: `packages` must be a list"),
        ("packages:\n- acme/tools", ":2: Each entry needs exactly one"),
        ("packages:\n- package: acme/tools", ":2: This entry needs a value for `version`"),
        ("packages:\n- package: acme/tools\n  version: 1.10", "is not a version requirement"),
        ("packages:\n- package: ../tools\n  version: 1.0.0", "is not a hub package's name"),
        ("packages:\n- local: x\n- git: x\n  revison: v1", ":3: .*Did you mean 'revision'"),
        ("packages:\n- tarball: x", "needs a value for `name`"),
        ("packages:\n- local: nowhere", "There is no folder nowhere"),
        ("packages:\n- private: a/b\n  provider: gitlub", "Did you mean"),
    ],
)
def test_mistakes_in_the_listing(project, text, message):
    (project.path / "packages.yml").write_text(text)
    with pytest.raises(SqlmillError, match=message):
        project.deps()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "packages:\n  - package: a/b\n    version: 1.0.0\n"),
        ("packages: # none", "packages: # none\n  - package: a/b\n    version: 1.0.0\n"),
        ("packages: []\n", "packages:\n  - package: a/b\n    version: 1.0.0\n"),
        ("packages: [{local: x}]", 'packages: [{local: x}, {"package": "a/b", "version": "1.0.0"}]\n'),
        (
            "packages:\n- local: é # ours\n\n# mesh\nprojects: []\n",
            "packages:\n- local: é # ours\n- package: a/b\n  version: 1.0.0\n\n# mesh\nprojects: []\n",
        ),
        (
            "packages:\n- package: a/b\n  version: 0.1.0 # why\n",
            'packages:\n- package: a/b\n  version: "1.0.0" # why\n',
        ),
        (
            "packages:\n- package: a/b\n  version:\n  - '>0.1.0'\n- local: x\n",
            'packages:\n- package: a/b\n  version: "1.0.0"\n- local: x\n',
        ),
    ],
)
def test_adding_keeps_the_file_s_layout(before, after):
    assert with_package(parse_listing(before, "packages.yml"), "a/b@1.0.0", "hub").text == after


@pytest.mark.parametrize(
    ("argument", "source", "entry"),
    [
        ("a/b@>=1.0.0,<2.0.0", "hub", {"package": "a/b", "version": [">=1.0.0", "<2.0.0"]}),
        ("git@host:a/b.git", "git", {"git": "git@host:a/b.git"}),
        ("git@host:a/b.git@fix/x", "git", {"git": "git@host:a/b.git", "revision": "fix/x"}),
        ("https://me@host/b", "git", {"git": "https://me@host/b"}),
        ("https://me@host/b@1.10", "git", {"git": "https://me@host/b", "revision": "1.10"}),
        ("../a@b", "local", {"local": "../a@b"}),
    ],
)
def test_the_argument_of_add_package(argument, source, entry):
    assert with_package(parse_listing("", "packages.yml"), argument, source).entries == [entry]


def test_adding_installs_and_keeps_line_endings(project, hub):
    hub.publish("acme/tools", "1.0.0")
    (project.path / "packages.yml").write_bytes(b"# ours\r\npackages:\r\n")
    project.deps(add_package="acme/tools@1.0.0")
    assert project.versions() == {"tools": "1.0.0"}
    expected = b"# ours\r\npackages:\r\n  - package: acme/tools\r\n    version: 1.0.0\r\n"
    assert (project.path / "packages.yml").read_bytes() == expected


def test_missing_packages(project, hub, repository):
    assert missing_packages(project.path, project.installed) == []
    hub.publish("acme/tools", "1.0.0")
    repository.commit("kit", "one")
    project.lists(
        {"package": "acme/tools", "version": "1.0.0"},
        {"git": repository.url},
        {"local": project.neighbour("near")},
    )
    assert missing_packages(project.path, project.installed) == ["acme/tools", repository.url, "../near"]
    project.deps()
    (project.installed / "tools").rename(project.installed / "copied-by-hand")
    assert missing_packages(project.path, project.installed) == []
    (project.installed / "near").unlink()
    assert missing_packages(project.path, project.installed) == ["../near"]


def test_the_lines_to_add_install_the_package(project, hub):
    hub.publish("dbt-labs/dbt_utils", "1.3.0")
    (project.path / "packages.yml").write_text(lines_to_add("dbt_utils"))
    project.deps()
    assert project.versions() == {"dbt_utils": "1.3.0"}
    assert "<owner>/ours" in lines_to_add("ours")


def test_importing_loads_no_network_code():
    code = "import sys, sqlmill.packages; print({'urllib.request', 'tarfile', 'ssl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
