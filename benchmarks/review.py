"""Times `sqlmill review` beside one `sqlmill build` of the nodes that the review reaches, and prints a Markdown table.

    python benchmarks/review.py [--models 200] [--seed-rows 100]

Each change is made to a synthetic project in git, on DuckDB and on a private PostgreSQL. The build is of the changed
nodes and all that follows them, with their tests, on parents that are already built. A review builds those too.
Times are whole-process wall seconds, the median of --runs.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from synthetic import write_project

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from warehouses import PostgresServer

# The file, the text that is replaced in it, and what that reaches.
CHANGES = {
    "The seed": ("seeds/orders.csv", ",paid,", ",paid,1", "orders+"),
    "A macro of every first-layer model": ("macros/money.sql", "cast(", "2 * cast(", "model_*"),
    "One first-layer model": ("models/area_0/model_1.sql", "+ 1 as cents", "+ 2 as cents", "model_1+"),
}
REVIEWS = ("review", "review --output html --examples")


def measure(change, options, output):
    path, old, new, reached = change
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        write_project(folder, options.models, options.seed_rows, {"schema": "b", **output})
        (folder / ".gitignore").write_text("target\nlogs\nbench.duckdb*\n")
        env = os.environ | {"XDG_CACHE_HOME": str(Path(scratch, "cache")), "PYTHONDONTWRITEBYTECODE": ""}
        commit = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-m", "Base"]
        for command in (["git", "init", "-b", "main"], ["git", "add", "-A"], commit, [options.sqlmill, "build"]):
            subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
        (folder / path).write_text((folder / path).read_text().replace(old, new))

        def seconds(command):
            timed = [sys.executable, Path(__file__).with_name("timed.py"), options.sqlmill, *command.split()]
            runs = (subprocess.check_output(timed, cwd=folder, env=env) for _ in range(options.runs))
            return statistics.median(float(run.split()[0]) for run in runs)

        reviews = list(map(seconds, REVIEWS))
        return seconds(f"build --select {reached}"), reviews


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sqlmill", default=str(Path(sys.executable).with_name("sqlmill")))
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--seed-rows", type=int, default=100)
    parser.add_argument("--runs", type=int, default=1)
    options = parser.parse_args()
    print("| Engine | What changed | `build` | `review` | As HTML, with examples |\n|---|---|---|---|---|")
    server = PostgresServer()
    try:
        for engine in ("duckdb", "postgres"):
            for name, change in CHANGES.items():
                with server.new_database() if engine == "postgres" else contextlib.nullcontext() as database:
                    output = database.output if database else {"path": "bench.duckdb"}
                    build, reviews = measure(change, options, {"type": engine, **output})
                cells = " | ".join(f"{review:.2f} s, {review / build:.1f} builds" for review in reviews)
                print(f"| {engine} | {name} | {build:.2f} s | {cells} |", flush=True)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
