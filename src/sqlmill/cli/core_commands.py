"""The commands that dbt has, as calls to the Python API."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout

import click

from sqlmill import api
from sqlmill.cli import flags
from sqlmill.cli.command import Call, Command, api_command
from sqlmill.cli.flags import EMPTY, FULL_REFRESH, RESOURCE_TYPES, SELECTION, TEXT_OR_JSON, Flag, local
from sqlmill.cli.tables import printable
from sqlmill.errors import UsageError
from sqlmill.events import CommandStarted, Event, NodeShown, Note, Output
from sqlmill.graph.nodes import Node, as_dict, search_name
from sqlmill.graph.results import Result, Rows
from sqlmill.wording import listed, plural

_LISTED_KEYS = (
    *("name", "resource_type", "package_name", "original_file_path", "unique_id", "alias", "source_name"),
    *("config", "tags", "depends_on"),
)


def _ls(call: Call) -> None:
    for node in api.ls(call.options, listener=call.listener):
        shown = call.listener.node(node) if call.values["output"] == "json" else node
        call.listener(Output(_listed(shown, call.values["output"], call.values["output_keys"])))


def _listed(node: Node, form: str, keys: tuple[str, ...]) -> str:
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


def _show(call: Call) -> api.Outcome:
    values = call.values
    inline = values["inline"]
    if values["inline_direct"] is not None:
        inline = "{% raw %}" + values["inline_direct"] + "{% endraw %}"
    is_csv, shown = values["output"] == "csv", list[Result]()

    def listener(event: Event) -> None:
        if isinstance(event, NodeShown):
            shown.append(event.result)
        if not is_csv or isinstance(event, CommandStarted):
            call.listener(event)
        elif not isinstance(event, NodeShown):
            with redirect_stdout(sys.stderr):  # the standard output holds the CSV alone
                call.listener(event)

    outcome = api.show(call.options, inline=inline, limit=values["limit"], cte=values["cte"], listener=listener)
    if is_csv and shown:
        call.listener(Output(_csv(call, shown)))
    is_cut = values["limit"] and any(each.preview and len(each.preview.rows) == values["limit"] for each in shown)
    if is_cut and values["output"] != "json" and (is_csv or sys.stdout.isatty()):
        with redirect_stdout(sys.stderr):
            call.listener(
                Note("info", f"There may be more than {plural(values['limit'], 'row')}. --limit -1 gives all.")
            )
    return outcome


def _csv(call: Call, shown: list[Result]) -> str:
    from sqlmill.cli.csv_rows import as_csv

    if len(shown) > 1:
        names = listed([search_name(result.node) for result in shown])
        raise UsageError(f"--output csv takes one node, and these are selected: {names}.")
    text = as_csv(call.listener.rows(shown[0].preview or Rows()))
    return printable(text) if sys.stdout.isatty() else text


def _debug(call: Call) -> api.Outcome | None:
    if call.values["config_dir"]:
        from sqlmill.project.profile import find_profiles
        from sqlmill.project.project import find_project_dir

        call.listener(Output(str(find_profiles(call.options, find_project_dir(call.options.project_dir)).parent)))
        return None
    return api.debug(call.options, connection_only=bool(call.values["connection"]), listener=call.listener)


def _init(call: Call) -> api.Outcome:
    values = call.values
    if values["ci"]:
        if values["name"]:
            raise UsageError(
                "--ci adds workflows to an existing project. Run it in the project's folder, with no name."
            )
        return api.init_ci(call.options, **call.passing("install_from branch ci_target"))
    if not values["name"] and not sys.stdin.isatty():
        raise UsageError("Name the project: sqlmill init NAME")
    name = values["name"] or click.prompt("The project's name")
    return api.init(
        name, engine=values["engine"], with_profile=not values["skip_profile_setup"], listener=call.listener
    )


_INLINE = local("--inline", "A query to use in place of a node.")
_SHOW_SEEDS = local("--show", None, bool)
_LISTED_AS = click.Choice(["selector", "name", "path", "json"])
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
    "deps": api_command(
        "deps",
        "Install packages.",
        local("--upgrade", "Take the newest versions that are allowed.", bool),
        local("--lock", "Only write package-lock.yml.", bool),
        local("--add-package", "Add NAME@VERSION to packages.yml."),
        local("--source", "Where that package comes from.", click.Choice(["hub", "git", "local"]), "hub"),
        passed="upgrade lock add_package source",
    ),
    "build": api_command(
        "build",
        "Run seeds, models, snapshots and tests, in order.",
        *(*SELECTION, *RESOURCE_TYPES, FULL_REFRESH, EMPTY, flags.STORE_FAILURES, *flags.EVENT_TIME, _SHOW_SEEDS),
        Flag("--test-first/--no-test-first", "Publish each relation only once its tests have passed.", bool),
        Flag("--reuse/--no-reuse", "Leave alone the nodes that a build would not change.", bool),
        Flag("--reuse-record", "The file in which --reuse keeps its record.", flags.PATH),
        local("--dry-run", "With --reuse: show what would be built, and why.", bool),
        Flag("--export-saved-queries/--no-export-saved-queries", "Build the exports of saved queries.", bool),
    ),
    "run": api_command("run", "Build models.", *SELECTION, FULL_REFRESH, EMPTY, *flags.EVENT_TIME),
    "test": api_command("test", "Run data tests and unit tests.", *SELECTION, *RESOURCE_TYPES, flags.STORE_FAILURES),
    "seed": api_command("seed", "Load CSV files.", *SELECTION, FULL_REFRESH, EMPTY, _SHOW_SEEDS),
    "snapshot": api_command("snapshot", "Record how rows have changed.", *SELECTION, EMPTY),
    "source freshness": api_command(
        "source_freshness",
        "Check how old each source's newest row is.",
        *SELECTION,
        local("--output -o", "Where sources.json goes.", flags.PATH),
        passed="output",
    ),
    "retry": api_command(
        "retry", "Finish the last run: what failed, was skipped or was not reached.", FULL_REFRESH, flags.STORE_FAILURES
    ),
    "clone": api_command(
        "clone", "Make views or clones of another target's relations.", *SELECTION, *RESOURCE_TYPES, FULL_REFRESH
    ),
    "run-operation": Command(
        "Call a macro.",
        lambda call: api.run_operation(call.values["macro"], call.options, **call.passing("args sql")),
        (local("--args", "The macro's arguments, as YAML.", flags.yaml), local("--sql", "SQL to run instead.")),
        "macro",
    ),
    "parse": api_command("parse", "Read the project and write manifest.json."),
    "ls": Command(
        "List nodes.",
        _ls,
        (
            *SELECTION,
            *RESOURCE_TYPES,
            local("--output", "What to print of each node.", _LISTED_AS, "selector"),
            local("--output-keys", "The keys of --output json.", list),
        ),
    ),
    "compile": api_command(
        "compile",
        "Write each node's SQL under target/compiled.",
        *(*SELECTION, FULL_REFRESH, EMPTY, flags.INTROSPECT, _INLINE, TEXT_OR_JSON),
        local("--inject-ephemeral-ctes/--no-inject-ephemeral-ctes", "Put ephemeral parents in the SQL.", bool),
        passed="inline",
    ),
    "show": Command(
        "Print the first rows of a node or a query.",
        _show,
        (
            *(*SELECTION, FULL_REFRESH, flags.INTROSPECT, _INLINE, flags.TEXT_CSV_OR_JSON),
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
