"""What the analysis found, at its place in the user's own files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from sqlmill.check.analysis import ProjectAnalysis
from sqlmill.context.run_context import RunContext
from sqlmill.errors import DatabaseError, closest, suggest
from sqlmill.files import load_yaml, yaml_line
from sqlmill.graph.nodes import Built, Code, GenericTest, Model, Node, Source
from sqlmill.run.source_lines import source_line
from sqlmill.run.test_groups import tested_by
from sqlmill.sql.analysis.dialects import rules_for
from sqlmill.sql.analysis.values import Finding

_MOST_CHOICES = 8
_ITEM = re.compile(r"(?!select|from|where|group|order|join|with)[\w.]+(?:\(.*\))?(?: +as +\w+)?,? *$", re.I | re.M)
_CTE_NAME = re.compile(r'(\w+)"?\s*(?:\([^()]*\)\s*)?\bas\s*(?:(?:not\s+)?materialized\s*)?\(', re.IGNORECASE)
YamlFiles = dict[Path, tuple[str, Any]]  # the text of each, and what it holds


class Problem(Struct, frozen=True, order=True):
    path: str
    line: int
    message: str
    kind: str
    unique_id: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}"


class Problems:
    def __init__(self, context: RunContext, analyzed: ProjectAnalysis, yaml_files: YamlFiles | None = None) -> None:
        """`yaml_files` are those of an earlier one, if no properties file has changed since."""
        self._context, self._analyzed = context, analyzed
        self.yaml_files = {} if yaml_files is None else yaml_files

    def errors(self, node: Node) -> Iterator[Problem]:
        """What would make the node fail."""
        return iter(()) if self._is_never_sent(node) else self._mistakes(node)

    def _mistakes(self, node: Node) -> Iterator[Problem]:
        analyzed, unique_id = self._analyzed, node.unique_id
        if error := analyzed.errors.get(unique_id):
            path = error.path or self._context.workspace.shown_path(node)
            yield Problem(path, error.line or 1, error.message, error.kind.lower(), unique_id)
        if not isinstance(node, Code) or not analyzed.is_sure(unique_id):
            return
        sql, analysis = analyzed.sql[unique_id], analyzed.analysis[unique_id]
        is_query = isinstance(node, Model) and not analyzed.inputs.has_custom_materialization(node)
        if is_query and analysis.opaque and (problem := self._statement_count(node, sql)):
            yield problem
            return
        if wrong := analyzed.syntax_errors.get(unique_id):
            offset = min(len(sql.rstrip()), len(sql) if wrong.offset is None else wrong.offset)
            message = _syntax_message(wrong.message, sql, offset)
            yield self._at(node, sql.count("\n", 0, offset) + 1, "", message, "syntax error")
            return
        for finding in self._findings(node):
            yield self._at(node, finding.line, finding.text, with_choices(finding), finding.kind)
        if is_query and self._must_meet_contract(node):
            yield from self._contract_breaks(node)
        if analysis.complete and isinstance(node, Model) and not node.is_ephemeral:
            for name, count in Counter(column.name for column in analysis.columns).items():
                if count > 1:
                    message = f"The model has {count} columns named '{name}'. Rename one, or leave it out."
                    yield self._at_last(node, rf"\b{re.escape(name)}\s*,?\s*$|\*", message, "repeated column")
        for name in analysis.unknown_tables:
            if meant := self._table_meant(node, name):
                message = f"Unknown table '{name}'. Did you mean {meant}?"
                yield self._at_last(node, rf"\b{re.escape(name)}\b(?!\.)", message, "unknown table")

    def _findings(self, node: Code) -> list[Finding]:
        analysis = self._analyzed.analysis[node.unique_id]
        findings = list(analysis.findings)
        by_key = rules_for(self._context.engine.dialect.name).groups_by_key
        if findings and by_key and not all(map(self._has_no_primary_key, analysis.parents)):
            return [finding for finding in findings if finding.kind != "ungrouped column"]
        return findings

    def _has_no_primary_key(self, unique_id: str) -> bool:
        node = self._context.manifest.nodes[unique_id]
        if not isinstance(node, Model) or self._analyzed.inputs.has_custom_materialization(node):
            return False
        is_plain_table = node.materialized == "table" and not (node.contract["enforced"] or node.hooks)
        return node.materialized in ("view", "ephemeral") or is_plain_table

    def _must_meet_contract(self, node: Node) -> bool:
        """Whether it has a contract, and its query's columns are known well enough to hold them to it."""
        if not (isinstance(node, Model) and node.contract["enforced"] and node.columns):
            return False
        analysis = self._analyzed.analysis[node.unique_id]
        is_known = analysis.complete and not analysis.findings and self._analyzed.is_sure(node.unique_id)
        return is_known and node.materialized in ("view", "table", "incremental")

    def _contract_breaks(self, node: Code) -> Iterator[Problem]:
        analyzed = self._analyzed
        given = {column.name.lower(): column.name for column in analyzed.analysis[node.unique_id].columns}
        stored = {name.lower() for name in analyzed.inputs.query(node, None).added_columns}
        promised = {name.strip('"`').lower(): name for name in node.columns}
        # A dotted name is a field of a struct.
        promised = {key if key in given else key.partition(".")[0]: name for key, name in promised.items()}
        for key in given.keys() - promised.keys() - stored:
            message = f"The contract of '{node.name}' has no column '{given[key]}'. Add it there, or leave it out."
            yield self._at_last(node, rf"\b{re.escape(given[key])}\b|\*", message, "contract")
        for key in promised.keys() - given.keys():
            message = f"'{node.name}' lacks the column '{promised[key]}' of its contract."
            yield self._at(node, 1, "", message + suggest(key, [given[k] for k in given.keys() - promised]), "contract")

    def _statement_count(self, node: Code, sql: str) -> Problem | None:
        """A parser takes any number of statements, and a run puts them inside one."""
        try:
            tokens = rules_for(self._context.engine.dialect.name).dialect.tokenize(sql)
        except TokenError:
            return None
        if not tokens:  # an adapter's own materialization may need only a config
            needs_sql = node.materialized in (*self._context.engine.capabilities.materializations, "ephemeral")
            return self._at(node, 1, "", "The model has no SQL.", "syntax error") if needs_sql else None
        if end := next((token for token in tokens[:-1] if token.token_type == TokenType.SEMICOLON), None):
            return self._at(node, end.line, "", "A model is one query, and this semicolon ends it.", "syntax error")
        return None

    def warnings(self, node: Node) -> Iterator[Problem]:
        """What a run would pass over. A package's documentation is not the user's to mend."""
        analyzed, unique_id = self._analyzed, node.unique_id
        if not isinstance(node, Built | Source) or node.package_name != self._context.workspace.project.name:
            return
        analysis, uncertainty = analyzed.analysis[unique_id], analyzed.uncertainty.get(unique_id)
        if self._is_never_sent(node):
            for problem in self._mistakes(node):
                yield replace(problem, message=f"{problem.message} No model or test reads this ephemeral model yet.")
        if isinstance(node, Code) and uncertainty and uncertainty.provisional and not uncertainty.lacks_table:
            for finding in self._findings(node):
                message = f"{finding.message} A run may differ, as the Jinja {uncertainty.provisional}."
                yield self._at(node, finding.line, finding.text, message, finding.kind)
        if isinstance(node, Source) and self._is_missing(node):
            message = f"The source table {node.relation_name} is not in the database, so its columns are not checked."
            yield Problem(*self._in_yaml(node, None), message, "missing source", unique_id)
        if not analysis.complete or analysis.findings or self._must_meet_contract(node):
            return
        documented = {name.strip('"`').lower(): name for name in node.columns}
        undocumented = [column.name for column in analysis.columns if column.name.lower() not in documented]
        for folded, name in documented.items():
            # A dotted name documents a field of a struct, and an expression is there to be tested.
            if not (
                re.search(r"[(|]|::", name) or analysis.column(folded) or analysis.column(folded.partition(".")[0])
            ):
                message = f"'{node.name}' has no column '{name}', which is documented.{suggest(name, undocumented)}"
                yield Problem(*self._in_yaml(node, name), message, "documented column", unique_id)

    def why_unchecked(self, node: Node) -> str | None:
        """Why a mistake in the node's SQL could go unseen."""
        analyzed, unique_id = self._analyzed, node.unique_id
        if not isinstance(node, Code) or unique_id in analyzed.errors or unique_id in analyzed.syntax_errors:
            return None
        uncertainty, analysis = analyzed.uncertainty[unique_id], analyzed.analysis[unique_id]
        if node.language != "sql":
            return f"it is written in {node.language.title()}"
        if reason := uncertainty.unknown or uncertainty.provisional:
            return f"its Jinja {reason}"
        if problem := self.not_understood(node):
            return f"its SQL is not understood at line {problem.line}"
        if not (analysis.is_trusting or analysis.opaque):
            return None
        nodes = self._context.manifest.nodes
        unknown = [nodes[parent].name for parent in analysis.parents if not self._is_known(parent)]
        if unknown := unknown or list(analysis.unknown_inputs):
            return f"not all columns of {unknown[0]} are known"
        return "part of its SQL is not understood"

    def not_understood(self, node: Node) -> Problem | None:
        """Where reading the node's SQL failed. Only the database could tell whether that is a mistake."""
        failure = self._analyzed.analysis[node.unique_id].parse_failure
        if not (failure and isinstance(node, Code) and self._analyzed.is_sure(node.unique_id)):
            return None
        near = f" near '{failure.text}'" if failure.text else ""
        message = f"The SQL is not understood{near}, so it is not fully checked."
        return self._at(node, failure.line, failure.text, message, "not understood")

    def _is_never_sent(self, node: Node) -> bool:
        return isinstance(node, Code) and node.is_ephemeral and node.unique_id not in self._inlined

    @cached_property
    def _inlined(self) -> set[str]:
        """The ephemeral models that a model, snapshot or test reads."""
        code = {key: node for key, node in self._context.manifest.nodes.items() if isinstance(node, Code)}
        readers = [node for node in code.values() if not node.is_ephemeral and node.resource_type != "analysis"]
        inlined: set[str] = set()
        for reader in readers:
            fresh = [key for key in reader.parents if key in code and code[key].is_ephemeral and key not in inlined]
            inlined.update(fresh)
            readers += map(code.__getitem__, fresh)
        return inlined

    def _is_known(self, unique_id: str) -> bool:
        analysis = self._analyzed.analysis.get(unique_id)
        return analysis is None or analysis.complete

    def _is_missing(self, source: Source) -> bool:
        context, analyzed = self._context, self._analyzed
        relation = context.relation_of(source)
        is_built_here = context.database.key(relation) in analyzed.inputs.builders
        is_built_here |= analyzed.inputs.may_be_made_by_hook(source)
        return analyzed.connected and not (source.unique_id in analyzed.stored or relation.external or is_built_here)

    def _table_meant(self, node: Code, name: str) -> str | None:
        """The CTE or model that a bare name stands for, if the database says that it is nothing else."""
        context, ctes = self._context, _CTE_NAME.findall(self._analyzed.sql[node.unique_id].lower())
        if not self._analyzed.connected or name.lower() in ctes or self._has_hooks or node.config.get("sql_header"):
            return None
        try:
            if context.database.connection().catalog.columns(context.engine.relation(identifier=name)):
                return None
        except DatabaseError:
            return None
        models = list(context.manifest.names("ref"))
        if name.lower() in map(str.lower, models) and not self._is_built(name):
            return None  # it may be found once it is built
        found = closest(name, [*models, *ctes], 0.75)
        return found and (f"'{found}'" if found in ctes else f"{{{{ ref('{found}') }}}}")

    def _is_built(self, name: str) -> bool:
        """Built and still not found under its bare name, a model is outside the search path."""
        return any(table.name.lower() == name.lower() for table in self._analyzed.stored.values())

    @cached_property
    def _has_hooks(self) -> bool:
        """One that runs first may make a temporary table, or change the search path."""
        nodes = self._context.manifest.nodes.values()
        return any(node.config.get("pre-hook") or ("on-run-start" in node.all_tags) for node in nodes)

    def _at_last(self, node: Code, pattern: str, message: str, kind: str) -> Problem:
        lines = self._analyzed.sql[node.unique_id].split("\n")
        found = [number for number, line in enumerate(lines, 1) if re.search(pattern, line.split("--")[0], re.I)]
        return self._at(node, found[-1] if found else 1, "", message, kind)

    def _at(self, node: Code, sql_line: int, text: str, message: str, kind: str) -> Problem:
        context = self._context
        if isinstance(node, GenericTest):
            tested = context.manifest.nodes.get(tested_by(node))
            message = f"In the {node.test_metadata.get('name')} test of '{(tested or node).name}': {message}"
        if (line := context.manifest.declared_line(node)) is None:
            line = source_line(node.raw_code, self._analyzed.sql[node.unique_id], sql_line)
            line = _nearest_with(node.raw_code, text, line) + context.manifest.first_lines.get(node.unique_id, 1) - 1
        return Problem(context.workspace.shown_path(node), line, message, kind, node.unique_id)

    def _in_yaml(self, node: Built | Source, column: str | None) -> tuple[str, int]:
        """Where YAML declares the node, or one of its columns."""
        project = self._context.workspace.project
        name = (node.patch_path or node.original_file_path).rpartition("://")[2]
        file, shown = project.root / name, project.shown(name)
        if file not in self.yaml_files:
            text = project.files.read_text(file, shown)
            self.yaml_files[file] = text, load_yaml(text, shown)
        text, holder = self.yaml_files[file]
        steps = [(f"{node.resource_type}s", node.name)]
        if isinstance(node, Source):
            steps = [("sources", node.source_name), ("tables", node.name)]
        keys: list[str | int] = []
        for section, wanted in [*steps, *([("columns", column)] if column else [])]:
            entries = enumerate(holder.get(section) or ())
            index = next((at for at, entry in entries if isinstance(entry, dict) and entry.get("name") == wanted), None)
            if index is None:
                break
            keys, holder = [*keys, section, index], holder[section][index]
        return shown, yaml_line(text, keys)


