"""Compiling a node in each of its variants, and tying the names in its SQL to the words in its files."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

import yaml
from msgspec.structs import replace

from sqlmill.check.analysis import Analysing
from sqlmill.check.dry_run import DryRunDatabase
from sqlmill.context.macro_scope import Overrides
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.errors import SqlmillError
from sqlmill.file_changes import Edit, with_edits
from sqlmill.graph.constraints import foreign_keys
from sqlmill.graph.nodes import Built, Code, GenericTest, Node, Source
from sqlmill.graph.walking import reachable
from sqlmill.jinja.blocks import find_tags
from sqlmill.refactor import yaml_nodes
from sqlmill.refactor.calls import calls_in, hidden_parents
from sqlmill.refactor.markers import Located, Markers, locate
from sqlmill.refactor.names import Names
from sqlmill.refactor.templates import (
    Conditions,
    code_tags,
    conditions_to_reach,
    is_comment,
    strings_in,
    with_conditions,
)
from sqlmill.refactor.texts import Texts, word_pattern
from sqlmill.refactor.values import Place
from sqlmill.run.compiler import Compiler
from sqlmill.sql.analysis.project import Name, name_keys, names_same
from sqlmill.sql.analysis.shapes import Rest, Shape

_TAKING_OTHER_NAMES = frozenset({"config", "ref", "source", "var", "env_var", "log", "print"})
Tables = dict[str, tuple[Name, Shape]]  # by unique_id


class Variant(NamedTuple):
    """One way through a template."""

    is_incremental: bool = False
    conditions: Conditions = ()


class Rendering(NamedTuple):
    variant: Variant
    sql: str
    located: Located


class Reading(NamedTuple):
    """A node's variants, as far as one word is concerned."""

    renderings: list[Rendering]
    unreached: list[Place]  # where the word stands, and no variant leads
    failure: str | None = None  # why the node cannot be compiled


def render(context: RunContext, database: DryRunDatabase, node: Code, variant: Variant, known_as: Code) -> str:
    """`known_as` is the node as the dry run knows it. Raises SqlmillError if a run's SQL cannot be had."""
    uncertainty = database.start(known_as)
    macros = dict.fromkeys(("is_incremental", "dbt.is_incremental"), variant.is_incremental)
    node = replace(node, raw_code=with_conditions(node.raw_code, variant.conditions))
    if variant.conditions and (hidden := hidden_parents(context.manifest, node)):
        node = replace(node, depends_on=replace(node.depends_on, nodes=[*node.parents, *hidden]))
        manifest = replace(context.manifest, nodes=context.manifest.nodes | hidden)
        context = dataclasses.replace(context, workspace=dataclasses.replace(context.workspace, manifest=manifest))
    scope = scope_for(context, node, overrides=Overrides(macros=macros if node.materialized == "incremental" else {}))
    sql = Compiler(context, write_files=False).render(scope, node)
    if uncertainty.lacks_table:
        raise SqlmillError("The Jinja looks for a table that is not in the database.")
    return sql


