"""What a change to a query's SQL can do to its data, and to the data of the nodes after it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from sqlmill.sql.analysis.dialects import rules_for
from sqlmill.sql.analysis.parsing import fingerprint, parse, significant_words
from sqlmill.sql.analysis.project import Name, name_keys, names_same, read_tree, relation_shape
from sqlmill.sql.analysis.shapes import Field, Identities, Shape
from sqlmill.sql.analysis.values import Column, ColumnRef, NodeAnalysis, Relation

ChangeKind = Literal["unchanged", "additive", "columns", "model-wide", "unknown"]


class Change(Struct, frozen=True):
    """How far a change reaches in one node.

    - "unchanged": the same rows and columns.
    - "additive": the same, and the columns in `added`.
    - "columns": the same rows; only the columns in `changed`, `removed` and `added` differ.
    - "model-wide": the rows may differ, and so may any column.
    - "unknown": it cannot be told, so treat it as model-wide.

    For the last two, the columns named are only those that are known to differ.
    """

    kind: ChangeKind
    changed: tuple[str, ...] = ()  # in value, type or order
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.changed + self.added + self.removed


def _change(wide: ChangeKind | None, changed: Iterable[str], added: Iterable[str], removed: Iterable[str]) -> Change:
    changed, added, removed = tuple(changed), tuple(added), tuple(removed)
    narrow: ChangeKind = "columns" if changed or removed else "additive" if added else "unchanged"
    return Change(wide or narrow, changed, added, removed)


def classify_change(old_sql: str, new_sql: str, dialect: str, relations: Iterable[Relation] = ()) -> Change:
    """Compare two versions of a node's compiled SQL, as if both read the same data.

    An edit inside a CTE, or an injected ephemeral model, counts for the output columns that it reaches.
    `relations` are the node's parents: without their columns, more answers are wide or unknown.
    Compile both for the same target, since a table of another name is another input. A changed config,
    such as `unique_key`, is for the caller to judge.
    """
    if fingerprint(old_sql, dialect) == fingerprint(new_sql, dialect):
        return Change("unchanged")
    rules, identities = rules_for(dialect), Identities(on=True)
    tables = [(name_keys(relation.relation_name, rules), relation) for relation in relations]

    def find_table(name: Name) -> Shape | None:
        found = next((relation for known, relation in tables if names_same(name, known)), None)
        if found is None:
            return None
        # Under the name as written, since a name without its database may mean another table.
        return relation_shape(Relation(repr(name), None, found.columns, found.complete), rules, identities)

    shapes, trees = [], []
    for sql in (old_sql, new_sql):
        tree, failure = parse(sql, rules)
        shape = None if failure else read_tree(tree, sql, rules, identities, find_table)[0]
        if shape is None:
            return Change("unknown")
        shapes.append(shape)
        trees.append(tree)
    change = _compare(*shapes)
    if change.kind == "unchanged" and trees[0] == trees[1]:
        # sqlglot dropped the difference, which is safe to overlook only if it is mere punctuation.
        old, new = (
            [word.lower() for word in significant_words(sql, rules) if word not in ("as", ",")]
            for sql in (old_sql, new_sql)
        )
        return change if old == new else Change("unknown")
    return change


def _compare(old: Shape, new: Shape) -> Change:
    before, after = ({field.name: field for field in shape.fields} for shape in (old, new))
    moved = _moved(list(before), list(after))
    changed = [
        name
        for name, field in after.items()
        if name in before and (field.identity != before[name].identity or name in moved)
    ]
    added = [name for name in after if name not in before]
    removed = [name for name in before if name not in after]
    if old.identity != new.identity:
        return _change("model-wide", (), added, removed)
    new_or_gone = [*(after[name] for name in added), *(before[name] for name in removed)]
    if _repeats_names(old) or _repeats_names(new) or _rest_may_differ(old, new, new_or_gone):
        return _change("unknown", changed, added, removed)
    # EXCLUDE, REPLACE and RENAME take a column out of those that are not listed.
    listed = {field.key: field.name for field in (*old.fields, *new.fields)}
    for was, now in zip(old.rests, new.rests, strict=True):
        for key in sorted(was.hidden ^ now.hidden):
            if key not in listed:
                (removed if key in now.hidden else added).append(key)
            elif listed[key] not in changed:
                changed.append(listed[key])
    added, removed = ([name for name in names if name not in changed] for names in (added, removed))
    return _change(None, changed, added, removed)


def _rest_may_differ(old: Shape, new: Shape, new_or_gone: list[Field]) -> bool:
    """Whether the columns that are not listed may have changed in ways that cannot be named."""
    if [rest.identity for rest in old.rests] != [rest.identity for rest in new.rests]:
        return True
    if len(old.rests) > 1 and [rest.hidden for rest in old.rests] != [rest.hidden for rest in new.rests]:
        return True  # the tables may share the name that is hidden
    hidden = {key for rest in (*old.rests, *new.rests) for key in rest.hidden}
    return bool(old.rests) and any(  # `*` may give a column of that name too
        field.key not in hidden and feed.column.lower() == field.name.lower()
        for field in new_or_gone
        for feed in field.feeds
    )


def _repeats_names(shape: Shape) -> bool:
    """Whether a name does not tell which column is meant."""
    keys = {field.key for field in shape.fields}
    # How `a_1` is numbered depends on whether `a` is among the columns that are not listed, too.
    numbered = any(key.rpartition("_")[0] in keys and key.rpartition("_")[2].isdigit() for key in keys)
    return len(keys) < len(shape.fields) or (numbered and bool(shape.rests))


def _moved(before: list[str], after: list[str]) -> set[str]:
    """The fewest columns that changed places, which matters to a `select *` in a union."""
    shared = set(before) & set(after)
    before, after = ([name for name in names if name in shared] for names in (before, after))
    if before == after:
        return set()
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    return shared - {name for block in blocks for name in before[block.a : block.a + block.size]}


def propagate(
    changes: Mapping[str, Change], before: Mapping[str, NodeAnalysis], after: Mapping[str, NodeAnalysis]
) -> dict[str, Change]:
    """Every node that `changes` can reach, the changed ones too, with its own and inherited change together.

    `before` and `after` are what `analyze` gives for the two versions of the project. For a seed or a
    source whose data differs, pass `Change("model-wide")`. What is unknown counts as affected.
    """
    reached = {key: change for key, change in changes.items() if change.kind != "unchanged"}
    for unique_id, node in after.items():
        own = reached.get(unique_id, Change("unchanged"))
        old = before.get(unique_id, node)
        parents = {key: reached[key] for key in node.parents if key in reached}
        if parents:
            change = _inherit(own, parents, old, node, after)
            if change.kind != "unchanged":
                reached[unique_id] = change
    return reached


def _inherit(
    own: Change,
    parents: dict[str, Change],
    old: NodeAnalysis,
    new: NodeAnalysis,
    analysis: Mapping[str, NodeAnalysis],
) -> Change:
    touched = {(key, name.lower()) for key, change in parents.items() for name in change.columns}

    def touches(read: Iterable[ColumnRef]) -> bool:
        return any((found.unique_id, found.column.lower()) in touched for found in read)

    def differs(was: Column, now: Column) -> bool:
        shifted = was.feeds != now.feeds and own.kind == "unchanged"  # by position, in a union
        return now.kind == "unknown" or shifted or touches(was.feeds + now.feeds)

    kinds = {own.kind, *(change.kind for change in parents.values())}
    # A column that the parent does not list passes through `*` unseen.
    unseen = not new.complete and any(
        key not in analysis or analysis[key].column(name) is None
        for key, change in parents.items()
        for name in change.changed + change.added
    )
    wide: ChangeKind | None = None
    if "model-wide" in kinds or touches(old.row_inputs + new.row_inputs):
        wide = "model-wide"
    elif "unknown" in kinds or old.opaque or new.opaque or unseen or parents.keys() & new.unread:
        wide = "unknown"
    was, now = ({column.name: column for column in node.columns} for node in (old, new))
    added = dict.fromkeys([*own.added, *(name for name in now if name not in was)])
    removed = dict.fromkeys([*own.removed, *(name for name in was if name not in now)])
    moved = _moved(list(was), list(now))
    inherited = [name for name in now if name in was and (name in moved or differs(was[name], now[name]))]
    changed = dict.fromkeys([*own.changed, *inherited])
    return _change(
        wide,
        changed,
        (name for name in added if name not in changed),
        (name for name in removed if name not in changed),
    )
