"""review."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from sqlmill.commands.session import open_session
from sqlmill.events import Listener
from sqlmill.project.options import Options
from sqlmill.review.report import Report
from sqlmill.review.reviewer import review_project
from sqlmill.review.scratch import Scratch


def review(
    options: Options | None = None,
    *,
    base: str | None = None,
    against: str | None = None,
    queries: Sequence[str] = (),
    examples: int = 0,
    charts: bool = True,
    listener: Listener | None = None,
) -> Report:
    """Compare the working tree's data with that of a git ref.

    `examples` is how many rows of each kind to fetch. Without `charts`, no histograms or top values are counted.
    """
    given = options or Options()
    with closing(Scratch()) as scratch:
        # Nothing is written in the project, unless a log was asked for.
        apart = replace(
            given,
            target_path=scratch.folder / "target",
            log_level_file=given.log_level_file if given.log_path else "none",
            fail_fast=False,
        )
        with open_session("review", apart, listener, writes_manifest=False) as session:
            session.workspace.engine.refuse_if_writes_unseen("review")
            if given.defer:
                session.defer()
            return review_project(session.context, scratch, base, against, queries, examples, charts)