class Reader:
    def __init__(self, context: RunContext, analysing: Analysing) -> None:
        self.context, self.analysing = context, analysing
        self.workspace, self.nodes = context.workspace, context.manifest.nodes
        self.texts, self.rules = Texts(context.workspace), analysing.analyzer.rules

    @cached_property
    def children(self) -> dict[str, list[str]]:
        return self.context.manifest.children()

    @cached_property
    def with_foreign_keys(self) -> list[Node]:
        return list(filter(foreign_keys, self.nodes.values()))

    def analyse(self, unique_ids: list[str]) -> None:
        """Work out the columns of these nodes and their ancestors, where that is not done yet."""
        analyzer = self.analysing.analyzer

        def lacking(keys: list[str]) -> list[str]:
            return [key for key in keys if key in analyzer.queries and key not in analyzer.results]

        keys = reachable(lacking(unique_ids), lambda key: lacking(self.nodes[key].parents))
        for key in TopologicalSorter({key: lacking(self.nodes[key].parents) for key in keys}).static_order():
            self.analysing.add(key)

    def tables_of(self, node: Node) -> Tables:
        """What a node may read: its parents under any settings, and its own table if that keeps rows."""
        analyzer, hidden = self.analysing.analyzer, hidden_parents(self.context.manifest, node)
        readable = [*node.parents, *hidden, *[node.unique_id] * node.keeps_history]
        self.analyse(readable)
        tables = {}
        for key in filter(analyzer.shapes.__contains__, readable):
            fields = [replace(field, origins=field.feeds) for field in analyzer.shapes[key].fields]
            tables[key] = analyzer.names[key], replace(analyzer.shapes[key], fields=fields)
        for key, each in hidden.items():
            if key not in tables and isinstance(each, Built | Source):
                name = name_keys(str(self.context.relation_to_read(each)), self.rules)
                tables[key] = name, Shape(rests=[Rest(parent=key)])
        return tables

    def names(self, sql: str, tables: Tables) -> Names:
        def find_table(written: Name) -> Shape | None:
            return next((shape for name, shape in tables.values() if names_same(written, name)), None)

        return Names(sql, self.rules, find_table)

    def read(self, node: Code, word: str, places: list[Place] | None = None) -> Reading:
        """Both sides of `is_incremental()`, and each other branch that holds the word, or else one of `places`."""
        if node.language != "sql":
            return Reading([], [], "It is not written in SQL.")
        self.analyse(node.parents)
        code = self.texts.code(node)
        if places is None:
            places = self._in_code(code, word) if code else self._in_test(node, word)
        usual = [Variant(False), Variant(True)] if node.materialized == "incremental" else [Variant()]
        try:
            renderings = [self._rendering(node, variant, word, places) for variant in usual]
        except SqlmillError as error:
            return Reading([], places, error.message)
        tried: set[Conditions] = {()}

        def take(conditions: Conditions) -> None:
            for variant in usual if conditions not in tried else ():
                with suppress(SqlmillError):
                    renderings.append(self._rendering(node, variant._replace(conditions=conditions), word, places))
            tried.add(conditions)

        for place in places:
            if code and not _reaches(renderings, place):
                take(conditions_to_reach(node.raw_code, place.start - code.start))
        # Under other settings, the same word may be another table's column.
        for call in calls_in(self.context.manifest, node.raw_code, node.package_name) if places else ():
            if call.node.unique_id not in node.parents:
                take(conditions_to_reach(node.raw_code, call.whole[0]))
        return Reading(renderings, [place for place in places if not _reaches(renderings, place)])

    def _rendering(self, node: Code, variant: Variant, word: str, places: list[Place]) -> Rendering:
        context, database = self.analysing.context, self.analysing.database

        def with_markers(markers: Markers) -> str | None:
            try:
                return render(context, database, self._marked(node, word, markers), variant, node)
            except SqlmillError:
                return None

        sql = render(context, database, node, variant, node)
        return Rendering(variant, sql, locate(places, sql, with_markers))

    def _in_code(self, code: Place, word: str) -> list[Place]:
        """Where the word is SQL, or is in a string that may become SQL."""
        source = self.texts.text_at(code)
        tags = [tag.span() for tag in (*code_tags(source), *filter(is_comment, find_tags(source)))]
        strings = [each[:2] for each in strings_in(source) if not _TAKING_OTHER_NAMES.intersection(each.calls)]

        def is_in(spans: list[tuple[int, int]], place: Place) -> bool:
            return any(start <= place.start - code.start < end for start, end in spans)

        return [place for place in self.texts.words(code, word) if is_in(strings, place) or not is_in(tags, place)]

    def _in_test(self, node: Code, word: str) -> list[Place]:
        found: list[Place] = []

        def note(text: str, places: list[Place]) -> str:
            found.extend(places)
            return text

        self._with_arguments(node, word, note)
        return list(dict.fromkeys(found))

    def _marked(self, node: Code, word: str, markers: Markers) -> Code:
        if code := self.texts.code(node):
            edits = [Edit(place.end - code.start, place.end - code.start, mark) for place, mark in markers.items()]
            return replace(node, raw_code=with_edits(node.raw_code, edits))

        def mark(text: str, places: list[Place]) -> str:
            matches = zip(word_pattern(word).finditer(text), places, strict=False)
            return with_edits(text, [Edit(each.end(), each.end(), markers.get(place, "")) for each, place in matches])

        return self._with_arguments(node, word, mark)

    def _with_arguments(self, test: Code, word: str, change: Callable[[str, list[Place]], str]) -> Code:
        """A copy of a generic test. `change` gets each text that it was given in YAML, with the word's places."""
        declared = self.texts.declaration(test)
        if declared is None or not isinstance(test, GenericTest):
            return test
        path, way = declared

        def changed(value: object, written: yaml.Node | None) -> object:
            if isinstance(value, dict):
                return {key: changed(item, yaml_nodes.get(written, str(key))) for key, item in value.items()}
            if isinstance(value, list) and len(items := yaml_nodes.items(written)) == len(value):
                return list(map(changed, value, items))
            if not isinstance(value, str) or value.lstrip("{ ").startswith(("ref(", "source(")):
                return value
            return change(value, self.texts.in_scalar(path, written, word))

        given = dict(_arguments(way))
        arguments = {key: changed(value, given.get(key)) for key, value in test.test_metadata["kwargs"].items()}
        config = test.config | {"where": changed(test.config.get("where"), given.get("where"))}
        return replace(test, test_metadata=test.test_metadata | {"kwargs": arguments}, config=config)


def _arguments(way: list[yaml.Node]) -> Iterator[tuple[str, yaml.Node | None]]:
    """A test's arguments and configs, from the YAML that leads down to it. The later ones count."""
    declared = way[-1]
    inner = [value for _, value in yaml_nodes.pairs(declared).values()]
    body = inner[0] if len(inner) == 1 else declared
    for keys in ((), ("arguments",), ("config",), ("arguments", "config")):
        yield from ((key, value) for key, (_, value) in yaml_nodes.pairs(yaml_nodes.get(body, *keys)).items())
    if len(way) > 5 and yaml_nodes.get(way[-5], "columns") is way[-4]:
        yield "column_name", yaml_nodes.get(way[-3], "name")


def _reaches(renderings: list[Rendering], place: Place) -> bool:
    return any(place in each.located.ends.values() or place in each.located.steering for each in renderings)
