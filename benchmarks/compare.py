"""Times sqlmill beside dbt Core on the same synthetic projects, and prints a Markdown table.

    python benchmarks/compare.py --dbt PATH/TO/dbt [SCENARIO ...]

dbt needs dbt-duckdb and dbt-postgres, in an environment of its own. The PostgreSQL scenarios start a
private server, as the tests do. Times are whole-process wall seconds, the median of --runs.
`build-hosted` runs only if it is named, and needs a --sqlmill that has dbt-postgres beside it.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from synthetic import write_project

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from warehouses import PostgresServer


class Scenario(NamedTuple):
    command: str
    models: int
    engine: str = "duckdb"
    before: str | None = None  # a command that runs first, untimed; then one model is edited
    seed_rows: int = 100
    dbt_command: str | None = None  # if it is another
    hosted: bool = False  # sqlmill runs on dbt's adapter, which must then be installed beside it


SCENARIOS = {
    "start": Scenario("parse", 10, before="parse"),
    "parse": Scenario("parse", 2000),
    "edit": Scenario("compile --select model_0", 2000, before="parse"),
    "compile": Scenario("compile", 2000),
    "check": Scenario("check", 2000, dbt_command="compile"),
    "build-duckdb": Scenario("build", 200),
    "build-postgres": Scenario("build", 200, "postgres"),
    "build-hosted": Scenario("build", 200, "postgres", hosted=True),
    "seed-duckdb": Scenario("seed", 4, seed_rows=200_000),
    "seed-postgres": Scenario("seed", 4, "postgres", seed_rows=200_000),
}


def measure(tool, command, scenario, server, scratch):
    """Seconds, peak megabytes and the nodes' ids, in a new project with an empty database and cache."""
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        output = stack.enter_context(server.new_database()).output if server else {"path": "bench.duckdb"}
        output = output | {"adapter": "dbt"} if scenario.hosted else output
        write_project(folder, scenario.models, scenario.seed_rows, {"type": scenario.engine, "schema": "b", **output})
        env = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "DO_NOT_TRACK": "1", "PYTHONDONTWRITEBYTECODE": ""}
        quietly = {"cwd": folder, "env": env, "stdout": subprocess.DEVNULL}
        if scenario.before:
            subprocess.run([tool, scenario.before], check=True, **quietly)
            with open(folder / "models/area_0/model_0.sql", "a") as model:
                model.write("-- edited\n")
        timed = [sys.executable, Path(__file__).with_name("timed.py"), tool, *command.split()]
        seconds, megabytes = map(float, subprocess.check_output(timed, cwd=folder, env=env).split())
        if not (manifest := folder / "target/manifest.json").exists():
            subprocess.run([tool, "parse"], check=True, **quietly)
        return seconds, megabytes, set(json.loads(manifest.read_text())["nodes"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--dbt", help="dbt's executable; without it, only sqlmill is timed")
    parser.add_argument("--sqlmill", default=str(Path(sys.executable).with_name("sqlmill")))
    parser.add_argument("--models", type=int, help="another size for the project")
    parser.add_argument("--seed-rows", type=int, help="another size for the seed")
    parser.add_argument("--runs", type=int, default=1)
    options = parser.parse_args()
    print("| Scenario | dbt Core | sqlmill | Ratio |\n|---|---|---|---|")
    for name in options.scenarios or [name for name in SCENARIOS if not SCENARIOS[name].hosted]:
        scenario = SCENARIOS[name]
        scenario = scenario._replace(models=options.models or scenario.models)
        scenario = scenario._replace(seed_rows=options.seed_rows or scenario.seed_rows)
        server = PostgresServer() if scenario.engine == "postgres" else None
        sides = [(options.dbt, scenario.dbt_command or scenario.command), (options.sqlmill, scenario.command)]
        try:
            # The folders go only at the end, since ext4 makes files several times slower just after many were deleted.
            with tempfile.TemporaryDirectory() as scratch:
                runs = [[measure(*s, scenario, server, scratch) for _ in range(options.runs)] for s in sides if s[0]]
        finally:
            if server:
                server.remove()
        if runs[0][0][2] != runs[-1][0][2]:
            sys.exit(f"{name}: the two tools found different nodes")
        seconds = [statistics.median(run[0] for run in side) for side in runs]
        cells = [f"{median:.2f} s, {side[0][1]:.0f} MB" for median, side in zip(seconds, runs, strict=True)]
        row = [*cells, f"{seconds[0] / seconds[1]:.1f}x"] if options.dbt else ["", cells[0], ""]
        print(f"| `{name}` | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
