"""Which nodes a change edits, told from their rendered SQL and their config."""

from __future__ import annotations

import ast
import filecmp
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from sqlmill.analysis import fingerprint
from sqlmill.graph.manifest import INPUTS_KEY
from sqlmill.graph.nodes import Built, Code, Declared, Function, GenericTest, Json, Model, Node, Seed, Source, UnitTest
from sqlmill.jinja.invocation import Invocation
from sqlmill.jinja.macros import UserMacro
from sqlmill.review.rendering import Rendered, Renderer
from sqlmill.review.sides import DATA_TYPES, TEST_TYPES, Sides, has_rows

# Configs by what they can change. Any other may change a node's rows.
_DESCRIPTIVE = frozenset(
    {INPUTS_KEY, "enabled", "tags", "meta", "docs", "group", "access", "persist_docs", "description", "freshness"}
    | {"static_analysis", "on_error", "loaded_at_field", "loaded_at_query", "alias", "schema", "database"}
    | {"target_schema", "target_database"}
)
_PHYSICAL = frozenset(
    {"grants", "indexes", "unlogged", "quoting", "on_configuration_change", "concurrent_batches", "full_refresh"}
    | {"latest_version_pointer", "cluster_by", "sort", "dist", "transient", "labels", "location", "format"}
)
_OF_LATER_RUNS = frozenset(
    {"unique_key", "incremental_strategy", "incremental_predicates", "predicates", "on_schema_change", "lookback"}
    | {"merge_update_columns", "merge_exclude_columns"}
)
HOOKS = ("pre-hook", "post-hook")
_PLAIN_MATERIALIZATIONS = frozenset({"view", "table", "ephemeral", "materialized_view", "incremental", "external"})


class Edit(Struct):
    reasons: list[str] = []
    changes_sql: bool = False
    is_opaque: bool = False  # it may change any row, in a way that the SQL does not show
    changes_later_runs: bool = False
    changes_hooks: bool = False
    moves: bool = False

    @property
    def may_change_data(self) -> bool:
        return self.changes_sql or self.is_opaque or self.changes_later_runs

    @property
    def changes_only_later_runs(self) -> bool:
        return self.changes_later_runs and not (self.changes_sql or self.is_opaque)


