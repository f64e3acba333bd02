"""What the refactorings take and give. Paths are from the root project, and offsets count characters."""

from __future__ import annotations

from typing import Literal, NamedTuple

from msgspec import Struct

from sqlmill.file_changes import Edit, FileChanges


class Place(NamedTuple):
    path: str
    start: int
    end: int

    def replaced_by(self, text: str) -> Edit:
        return Edit(self.start, self.end, text)


class Use(NamedTuple):
    """A place that names something, and the edits of its file that give it the new name."""

    place: Place
    edits: tuple[Edit, ...]

    @staticmethod
    def of(place: Place, new: str) -> Use:
        return Use(place, (place.replaced_by(new),))


class Symbol(Struct, frozen=True):
    kind: Literal["model", "source", "macro", "cte", "column"]  # a seed or a snapshot is a "model" too
    unique_id: str  # for a CTE or a column, the node that it was found in
    name: str
    place: Place | None = None  # the word that was asked about


class Obstacle(Struct, frozen=True, order=True):
    """Something that a rename cannot change, or cannot show to be safe."""

    path: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}"


class Rename(Struct, frozen=True):
    changes: FileChanges  # none if there is an obstacle
    obstacles: list[Obstacle] = []
    notes: list[str] = []  # what follows from it outside the project's files

    @property
    def success(self) -> bool:
        return not self.obstacles
