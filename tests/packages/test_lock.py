import pytest

from sqlmill.errors import SqlmillError
from sqlmill.packages.listing import parse_listing, requests_in
from sqlmill.packages.lock import fingerprint

TOOLS = {"package": "acme/tools", "version": ">=1.0.0"}


@pytest.mark.parametrize(
    ("entries", "hash_from_dbt"),
    [
        (
            '{package: a/d, version: [">=1.0.0"], install_prerelease: true, name: d}',
            "b053bed4344403baa619d6df05233da0074e64c4",
        ),
        (
            """{package: a/d, version: "{{ '1.0.0' }}", install_prerelease: "{{ true | as_bool }}"}""",
            "d40f419240adacf7b27c112fbbb5125a5d4ecbe2",
        ),
        (
            """{package: a/d, version: "{{ ['>=1.0.0'] | as_native }}"}""",
            "ec84e9e50855ffbb4849567a4b71b0a778c40cf2",
        ),
        ("{git: g, revision: 1234567}", "3c1de2f575beb7f4c152c1d5588cbaace461f03a"),
        ("{git: g, name: n}", "fa3bb567eeddd7f83bc604230a8a4c6394f8cad4"),
        ("{local: z}, {git: a}", "ddffc2de3e66267dcf18de07c2aacffcab5f3767"),
        ("{private: a/b}", "786a78dd6b5d5b46dd82c95bce3ce2594d241624"),
    ],
)
def test_the_hash_is_the_one_that_dbt_writes(entries, hash_from_dbt):
    rendered = {
        "{{ '1.0.0' }}": "1.0.0",
        "{{ true | as_bool }}": "True",
        "{{ ['>=1.0.0'] | as_native }}": "['>=1.0.0']",
    }
    listing = parse_listing(f"packages: [{entries}]", "packages.yml")
    assert fingerprint(requests_in(listing, rendered.get)) == hash_from_dbt


def test_the_lock_holds_until_upgrade_or_a_change_to_the_listing(project, hub):
    hub.publish("acme/tools", "1.0.0")
    project.lists(TOOLS).deps()
    locked = "# reviewed\n" + project.lock_path.read_text()
    project.lock_path.write_text(locked)
    hub.publish("acme/tools", "1.1.0")
    project.deps()
    assert (project.versions(), project.lock_path.read_text()) == ({"tools": "1.0.0"}, locked)
    project.deps(upgrade=True)
    assert project.versions() == {"tools": "1.1.0"}
    hub.publish("acme/tools", "1.2.0")
    project.lists(TOOLS | {"version": ">=1.0.1"}).deps()
    assert project.versions() == {"tools": "1.2.0"}


def test_lock_only_installs_nothing(project, hub):
    hub.publish("acme/tools", "1.0.0")
    project.lists(TOOLS).deps(lock_only=True)
    assert project.lock_path.read_text().startswith(
        "packages:\n  - name: tools\n    package: acme/tools\n    version: 1.0.0\nsha1_hash: "
    )
    assert not project.installed.exists()


def test_a_local_package_s_new_need_is_added_and_other_pins_stay(project, hub):
    hub.publish("acme/tools", "1.0.0")
    project.lists(TOOLS, {"local": project.neighbour("near")}).deps()
    hub.publish("acme/tools", "1.1.0")
    hub.publish("acme/base", "2.0.0")
    project.neighbour("near", needs=[{"package": "acme/base", "version": "2.0.0"}])
    project.deps()
    assert project.versions() == {"tools": "1.0.0", "near": "1.0.0", "base": "2.0.0"}
    assert [entry["name"] for entry in project.lock()["packages"]] == ["tools", "near", "base"]


def test_a_locked_version_that_is_gone_is_not_silently_replaced(project, hub):
    hub.publish("acme/tools", "1.0.0")
    project.lists(TOOLS).deps()
    hub.packages.clear()
    hub.publish("acme/tools", "1.1.0")
    with pytest.raises(SqlmillError, match=r"package-lock.yml:2: The hub no longer has acme/tools 1.0.0"):
        project.deps()


def test_a_damaged_lock_says_how_to_mend_it(project, hub):
    hub.publish("acme/tools", "1.0.0")
    project.lock_path.write_text("packages:\n<<<<<<< HEAD\nsha1_hash: a\n=======\n")
    with pytest.raises(SqlmillError, match=r"package-lock.yml:.*--upgrade"):
        project.lists(TOOLS).deps()
    project.deps(upgrade=True)
    assert project.versions() == {"tools": "1.0.0"}
