"""Telling the user which packages to install. Every parse calls this, so it imports little."""

from __future__ import annotations

from pathlib import Path

from sqlmill.packages.listing import OPTIONS, has_jinja, read_listing, read_project_name
from sqlmill.secrets import mask_package_text

# Namespace: hub name, and the bounds of its current line of releases.
_WELL_KNOWN = {
    "audit_helper": ("dbt-labs/audit_helper", "0.12.0", "1.0.0"),
    "automate_dv": ("Datavault-UK/automate_dv", "0.11.0", "1.0.0"),
    "codegen": ("dbt-labs/codegen", "0.13.0", "1.0.0"),
    "dbt_artifacts": ("brooklyn-data/dbt_artifacts", "2.0.0", "3.0.0"),
    "dbt_constraints": ("Snowflake-Labs/dbt_constraints", "1.0.0", "2.0.0"),
    "dbt_date": ("godatadriven/dbt_date", "0.11.0", "1.0.0"),
    "dbt_expectations": ("metaplane/dbt_expectations", "0.10.0", "1.0.0"),
    "dbt_external_tables": ("dbt-labs/dbt_external_tables", "0.11.0", "1.0.0"),
    "dbt_profiler": ("data-mie/dbt_profiler", "1.0.0", "2.0.0"),
    "dbt_project_evaluator": ("dbt-labs/dbt_project_evaluator", "1.0.0", "2.0.0"),
    "dbt_utils": ("dbt-labs/dbt_utils", "1.0.0", "2.0.0"),
    "elementary": ("elementary-data/elementary", "0.20.0", "1.0.0"),
    "fivetran_utils": ("fivetran/fivetran_utils", "0.4.0", "0.5.0"),
    "snowplow_utils": ("snowplow/snowplow_utils", "1.0.0", "2.0.0"),
    "spark_utils": ("dbt-labs/spark_utils", "0.3.0", "0.4.0"),
}


def lines_to_add(namespace: str) -> str:
    """The lines of packages.yml that bring in the package whose macros are called as `namespace.x`."""
    if namespace not in _WELL_KNOWN:
        return f"packages:\n  - package: <owner>/{namespace}\n    version: <version>"
    name, lowest, beyond = _WELL_KNOWN[namespace]
    return f'packages:\n  - package: {name}\n    version: [">={lowest}", "<{beyond}"]'


def missing_packages(project_dir: Path, install_path: Path) -> list[str]:
    """The listed packages that are evidently not installed, found without Jinja or the network."""
    entries = read_listing(project_dir).entries
    if not entries:
        return []
    folders = [path.parent for path in (project_dir / install_path).glob("*/dbt_project.yml")]
    expected = dict(filter(None, (_expectation(entry, project_dir) for entry in entries)))
    present, spare = set(), 0
    for folder in folders:
        name = folder.name.lower()
        if name not in expected.values():
            name = (read_project_name(folder, folder.name) or name).lower()
        present.add(name)
        spare += name not in expected.values()
    # Only a fetch tells a git package's name, so any folder not otherwise claimed may be it.
    too_few = spare < sum(name is None for name in expected.values())
    return [mask_package_text(shown) for shown, name in expected.items() if (name not in present if name else too_few)]


def _expectation(entry: object, project_dir: Path) -> tuple[str, str | None] | None:
    """How to show an entry, and the name that it installs under if that can be known."""
    if not isinstance(entry, dict) or not (kind := next((kind for kind in OPTIONS if kind in entry), None)):
        return None
    shown, name = str(entry[kind]), None
    if kind == "tarball":
        name = entry.get("name")
    elif kind == "package" and not has_jinja(shown):
        name = shown.rpartition("/")[2]
    elif kind == "local":
        name = read_project_name(project_dir / shown, shown)
    elif entry.get("subdirectory"):
        shown += f" ({entry['subdirectory']})"
    return shown, name.lower() if isinstance(name, str) and not has_jinja(name) else None
