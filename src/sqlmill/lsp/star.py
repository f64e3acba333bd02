"""Writing out the columns of a `*`."""

from __future__ import annotations

import re

from sqlmill.file_changes import Edit
from sqlmill.lsp.live_check import LiveCheck
from sqlmill.lsp.reach import reach_at
from sqlmill.sql.analysis.cursor import as_written
from sqlmill.sql.analysis.shapes import Doubt, Field, Shape

_STAR = re.compile(r"""((?:(?:\w+|"[^"\n]+"|`[^`\n]+`)\.)*)\*""")
_INDENT = "    "


def expanded_star(live: LiveCheck, path: str, text: str, offset: int) -> Edit | None:
    """For the star at an offset, or else the only one on its line. None unless all of its columns are sure."""
    line_start = text.rfind("\n", 0, offset) + 1
    stars = list(_STAR.finditer(text, line_start, (text + "\n").index("\n", offset)))
    stars = [star for star in stars if star.start() <= offset <= star.end()] or stars
    if len(stars) != 1:
        return None
    star = stars[0]
    place = f"{text[: star.end()]} {text[star.end() :]}", star.end() - 1, star.end()
    reach = reach_at(live, path, *place)
    if not (reach and reach.is_exact and reach.cursor.is_item and (table := reach.cursor.table)):
        return None
    if table.rests or not table.fields or any(field.doubt is not Doubt.NONE for field in table.fields):
        return None
    if re.search(r"\{%[-+]?\s*if\b", text):  # another branch may give other columns
        every_branch = reach_at(live, path, *place, renders=False)
        if not (every_branch and _names(every_branch.cursor.table) == _names(table)):
            return None
    scope = reach.cursor.scope

    def written(field: Field) -> str:
        qualifier = star[1]
        if not qualifier and len(scope.tables) > 1 and field.table and field.key not in scope.merged:
            # The name of a table that has no alias may be another in another target.
            is_alias = re.search(rf"""(?<![\w'"]){re.escape(field.table)}(?![\w'"])""", text, re.I)
            if is_alias or len(scope.columns.by_key[field.key]) > 1:
                qualifier = f"{as_written(field.table, scope.rules)}."
        return qualifier + as_written(field.name, scope.rules)

    names, before = list(map(written, table.fields)), text[line_start : star.start()]
    if len({name.lower() for name in names}) < len(names):  # two columns of one name cannot be told apart
        return None
    if not before.strip():
        return Edit(star.start(), star.end(), f",\n{before}".join(names))
    indent = before[: len(before) - len(before.lstrip())]
    columns = ",".join(f"\n{indent}{_INDENT}{name}" for name in names)
    if same_line := re.compile(r"[ \t]+(?=from\b)", re.I).match(text, star.end()):
        return Edit(line_start + len(before.rstrip()), same_line.end(), f"{columns}\n{indent}")
    return Edit(line_start + len(before.rstrip()), star.end(), columns)


def _names(table: Shape | None) -> list[str]:
    return [field.name for field in table.fields] if table and not table.rests else []