def with_choices(finding: Finding) -> str:
    names = finding.choices
    if finding.suggestion or not names:
        return finding.message
    more = f" and {len(names) - _MOST_CHOICES} more" if len(names) > _MOST_CHOICES else ""
    return f"{finding.message} The columns here are {', '.join(names[:_MOST_CHOICES])}{more}."


def _nearest_with(source: str, text: str, line: int) -> int:
    """A macro's call can span lines, and the name is on only one of them."""
    word = re.compile(rf"(?<!\w){re.escape(text.rpartition('.')[2])}(?!\w)")
    lines = source.split("\n")
    if not text or word.search(lines[line - 1]):
        return line
    quoted = re.compile(rf"""['"][^'"]*{word.pattern}""")
    holding = [number for number, each in enumerate(lines, 1) if quoted.search(each)]
    return min(holding, key=lambda number: abs(number - line), default=line)


def _syntax_message(engines: str, sql: str, offset: int) -> str:
    """The engine's words, and the usual cause if the text around the place shows one."""
    message = engines.splitlines()[0].removeprefix("Parser Error: ").rstrip(".")
    message = f"{message[:1].upper()}{message[1:]}."
    before, after = re.sub(r"--.*", "", sql[:offset]).rstrip(), sql[offset:]
    if before.endswith(",") and re.match(r"(?i)(from|where|having|order|group|limit)\b|[),]|\s*$", after):
        return f"{message} Remove the comma before it."
    if before.endswith(",") and re.match(r"(?i)select\b", after):
        return f"{message} Remove the comma after the last CTE."
    if before.endswith(")") and _CTE_NAME.match(after):
        return f"{message} Put a comma between the CTEs."
    code = re.sub(r"'[^']*'|--.*", "", sql)
    if "terminated" not in message and (extra := code.count("(") - code.count(")")):
        return f"{message} A parenthesis is never {'closed' if extra > 0 else 'opened'}."
    if re.search(r"[\w)'\"]$", before) and re.search(r"\n\s*$", sql[:offset]) and _ITEM.match(after):
        return f"{message} Is a comma missing above?"
    return message
