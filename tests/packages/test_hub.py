import ssl
import subprocess

import pytest

from sqlmill.errors import SqlmillError


def want(name, version=">=0.0.1", **more):
    return {"package": name, "version": version, **more}


@pytest.mark.parametrize(
    ("version", "more", "expected"),
    [
        ("1.2.0", {}, "1.2.0"),
        ([">=1.0.0", "<2.0.0"], {}, "1.10.0"),
        (">=1.0.0,<1.10.0", {}, "1.2.0"),
        ("{{ ['>=1.0.0', '<1.10.0'] }}", {}, "1.2.0"),
        (">=1.0.0", {}, "1.10.0"),
        (">=1.0.0", {"install_prerelease": True}, "2.0.0-b10"),
        (">=1.0.0", {"install-prerelease": "{{ 1 == 1 }}"}, "2.0.0-b10"),
        ("<2.0.0", {"install_prerelease": True}, "1.10.0"),
        ("2.0.0b2", {}, "2.0.0-b2"),
    ],
)
def test_the_newest_version_in_range_is_installed(project, hub, version, more, expected):
    hub.publish("acme/tools", "1.10.0", "1.2.0", "2.0.0-b10", "2.0.0-b2")
    project.lists(want("acme/tools", version, **more)).deps()
    assert project.versions() == {"tools": expected}


def test_a_release_for_another_dbt_is_passed_over_unless_it_alone_fits(project, hub):
    hub.publish("acme/tools", "1.0.0", dbt=[">=1.0.0", "<2.0.0"])
    hub.publish("acme/tools", "2.0.0", dbt=">=2.0.0")
    project.lists(want("acme/tools")).deps()
    assert project.versions() == {"tools": "1.0.0"}
    project.lists(want("acme/tools", "2.0.0")).deps()
    assert project.versions() == {"tools": "2.0.0"}


def test_packages_of_packages_narrow_each_other(project, hub):
    hub.publish("acme/base", "1.0.0", "1.5.0", "2.0.0", needs={"acme/top": ">=1.0.0"})
    hub.publish("acme/top", "1.0.0", needs={"acme/base": "<2.0.0"})
    project.lists(want("acme/base"), want("acme/top")).deps()
    assert project.versions() == {"base": "1.5.0", "top": "1.0.0"}
    assert "Installed base from acme/base at 1.5.0 (2.0.0 is available)" in project.said


def test_the_needs_of_a_version_that_loses_are_forgotten(project, hub):
    hub.publish("acme/extra", "1.0.0")
    hub.publish("acme/leaf", "1.0.0", "2.0.0")
    hub.publish("acme/base", "1.0.0")
    hub.publish("acme/base", "2.0.0", needs={"acme/extra": "1.0.0", "acme/leaf": "2.0.0"})
    hub.publish("acme/top", "1.0.0", needs={"acme/base": "1.0.0"})
    project.lists(want("acme/base"), want("acme/top"), want("acme/leaf", "1.0.0")).deps()
    assert project.versions() == {"base": "1.0.0", "top": "1.0.0", "leaf": "1.0.0"}


def test_a_conflict_names_who_asked_for_what(project, hub):
    hub.publish("acme/base", "1.0.0", "2.0.0")
    hub.publish("acme/top", "1.0.0", needs={"acme/base": "<2.0.0"})
    with pytest.raises(SqlmillError) as raised:
        project.lists(want("acme/top"), want("acme/base", "2.0.0")).deps()
    assert str(raised.value).splitlines() == [
        "packages.yml:4: No version of acme/base meets every request:",
        "  packages.yml asks for 2.0.0",
        "  acme/top 1.0.0 asks for <2.0.0",
        "Its newest versions: 1.0.0, 2.0.0.",
    ]


def test_newest_versions_that_rule_out_each_other_give_way(project, hub):
    for name, other in [("acme/a", "acme/b"), ("acme/b", "acme/a")]:
        hub.publish(name, "1.0.0")
        hub.publish(name, "2.0.0", needs={other: "1.0.0"})
    project.lists(want("acme/a"), want("acme/b")).deps()
    assert project.versions() == {"a": "2.0.0", "b": "1.0.0"}


