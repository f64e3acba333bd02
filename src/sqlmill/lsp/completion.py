"""What could be written at a place."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Kind
from sqlglot.tokenizer_core import TokenType

from sqlmill.context.functions import FUNCTIONS
from sqlmill.context.scope import Scope
from sqlmill.graph.nodes import Node, Source
from sqlmill.lsp.descriptions import facts_of_field, kind_of, signature
from sqlmill.lsp.live_check import LiveCheck, is_yaml
from sqlmill.lsp.reach import reach_at
from sqlmill.lsp.text import word_around
from sqlmill.project.config_keys import KEYS
from sqlmill.project.project import PROJECT_FILE
from sqlmill.sql.analysis.cursor import as_written
from sqlmill.sql.analysis.shapes import Doubt
from sqlmill.workspace.macros import TemplateMacro

MOST_OFFERED = 200
# Each ends where the word that is being typed starts.
_ARGUMENT = re.compile(r"""\b(ref|source|var|doc)\s*\(\s*(?:['"]([^'"]*)['"]\s*,\s*)?(['"]?)$""")
_MATERIALIZED = re.compile(r"""\bmaterialized\s*[=:]\s*['"]?$""")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.S)
_GROUP = re.compile(r"[(\[{][^()\[\]{}]*[)\]}]")
_YAML_KEY = re.compile(r"""( *)(- +)?(\+?[\w-]+) *: *['"]?([\w.-]*)""")
_SECTIONS = {"test": "data_tests", "analysis": "analyses"}


class Offer(NamedTuple):
    label: str
    kind: Kind
    detail: str = ""
    description: str = ""  # in Markdown
    text: str | None = None  # what is written, if not the label


def offers_at(live: LiveCheck, path: str, text: str, offset: int) -> tuple[int, list[Offer]]:
    """Where the word that is being typed starts, and what fits it. One more than MOST_OFFERED says there are more."""
    start, end = word_around(text, offset)
    typed = text[start:offset].lower()
    fits = re.compile("".join(f"(?>.*?{re.escape(letter)})" for letter in typed)).match
    offers = [each for each in _offers(live, path, text, start, end) if fits(each.label.lower())]
    offers.sort(key=lambda each: (not each.label.lower().startswith(typed), typed not in each.label.lower()))
    return start, offers[: MOST_OFFERED + 1]


def _offers(live: LiveCheck, path: str, text: str, start: int, end: int) -> Iterable[Offer]:
    before = text[:start]
    line = before[before.rfind("\n") + 1 :]
    if call := _ARGUMENT.search(before[-300:]):
        offers = _arguments(live, call[1], call[2])
        return offers if call[3] else (each._replace(text=f"'{each.label}'") for each in offers)
    if _MATERIALIZED.search(line):
        return _materializations(live)
    if before.rfind("{#") > before.rfind("#}"):
        return ()
    if (tag := _open_tag(before)) is not None:
        bare = _STRING.sub("''", tag)
        if not re.search(r"""['"]""", bare.replace("''", "")):
            return _in_jinja(live, path, bare)
        if re.search(r"\benv_var\(\W*$", tag):
            return ()
    if is_yaml(path):
        return _in_yaml(live, path, before)
    return _in_sql(live, path, text, start, end, is_argument=tag is not None) if ".sql" in path.lower() else ()


def _open_tag(before: str) -> str | None:
    """What has been written of the Jinja tag that the text ends in."""
    opening = max(before.rfind("{{"), before.rfind("{%"))
    return before[opening + 2 :] if opening >= 0 and not re.search(r"[}%]\}", before[opening:]) else None


def _enabled(live: LiveCheck, kind: str) -> Iterator[Node]:
    manifest = live.context.manifest
    for (found, _), same in manifest.by_name.items():
        if found == kind:
            yield from (node for node in same if node.unique_id in manifest.nodes)


def _models(live: LiveCheck, package: str | None = None) -> list[Offer]:
    upstream = live.context.manifest.upstream.get(package or "")
    nodes = [node for node in upstream if node.access == "public"] if upstream else _enabled(live, "ref")
    by_name = {node.name: node for node in nodes if package in (None, node.package_name)}
    return [Offer(name, Kind.Class, kind_of(node), node.description) for name, node in by_name.items()]


def _arguments(live: LiveCheck, function: str, first: str | None) -> list[Offer]:
    workspace = live.context.workspace
    if function == "ref":
        return _models(live, first)
    if function == "source":
        sources = [node for node in _enabled(live, "source") if isinstance(node, Source)]
        if first is not None:
            return [
                Offer(each.name, Kind.Class, first, each.description) for each in sources if each.source_name == first
            ]
        named = {each.source_name: each.source_description for each in sources}
        return [Offer(name, Kind.Module, "source", description) for name, description in named.items()]
    if function == "doc":
        return [
            Offer(doc.name, Kind.Text, "docs block", doc.block_contents) for doc in workspace.manifest.docs.values()
        ]
    names = workspace.vars_for(workspace.project.name) if first is None else ()
    return [Offer(str(name), Kind.Variable, "var") for name in names if name not in workspace.packages]


def _materializations(live: LiveCheck) -> list[Offer]:
    context = live.context
    found = (
        re.fullmatch(r"materialization_(\w+)_\w+?", each.node.name) for each in context.workspace.macros.by_id.values()
    )
    names = [*context.engine.capabilities.materializations, "ephemeral", *(each[1] for each in found if each)]
    return [Offer(name, Kind.EnumMember, "materialization") for name in dict.fromkeys(names)]


def _configs(live: LiveCheck, section: str, spelling: str) -> Iterator[Offer]:
    own = live.context.engine.capabilities.configs if section in ("models", "seeds", "snapshots") else ()
    for name in dict.fromkeys([*(name for name, key in KEYS.items() if section in key.kinds), *own]):
        label, key = name.replace("-", "_"), KEYS.get(name)
        detail, description = (key.shape.wanted, key.description) if key else ("", "")
        yield Offer(label, Kind.Property, detail, description, spelling.format(label))


def _in_jinja(live: LiveCheck, path: str, tag: str) -> Iterable[Offer]:
    """`tag` has its strings emptied."""
    closed = 1
    while closed:
        tag, closed = _GROUP.subn("", tag)
    if re.search(r"\bconfig\((?:[^(\[{]*,)?\s*$", tag):
        kind = next((node.resource_type for node in live.nodes_in(path)), "model")
        return _configs(live, _SECTIONS.get(kind, f"{kind}s"), "{}=")
    macros = live.context.workspace.macros
    if namespace := re.search(r"(\w+)\.$", tag):
        return _macros(macros.builtins if namespace[1] == "dbt" else macros.packages.get(namespace[1], {}))
    packages = [name for name, held in macros.packages.items() if held and name != macros.root]
    return [
        *_macros(macros.packages[macros.root]),
        *(Offer(name, Kind.Module, "package") for name in (*packages, "dbt")),
        *(Offer(name, Kind.Keyword) for name in sorted({*Scope.members, *FUNCTIONS})),
        *_macros({name: each for name, each in macros.builtins.items() if name not in macros.packages[macros.root]}),
    ]


def _macros(macros: Mapping[str, object]) -> Iterator[Offer]:
    for name, macro in macros.items():
        if "__" in name or name.startswith(("_", "materialization_")):  # only dispatch and dbt itself call these
            continue
        if isinstance(macro, TemplateMacro):
            yield Offer(name, Kind.Function, signature(macro), macro.node.description)
        else:
            yield Offer(name, Kind.Function, "built in")


def _in_sql(live: LiveCheck, path: str, text: str, start: int, end: int, is_argument: bool) -> Iterator[Offer]:
    if not (reach := reach_at(live, path, text, start, end)):
        return
    cursor, scope = reach.cursor, reach.cursor.scope
    is_quoted = is_argument or text[start - 1 : start] in ('"', "`")

    def written(name: str) -> str:
        return name if is_quoted and not is_argument else as_written(name, scope.rules)

    if cursor.before in (TokenType.FROM, TokenType.JOIN) and not cursor.qualifier:
        yield from (Offer(written(name), Kind.Struct, "CTE") for name in reversed(scope.ctes))
        yield from (each._replace(text=f"{{{{ ref('{each.label}') }}}}") for each in _models(live))
        if not scope.tables:  # or else this may be the FROM of extract()
            return
    if cursor.before == TokenType.ALIAS or not (table := cursor.table):
        return
    for field in table.fields:
        if field.doubt is not Doubt.UNNAMED:
            name, facts = written(field.name), facts_of_field(live, field)
            if not cursor.qualifier and field.table and len(scope.columns.by_key[field.key]) > 1:
                name = name if field.key in scope.merged else f"{as_written(field.table, scope.rules)}.{name}"
            yield Offer(name, Kind.Field, " ".join(filter(None, [facts.type, f"in {field.table}"])), facts.description)
    if not cursor.qualifier:
        listed = {field.name.lower() for field in table.fields}
        yield from (Offer(name, Kind.Field, "alias") for name in cursor.aliases if name.lower() not in listed)
        tables = dict.fromkeys(name for outer in scope.outwards() for name in outer.tables)
        yield from (Offer(written(name), Kind.Struct, "table") for name in tables if name)


def _in_yaml(live: LiveCheck, path: str, before: str) -> Iterable[Offer]:
    *above, line = before.split("\n")
    keys, names = _yaml_parents(above, line)
    if re.fullmatch(r" *\+?", line) and keys:
        if path == PROJECT_FILE:
            return _configs(live, keys[0], "{}: " if "+" in line else "+{}: ")
        is_of_test = {"tests", "data_tests"} & set(keys)
        return _configs(live, "data_tests" if is_of_test else keys[0], "{}: ") if keys[-1] == "config" else ()
    if not re.fullmatch(r""" *(?:- +)?name: *['"]?""", line):
        return ()
    if keys in (["models"], ["seeds"], ["snapshots"]):
        nodes = (node for node in _enabled(live, "ref") if f"{node.resource_type}s" == keys[0])
        return [Offer(node.name, Kind.Class, kind_of(node)) for node in nodes]
    kind = "source" if keys[:1] == ["sources"] else "ref"
    described = live.context.manifest.by_name.get((kind, ".".join(names)), []) if keys[-1:] == ["columns"] else []
    live.analyse(node.unique_id for node in described)
    found = (live.analysing.found.analysis.get(node.unique_id) for node in described)
    rules = live.analysing.analyzer.rules
    columns = (column.name for analysis in found if analysis for column in analysis.columns)
    return [Offer(as_written(name, rules).strip('"`'), Kind.Field) for name in dict.fromkeys(columns)]


def _yaml_parents(above: list[str], line: str) -> tuple[list[str], list[str]]:
    """The keys that a line stands under, and the names of the entries between them. Indentation alone shows them."""
    keys, names = list[str](), list[str]()
    depth = len(line) - len(line.lstrip(" -"))
    for each in reversed(above):
        if not (found := _YAML_KEY.match(each)) or found.start(3) > depth:
            continue
        if found.start(3) < depth:
            depth = found.start(3)
            keys.insert(0, found[3])
        elif found[3] == "name" and len(names) < len(keys):
            names.insert(0, found[4])
    return keys, names
