"""Plays one script through dbt Core or sqlmill, with a vendor's recorder in place of its driver.

    python -m engines.vendors.play VENDOR TOOL PORT

Run it in an empty folder, where it leaves played.json. Each tool has a process of its own, so that neither finds
dbt's libraries as the other left them.
"""

import contextlib
import io
import json
import shlex
import shutil
import sys
from pathlib import Path

import yaml
from engines.vendors import kinds, recorder_class

SETTINGS = """
name: trial
profile: trial
flags: {send_anonymous_usage_stats: false}
on-run-start: [select 1 as started]
on-run-end: [select 1 as ended]
"""
LATER = "id,name,changed_at\n1,Ada,2024-01-01 10:00:00\n2,Bea,2024-01-02 11:00:00\n3,Cy,2024-01-02 12:00:00\n"
SPAN = "--event-time-start 2024-01-01 --event-time-end 2024-01-03"
TABLES = {
    "whole": "id, name",
    "promised": "id",
    "appended": "id, name",
    "keyed": "id, name",
    "batched": "id",
    "by_time": "id, name, case when dbt_valid_to is null then 'now' else 'then' end",
    "by_value": "id, name, case when dbt_valid_to is null then 'now' else 'then' end",
}


def dbt(arguments):
    from dbt.cli.main import dbtRunner

    return dbtRunner().invoke([*arguments, "--no-version-check", "--no-use-colors"]).success


def sqlmill(arguments):
    from sqlmill.cli import app

    return app.run(arguments) == 0


def write_project(vendor, recorder):
    shutil.copytree(Path(__file__).with_name("project"), ".", dirs_exist_ok=True)
    settings = yaml.safe_load(SETTINGS) | {"vars": {"time_type": recorder.time_type}}
    output = {"type": vendor, "schema": "analytics", "threads": 1} | recorder.output
    files = {
        "dbt_project.yml": yaml.safe_dump(settings | (yaml.safe_load(recorder.settings) or {})),
        "profiles.yml": json.dumps(
            {"trial": {"target": "dev", "outputs": {"dev": output, "copies": output | recorder.copies}}}
        ),
    }
    write(files | recorder.files)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def play(recorder, tool):
    """Each step's outcome, by name."""
    played = {}

    def step(name, command, artifact="run_results.json", tables=TABLES):
        path, output = Path("target", artifact), io.StringIO()
        path.unlink(missing_ok=True)
        recorder.sent.clear()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            success = tool(shlex.split(command))
        played[name] = {
            "success": success,
            "output": output.getvalue(),
            "sent": list(recorder.sent),
            "artifact": json.loads(path.read_text()) if path.exists() else None,
            "rows": {table: rows(table, tables[table]) for table in tables if table not in recorder.lacks},
        }

    def rows(table, columns):
        try:
            return sorted(list(map(str, row)) for row in recorder.rows(table, columns))
        except Exception as error:
            return str(error)

    step("first", f"build {SPAN}")
    Path("seeds/people.csv").write_text(LATER)
    step("second", f"build {SPAN} --exclude tag:once")
    step("catalog", "docs generate --no-compile", "catalog.json")
    step("freshness", "source freshness", "sources.json")
    step("show", "show --select doubled --limit 2")
    step("refresh", "run --full-refresh --select whole" + " keyed" * ("keyed" not in recorder.lacks))
    shutil.copytree("target", "state")
    step("clone", "clone --state state --target copies --select whole")
    step("empty", "run --empty --target copies --defer --state state --select whole")
    if tool is sqlmill:
        step("test first", "build --test-first --select staged whole")
        step("check", "check")
        step("lineage", "lineage doubled.twice")
        for name in ("new null key", "null key"):
            step(name, "run --select keyed --vars '{key: \"nullif(id, 1)\"}'")
        step("twin keys", "run --select keyed --vars '{key: \"id * 0\"}'")
        for name, value in recorder.bad_partitions.items():
            step(name, f"run {SPAN} --select batched --vars {shlex.quote(json.dumps({'day': value}))}")
    if recorder.refuses is None:
        return played
    others = {name: files for name, files in kinds.OTHERS.items() if not files.keys() & recorder.files.keys()}
    if "batched" not in recorder.lacks:
        others.pop("in_batches", None)
    for files in others.values():
        write(files)
    tables = dict.fromkeys(others.keys() & kinds.INCREMENTAL.keys(), "id")
    for name in ("others", "others again"):
        step(name, f"build {SPAN} --select {' '.join(others)} {recorder.built_again}", tables=tables)
    step("kinds", "parse", "manifest.json", tables={})
    return played


def main(vendor, tool, port):
    recorder = recorder_class(vendor)(int(port))
    recorder.install()
    write_project(vendor, recorder)
    played = play(recorder, {"dbt": dbt, "sqlmill": sqlmill}[tool])
    Path("played.json").write_text(json.dumps(played))


if __name__ == "__main__":
    main(*sys.argv[1:])