class Edits:
    def __init__(self, sides: Sides) -> None:
        self.sides, self._dialect = sides, sides.head.engine.name
        self.before, self.after = Renderer(sides, sides.base), Renderer(sides, sides.head)

    def find(self) -> dict[str, Edit]:
        """Of the nodes that both sides have, apart from tests."""
        found = {}
        for unique_id, new in self.sides.new.items():
            old = self.sides.old.get(unique_id)
            if old and new.resource_type not in TEST_TYPES and (edit := self._edit(old, new)).reasons:
                found[unique_id] = edit
        return found

    def changes_test(self, test: Node) -> bool:
        old = self.sides.old.get(test.unique_id)
        if old is None or _differing(old.config, test.config):
            return True
        if isinstance(old, UnitTest) and isinstance(test, UnitTest):
            return (old.given, old.expect, old.overrides) != (test.given, test.expect, test.overrides)
        assert isinstance(old, Code) and isinstance(test, Code)
        if isinstance(old, GenericTest) and isinstance(test, GenericTest) and old.test_metadata != test.test_metadata:
            return True
        is_same_text = old.raw_code == test.raw_code and self._shares_macros_and_vars
        return not is_same_text and self.before.template(old) != self.after.template(test)

    @cached_property
    def _shares_macros_and_vars(self) -> bool:
        def shared(invocation: Invocation) -> tuple[object, ...]:
            macros = {name: macro.macro_sql for name, macro in invocation.manifest.macros.items()}
            projects = {name: (each.vars, each.settings.get("dispatch")) for name, each in invocation.packages.items()}
            return macros, projects

        return shared(self.sides.base) == shared(self.sides.head)

    def _edit(self, old: Node, new: Node) -> Edit:
        edit, sides = Edit(), self.sides
        if isinstance(new, Declared) and set(old.parents) != set(new.parents):
            edit.reasons.append("its parents")
        if not (isinstance(new, Source) or new.resource_type in DATA_TYPES):
            return edit
        if isinstance(old, Code) and isinstance(new, Code):
            self._compare_code(old, new, edit)
        if isinstance(old, Seed) and isinstance(new, Seed) and not self._has_same_file(old, new):
            edit.reasons.append("its rows")
            edit.is_opaque = True
        self._compare_configs(old, new, edit)
        was, now = sides.old_homes[new.unique_id], sides.new_homes[new.unique_id]
        if sides.database.key(was) != sides.database.key(now) or was.external != now.external:
            if isinstance(new, Source):
                edit.reasons.append("its location")
                edit.is_opaque = True
            elif has_rows(old):
                edit.reasons.append("its name in the database")
                edit.moves = True
        return edit

    def _has_same_file(self, old: Seed, new: Seed) -> bool:
        was = self.sides.base.packages[old.package_name].root / old.original_file_path
        now = self.sides.head.packages[new.package_name].root / new.original_file_path
        return filecmp.cmp(was, now, shallow=False) or _lines(was) == _lines(now)

    def _compare_configs(self, old: Node, new: Node, edit: Edit) -> None:
        kinds = {old.config.get("materialized"), new.config.get("materialized")}
        for key in _differing(old.config, new.config):
            edit.reasons.append(f"config {key}")
            if key in HOOKS:
                edit.changes_hooks = True
            elif key in _OF_LATER_RUNS and "snapshot" not in kinds:
                edit.changes_later_runs |= kinds == {"incremental"}
            elif key not in _PHYSICAL and not (key == "materialized" and kinds <= _PLAIN_MATERIALIZATIONS):
                edit.is_opaque = True
        if not (isinstance(old, Built) and isinstance(new, Built)):
            return
        if _declaration(old) != _declaration(new) and "config contract" not in edit.reasons:
            edit.reasons.append("its signature" if isinstance(new, Function) else "its contract")
            edit.is_opaque = True
        if len(kinds) == 1 and not self._shares_macros_and_vars:
            was, now = _own_materialization(self.sides.base, old), _own_materialization(self.sides.head, new)
            if self.before.gist(was) != self.after.gist(now):
                edit.reasons.append(f"materialization {new.materialized}")
                edit.is_opaque = True

    def _compare_code(self, old: Code, new: Code, edit: Edit) -> None:
        if "python" in (old.language, new.language):
            if old.language != new.language or ast.dump(ast.parse(old.raw_code)) != ast.dump(ast.parse(new.raw_code)):
                edit.reasons.append("its code")
                edit.is_opaque = True
            return
        if not self._may_render_differently(old, new):
            return
        was, now = self.before.of(old), self.after.of(new)
        is_trusted = None not in (was.sql, now.sql) and not self._asks_about_what_is_missing(new, was, now)
        if is_trusted and self._differ(was.sql, now.sql):
            # SQL that holds the time of day differs even from itself.
            is_trusted = not self._differ(was.sql, self.before.afresh(old).sql)
        if not is_trusted:
            edit.is_opaque = self.before.template(old) != self.after.template(new) or old.parents != new.parents
        else:
            edit.changes_sql = self._differ(was.sql, now.sql)
            edit.is_opaque = self._differ(";".join(was.held_back), ";".join(now.held_back))
        if old.materialized == new.materialized == "incremental" and not edit.may_change_data:
            edit.changes_later_runs = (
                self._differ(was.later_runs, now.later_runs)
                if is_trusted and None not in (was.later_runs, now.later_runs)
                else self.before.template(old) != self.after.template(new)
            )
        if edit.may_change_data:
            edit.reasons += self._causes(old, new)

    def _may_render_differently(self, old: Code, new: Code) -> bool:
        """Rendering may query the database, so it is spared where every input is the same."""
        if not self._shares_macros_and_vars or _inputs(old) != _inputs(new):
            return True
        return any("graph" in text for text in (new.raw_code, *self.after.macros(new).values()))

    def _asks_about_what_is_missing(self, node: Code, *renders: Rendered) -> bool:
        """A macro that lists the columns of a parent that is not built gives the same nothing on both sides."""
        sides = self.sides
        return any(render.asked_database for render in renders) and any(
            has_rows(sides.new[parent]) and sides.find(sides.name(parent)) is None for parent in node.parents
        )

    def _differ(self, before: str | None, after: str | None) -> bool:
        return before != after and fingerprint(before or "", self._dialect) != fingerprint(after or "", self._dialect)

    def _causes(self, old: Code, new: Code) -> list[str]:
        causes = ["its SQL"] if self.before.gist(old.raw_code) != self.after.gist(new.raw_code) else []
        was, now = self.before.macros(old), self.after.macros(new)
        edited = [name for name, text in now.items() if self.before.gist(was.get(name, text)) != self.after.gist(text)]
        causes += [f"macro {name.rpartition('.')[2]}" for name in sorted(edited)]
        texts = " ".join([new.raw_code, *now.values()])
        old_vars, new_vars = self.sides.base.vars_for(old.package_name), self.sides.head.vars_for(new.package_name)
        named = (name for name in old_vars | new_vars if f"'{name}'" in texts or f'"{name}"' in texts)
        causes += [f"var {name}" for name in named if old_vars.get(name) != new_vars.get(name)]
        return causes or ["its rendered SQL"]


def _lines(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n").rstrip(b"\n")


def _inputs(node: Code) -> tuple[object, ...]:
    return node.raw_code, node.config, node.parents, node.columns, node.fqn


def _differing(before: Json, after: Json) -> list[str]:
    return [key for key in before | after if key not in _DESCRIPTIVE and before.get(key) != after.get(key)]


def _declaration(node: Built) -> object:
    if isinstance(node, Function):
        return [(each["name"], each["data_type"], each.get("default_value")) for each in node.arguments], node.returns
    if isinstance(node, Model) and node.contract["enforced"]:
        columns = [(name, each.get("data_type"), each.get("constraints")) for name, each in node.columns.items()]
        return columns, node.constraints
    return None


def _own_materialization(invocation: Invocation, node: Built) -> str:
    name = node.materialized
    macro = invocation.macros.materialization(name, name in invocation.engine.own_materializations, False)
    return macro.node.macro_sql if isinstance(macro, UserMacro) else ""
