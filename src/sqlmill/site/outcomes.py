"""What the site shows of the history: each node's results, and the runs with their timelines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from sqlmill.graph.nodes import Json
from sqlmill.history.runs import NodeRun, Run
from sqlmill.history.status import Status

_RESULTS_OF_NODE = 30
_NODES_IN_LIST = 8

Point = tuple[int, str, float | None, float | None]  # a run's place, the status, the seconds, and a count or an age


class Outcomes:
    def __init__(self, status: Status, public_ids: Mapping[str, str]) -> None:
        """`public_ids` has the id under which each node is published."""
        self._status, self._ids = status, public_ids
        self._usual = {each.unique_id: each.seconds for each in status.report.slowest}
        self._points = _points(status.checks) | _points(status.runs)

    def latest(self, unique_id: str, with_counts: bool) -> Json | None:
        if (result := self._status.latest.get(unique_id)) is None:
            return None
        outcome: Json = {"status": result.status, "seconds": _rounded(result.seconds), "at": _moment(result)}
        if older := self._status.older.get(unique_id):
            outcome["older"] = {"reason": older.reason, "cause": self._ids.get(older.cause or "")}
        counts = {"failures": result.failures, "age": result.age} if with_counts else {}
        return {key: value for key, value in (outcome | counts).items() if value is not None}

    def trend(self, unique_id: str) -> Json | None:
        points = self._points.get(unique_id, [])[::-1]
        return {"points": points, "usual": _rounded(self._usual.get(unique_id))} if len(points) > 1 else None

    def summary(self) -> Json:
        report, ids = self._status.report, self._ids
        lists: dict[str, list[tuple[str, *tuple[object, ...]]]] = {
            "slowest": [(each.unique_id, each.seconds) for each in report.slowest],
            "slower": [(each.unique_id, each.seconds_before, each.seconds) for each in report.slower],
            "flapping": [(each.unique_id, each.statuses) for each in report.flapping],
        }
        return {
            "target": report.target,
            "runs": [self._run(place, run) for place, run in enumerate(self._status.runs)],
            "checks": [{"at": check.finished_at} for check in self._status.checks],
            **{
                name: [(ids[key], *rest) for key, *rest in entries if key in ids][:_NODES_IN_LIST]
                for name, entries in lists.items()
            },
        }

    def _run(self, place: int, run: Run) -> Json:
        return {
            "id": f"{run.finished_at:%Y%m%dT%H%M%S%f}",
            "command": run.command,
            "flags": run.flags,
            "at": run.finished_at,
            "seconds": _rounded(run.seconds),
            "stopped": run.stopped,
            "statuses": Counter(
                each.status
                for key, each in run.results.items()
                if not (key.startswith("operation.") and each.status == "success")
            ),
            "hasTimeline": place in self._status.critical_paths,
        }

    def timelines(self, places: Mapping[str, int]) -> Json:
        """A block for each of the last runs. Nodes go by their `places` in the index; those since removed have none."""
        blocks = {}
        for place, path in self._status.critical_paths.items():
            run, bars = self._status.runs[place], []
            for key, each in run.results.items():
                start = (each.started_at - run.started_at).total_seconds() if each.started_at else None
                times = (_rounded(start), _rounded(each.seconds))
                bars.append((places.get(self._ids.get(key, "")), each.status, *times, each.thread))
            blocks[f"run-{place}"] = {"bars": bars, "path": [self._ids[key] for key in path if key in self._ids]}
        return blocks


def _points(runs: list[Run]) -> dict[str, list[Point]]:
    """Each node's last results, newest first."""
    found: dict[str, list[Point]] = {}
    for place, run in reversed(list(enumerate(runs))):
        for key, each in run.results.items():
            if each.status not in ("skipped", "no-op") and len(points := found.setdefault(key, [])) < _RESULTS_OF_NODE:
                count = each.failures if key.startswith("test.") else each.rows if each.age is None else each.age
                points.append((place, each.status, _rounded(each.seconds), count))
    return found


def _moment(result: NodeRun) -> str:
    return result.finished_at.isoformat(timespec="seconds")


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 4)
