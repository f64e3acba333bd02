"""Times the second run of incremental models and a snapshot whose keys hold nulls, on PostgreSQL.

    python benchmarks/null_keys.py [ROWS ...]

Every stored row is matched, and a tenth of them have a null in their key. A join that is not linear would show as a
time that grows faster than the rows.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from warehouses import PostgresServer

ROWS = """select n as id, nullif(n % 10, 0) as part, n + {{ var('round') }} as amount
from generate_series(1, {{ var('rows') }}) as n"""
KEY = "unique_key=['id', 'part']"
NODES = {
    "models/merged.sql": f"{{{{ config(materialized='incremental', incremental_strategy='merge', {KEY}) }}}} {ROWS}",
    "models/replaced.sql": f"{{{{ config(materialized='incremental', {KEY}) }}}} {ROWS}",
    "snapshots/history.sql": f"""{{% snapshot history %}}
        {{{{ config(strategy='check', check_cols=['amount'], {KEY}) }}}} {ROWS} {{% endsnapshot %}}""",
}


def second_run(folder, node, rows):
    for round in range(2):
        started = time.perf_counter()
        command = ["build", "--select", node, "--vars", json.dumps({"rows": rows, "round": round})]
        subprocess.run([sys.executable, "-m", "sqlmill", *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def measure(server, rows):
    with tempfile.TemporaryDirectory() as folder, server.new_database() as database:
        output = {"type": "postgres", "schema": "bench", **database.output}
        settings = {
            "dbt_project.yml": json.dumps({"name": "bench", "profile": "bench"}),
            "profiles.yml": json.dumps({"bench": {"target": "dev", "outputs": {"dev": output}}}),
        }
        for path, text in (settings | NODES).items():
            Path(folder, path).parent.mkdir(exist_ok=True)
            Path(folder, path).write_text(text)
        return [second_run(folder, Path(path).stem, rows) for path in NODES]


def main():
    print("| Rows | merge | delete+insert | Snapshot |\n|---|---|---|---|")
    server = PostgresServer()
    try:
        for rows in map(int, sys.argv[1:] or [100_000, 1_000_000]):
            print(f"| {rows:,} | {' | '.join(f'{seconds:.1f} s' for seconds in measure(server, rows))} |", flush=True)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
