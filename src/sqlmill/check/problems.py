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
from sqlmill.check.branches import Branch, Rendering, differences
from sqlmill.check.contracts import contract_breaks, gaps_in_contract
from sqlmill.check.fixtures import unknown_fixture_columns
from sqlmill.context.run_context import RunContext
from sqlmill.errors import DatabaseError, closest, suggest
from sqlmill.files import load_yaml, yaml_line
from sqlmill.graph.nodes import Built, Code, GenericTest, Model, Node, Snapshot, Source, UnitTest
from sqlmill.run.source_lines import source_line
from sqlmill.run.test_groups import tested_by
from sqlmill.sql.analysis.dialects import rules_for
from sqlmill.sql.analysis.parsing import reserved_near
from sqlmill.sql.analysis.values import Finding, NodeAnalysis

_MOST_CHOICES = 8
_ITEM = re.compile(r"(?!select|from|where|group|order|join|with)[\w.]+(?:\(.*\))?(?: +as +\w+)?,? *$", re.I | re.M)
_DECLARATION = re.compile(r"\bdeclare\s+(\w+(?:\s*,\s*\w+)*)", re.IGNORECASE)  # of a script's variables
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
        self._context, self._analyzed, self._rules = context, analyzed, rules_for(context.engine.dialect.name)
        self.yaml_files = {} if yaml_files is None else yaml_files

    def errors(self, node: Node) -> Iterator[Problem]:
        """What would make the node fail."""
        return iter(()) if self._is_never_sent(node) else self._mistakes(node)

    def _mistakes(self, node: Node) -> Iterator[Problem]:
        analyzed, unique_id = self._analyzed, node.unique_id
        if error := analyzed.errors.get(unique_id):
            path = error.path or self._context.workspace.shown_path(node)
            yield Problem(path, error.line or 1, error.message, error.kind.lower(), unique_id)
        if isinstance(node, UnitTest):
            path, text, keys = self._context.manifest.declarations[unique_id]
            for place, message in unknown_fixture_columns(self._context, analyzed, node):
                message = f"In the unit test '{node.name}': {message}"
                yield Problem(path, yaml_line(text, (*keys, *place)), message, "fixture column", unique_id)
        if isinstance(node, Model) and self._has_contract(node):
            for column, message in gaps_in_contract(node):
                yield Problem(*self._in_yaml(node, column), message, "contract", unique_id)
        if not isinstance(node, Code):
            return
        found = list(self._in_sql(node, rendering)) if (rendering := self._rendering(node)) else []
        yield from found
        if (branch := self._other_branch(node)) and branch.rendering:
            told = {(problem.line, problem.kind) for problem in found}
            for problem in self._in_sql(node, branch.rendering):
                if (problem.line, problem.kind) not in told:
                    yield replace(problem, message=f"{branch.when.capitalize()}: {problem.message}")
        yield from self._between_branches(node, as_errors=True)

    def _rendering(self, node: Code) -> Rendering | None:
        """That of the next run."""
        analyzed, key = self._analyzed, node.unique_id
        if not analyzed.is_sure(key):
            return None
        return Rendering(analyzed.sql[key], analyzed.analysis[key], analyzed.syntax_errors.get(key))

    def _other_branch(self, node: Code) -> Branch | None:
        analyzed, key = self._analyzed, node.unique_id
        return None if key in analyzed.errors or key in analyzed.syntax_errors else analyzed.other_branch(key)

    def _in_sql(self, node: Code, rendering: Rendering) -> Iterator[Problem]:
        sql, analysis = rendering.sql, rendering.analysis
        is_query = isinstance(node, Model) and not self._analyzed.inputs.has_custom_materialization(node)
        if is_query and analysis.opaque and (problem := self._statement_count(node, sql)):
            yield problem
            return
        if wrong := rendering.syntax_error:
            offset = min(len(sql.rstrip()), len(sql) if wrong.offset is None else wrong.offset)
            if word := reserved_near(sql, offset, self._rules):
                yield self._of_finding(node, word, sql)
            else:
                message = _syntax_message(wrong.message, sql, offset)
                yield self._at(node, sql.count("\n", 0, offset) + 1, "", message, "syntax error", sql)
            return
        for finding in self._findings(node, analysis):
            yield self._of_finding(node, finding, sql)
        if isinstance(node, Model) and self._has_contract(node) and not analysis.findings:
            for name, message in contract_breaks(node, analysis, self._rules):
                yield self._at_column(node, name, message, "contract", sql)
        if isinstance(node, Model | Snapshot) and not node.is_ephemeral:
            for name, count in Counter(analysis.selected).items():
                if count > 1:
                    message = f"The model has {count} columns named '{name}'. Rename one, or leave it out."
                    yield self._at_column(node, name, message, "repeated column", sql)
        for name in analysis.unknown_tables:
            if meant := self._table_meant(node, name, sql):
                message = f"Unknown table '{name}'. Did you mean {meant}?"
                yield self._at_last(node, rf"\b{re.escape(name)}\b(?!\.)", message, "unknown table", sql)

    def _between_branches(self, node: Code, as_errors: bool) -> Iterator[Problem]:
        branch = self._other_branch(node)
        if not (branch and branch.rendering and (own := self._rendering(node))) or self._has_contract(node):
            return
        first, later = (own, branch.rendering) if branch.is_incremental else (branch.rendering, own)
        is_sure = not any(each.analysis.findings or each.syntax_error for each in (first, later))
        if is_sure and not self._analyzed.inputs.has_custom_materialization(node):
            for name, message, fails in differences(node, first.analysis, later.analysis):
                if fails == as_errors:
                    sql = first.sql if name in first.analysis.selected else later.sql
                    yield self._at_column(node, name, message, "incremental columns", sql)

    def _of_finding(self, node: Code, finding: Finding, sql: str) -> Problem:
        message = with_choices(finding)
        if finding.kind == "reserved word" and isinstance(node, GenericTest) and node.column_name == finding.text:
            message += " Give the column `quote: true`."
        return self._at(node, finding.line, finding.text, message, finding.kind, sql)

    def _findings(self, node: Code, analysis: NodeAnalysis) -> list[Finding]:
        # A materialization such as insert_by_period puts its own SQL in the place of this word.
        findings = [finding for finding in analysis.findings if finding.text != "__PERIOD_FILTER__"]
        if findings and (declared := _DECLARATION.findall(node.config.get("sql_header") or "")):
            variables = set(re.findall(r"\w+", " ".join(declared).lower()))
            findings = [finding for finding in findings if finding.text.partition(".")[0].lower() not in variables]
        if findings and self._rules.groups_by_key and not all(map(self._has_no_primary_key, analysis.parents)):
            return [finding for finding in findings if finding.kind != "ungrouped column"]
        return findings

    def _has_no_primary_key(self, unique_id: str) -> bool:
        node = self._context.manifest.nodes[unique_id]
        if not isinstance(node, Model) or self._analyzed.inputs.has_custom_materialization(node):
            return False
        is_plain_table = node.materialized == "table" and not (node.contract["enforced"] or node.hooks)
        return node.materialized in ("view", "ephemeral") or is_plain_table

    def _has_contract(self, node: Node) -> bool:
        if not (isinstance(node, Model) and node.contract["enforced"] and node.language == "sql"):
            return False
        is_stored = node.materialized in ("view", "table", "incremental")
        return is_stored and not self._analyzed.inputs.has_custom_materialization(node)

    def _statement_count(self, node: Code, sql: str) -> Problem | None:
        """A parser takes any number of statements, and a run puts them inside one."""
        try:
            tokens = self._rules.dialect.tokenize(sql)
        except TokenError:
            return None
        if not tokens:  # an adapter's own materialization may need only a config
            needs_sql = node.materialized in (*self._context.engine.capabilities.materializations, "ephemeral")
            return self._at(node, 1, "", "The model has no SQL.", "syntax error", sql) if needs_sql else None
        if end := next((token for token in tokens[:-1] if token.token_type == TokenType.SEMICOLON), None):
            return self._at(
                node, end.line, "", "A model is one query, and this semicolon ends it.", "syntax error", sql
            )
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
            for finding in self._findings(node, analysis):
                message = f"{finding.message} A run may differ, as the Jinja {uncertainty.provisional}."
                yield self._at(node, finding.line, finding.text, message, finding.kind)
        if isinstance(node, Code):
            yield from self._between_branches(node, as_errors=False)
        if isinstance(node, Source) and self._is_missing(node):
            message = f"The source table {node.relation_name} is not in the database, so its columns are not checked."
            yield Problem(*self._in_yaml(node, None), message, "missing source", unique_id)
        if not analysis.complete or analysis.findings or self._has_contract(node):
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
        reason = self._gap_in(analysis)
        if reason or not (branch := self._other_branch(node)):
            return reason
        reason = self._gap_in(branch.rendering.analysis) if branch.rendering else f"its Jinja {branch.reason}"
        return reason and f"{reason} {branch.when}"

    def _gap_in(self, analysis: NodeAnalysis) -> str | None:
        if analysis.parse_failure:
            return "its SQL is not understood"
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

    def _table_meant(self, node: Code, name: str, sql: str) -> str | None:
        """The CTE or model that a bare name stands for, if the database says that it is nothing else."""
        context, ctes = self._context, _CTE_NAME.findall(sql.lower())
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

    def _at_column(self, node: Code, name: str | None, message: str, kind: str, sql: str) -> Problem:
        """At the last item of a select list that may give the column."""
        if name is None:
            return self._at(node, 1, "", message, kind, sql)
        item = rf"""(?<!\w){re.escape(name)}["`]?\s*(,|$|\bfrom\b)"""
        return self._at_last(node, item if re.search(item, sql, re.I | re.M) else r"\*", message, kind, sql)

    def _at_last(self, node: Code, pattern: str, message: str, kind: str, sql: str) -> Problem:
        lines = sql.split("\n")
        found = [number for number, line in enumerate(lines, 1) if re.search(pattern, line.split("--")[0], re.I)]
        return self._at(node, found[-1] if found else 1, "", message, kind, sql)

    def _at(self, node: Code, sql_line: int, text: str, message: str, kind: str, sql: str | None = None) -> Problem:
        """The line is one of `sql`, which is by default that of the next run."""
        context, sql = self._context, self._analyzed.sql[node.unique_id] if sql is None else sql
        if isinstance(node, GenericTest):
            tested = context.manifest.nodes.get(tested_by(node))
            message = f"In the {node.test_metadata.get('name')} test of '{(tested or node).name}': {message}"
        if (line := context.manifest.declared_line(node)) is None:
            line = source_line(node.raw_code, sql, sql_line)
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
    if " never " in message:  # it names the cause
        return message
    before, after = re.sub(r"--.*", "", sql[:offset]).rstrip(), sql[offset:]
    if before.endswith(",") and re.match(r"(?i)(from|where|having|(order|group)\s+by|limit)\b|[),]|\s*$", after):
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
