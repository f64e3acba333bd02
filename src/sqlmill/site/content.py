"""From dbt's artifacts to the data that the site's scripts read.

`index` holds what navigation, search and the graph need, and is read at once. `lineage`, `coverage` and the
`details-N` and `run-N` blocks are unpacked when a page needs them. Fields are picked one by one, never copied
wholesale: a hook or an unknown config may hold a rendered credential.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from sqlmill.graph.nodes import Json
from sqlmill.history.status import Status
from sqlmill.site.columns import Column, join_columns, parents_of, respell
from sqlmill.site.compiled import CompiledSql, code_of
from sqlmill.site.coverage import coverage_block
from sqlmill.site.markdown import Markdown, Rendered
from sqlmill.site.metrics import metric_details
from sqlmill.site.outcomes import Outcomes
from sqlmill.site.properties import SITE_SECTIONS
from sqlmill.site.source_code import SETTINGS, public_code
from sqlmill.wording import plural

_NODES_PER_BLOCK = 200
_NODE_SETTINGS = ("version", "latest_version", "deprecation_date", "loader", "loaded_at_field", "maturity")
_COLOR = re.compile(r"#(?:[0-9a-fA-F]{3}){1,2}|[a-zA-Z]+")


class Content:
    def __init__(
        self,
        manifest: Json,
        catalog: Json,
        status: Status,
        lineage: Json,
        row_counts: Mapping[str, tuple[int, bool]],
        read_rows: Collection[str],
        group_bys: Mapping[str, list[Json]],
        named_tests: Collection[str],
        markdown: Markdown,
    ) -> None:
        self.manifest, self.markdown = manifest, markdown
        self.nodes = _documented_nodes(manifest)
        # A test's query has columns too, but they are no relation's.
        self.lineage = {key: lineage[key] for key, node in self.nodes.items() if key in lineage and not _is_test(node)}
        self.hidden = _hidden(self.nodes)
        self.tables = catalog.get("nodes", {}) | catalog.get("sources", {})
        self.columns = join_columns(self.nodes, self.tables, self.lineage, self.hidden)
        names = [name for columns in self.columns.values() for name in columns.by_name]
        self.compiled = CompiledSql(manifest, read_rows, self.hidden, names)
        self.row_counts, self.group_bys, self.named_tests = row_counts, group_bys, named_tests
        self.unnamed = _unnamed(manifest, self.nodes, self.hidden, status.latest)
        ids = {key: key for key in self.nodes} | {key: entry["id"] for key, entry in self.unnamed.items()}
        self.outcomes = Outcomes(status, ids)

    def blocks(self) -> Json:
        blocks: Json = {"lineage": self._column_lineage()}
        entries: list[Json] = []
        for position, (unique_id, node) in enumerate(self.nodes.items()):
            if unique_id not in self.hidden:
                block = position // _NODES_PER_BLOCK
                entries.append(self._graph_entry(node) | self._listing(node) | {"block": block})
                blocks.setdefault(f"details-{block}", {})[unique_id] = self._details(node)
            elif not (_is_test(node) or node["resource_type"] == "macro"):
                entries.append(self._graph_entry(node))
        entries += [entry | _present(outcome=self.outcomes.latest(key, False)) for key, entry in self.unnamed.items()]
        metadata = self.manifest["metadata"]
        blocks |= self.outcomes.timelines({entry["id"]: place for place, entry in enumerate(entries)})
        blocks["coverage"] = coverage_block(self.nodes, self.columns, metadata.get("project_name"), self.hidden)
        blocks["index"] = {
            "project": metadata.get("project_name") or "project",
            "adapter": metadata.get("adapter_type"),
            "generatedAt": metadata.get("generated_at"),
            **self.outcomes.summary(),
            "overviews": self._overviews(),
            "nodes": entries,
        }
        return blocks

    def _graph_entry(self, node: Json) -> Json:
        """All that is published of a hidden node: enough to draw it, to select it and to see that it failed."""
        is_hidden = node["unique_id"] in self.hidden
        config, color = node.get("config") or {}, _docs_setting(node, "node_color")
        return _present(
            id=node["unique_id"],
            type=node["resource_type"],
            name=node["name"],
            label=_label(node),
            package=node["package_name"],
            path=node.get("original_file_path", "").replace("\\", "/"),
            properties=(node.get("patch_path") or "").partition("://")[2].replace("\\", "/"),
            fqn=node.get("fqn"),
            version=node.get("version"),
            tags=node.get("tags"),
            source=node.get("source_name"),
            materialized=config.get("materialized") if node["resource_type"] == "model" else None,
            group=config.get("group") or (None if _is_test(node) else node.get("group")),
            access=node.get("access"),
            parents=[parent for parent in parents_of(node) if parent in self.nodes],
            color=color if isinstance(color, str) and _COLOR.fullmatch(color) else None,
            hidden=is_hidden or None,
            outcome=self.outcomes.latest(node["unique_id"], with_counts=not is_hidden),
        )

    def _listing(self, node: Json) -> Json:
        unique_id = node["unique_id"]
        rows, is_exact = self.row_counts.get(unique_id, (None, True))
        columns = self.columns[unique_id].by_name.values()
        return _present(
            text=self._described(node).text,
            columns=[(column.name, self._described_column(node, column).text) for column in columns],
            rows=rows,
            approximate=not is_exact or None,
            macros=(node.get("depends_on") or {}).get("macros"),
            variety=node.get("type"),
            test=self._test(node) if _is_test(node) else None,
        )

    def _test(self, node: Json) -> Json:
        subject, column = _subject_of(node), node.get("column_name")
        generic = (node.get("test_metadata") or {}).get("name")
        if column and subject in self.columns:
            column = self.columns[subject].spelling(column)
        kind = generic or ("unit" if node["resource_type"] == "unit_test" else "singular")
        is_named = not generic or node["unique_id"] in self.named_tests
        return _present(
            kind=kind, generic=bool(generic) or None, named=is_named or None, subject=subject, column=column
        )

    def _described(self, node: Json, text: str | None = None) -> Rendered:
        return self.markdown.render(node.get("description") if text is None else text, node["package_name"])

    def _described_column(self, node: Json, column: Column) -> Rendered:
        author = self.nodes[column.inherited_from[0]] if column.inherited_from else node
        return self._described(author, column.description)

    def _details(self, node: Json) -> Json:
        unique_id, config = node["unique_id"], node.get("config") or {}
        compiled, masked = self.compiled.publish(node)
        arguments = (node.get("test_metadata") or {}).get("kwargs") or {}
        is_stored = not _is_test(node) and config.get("materialized") != "ephemeral"
        is_queried = node["resource_type"] in ("metric", "saved_query")
        return _present(
            **(metric_details(node, self.nodes, self.group_bys.get(unique_id)) if is_queried else {}),
            description=self._described(node).html,
            sourceDescription=self._described(node, node.get("source_description") or "").html,
            trend=self.outcomes.trend(unique_id),
            relation=node.get("relation_name") if is_stored else None,
            built=unique_id in self.tables or None,
            columns=[self._column(node, column) for column in self.columns[unique_id].by_name.values()],
            code=public_code(code_of(node)),
            language=node.get("language"),
            compiled=compiled,
            masked=masked or None,
            severity=str(config.get("severity", "")).lower(),
            testArguments={k: v for k, v in arguments.items() if k not in ("model", "column_name")},
            arguments=[
                {
                    "name": argument["name"],
                    "type": argument.get("type") or argument.get("data_type"),  # a macro's, or a function's
                    "description": self._described(node, argument.get("description") or "").html,
                }
                for argument in node.get("arguments") or ()
            ],
            settings=_present(
                **{key: node.get(key) for key in _NODE_SETTINGS},
                **{key: config.get(key) for key in SETTINGS},
                contract="enforced" if (config.get("contract") or {}).get("enforced") else None,
            ),
            freshness=_present(**{k: _period(node, k) for k in ("warn_after", "error_after")}),
            meta=node.get("meta") or config.get("meta"),
            owner=_present(**{key: (node.get("owner") or {}).get(key) for key in ("name", "email")}),
            url=node.get("url"),
        )

    def _column(self, node: Json, column: Column) -> Json:
        return _present(
            name=column.name,
            type=column.type,
            description=self._described_column(node, column).html,
            inheritedFrom=column.inherited_from,
            missing=column.missing or None,
            tags=column.declared.get("tags"),
            meta=column.declared.get("meta"),
            constraints=[constraint["type"] for constraint in column.declared.get("constraints") or ()],
        )

    def _column_lineage(self) -> Json:
        return {
            unique_id: {
                "complete": known["complete"],
                "columns": [(c.name, c.kind, c.feeds) for c in columns.by_name.values() if c.kind],
                "filters": respell(known.get("filters", ()), self.columns),
            }
            for unique_id, columns in self.columns.items()
            if (known := self.lineage.get(unique_id))
        }

    def _overviews(self) -> dict[str, str]:
        """Each package's front page: a `__package__` docs block, or the package's own `__overview__`."""
        project = self.manifest["metadata"].get("project_name")
        texts = {
            (doc["package_name"], doc["name"]): doc["block_contents"] for doc in self.manifest.get("docs", {}).values()
        }
        overviews = {}
        for package in sorted({node["package_name"] for node in self.nodes.values()} | {project or ""}):
            named, own = f"__{package}__", (package, "__overview__")
            choices = [own, (project, named)] if package == project else [(project, named), (package, named), own]
            if (choice := next((each for each in choices if each in texts), None)) and texts[choice]:
                overviews[package] = self.markdown.render(texts[choice], choice[0]).html
        return overviews


def _documented_nodes(manifest: Json) -> dict[str, Json]:
    """Everything but hooks, the tests of disabled nodes, and the macros that come with the tool."""
    metadata = manifest["metadata"]
    built_in = {"dbt", f"dbt_{metadata.get('adapter_type')}"} - {metadata.get("project_name")}
    return {
        unique_id: node
        for section in SITE_SECTIONS
        for unique_id, node in sorted((manifest.get(section) or {}).items())
        if node["resource_type"] != "operation" and not (section == "macros" and node["package_name"] in built_in)
        if (node.get("config") or {}).get("enabled") is not False
    }


def _hidden(nodes: Mapping[str, Json]) -> set[str]:
    """Nodes with `docs: {show: false}`, and their tests, which would describe them."""
    hidden = {unique_id for unique_id, node in nodes.items() if _docs_setting(node, "show") is False}
    for unique_id, node in nodes.items():
        subjects = [subject] if (subject := _subject_of(node)) else parents_of(node)
        if _is_test(node) and subjects and hidden.issuperset(subjects):
            hidden.add(unique_id)
    return hidden


def _unnamed(manifest: Json, nodes: Mapping[str, Json], hidden: set[str], ran: Collection[str]) -> dict[str, Json]:
    """Entries for what is published only so that its failure shows: hidden tests, and the hooks that have run."""
    entries = {}
    for number, key in enumerate(key for key, node in nodes.items() if key in hidden and _is_test(node)):
        test = _present(kind="hidden", named=True, subject=_subject_of(nodes[key]))
        entry = {"id": f"test.{number}", "type": nodes[key]["resource_type"], "name": "hidden test", "test": test}
        entries[key] = entry | {"parents": parents_of(nodes[key]), "hidden": True}
    for key, node in manifest.get("nodes", {}).items():
        if node["resource_type"] == "operation" and key in ran:
            entries[key] = {"id": key, "type": "operation", "name": node["name"], "hidden": True}
    return entries


def _subject_of(test: Json) -> str | None:
    """dbt attaches no node to a generic test on a source; the source under test is its last one."""
    sources = [parent for parent in parents_of(test) if parent.startswith("source.") and test.get("test_metadata")]
    return test.get("attached_node") or next(reversed(sources), None)


def _docs_setting(node: Json, key: str) -> object:
    """A setting of `docs`, which sits on the node or in its config; the other then holds the default."""
    values = ((holder.get("docs") or {}).get(key) for holder in (node.get("config") or {}, node))
    return next((value for value in values if value not in (None, True)), None)


def _is_test(node: Json) -> bool:
    return node["resource_type"] in ("test", "unit_test")


def _label(node: Json) -> str | None:
    if node["resource_type"] == "source":
        return f"{node['source_name']}.{node['name']}"
    if node.get("version") is not None:
        return f"{node['name']}.v{node['version']}"
    return node.get("label")


def _period(node: Json, key: str) -> str | None:
    limit = (node.get("freshness") or {}).get(key) or {}
    return None if limit.get("count") is None else plural(limit["count"], limit["period"])


def _present(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value or value == 0}
