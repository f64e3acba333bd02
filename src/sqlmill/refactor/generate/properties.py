"""A node's YAML: its columns, with the descriptions of those that they are copies of."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Sequence
from functools import cache

from sqlmill.check.analysis import ProjectAnalysis
from sqlmill.check.columns import KnownColumn, known_columns
from sqlmill.files import KeyPath
from sqlmill.graph.coverage import folded
from sqlmill.graph.nodes import Built, Model, Source, UpstreamModel, search_name
from sqlmill.graph.walking import reachable
from sqlmill.refactor.generate.plan import Plan, named_in
from sqlmill.refactor.generate.spelling import column_entry, without_jinja
from sqlmill.refactor.generate.yaml_file import CannotAdd, Entry, YamlFile
from sqlmill.refactor.yaml_nodes import text_of
from sqlmill.sql.analysis.values import ColumnRef


class Properties:
    def __init__(self, plan: Plan, found: ProjectAnalysis, path: str | None) -> None:
        self._plan, self._found, self._path, self._nodes = plan, found, path, plan.context.manifest.nodes
        self._columns = cache(self._columns_of)

    def add(self, nodes: Sequence[Built]) -> None:
        for node in nodes:
            with self._plan.adding_to(search_name(node)):
                self._add(node)

    def _add(self, node: Built) -> None:
        plan, name = self._plan, search_name(node)
        if isinstance(node, Model) and node.version is not None:
            raise CannotAdd("its versions share their columns")
        if error := self._found.errors.get(node.unique_id):
            raise CannotAdd(str(error).rstrip("."))
        columns = self._columns(node.unique_id)
        if not self._found.analysis[node.unique_id].complete:
            plan.notes.append(f"Not all columns of {name} are known. Those that are not are left out.")
            # The name of an expression without an alias is only a guess, until the table shows it.
            columns = [column for column in columns if column.type or column.declared or column.name.isidentifier()]
        new = [self._entry(node, column) for column in columns if not column.declared]
        if (place := self._place(node)) is None:
            if node.patch_path:
                raise CannotAdd("Jinja writes its name in YAML")
            entry = {"name": without_jinja(node.name)} | ({"columns": new} if new else {})
            plan.yaml(self._path or self._usual_file(node)).append([], f"{node.resource_type}s", [entry])
            return
        file, keys = place
        for column in columns:
            if column.declared and not column.declared["description"].strip():
                at, text = named_in(file, [*keys, "columns"], column.declared["name"]), self._inherited(node, column)
                if at and text and "{" not in text_of(file.at(at), "description"):
                    with plan.adding_to(name):
                        file.set(at, "description", text)
        if new and (node.config.get("contract") or {}).get("enforced"):
            raise CannotAdd("more columns would change its contract")
        file.append(keys, "columns", new)

    def _entry(self, node: Built, column: KnownColumn) -> Entry:
        text = self._inherited(node, column)
        return column_entry(column.name, self._plan.context.engine) | ({"description": text} if text else {})

    def _columns_of(self, unique_id: str) -> list[KnownColumn]:
        node = self._nodes[unique_id]
        return known_columns(node, self._found) if isinstance(node, Built | Source) else []

    def _declared(self, at: ColumnRef) -> dict[str, str]:
        alike = [column for column in self._columns(at.unique_id) if folded(column.name) == folded(at.column)]
        return next(
            (column.declared for column in alike if column.name == at.column), alike[0].declared if alike else {}
        )

    def _inherited(self, node: Built, column: KnownColumn) -> str | None:
        """The nearest description, as it is written. The branches of a union must agree, as they must on the site."""

        def copied_from(at: ColumnRef) -> Sequence[ColumnRef]:
            found = self._found.analysis[at.unique_id].column(at.column)
            is_copy = found and found.kind in ("passthrough", "renamed")
            return found.feeds if found and is_copy and not self._declared(at).get("description", "").strip() else ()

        ends = [at for at in reachable([ColumnRef(node.unique_id, column.name)], copied_from) if not copied_from(at)]
        texts = {self._declared(at).get("description", "").strip() for at in ends}
        if len(texts) != 1 or not (text := texts.pop()):
            return None
        return self._as_written(ends[0]) or without_jinja(text)

    def _as_written(self, at: ColumnRef) -> str:
        """So that it keeps a call of doc()."""
        parent = self._nodes[at.unique_id]
        if not isinstance(parent, Built | Source) or (place := self._place(parent)) is None:
            return ""
        file, keys = place
        owners = [keys]
        if isinstance(parent, Model) and parent.version is not None:
            versions = [[*keys, "versions", index] for index in range(len(file.listed([*keys, "versions"])))]
            owners[:0] = [each for each in versions if text_of(file.at(each), "v") == str(parent.version)]
        places = (named_in(file, [*owner, "columns"], self._declared(at)["name"]) for owner in owners)
        return next((text_of(file.at(each), "description").strip() for each in places if each), "")

    def _place(self, node: Built | Source) -> tuple[YamlFile, KeyPath] | None:
        """Where its entry is, if it has one."""
        if isinstance(node, UpstreamModel):
            return None
        if isinstance(node, Source):
            keys = self._plan.context.manifest.declarations[node.unique_id].keys
            return self._plan.yaml(node.original_file_path, node.package_name), keys
        is_in_yaml = node.original_file_path.endswith((".yml", ".yaml"))  # as a snapshot may be
        written = node.patch_path or is_in_yaml * f"{node.package_name}://{node.original_file_path}"
        package, _, path = written.partition("://")
        file = self._plan.yaml(path, package) if path else None
        found = file and named_in(file, [f"{node.resource_type}s"], node.name)
        return (file, found) if file and found else None

    def _usual_file(self, node: Built) -> str:
        """The file that its neighbours share, or else one of its own."""
        folder = posixpath.dirname(node.original_file_path.replace("\\", "/"))
        shared = Counter(
            path
            for other in self._nodes.values()
            if isinstance(other, Built) and other.patch_path and other.resource_type == node.resource_type
            if (path := other.patch_path.replace("\\", "/").removeprefix(f"{node.package_name}://"))
            if posixpath.dirname(path) == folder and other.name != posixpath.basename(path).split(".")[0].lstrip("_")
        )
        return shared.most_common(1)[0][0] if shared else f"{folder}/{node.name}.yml"
