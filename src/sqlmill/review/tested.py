"""The results of a review's tests, over all of its runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sqlmill.graph.results import Result
from sqlmill.review.columns import plain
from sqlmill.review.guard import NotRun
from sqlmill.review.redaction import problem
from sqlmill.review.report import Table, TestReview
from sqlmill.review.runs import Run
from sqlmill.review.sides import Sides

_TEST_ORDER = ("error", "fail", "warn", "skipped", "pass")


class Tested:
    def __init__(self, sides: Sides, examples: int) -> None:
        self._sides, self._examples = sides, examples
        self._tests: dict[str, TestReview] = {}

    def add(self, run: Run, results: Iterable[Result], before: Mapping[str, Result]) -> None:
        """Each test keeps its worst result."""
        for result in results:
            node, earlier = result.node, before.get(result.node.unique_id)
            test = TestReview(
                unique_id=node.unique_id,
                name=node.name,
                parents=node.parents,
                status="skipped" if isinstance(result.error, NotRun) else result.status,
                failures=result.failures,
                message=None if result.status == "pass" else problem(result),
            )
            if earlier and not earlier.error:
                test.status_before, test.failures_before = earlier.status, earlier.failures
            if result.preview and (self._examples or node.resource_type == "unit_test"):  # whose rows are made up
                test.rows = Table(result.preview.columns, [list(map(plain, row)) for row in result.preview.rows])
            known = self._tests.setdefault(node.unique_id, test)
            # The second run starts from rows that no table really holds, so only what the change breaks counts there.
            counts = test.status != "skipped" and (run.kind != "second" or test.status_before == "pass")
            if counts and _severity(test) < _severity(known):
                self._tests[node.unique_id] = test

    def worst_first(self) -> list[TestReview]:
        base, head = self._sides.base.manifest, self._sides.head
        lost = [
            TestReview(
                unique_id=test.unique_id,
                name=test.name,
                parents=[],
                status="warn",
                message=str(slip.explained(head.manifest)),
            )
            for slip in head.diagnostics
            if slip.lost_tests and (test := head.manifest.orphans.get(slip.node or ""))
            if test.unique_id not in base.orphans
        ]
        return sorted([*self._tests.values(), *lost], key=lambda test: (_TEST_ORDER.index(test.status), test.name))


def _severity(test: TestReview) -> tuple[int, bool]:
    """The least is the worst."""
    return _TEST_ORDER.index(test.status), (test.status, test.failures) == (test.status_before, test.failures_before)
