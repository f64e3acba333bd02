"""The commands that dbt has, as calls to the Python API."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from sqlmill import api
from sqlmill.cli import flags
from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import EMPTY, EVENT_TIME, FULL_REFRESH, RESOURCE_TYPES, SELECTION, STORE_FAILURES, Flag
from sqlmill.errors import UsageError
from sqlmill.events import Output

if TYPE_CHECKING:
    from sqlmill.commands.session import Outcome
    from sqlmill.graph.nodes import Node

_LISTED_KEYS = (
    *("name", "resource_type", "package_name", "original_file_path", "unique_id", "alias", "source_name"),
    *("config", "tags", "depends_on"),
)


def _local(names: str, help: str | None, kind: Any = str, default: Any = None) -> Flag:
    return Flag(names, help, kind, default, from_environment=False)


def _plain(name: str, help: str, *own: Flag) -> Command:
    return Command(help, lambda call: getattr(api, name)(call.options, listener=call.listener), own)


def _ls(call: Call) -> None:
    for node in api.ls(call.options, listener=call.listener):
        shown = call.listener.node(node) if call.values["output"] == "json" else node
        call.listener(Output(_listed(shown, call.values["output"], call.values["output_keys"])))


def _listed(node: Node, form: str, keys: tuple[str, ...]) -> str:
    import json

    from sqlmill.graph.nodes import as_dict

    name = f"{node.source_name}.{node.name}" if hasattr(node, "source_name") else node.name
    version = getattr(node, "version", None)
    if form == "path":
        return node.original_file_path
    if form == "name":
        return name if version is None or node.resource_type != "model" else f"{name}.v{version}"
    if form == "json":
        fields = as_dict(node)
        found = {key: _field(fields, key) for text in keys or _LISTED_KEYS for key in text.split()}
        return json.dumps({key: value[0] for key, value in found.items() if value})
    if node.resource_type in ("source", "exposure", "metric", "semantic_model", "saved_query", "unit_test"):
        return f"{node.resource_type}:{node.package_name}.{name}" + ("" if version is None else f"_v{version}")
    return ".".join(node.fqn)


def _field(value: Any, dotted_key: str) -> list[Any]:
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
    return api.show(call.options, inline=inline, limit=values["limit"], cte=values["cte"], listener=call.listener)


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
        given = {name: values[name] for name in ("install_from", "branch", "ci_target")}
        return init_ci(call.options, **given, listener=call.listener)
    if not values["name"] and not sys.stdin.isatty():
        raise UsageError("Name the project: sqlmill init NAME")
    name = values["name"] or click.prompt("The project's name")
    return api.init(
        name, engine=values["engine"], with_profile=not values["skip_profile_setup"], listener=call.listener
    )


_INLINE = _local("--inline", "A query to use in place of a node.")
_TEXT_OR_JSON = _local("--output", "The form of the output.", click.Choice(["text", "json"]), "text")
_SHOW_SEEDS = _local("--show", None, bool)
_FRESHNESS = Command(
    "Check how old each source's newest row is.",
    lambda call: api.source_freshness(call.options, output=call.values["output"], listener=call.listener),
    (*SELECTION, _local("--output -o", "Where sources.json goes.")),
)
_LS = Command(
    "List nodes.",
    _ls,
    (
        *SELECTION,
        *RESOURCE_TYPES,
        _local(
            "--output",
            "What to print of each node.",
            click.Choice(["selector", "name", "path", "json"]),
            "selector",
        ),
        _local("--output-keys", "The keys of --output json.", list),
    ),
)
COMMANDS = {
    "init": Command(
        "Start a project, or add CI workflows to one.",
        _init,
        (
            _local("--engine", "The database for its profile.", default="duckdb"),
            _local("--skip-profile-setup -s", "Write no profile.", bool),
            _local("--ci", "Add workflows to this project. --target names production.", click.Choice(["github"])),
            _local("--ci-target", "With --ci: the target of pull requests."),
            _local("--branch", "With --ci: the production branch."),
            _local("--install-from", "With --ci: the git URL or wheel from which workflows install sqlmill."),
            _local("--skip-debug", None, bool),
        ),
        "name",
    ),
    "debug": Command(
        "Check the project file, the profile and the connection.",
        _debug,
        (
            _local("--connection", "Check only the connection.", bool),
            _local("--config-dir", "Print the folder of profiles.yml.", bool),
        ),
    ),
    "deps": Command(
        "Install packages.",
        lambda call: api.deps(
            call.options,
            upgrade=bool(call.values["upgrade"]),
            lock=bool(call.values["lock"]),
            add_package=call.values["add_package"],
            source=call.values["source"],
            listener=call.listener,
        ),
        (
            _local("--upgrade", "Take the newest versions that are allowed.", bool),
            _local("--lock", "Only write package-lock.yml.", bool),
            _local("--add-package", "Add NAME@VERSION to packages.yml."),
            _local("--source", "Where that package comes from.", click.Choice(["hub", "git", "local"]), "hub"),
        ),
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
    "source freshness": _FRESHNESS,
    "retry": _plain("retry", "Finish the last run: what failed, was skipped or was not reached.", FULL_REFRESH),
    "clone": _plain(
        "clone", "Make views of another environment's relations.", *SELECTION, *RESOURCE_TYPES, FULL_REFRESH
    ),
    "run-operation": Command(
        "Call a macro.",
        lambda call: api.run_operation(
            call.values["macro"],
            call.options,
            args=call.values["args"],
            sql=call.values["sql"],
            listener=call.listener,
        ),
        (
            _local("--args", "The macro's arguments, as YAML.", flags.YAML),
            _local("--sql", "SQL to run instead."),
        ),
        "macro",
    ),
    "parse": _plain("parse", "Read the project and write manifest.json."),
    "ls": _LS,
    "compile": Command(
        "Write each node's SQL under target/compiled.",
        lambda call: api.compile(call.options, inline=call.values["inline"], listener=call.listener),
        (*SELECTION, FULL_REFRESH, EMPTY, flags.INTROSPECT, _INLINE, _TEXT_OR_JSON),
    ),
    "show": Command(
        "Print the first rows of a node or a query.",
        _show,
        (
            *(*SELECTION, FULL_REFRESH, flags.INTROSPECT, _INLINE, _TEXT_OR_JSON),
            _local("--inline-direct", "The same, without Jinja."),
            _local("--cte", "Show this CTE of the query."),
            _local("--limit", "How many rows; -1 for all.", int, 5),
        ),
    ),
    "clean": Command(
        "Delete target/ and the other clean-targets.",
        lambda call: api.clean(
            call.options, project_files_only=call.values["clean_project_files_only"], listener=call.listener
        ),
        (
            Flag(
                "--clean-project-files-only/--no-clean-project-files-only",
                "Stay inside the project.",
                bool,
                True,
            ),
        ),
    ),
}
OTHER_NAMES = {"list": "ls", "source snapshot-freshness": "source freshness"}
