"""A first model for each table of a source: its columns, under names that need no quotes."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from sqlmill.check.analysis import ProjectAnalysis
from sqlmill.check.columns import known_columns
from sqlmill.engines.engine import Engine
from sqlmill.file_changes import FileChange
from sqlmill.graph.nodes import Source, search_name
from sqlmill.refactor.generate.plan import Plan
from sqlmill.refactor.generate.spelling import bare, in_sql, snake_case


def add_staging(plan: Plan, sources: Sequence[Source], found: ProjectAnalysis, folder: str | None) -> None:
    manifest, engine = plan.context.manifest, plan.context.engine
    children, taken = manifest.children(), set(manifest.names("ref"))
    for source in sources:
        name = f"stg_{snake_case(source.source_name)}__{snake_case(source.name)}"
        readers = (manifest.nodes[key] for key in children[source.unique_id])
        staged = next((node.name for node in readers if node.name.startswith(("stg_", "base_"))), None)
        is_complete, columns = found.analysis[source.unique_id].complete, known_columns(source, found)
        if staged or name in taken:
            plan.notes.append(f"{search_name(source)} is left out: there is a model {staged or name}.")
        elif not columns:
            plan.notes.append(f"{search_name(source)} is left out: neither the database nor YAML has its columns.")
        else:
            # YAML's names are as SQL would write them, and the database's as they are stored.
            is_stored = is_complete or source.unique_id in found.stored
            if not is_stored:
                plan.notes.append(f"{name} has only the columns that the YAML of {search_name(source)} lists.")
            names = [
                column.name if is_stored else _as_stored(column.name, column.declared, engine) for column in columns
            ]
            items = ",\n".join(f"    {item}" for item in _items(names, engine))
            text = f"select\n{items}\nfrom {{{{ source({source.source_name!r}, {source.name!r}) }}}}\n"
            plan.new_files.append(FileChange.to_text(f"{folder or _folder(plan, source)}/{name}.sql", None, text))
            taken.add(name)


def _as_stored(name: str, declared: dict[str, object], engine: Engine) -> str:
    is_quoted = declared.get("quote") or not name.isidentifier()
    return name.strip('"`') if is_quoted else name if engine.fold("A", True) == "a" else engine.fold(name, False)


def _items(names: Sequence[str], engine: Engine) -> Iterator[str]:
    """A column keeps its name if the plain one is taken, or would need quotes too."""
    taken = {name.lower() for name in names}
    for name in names:
        written, plain = in_sql(name, engine), snake_case(name)
        is_free = plain not in taken or (plain == name.lower() and sum(each.lower() == plain for each in names) == 1)
        if plain != written and is_free and bare(engine.fold(plain, False), engine):
            taken.add(plain)
            yield f"{written} as {plain}"
        else:
            yield written


def _folder(plan: Plan, source: Source) -> str:
    beside = posixpath.dirname(source.original_file_path.replace("\\", "/"))
    if source.package_name == plan.project.name and "staging" in beside.split("/"):
        return beside
    return f"{plan.project.paths('model-paths')[0]}/staging/{snake_case(source.source_name)}"
