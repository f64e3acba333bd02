"""An analyzer for a project that is analysed again and again, and changes little in between."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlmill.sql.analysis.project import Analyzer, Name
from sqlmill.sql.analysis.shapes import Shape
from sqlmill.sql.analysis.values import NodeAnalysis, Query, Relation


class Remembered(NamedTuple):
    inputs: object
    name: Name
    result: NodeAnalysis
    shape: Shape


class RememberingAnalyzer(Analyzer):
    def __init__(
        self, memory: dict[str, Remembered], dialect: str, queries: Iterable[Query], relations: Iterable[Relation]
    ) -> None:
        """`memory` has one entry for each unique_id, and is shared with the analyzers before and after this one."""
        super().__init__(dialect, queries, relations)
        self._memory, self._shared = memory, (dialect, hash(frozenset(self.outside.items())))

    def add(self, query: Query) -> None:
        key = query.unique_id
        last = self._memory.get(key)
        if last and last.inputs == self._inputs(query, last.result.parents):
            self.names[key], self.results[key], self.shapes[key] = last.name, last.result, last.shape
            return
        super().add(query)
        result = self.results[key]
        self._memory[key] = Remembered(self._inputs(query, result.parents), self.names[key], result, self.shapes[key])

    def _inputs(self, query: Query, parents: Sequence[str]) -> object:
        read = [(self.names.get(parent), self.shapes.get(parent)) for parent in parents]
        return self._shared, query, self.relations.get(query.unique_id), read
