"""The commands that dbt has, as calls to the Python API."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from sqlmill import api
from sqlmill.cli import flags
from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import (
    EMPTY,
    EVENT_TIME,
    FULL_REFRESH,
    RESOURCE_TYPES,
    SELECTION,
    STORE_FAILURES,
    TEXT_OR_JSON,
    Flag,
    local,
)
from sqlmill.errors import UsageError
from sqlmill.events import Output

if TYPE_CHECKING:
    from sqlmill.commands.session import Outcome
    from sqlmill.graph.nodes import Node

_LISTED_KEYS = (
    *("name", "resource_type", "package_name", "original_file_path", "unique_id", "alias", "source_name"),
    *("config", "tags", "depends_on"),
)


def _plain(name: str, help: str, *own: Flag, passed: str = "") -> Command:
    """A function of the API. Of the flags that are no part of Options, it takes those that `passed` names."""
    return Command(help, lambda call: getattr(api, name)(call.options, **call.passing(passed)), own)


def _ls(call: Call) -> None:
    for node in api.ls(call.options, listener=call.listener):
        shown = call.listener.node(node) if call.values["output"] == "json" else node
        call.listener(Output(_listed(shown, call.values["output"], call.values["output_keys"])))


def _listed(node: Node, form: str, keys: tuple[str, ...]) -> str:
    import json

    from sqlmill.graph.nodes import as_dict, search_name

    if form == "path":
        return node.original_file_path
    if form == "name":
        return search_name(node)
    if form == "json":
        fields = as_dict(node)
        found = {key: _field(fields, key) for text in keys or _LISTED_KEYS for key in text.split()}
        return json.dumps({key: value[0] for key, value in found.items() if value})
    if node.resource_type in ("source", "exposure", "metric", "semantic_model", "saved_query", "unit_test"):
        suffix = "" if (version := getattr(node, "version", None)) is None else f"_v{version}"
        return f"{node.resource_type}:{node.package_name}.{search_name(node)}{suffix}"
    return ".".join(node.fqn)


def _field(value: object, dotted_key: str) -> list[object]:
    """The value in a list, or an empty list if there is none."""
    for key in dotted_key.split("."):
        if not isinstance(value, dict) or key not in value:
            return []
        value = value[key]
    return [value]


def _show(call: Call) -> Outcome:
    values = call.values
    inline = values["inline"]
    if values["inline_direct"] is not None:
        inline = "{% raw %}" + values["inline_direct"] + "{% endraw %}"
    return api.show(call.options, inline=inline, **call.passing("limit cte"))


def _debug(call: Call) -> Outcome | None:
    if call.values["config_dir"]:
        from sqlmill.project.profile import find_profiles
        from sqlmill.project.project import find_project_dir

        call.listener(Output(str(find_profiles(call.options, find_project_dir(call.options.project_dir)).parent)))
        return None
    return api.debug(call.options, connection_only=bool(call.values["connection"]), listener=call.listener)


def _init(call: Call) -> Outcome:
    values = call.values
    if values["ci"]:
        from sqlmill.commands.ci import init_ci

        if values["name"]:
            raise UsageError(
                "--ci adds workflows to an existing project. Run it in the project's folder, with no name."
            )
        return init_ci(call.options, **call.passing("install_from branch ci_target"))
    if not values["name"] and not sys.stdin.isatty():
        raise UsageError("Name the project: sqlmill init NAME")
    name = values["name"] or click.prompt("The project's name")
    return api.init(
        name, engine=values["engine"], with_profile=not values["skip_profile_setup"], listener=call.listener
    )


_INLINE = local("--inline", "A query to use in place of a node.")
_SHOW_SEEDS = local("--show", None, bool)
_LS = Command(
    "List nodes.",
    _ls,
    (
        *SELECTION,
        *RESOURCE_TYPES,
        local(
            "--output", "What to print of each node.", click.Choice(["selector", "name", "path", "json"]), "selector"
        ),
        local("--output-keys", "The keys of --output json.", list),
    ),
)
COMMANDS = {
    "init": Command(
        "Start a project, or add CI workflows to one.",
        _init,
        (
            local("--engine", "The database for its profile.", default="duckdb"),
            local("--skip-profile-setup -s", "Write no profile.", bool),
            local("--ci", "Add workflows to this project. --target names production.", click.Choice(["github"])),
            local("--ci-target", "With --ci: the target of pull requests."),
            local("--branch", "With --ci: the production branch."),
            local("--install-from", "With --ci: the git URL or wheel from which workflows install sqlmill."),
            local("--skip-debug", None, bool),
        ),
        "name",
    ),
    "debug": Command(
        "Check the project file, the profile and the connection.",
        _debug,
        (
            local("--connection", "Check only the connection.", bool),
            local("--config-dir", "Print the folder of profiles.yml.", bool),
        ),
    ),
    "deps": _plain(
        "deps",
        "Install packages.",
        local("--upgrade", "Take the newest versions that are allowed.", bool),
        local("--lock", "Only write package-lock.yml.", bool),
        local("--add-package", "Add NAME@VERSION to packages.yml."),
        local("--source", "Where that package comes from.", click.Choice(["hub", "git", "local"]), "hub"),
        passed="upgrade lock add_package source",
    ),
    "build": _plain(
        "build",
        "Run seeds, models, snapshots and tests, in order.",
        *(*SELECTION, *RESOURCE_TYPES, FULL_REFRESH, EMPTY, STORE_FAILURES, *EVENT_TIME, _SHOW_SEEDS),
        Flag("--test-first/--no-test-first", "Publish each relation only once its tests have passed.", bool),
    ),
    "run": _plain("run", "Build models.", *SELECTION, FULL_REFRESH, EMPTY, *EVENT_TIME),
    "test": _plain("test", "Run data tests and unit tests.", *SELECTION, *RESOURCE_TYPES, STORE_FAILURES),
    "seed": _plain("seed", "Load CSV files.", *SELECTION, FULL_REFRESH, EMPTY, _SHOW_SEEDS),
    "snapshot": _plain("snapshot", "Record how rows have changed.", *SELECTION, EMPTY),
    "source freshness": _plain(
        "source_freshness",
        "Check how old each source's newest row is.",
        *SELECTION,
        local("--output -o", "Where sources.json goes."),
        passed="output",
    ),
    "retry": _plain("retry", "Finish the last run: what failed, was skipped or was not reached.", FULL_REFRESH),
    "clone": _plain(
        "clone", "Make views of another environment's relations.", *SELECTION, *RESOURCE_TYPES, FULL_REFRESH
    ),
    "run-operation": Command(
        "Call a macro.",
        lambda call: api.run_operation(call.values["macro"], call.options, **call.passing("args sql")),
        (local("--args", "The macro's arguments, as YAML.", flags.YAML), local("--sql", "SQL to run instead.")),
        "macro",
    ),
    "parse": _plain("parse", "Read the project and write manifest.json."),
    "ls": _LS,
    "compile": _plain(
        "compile",
        "Write each node's SQL under target/compiled.",
        *(*SELECTION, FULL_REFRESH, EMPTY, flags.INTROSPECT, _INLINE, TEXT_OR_JSON),
        passed="inline",
    ),
    "show": Command(
        "Print the first rows of a node or a query.",
        _show,
        (
            *(*SELECTION, FULL_REFRESH, flags.INTROSPECT, _INLINE, TEXT_OR_JSON),
            local("--inline-direct", "The same, without Jinja."),
            local("--cte", "Show this CTE of the query."),
            local("--limit", "How many rows; -1 for all.", int, 5),
        ),
    ),
    "clean": Command(
        "Delete target/ and the other clean-targets.",
        lambda call: api.clean(
            call.options, project_files_only=call.values["clean_project_files_only"], listener=call.listener
        ),
        (Flag("--clean-project-files-only/--no-clean-project-files-only", "Stay inside the project.", bool, True),),
    ),
}
OTHER_NAMES = {"list": "ls", "source snapshot-freshness": "source freshness"}
