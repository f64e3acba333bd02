"""The files that are written, and the server that hands them out."""

import threading
from http.client import HTTPConnection

import pytest

from sqlmill.errors import ProjectError, UsageError
from sqlmill.site.serve import serve_site


@pytest.fixture
def assets(tmp_path):
    folder = tmp_path / "assets"
    (folder / "maps").mkdir(parents=True)
    (folder / "maps" / "the shop.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>')
    return {"assets": folder}


@pytest.fixture
def server(shop, assets):
    shop.write(assets=assets)
    with serve_site(shop.folder, port=0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def get(server, path, **headers):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        response.body = response.read()
    connection.close()
    return response


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def test_dotfiles_and_links_out_of_an_asset_folder_are_not_published(shop, assets, tmp_path):
    (tmp_path / "profiles.yml").write_text("password")
    (assets["assets"] / "link.yml").symlink_to(tmp_path / "profiles.yml")
    (assets["assets"] / ".env").write_text("password")
    shop.write(assets=assets | {"absent": tmp_path / "absent"})
    assert files_in(shop.folder) == {"index.html", "site_files.json", "assets/maps/the shop.svg"}


def test_a_new_site_removes_the_old_one_and_nothing_else(shop, assets):
    assert shop.write(assets=assets, static=True).name == "static_index.html"
    (shop.folder / "manifest.json").write_text("{}")
    assert shop.write().name == "index.html"
    assert files_in(shop.folder) == {"index.html", "site_files.json", "manifest.json"}


@pytest.mark.parametrize("listing", ['["../keep.txt"]', "{broken", "[1]"])
def test_a_damaged_listing_removes_nothing(shop, tmp_path, listing):
    shop.write()
    (tmp_path / "keep.txt").write_text("kept")
    (shop.folder / "site_files.json").write_text(listing)
    shop.write()
    assert (tmp_path / "keep.txt").read_text() == "kept"


@pytest.mark.parametrize("name", [".", "../images", "/images", "a/../.."])
def test_an_asset_path_outside_the_project_is_refused(shop, assets, name):
    with pytest.raises(ProjectError, match="must be a folder inside the project"):
        shop.write(assets={name: assets["assets"]})
    assert not shop.folder.exists()


@pytest.mark.parametrize("static", [False, True])
def test_images_show_from_disk_and_the_static_file_needs_no_other(shop, assets, visit, tmp_path, static):
    shop.doc("__overview__", "![map](assets/maps/the%20shop.svg) ![map](</assets/maps/the shop.svg>)")
    file = shop.write(assets=assets, static=static)
    if static:
        (tmp_path / "mail").mkdir()
        file = file.rename(tmp_path / "mail" / "docs.html")
    images = visit(file).locator(".prose img")
    widths = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"
    assert images.evaluate_all(widths) == [7, 7]


def test_the_server_gives_the_site_on_loopback(server, shop):
    assert server.server_address[0] == "127.0.0.1"
    assert get(server, "/?from=mail").body == (shop.folder / "index.html").read_bytes()
    image = get(server, "/assets/maps/the%20shop.svg")
    assert image.headers["Content-Type"] == "image/svg+xml"
    assert image.headers["Content-Security-Policy"].startswith("sandbox")


def test_the_server_gives_nothing_else(server, shop):
    private = ["run_results.json", "compiled/orders.sql", "assets/not-ours.txt"]
    for name in private:
        (shop.folder / name).parent.mkdir(exist_ok=True)
        (shop.folder / name).write_text("private")
    paths = [
        *private,
        "site_files.json",
        "assets/",
        "assets/../run_results.json",
        "assets/%2e%2e/run_results.json",
        "%00",
    ]
    assert {path: get(server, f"/{path}").status for path in paths} == dict.fromkeys(paths, 404)


def test_the_server_refuses_the_names_of_other_sites(server):
    expected = {"localhost:8080": 200, "[::1]:8080": 200, "other.example": 403, "localhost.example": 403}
    assert {host: get(server, "/", Host=host).status for host in expected} == expected


def test_a_port_in_use_and_a_missing_site_are_named(server, shop, tmp_path):
    with pytest.raises(UsageError, match="Choose another --port"):
        serve_site(shop.folder, port=server.server_address[1])
    with pytest.raises(UsageError, match="docs generate"):
        serve_site(tmp_path, port=0)


def test_the_served_site_runs(server, browser):
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{server.server_address[1]}/#!/model/model.shop.orders")
    assert page.inner_text("h1") == "orders"
    page.close()
