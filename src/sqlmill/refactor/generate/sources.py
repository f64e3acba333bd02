"""A schema's tables, declared as a source."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from sqlmill.engines.catalog import CatalogTable
from sqlmill.engines.engine import Engine
from sqlmill.engines.runs import token_in
from sqlmill.errors import UsageError, suggest
from sqlmill.files import KeyPath
from sqlmill.graph.coverage import folded
from sqlmill.graph.nodes import Source, search_name
from sqlmill.refactor.generate.plan import Plan
from sqlmill.refactor.generate.spelling import bare, column_entry, snake_case, unused_name, without_jinja
from sqlmill.refactor.generate.yaml_file import Entry
from sqlmill.refactor.yaml_nodes import text_of


def add_sources(
    plan: Plan, schema: str, database: str | None, name: str | None, patterns: Sequence[str], path: str | None
) -> None:
    context, engine = plan.context, plan.context.engine
    workspace, manifest = context.workspace, context.manifest
    tables = _tables(plan, schema, database, patterns)
    everything = [*manifest.nodes.values(), *manifest.disabled_nodes()]
    sources = [node for node in everything if isinstance(node, Source) and node.resource_type == "source"]
    declared = {engine.key(workspace.relation_of(source)): source for source in sources}
    new = []
    for table in tables:
        key = engine.key(engine.relation(table.database, table.schema, table.name).quote(True, True, True))
        if source := declared.get(key):
            _add_columns(plan, source, table)
        elif (builder := workspace.builders.get(key)) and builder.resource_type != "seed":
            plan.notes.append(f"{table.name} is left out: the {builder.resource_type} {builder.name} builds it.")
        else:
            new.append(table)
    own = [source for source in sources if source.package_name == plan.project.name]
    same_schema = [source for source in own if engine.key(workspace.relation_of(source))[:2] == key[:2]]
    if not new:
        return
    if sibling := next((source for source in same_schema if name in (None, source.source_name)), None):
        file = plan.yaml(sibling.original_file_path)
        keys: KeyPath = manifest.declarations[sibling.unique_id].keys[:2]
        is_quoted = text_of(file.at(keys), "quoting", "identifier").lower()
        quotes = is_quoted == "true" if is_quoted else engine.relation.default_quoting.identifier
        taken = {text_of(each, "name").lower() for each in file.listed([*keys, "tables"])}
        taken |= {source.name.lower() for source in own if source.source_name == sibling.source_name}
        with plan.adding_to(sibling.source_name):
            file.append(keys, "tables", _table_entries(new, engine, quotes, taken))
        return
    name = name or snake_case(tables[0].schema) or "raw"
    if any(source.source_name == name for source in own):
        raise UsageError(f"The source '{name}' is of another schema. Give this one another name, with --name.")
    quoting = engine.relation.default_quoting
    entry: dict[str, object] = {"name": without_jinja(name)}
    quoted = {}
    if database:
        entry["database"], quoted["database"] = _spelt(tables[0].database or database, engine, quoting.database)
    spelt, quoted["schema"] = _spelt(tables[0].schema, engine, quoting.schema)
    entry |= {"schema": spelt} if spelt != entry["name"] else {}
    entry |= {"quoting": {part: True for part in quoted if quoted[part]}} if any(quoted.values()) else {}
    entry["tables"] = _table_entries(new, engine, quoting.identifier, set())
    folder = f"{plan.project.paths('model-paths')[0]}/staging/{snake_case(name) or 'raw'}"
    with plan.adding_to(name):
        plan.yaml(path or f"{folder}/_sources.yml").append([], "sources", [entry])


def _tables(plan: Plan, schema: str, database: str | None, patterns: Sequence[str]) -> list[CatalogTable]:
    catalog = plan.context.database.connection().catalog
    database = database or plan.context.engine.database
    schemas = catalog.list_schemas(database)
    stored = schema if schema in schemas else next((each for each in schemas if folded(each) == folded(schema)), schema)
    found = [table for table in catalog.tables(database, [stored]) if table.schema == stored or stored not in schemas]
    found = sorted((table for table in found if not (table.is_part or token_in(table.name))), key=lambda t: t.name)
    if not found:
        hint = "" if stored in schemas else suggest(schema, schemas)
        raise UsageError(f"No tables or views were found in a schema named '{schema}'.{hint}")

    def matches(table: CatalogTable, pattern: str) -> bool:
        return table.name == pattern or fnmatchcase(table.name.lower(), pattern.lower())

    for pattern in patterns:
        if not any(matches(table, pattern) for table in found):
            raise UsageError(f"'{pattern}' matches no table of {stored}.{suggest(pattern, (t.name for t in found))}")
    return [table for table in found if not patterns or any(matches(table, pattern) for pattern in patterns)]


def _spelt(stored: str, engine: Engine, is_quoted: bool) -> tuple[str, bool]:
    """A part of a relation's name as YAML gives it, and whether it needs quotes that it would not get."""
    plain = None if is_quoted else bare(stored, engine)
    if plain and engine.fold(plain, False) == engine.fold(stored, True):
        return plain, False
    return without_jinja(stored), not is_quoted


def _table_entries(tables: list[CatalogTable], engine: Engine, quotes: bool, taken: set[str]) -> list[Entry]:
    entries: list[Entry] = []
    # A table whose own name will do has the first claim to it.
    names: dict[str, str] = {}
    for table in sorted(tables, key=lambda table: table.name != snake_case(table.name)):
        names[table.name] = unused_name(snake_case(table.name) or "table", taken)
        taken.add(names[table.name])
    for table in tables:
        identifier, needs_quotes = _spelt(table.name, engine, quotes)
        entry: dict[str, object] = {"name": names[table.name]}
        entry |= {"identifier": identifier} if identifier != entry["name"] else {}
        entry |= {"quoting": {"identifier": True}} if needs_quotes else {}
        columns = [_column(engine, *column) for column in table.columns]
        entries.append(entry | _description(table.comment) | ({"columns": columns} if columns else {}))
    return entries


def _column(engine: Engine, name: str, kind: str, comment: str | None) -> Entry:
    # Lower case would change an enum's values or a struct's fields.
    data_type = kind if any(mark in kind for mark in "'\"`<") or "STRUCT" in kind else kind.lower()
    return column_entry(name, engine) | {"data_type": without_jinja(data_type)} | _description(comment)


def _description(comment: str | None) -> dict[str, object]:
    return {"description": without_jinja(comment.strip())} if comment and comment.strip() else {}


def _add_columns(plan: Plan, source: Source, table: CatalogTable) -> None:
    """Those that a table has gained since it was declared."""
    if source.package_name != plan.project.name:
        plan.notes.append(f"{table.name} is left out: the package {source.package_name} declares it.")
    elif source.config.get("enabled", True):
        listed = set(map(folded, source.columns))
        new = [_column(plan.context.engine, *column) for column in table.columns if folded(column[0]) not in listed]
        with plan.adding_to(search_name(source)):
            keys = plan.context.manifest.declarations[source.unique_id].keys
            plan.yaml(source.original_file_path).append(keys, "columns", new)
