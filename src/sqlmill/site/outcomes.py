"""What the last run and freshness check found.

Fields are picked one by one. Messages and `max_loaded_at` quote rows, so they are never read.
"""

from __future__ import annotations

from sqlmill.graph.nodes import Json

_RUNS = ("build", "run", "test", "seed", "snapshot", "retry", "clone")


def last_run(run_results: Json | None) -> tuple[Json | None, Json]:
    """The run as a whole, and each node's part in it."""
    command = ((run_results or {}).get("args") or {}).get("which")
    # `compile` and `docs generate` report every node as a success without running it.
    if not run_results or (command and command not in _RUNS):
        return None, {}
    finished = run_results.get("metadata", {}).get("generated_at")
    outcomes = {
        result["unique_id"]: {
            "status": result["status"],
            "seconds": result.get("execution_time"),
            "failures": result.get("failures"),
            "at": (result.get("timing") or [{}])[-1].get("completed_at") or finished,
        }
        for result in run_results.get("results", ())
    }
    return {"command": command, "at": finished, "seconds": run_results.get("elapsed_time")}, outcomes


def freshness(sources: Json | None) -> Json:
    outcomes = {}
    for result in (sources or {}).get("results", ()):
        age = result.get("max_loaded_at_time_ago_in_s")
        outcomes[result["unique_id"]] = {
            "status": result["status"],
            # Two digits say how stale a source is without giving back the newest row's timestamp.
            "age": None if age is None else float(f"{age:.2g}"),
            "at": result.get("snapshotted_at"),
        }
    return outcomes