def test_a_package_with_a_new_owner_is_installed_once(project, hub):
    hub.publish("old/tools", "1.0.0", redirectnamespace="acme")
    project.lists(want("old/tools")).deps()
    assert project.versions() == {"tools": "1.0.0"}
    assert "old/tools has moved to acme/tools" in project.said[0]
    hub.publish("acme/tools", "1.0.0", "1.1.0")
    for _ in ("resolved", "from the lock"):
        project.lists(want("old/tools"), want("acme/tools")).deps()
        assert project.versions() == {"tools": "1.1.0"}


def test_a_package_that_was_merged_into_another_stays_its_own(project, hub):
    hub.publish("acme/ads_source", "0.13.0", redirectname="ads")
    hub.publish("acme/ads", "0.12.0", needs={"acme/ads_source": "0.13.0"})
    project.lists(want("acme/ads")).deps()
    assert project.versions() == {"ads": "0.12.0", "ads_source": "0.13.0"}


def test_a_misspelt_package_gets_a_suggestion(project, hub):
    hub.publish("acme/tools", "1.0.0")
    with pytest.raises(SqlmillError, match=r"no package named acme/tols. Did you mean 'acme/tools'"):
        project.lists(want("acme/tols")).deps()


@pytest.mark.parametrize("path", ["/api/v1/acme/tools.json", "/acme/tools/1.0.0"])
def test_passing_faults_are_tried_again(project, hub, path):
    hub.publish("acme/tools", "1.0.0")
    hub.faults[path] = [503, "cut", "hang up"]
    project.lists(want("acme/tools")).deps()
    assert project.versions() == {"tools": "1.0.0"}


@pytest.mark.parametrize(("status", "attempts"), [(500, 4), (429, 4), (403, 1)])
def test_a_failed_download_changes_nothing(project, hub, status, attempts):
    hub.publish("acme/tools", "1.0.0", "2.0.0")
    hub.publish("acme/other", "1.0.0")
    project.lists(want("acme/tools", "1.0.0")).deps()
    before = project.lists(want("acme/tools", "2.0.0")).contents()
    hub.faults["/acme/other/1.0.0"] = [status] * 9
    with pytest.raises(SqlmillError, match=f"answered {status}"):
        project.deps(add_package="acme/other@1.0.0")
    assert project.contents() == before
    assert hub.seen.count(("/acme/other/1.0.0", None)) == attempts


def test_an_older_version_is_taken_to_make_room(project, hub):
    hub.publish("acme/base", "1.0.0", "2.0.0")
    hub.publish("acme/middle", "1.0.0", needs={"acme/base": "1.0.0"})
    hub.publish("acme/middle", "2.0.0", needs={"acme/base": "2.0.0"})
    hub.publish("acme/top", "1.0.0", needs={"acme/middle": "1.0.0"})
    hub.publish("acme/top", "2.0.0", needs={"acme/middle": "2.0.0"})
    hub.publish("acme/old", "1.0.0", needs={"acme/base": "<2.0.0"})
    for _ in ("resolved", "locked"):
        project.lists(want("acme/top"), want("acme/old")).deps()
        assert project.versions() == dict.fromkeys(["base", "middle", "top", "old"], "1.0.0")


def test_a_companys_certificate_is_trusted_only_if_it_is_named(project, hub, tmp_path, monkeypatch):
    pem = tmp_path / "company.pem"
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pem]
    subprocess.run(
        ["openssl", "req", "-x509", *key, "-out", tmp_path / "c.pem", *names], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "c.pem", pem)

    def accept_with_tls():
        connection, address = hub.socket.accept()
        return context.wrap_socket(connection, server_side=True), address

    hub.get_request = accept_with_tls
    hub.url = hub.url.replace("http:", "https:")
    monkeypatch.setenv("DBT_PACKAGE_HUB_URL", hub.url)
    hub.publish("acme/tools", "1.0.0")
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(SqlmillError, match="self-signed"):
        project.lists(want("acme/tools")).deps()
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "c.pem"))
    project.deps()
    assert project.versions() == {"tools": "1.0.0"}
