"""Writes the documentation site."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path

from sqlmill.files import write_atomically
from sqlmill.graph.nodes import Json
from sqlmill.history.status import Status
from sqlmill.site.assets import Assets, copy_assets, embed_images, find_assets, replace_listing
from sqlmill.site.content import Content
from sqlmill.site.markdown import Markdown
from sqlmill.site.page import SHARED, WEB, assemble_page

_PARTS = SHARED + [
    WEB / "docs" / name
    for name in (
        "shell.css",
        "pages.css",
        "node-page.css",
        "lineage-page.css",
        "charts.css",
        "project.js",
        "routes.js",
        "pieces.js",
        "charts.js",
        "selector.js",
        "trace.js",
        "search.js",
        "sidebar.js",
        "timeline.js",
        "runs-page.js",
        "coverage-page.js",
        "overview-page.js",
        "list-page.js",
        "columns.js",
        "metric-page.js",
        "trends.js",
        "node-page.js",
        "lineage-page.js",
        "app.js",
    )
]


def write_site(
    folder: Path,
    *,
    manifest: Json,
    catalog: Json,
    status: Status,
    column_lineage: Json,
    row_counts: Mapping[str, tuple[int, bool]] = {},
    read_rows: Collection[str] = (),
    group_bys: Mapping[str, list[Json]] = {},
    named_tests: Collection[str] = (),
    assets: Mapping[str, Path] = {},
    of_packages: Mapping[str, Mapping[str, Path]] = {},
    static: bool = False,
) -> Path:
    """Write `index.html` and copies of the assets to `folder`, and return the page's path.

    `row_counts` holds each table's rows and whether that is exact. `read_rows` are the nodes whose Jinja queried.
    `group_bys` holds what each metric can be grouped by. `named_tests` are the generic tests with a name of their own.
    `assets` are the root project's folders, and `of_packages` each package's files.
    With `static`, also write and return `static_index.html`, which holds the assets' images too.
    """
    published = Assets(find_assets(assets), of_packages)
    markdown, files = Markdown(published), published.files
    content = Content(
        manifest, catalog, status, column_lineage, row_counts, read_rows, group_bys, named_tests, markdown
    ).blocks()
    images_by_page: dict[str, dict[str, str]] = {"index.html": {}}
    if static:
        images_by_page["static_index.html"] = embed_images(markdown.images, files)

    replace_listing(folder, [*images_by_page, *files])
    copy_assets(folder, files)
    for name, images in images_by_page.items():
        page = assemble_page(content["index"]["project"], _PARTS, content | {"images": images}, linked_images=True)
        # The policy's hashes cover exact bytes, and a running server must never see half a page.
        write_atomically(written := folder / name, page.encode())
    return written
