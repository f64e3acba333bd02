"""retry: finding the last run, and what is left of it."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sqlmill.artifacts.reading import read_artifact
from sqlmill.commands.building import execute
from sqlmill.commands.deps import open_without_database
from sqlmill.commands.journal import RUNS, LastRun, is_going_on, read_journal, schema_of, usual_folder
from sqlmill.commands.session import Outcome, masking_errors, new_invocation
from sqlmill.errors import SqlmillError, UsageError
from sqlmill.events import Listener
from sqlmill.project.command_line import PLACE_FLAGS, STATE_FLAGS, WORK_FLAGS, as_flags
from sqlmill.project.options import Options
from sqlmill.secrets import MASK
from sqlmill.wording import suggested
from sqlmill.workspace.invocation import Settings

# A retry does what the first run did, and only these may be given anew.
_OVERRIDES = (
    *("project_dir", "profiles_dir", "profile", "target", "target_path", "log_path", "vars", "threads"),
    *("full_refresh", "store_failures", "fail_fast", "warn_error", "warn_error_options", "debug", "quiet"),
)
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def retry(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Finish the last run: run what failed, was skipped or was never reached."""
    given = options or Options()
    invocation = new_invocation("retry", given, listener)
    with masking_errors(invocation.reporter):
        last = _last_run(open_without_database(invocation))
        if last.has_bad_flags:
            raise UsageError(f"The last {last.command} did not start, as its flags were wrong. Mend them and run it.")
        again = _options(last, given)
        _require_same_target(last, again)
        if last.succeeded:
            when = f" at {last.started_at:%Y-%m-%d %H:%M:%S} UTC" if last.started_at else ""
            invocation.reporter.info(f"Nothing to retry: the last {last.command}{when} succeeded.")
            return Outcome(success=True)
        if last.command not in (*RUNS, "compile"):
            raise UsageError(f"The last command was '{last.command}', which cannot be retried.")
        if hidden := [name for name, value in again.vars.items() if MASK in str(value)]:
            names = ", ".join(hidden)
            raise UsageError(f"The last run had secret vars, which are not stored. Give {names} again with --vars.")
    if given.full_refresh:
        last.batches = {}
    if last.command != "run-operation":
        return execute(last.command, again, listener, last)
    from sqlmill.commands.operation import run_operation

    macro, args, sql = map(last.args.get, ("macro", "args", "sql"))
    if MASK in f"{args}{sql}":
        raise UsageError("The last run-operation was given a secret, which is not stored. Run it again yourself.")
    return run_operation(macro, again, args=args, sql=sql, listener=listener)


def _last_run(settings: Settings) -> LastRun:
    """By the journal, unless run_results.json tells of a later run, such as one by dbt."""
    state = settings.options.state
    folders = [settings.project.root / state] if state else [settings.target_dir, usual_folder(settings.options)]
    if any(map(is_going_on, folders)):
        raise UsageError("The last run is still going on. Wait for it to end, or stop it.")
    journals = filter(None, map(read_journal, dict.fromkeys(folders)))
    journal, ended = max(journals, key=_start, default=None), _from_results(folders[0] / "run_results.json")
    if ended and (not journal or (ended.invocation_id != journal.invocation_id and _start(ended) > _start(journal))):
        is_run = ended.command in RUNS
        if is_run or (not ended.succeeded and (not journal or journal.succeeded)):
            return ended
    if journal is None:
        raise UsageError(f"There is no run to retry: {folders[0]} has the record of none.")
    return journal


def _start(run: LastRun) -> datetime:
    return run.started_at or _LONG_AGO


def _from_results(path: Path) -> LastRun | None:
    if (document := read_artifact(path)) is None:
        return None
    metadata, rows = document.get("metadata") or {}, document.get("results") or []
    run = LastRun(args=document.get("args") or {}, invocation_id=metadata.get("invocation_id") or "")
    if moment := metadata.get("invocation_started_at") or metadata.get("generated_at"):
        run.started_at = datetime.fromisoformat(moment).replace(tzinfo=UTC)
    run.target, run.statuses = run.args.get("target"), {row["unique_id"]: row["status"] for row in rows}
    run.batches = {row["unique_id"]: row["batch_results"] for row in rows if row.get("batch_results")}
    run.succeeded = not run.unfinished
    run.statuses |= {key: "hook" for key in run.statuses if key.startswith("operation.")}  # every retry runs them
    return run


def _options(last: LastRun, given: Options) -> Options:
    kept = {key: value for key, value in last.args.items() if key in Options.__struct_fields__ and value is not None}
    for key in ("project_dir", "profiles_dir", "log_path", "warn_error_options"):
        if key != "profiles_dir" or not Path(kept.get(key, "")).is_dir():  # it may have run on another machine
            kept.pop(key, None)
    if last.target:  # the profile's default may have changed since
        kept["target"] = last.target
    usual = Options()
    changed = {key: value for key in _OVERRIDES if (value := getattr(given, key)) != getattr(usual, key)}
    changed["vars"] = {**kept.get("vars", {}), **given.vars}
    return Options(**kept | changed, process=given.process)


def _require_same_target(last: LastRun, again: Options) -> None:
    """What was built in one place is not there in another."""
    if not last.has_finished_something:
        return
    schema = None
    with suppress(SqlmillError):  # the run itself reports a broken profile
        settings = open_without_database(new_invocation("retry", again, None))
        schema = settings.target_fields and schema_of(settings)
    if last.target and again.target != last.target:
        then, now = f"on the target '{last.target}'", f"on '{again.target}'"
    elif last.schema and schema and schema != last.schema:
        then, now = f"in {last.schema}", f"in {schema}"
    else:
        return
    afresh = suggested(last.command, *as_flags(again, (*PLACE_FLAGS, *STATE_FLAGS, *WORK_FLAGS)))
    raise UsageError(
        f"The last {last.command} ran {then}, so what it finished is not done {now}. "
        f"Retry it where it ran, or run {afresh} afresh."
    )
