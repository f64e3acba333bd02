"""The SQL of an incremental model in the run that is not the next: its first build, or a later one."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Code
from sqlmill.sql.analysis.values import NodeAnalysis


class Rendering(Struct, frozen=True):
    """SQL that a run would send, and what is known of it."""

    sql: str
    analysis: NodeAnalysis
    syntax_error: DatabaseError | None = None


class Branch(Struct, frozen=True):
    is_incremental: bool
    rendering: Rendering | None
    reason: str | None = None  # why there is none; it reads on from "its Jinja"

    @property
    def when(self) -> str:
        return "in an incremental run" if self.is_incremental else "in a first build or a full refresh"


def differences(model: Code, first: NodeAnalysis, later: NodeAnalysis) -> Iterator[tuple[str, str, bool]]:
    """Each column that only one of the two runs gives, what comes of that, and whether the run fails."""
    on_change = model.config.get("on_schema_change")
    before, after = ({name.lower(): name for name in each.selected} for each in (first, later))
    effects = {"append_new_columns": "New rows get null there.", "sync_all_columns": "It is dropped from the table."}
    for key, name in before.items():
        if key not in after and not later.selects_more:
            message = f"An incremental run lacks the column '{name}', which the first build gives."
            yield name, f"{message} {effects.get(str(on_change), 'The run fails.')}", on_change not in effects
    for key, name in after.items():
        if key not in before and not first.selects_more:
            effect = "Older rows get null there." if on_change in effects else "It is left out of the table."
            message = f"Only an incremental run gives the column '{name}'."
            yield name, f"{message} {'The run fails.' if on_change == 'fail' else effect}", on_change == "fail"
