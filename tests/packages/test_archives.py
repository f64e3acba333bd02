import base64
from tarfile import LNKTYPE, SYMTYPE

import pytest

from sqlmill.errors import SqlmillError
from sqlmill.packages import archive, network

PACKAGE = {"top/dbt_project.yml": "name: tools", "top/macros/version.sql": "one"}


def deps(project, url):
    project.lists({"tarball": url, "name": "kit"}).deps()


@pytest.mark.parametrize("top", ["top/", "./", "", "./top/"])
def test_the_project_is_at_the_top_or_one_folder_down(project, hub, top):
    deps(project, hub.serve({name.replace("top/", top): text for name, text in PACKAGE.items()}))
    assert project.versions() == {"kit": "one"}


def test_nothing_is_written_outside(project, hub, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "own.txt").write_text("mine")
    for members in [
        {"top/../../escaped": "x"},
        {f"{outside}/escaped": "x"},
        {"top/door": (SYMTYPE, str(outside)), "top/door/own.txt": "x"},
        {"top/door": (SYMTYPE, str(outside)), "top/door/link": (SYMTYPE, "x")},
        {"top/copy": (LNKTYPE, str(outside / "own.txt"))},
    ]:
        with pytest.raises(SqlmillError, match=r"packages.yml:2"):
            deps(project, hub.serve(PACKAGE | members))
        assert {path.name: path.read_text() for path in outside.iterdir()} == {"own.txt": "mine"}
        assert not project.installed.exists()


def test_only_links_that_stay_inside_are_kept(project, hub):
    links = {
        "top/inner": (SYMTYPE, "macros/version.sql"),
        "top/hard": (LNKTYPE, "top/macros/version.sql"),
        "top/absolute": (SYMTYPE, str(project.path / "dbt_project.yml")),
        "top/macros/up": (SYMTYPE, ".."),
        "top/chained": (SYMTYPE, "macros/up/.."),
        "top/loop": (SYMTYPE, "loop"),
    }
    deps(project, hub.serve(PACKAGE | links))
    kit = project.installed / "kit"
    assert {path.name for path in kit.iterdir()} == {"dbt_project.yml", "macros", "inner", "hard"}
    assert (kit / "inner").read_text() == (kit / "hard").read_text() == "one"
    assert sum("Left out the link" in line for line in project.said) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"<html>Sign in</html>", lambda data: data[:-20], lambda data: data[:-8] + bytes(8)],
)
def test_a_damaged_archive_is_refused(project, hub, damage):
    url = hub.serve(PACKAGE)
    hub.files["/package.tar.gz"] = damage(hub.files["/package.tar.gz"])
    with pytest.raises(SqlmillError, match=r"not a tar archive|damaged"):
        deps(project, url)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(archive, "MAX_MEMBERS"), (archive, "MAX_UNPACKED_BYTES"), (network, "MAX_DOWNLOAD_BYTES")],
)
def test_limits(project, hub, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(SqlmillError, match=r" 1 (files|bytes)"):
        deps(project, hub.serve(PACKAGE))


def test_only_http_is_fetched(project):
    with pytest.raises(SqlmillError, match="not a valid http or https URL"):
        deps(project, (project.path / "dbt_project.yml").as_uri())


def test_a_password_goes_to_its_own_url_and_nowhere_else(project, hub, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    hub.files["/moved"] = hub.serve(PACKAGE)
    deps(project, hub.url.replace("://", "://me:{{ env_var('TOKEN') }}@") + "/moved")
    assert hub.seen == [
        ("/moved", f"Basic {base64.b64encode(b'me:s3cret').decode()}"),
        ("/package.tar.gz", None),
    ]
    assert "s3cret" not in repr([project.said, project.contents()])
