import http.server
import io
import json
import os
import subprocess
import tarfile
import threading
from pathlib import Path

import jinja2
import pytest
import yaml

from sqlmill.packages import network
from sqlmill.packages.installer import install


def make_archive(members):
    """A .tar.gz from names and contents. A pair such as (tarfile.SYMTYPE, target) makes a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                member.type, member.linkname = content
                tar.addfile(member)
            else:
                member.size = len(content.encode())
                tar.addfile(member, io.BytesIO(content.encode()))
    return buffer.getvalue()


def package_files(name, version="1.0.0", needs=None):
    files = {"dbt_project.yml": f"name: {name}\n", "macros/version.sql": version}
    return files | ({"packages.yml": json.dumps({"packages": needs})} if needs else {})


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.seen.append((self.path, self.headers["Authorization"]))
        fault = hub.faults[self.path].pop(0) if hub.faults.get(self.path) else None
        body = hub.files.get(self.path)
        if fault == "hang up":
            return
        if isinstance(fault, int) or body is None:
            self.send_error(fault or 404)
            return
        if isinstance(body, str):
            self.send_response(302)
            self.send_header("Location", body)
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *_):
        pass


class Hub(http.server.HTTPServer):
    """Serves the hub's documents, and any archive, on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.seen, self.packages = {"/api/v1/index.json": b"[]"}, {}, [], {}

    def serve(self, members, path="/package.tar.gz"):
        self.files[path] = make_archive(members)
        return self.url + path

    def publish(self, full_name, *versions, needs=None, dbt=(), **index):
        namespace, name = full_name.split("/")
        needs = [{"package": other, "version": wanted} for other, wanted in (needs or {}).items()]
        package = self.packages.setdefault(full_name, {"name": name, "namespace": namespace, "versions": {}})
        for version in versions:
            files = package_files(name, version, needs)
            url = self.serve({f"top/{k}": text for k, text in files.items()}, f"/{full_name}/{version}")
            package["versions"][version] = {
                "id": f"{full_name}/{version}",
                "name": name,
                "version": version,
                "packages": needs,
                "require_dbt_version": dbt,
                "works_with": [],
                "downloads": {"tarball": url, "format": "tgz", "sha1": ""},
            }
            package.update(index, latest=version)
        self.files[f"/api/v1/{full_name}.json"] = json.dumps(package).encode()
        self.files["/api/v1/index.json"] = json.dumps(list(self.packages)).encode()


class Repository:
    def __init__(self, path):
        self.path, self.url = path, path.as_uri()
        path.mkdir()
        self.git("init", "-qb", "trunk")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.path, text=True).strip()

    def commit(self, name, version, tag=None, folder=".", needs=None):
        write_files(self.path / folder, package_files(name, version, needs))
        self.git("add", ".")
        self.git("commit", "-qm", version)
        if tag:
            self.git("tag", "-am", tag, tag)
        return self.git("rev-parse", "HEAD")


class Project:
    def __init__(self, path):
        self.path, self.said = path, []
        self.installed, self.lock_path = path / "dbt_packages", path / "package-lock.yml"
        write_files(path, {"dbt_project.yml": "name: shop\n"})

    def lists(self, *entries):
        (self.path / "packages.yml").write_text(yaml.safe_dump({"packages": entries}, sort_keys=False))
        return self

    def neighbour(self, name, needs=None):
        write_files(self.path.parent / name, package_files(name, needs=needs))
        return f"../{name}"

    def deps(self, install_path=Path("dbt_packages"), **options):
        install(
            self.path,
            project_name="shop",
            install_path=self.path / install_path,
            render=lambda text: jinja2.Template(text).render(env_var=os.environ.get),
            say=self.said.append,
            **options,
        )

    def versions(self):
        return {path.name: (path / "macros/version.sql").read_text() for path in self.installed.iterdir()}

    def lock(self):
        return yaml.safe_load(self.lock_path.read_text())

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.path.rglob("*")}


@pytest.fixture
def hub(monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        monkeypatch.setenv("DBT_PACKAGE_HUB_URL", server.url)
        yield server
        server.shutdown()


@pytest.fixture
def project(tmp_path, monkeypatch, hub):
    """A project that can reach only the loopback hub and repositories on disk."""
    monkeypatch.setattr(network, "PAUSES", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return Project(tmp_path / "shop")


@pytest.fixture
def repository(tmp_path, project):
    return Repository(tmp_path / "repository")
