"""Where YAML and configs name a node's column, outside any SQL that is compiled."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import yaml

from sqlmill.file_changes import Edit
from sqlmill.graph.nodes import Code, Node, SemanticModel, UnitTest
from sqlmill.metrics.definitions import elements_of
from sqlmill.parse.discovery import Files
from sqlmill.project.config_keys import COLUMN_CONFIGS
from sqlmill.project.project import PROJECT_FILE
from sqlmill.refactor import yaml_nodes
from sqlmill.refactor.calls import referred_to
from sqlmill.refactor.names import Names, columns_in_expression, end_of
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.templates import strings_in
from sqlmill.refactor.texts import word_pattern
from sqlmill.refactor.values import Place, Use
from sqlmill.refactor.yaml_nodes import added_key, get, items, pairs, scalars, text_of

NOT_COLUMNS = ("data_type", "granularity", "type", "name")  # keys inside the configs that name columns
_FIRST_LINE = re.compile(r"\s*.*")


class ColumnUses:
    def __init__(self, reader: Reader, name: str, new: str) -> None:
        self._reader, self._texts, self._name, self._new = reader, reader.texts, name, new

    def of(self, node: Node) -> Iterator[Use]:
        """Those of a node that has the column."""
        yield from self.described(node)
        for path, entry in self._texts.entries(node):
            yield from self._in_entry(path, entry)
        yield from self._in_project_file(node)
        if isinstance(node, Code):
            yield from self._in_config_calls(node)
        for holder in self._reader.with_foreign_keys:
            yield from self._in_foreign_keys(holder, node)
        children = [self._reader.nodes[key] for key in self._reader.children[node.unique_id]]
        for each in (node, *children):
            if isinstance(each, SemanticModel):
                yield from self._in_semantic_model(each)
            for test in map(self._reader.nodes.get, self._reader.children[each.unique_id]):
                if isinstance(test, UnitTest):
                    yield from self._in_unit_test(test, node)

    def described(self, node: Node) -> Iterator[Use]:
        for path, entry in self._texts.entries(node):
            for column in items(entry, "columns"):
                yield from self._named(path, get(column, "name"))

    def _is_name(self, scalar: yaml.Node | None) -> bool:
        return text_of(scalar).strip('"`').lower() == self._name.lower()

    def _named(self, path: str, scalar: yaml.Node | None) -> Iterator[Use]:
        if self._is_name(scalar):
            yield from (self._use(place) for place in self._texts.in_scalar(path, scalar, self._name))

    def _use(self, place: Place) -> Use:
        """A name that is spelt as the database stores it may be quoted on its way there."""
        is_stored = self._texts.text_at(place) == self._name
        return Use.of(place, self._reader.rules.spelling(self._new) if is_stored else self._new)

    def _in_sql(self, text: str, places: Sequence[Place]) -> Iterator[Use]:
        are_columns = columns_in_expression(text, self._name, self._reader.rules) or ()
        return (self._use(place) for place, is_column in zip(places, are_columns, strict=False) if is_column)

    def _in_expressions(self, path: str, holder: yaml.Node | None) -> Iterator[Use]:
        for scalar in scalars(holder, NOT_COLUMNS):
            yield from self._in_sql(scalar.value, self._texts.in_scalar(path, scalar, self._name))

    def _in_configs(self, path: str, configs: yaml.Node | None) -> Iterator[Use]:
        for key, (_, value) in pairs(configs).items():
            if key.removeprefix("+") in COLUMN_CONFIGS:
                yield from self._in_expressions(path, value)

    def _in_entry(self, path: str, entry: yaml.Node) -> Iterator[Use]:
        yield from self._in_configs(path, get(entry, "config"))
        for column in items(entry, "columns"):
            for listed in (*items(column, "include"), *items(column, "exclude")):
                yield from self._named(path, listed)
            if self._is_name(get(column, "name")):
                yield from self._keeping_element_names(path, column)
        for constraint in _constraints(entry):
            yield from self._in_expressions(path, get(constraint, "columns"))
            if text_of(constraint, "type") != "foreign_key":
                yield from self._in_expressions(path, get(constraint, "expression"))
        yield from self._named(path, get(entry, "time_spine", "standard_granularity_column"))
        for grain in items(entry, "time_spine", "custom_granularities"):
            yield from self._with_default(path, grain, "column_name")
        for metric in items(entry, "metrics"):
            if get(metric, "agg"):
                yield from self._with_default(path, metric, "expr")

    def _with_default(self, path: str, element: yaml.Node, key: str) -> Iterator[Use]:
        """Without the key, an element's own name is the column's. It keeps that name, which queries use."""
        if text_of(element, key):
            yield from self._in_expressions(path, get(element, key))
            return
        edit = added_key(self._texts.read(path), element, f"{key}: {self._new}")
        yield from (Use(use.place, (edit,)) for use in self._named(path, get(element, "name")))

    def _keeping_element_names(self, path: str, column: yaml.Node) -> Iterator[Use]:
        """An entity or a dimension on a column is named after it, unless it says otherwise."""
        text, kept = self._texts.read(path), f"name: {text_of(column, 'name')}"
        for element in filter(None, (get(column, "entity"), get(column, "dimension"))):
            if isinstance(element, yaml.ScalarNode):
                edit = Edit(*yaml_nodes.span(element), f"{{type: {element.value}, {kept}}}")
            else:
                edit = added_key(text, element, kept)
            if not get(element, "name"):
                yield from (Use(use.place, (edit,)) for use in self._named(path, get(column, "name")))

    def _in_semantic_model(self, model: SemanticModel) -> Iterator[Use]:
        if not any(word_pattern(self._name).search(each.sql) for each in elements_of(model)):
            return
        for path, entry in self._texts.entries(model):
            for holder in (entry, get(entry, "derived_semantics")):
                for section in ("entities", "dimensions", "measures"):
                    for element in items(holder, section):
                        yield from self._with_default(path, element, "expr")

    def _in_foreign_keys(self, holder: Node, parent: Node) -> Iterator[Use]:
        for path, entry in self._texts.entries(holder):
            for constraint in _constraints(entry):
                if referred_to(self._reader.context.manifest, text_of(constraint, "to"), holder) is parent:
                    yield from self._in_expressions(path, get(constraint, "to_columns"))

    def _in_project_file(self, node: Node) -> Iterator[Use]:
        way = yaml_nodes.down_to(self._texts.yaml(PROJECT_FILE), [f"{node.resource_type}s", *node.fqn])
        for level in way[1:]:
            yield from self._in_configs(PROJECT_FILE, level)

    def _in_config_calls(self, node: Code) -> Iterator[Use]:
        code = self._texts.code(node)
        for each in strings_in(node.raw_code) if code else ():
            is_value = not each.is_key and each.key not in NOT_COLUMNS and each.calls == ("config",)
            if code and is_value and each.config in COLUMN_CONFIGS:
                place = Place(code.path, code.start + each.start, code.start + each.end)
                yield from self._in_sql(self._texts.text_at(place), self._texts.words(place, self._name))

    def _in_unit_test(self, test: UnitTest, node: Node) -> Iterator[Use]:
        tested, manifest = self._reader.nodes[test.parents[0]], self._reader.context.manifest
        for path, entry in self._texts.entries(test):
            for fixture in (*items(entry, "given"), *items(entry, "expect")):
                if (referred_to(manifest, text_of(fixture, "input"), test) or tested) is node:
                    yield from self._in_fixture(test, path, fixture)

    def _in_fixture(self, test: UnitTest, path: str, fixture: yaml.Node) -> Iterator[Use]:
        form, rows = text_of(fixture, "format") or "dict", get(fixture, "rows")
        if form == "dict":
            for row in items(rows):
                for key, _ in pairs(row).values():
                    yield from self._named(path, key)
            return
        text, places = text_of(rows), self._texts.in_scalar(path, rows, self._name)
        if name := text_of(fixture, "fixture"):
            project = self._reader.workspace.packages[test.package_name]
            folders = [f"{folder}/fixtures" for folder in project.paths("test-paths")]
            path = next(file.shown for file in Files(project, False).find(folders, f".{form}") if file.name == name)
            text, places = self._texts.read(path), self._texts.words(self._texts.whole(path), self._name)
        ends = self._in_header(text) if form == "csv" else self._in_query(text)
        matches = zip(word_pattern(self._name).finditer(text), places, strict=False)
        yield from (self._use(place) for match, place in matches if match.end() in ends)

    def _in_header(self, text: str) -> set[int]:
        cell = re.compile(rf'(?:^|,)\s*"?({re.escape(self._name)})(?="?\s*(?:,|$))', re.IGNORECASE)
        return {found.end(1) for line in _FIRST_LINE.findall(text)[:1] for found in cell.finditer(line)}

    def _in_query(self, sql: str) -> set[int]:
        """A fixture reads no table, so each column of this name is its own."""
        rules = self._reader.rules
        named = Names(sql, rules, lambda table: None).columns_named(rules.key(self._name))
        return {end_of(each) for each, _ in named}


def _constraints(entry: yaml.Node) -> list[yaml.Node]:
    return [each for holder in (entry, *items(entry, "columns")) for each in items(holder, "constraints")]
