"""What the word under the pointer is."""

from __future__ import annotations

import re

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from sqlmill.lsp import descriptions
from sqlmill.lsp.descriptions import Facts, code
from sqlmill.lsp.live_check import LiveCheck, is_yaml
from sqlmill.lsp.reach import Reach, cte_at, reach_at
from sqlmill.project.config_keys import HOOK_SPELLINGS, KEYS
from sqlmill.refactor.values import Symbol
from sqlmill.sql.analysis.values import ColumnRef
from sqlmill.wording import listed

_MOST_NAMES = 60


def hover_text(live: LiveCheck, path: str, text: str, span: tuple[int, int], symbol: Symbol | None) -> str | None:
    """`span` is the word's. Where the SQL does not parse there is no symbol, and a column may still be in reach."""
    workspace, word = live.context.workspace, text[slice(*span)]
    if symbol and symbol.kind == "macro":
        return descriptions.describe_macro(workspace.macros.by_id[symbol.unique_id])
    if symbol and symbol.kind in ("model", "source"):
        node = workspace.manifest.nodes.get(symbol.unique_id)
        return descriptions.describe_node(live, node) if node else None
    key = KEYS.get(HOOK_SPELLINGS.get(word, word))
    if key and not symbol and _is_config(path, text, *span):
        return f"{code(word)} takes {key.shape.wanted}.\n\n{key.description}"
    reach = reach_at(live, path, text, *span) if live.one_file.takes(path) else None
    if reach and reach.cursor.before == TokenType.ALIAS and not reach.cursor.is_outermost:
        # A later step may give the name to another value, so this is asked of the CTE, and not of the model.
        reach, symbol = _after_cte(live, path, text, span[0]), None
    if reach and (found := _in_reach(live, path, reach, word, text[span[0] - 1 : span[0]] in ('"', "`"))):
        return found
    if symbol and symbol.kind == "column":
        return descriptions.describe_output(live, ColumnRef(symbol.unique_id, symbol.name))
    return None


def _after_cte(live: LiveCheck, path: str, text: str, offset: int) -> Reach | None:
    if not (cte := cte_at(live, text, offset)):
        return None
    start = f"{text[: cte.end]} select "
    return reach_at(live, path, f"{start} from {cte.name}", len(start), len(start))


def _is_config(path: str, text: str, start: int, end: int) -> bool:
    if is_yaml(path):
        return text.startswith(":", end)
    opening = text.rfind("config(", 0, start)
    return opening >= 0 and "}}" not in text[opening:start] and bool(re.compile(r"\s*=").match(text, end))


def _in_reach(live: LiveCheck, path: str, reach: Reach, word: str, is_quoted: bool) -> str | None:
    cursor, scope, node = reach.cursor, reach.cursor.scope, live.code_in(path)
    name = exp.Identifier(this=word, quoted=is_quoted)
    if cursor.before in (TokenType.FROM, TokenType.JOIN) and (cte := scope.ctes.get(scope.rules.key_of(name))):
        names = [code(field.name) for field in cte.shape.fields]
        return f"{code(word)} CTE\n\n{listed(names, _MOST_NAMES)}" + " and others" * bool(cte.shape.rests)
    if cursor.before == TokenType.ALIAS:
        return None
    field = scope.find([*cursor.qualifier, name])
    if field is None or not (field.table and field.name):
        return None
    facts, feeds = descriptions.facts_of_field(live, field, reads_sql=True), descriptions.feeds_of(field)
    if node and not field.copied:
        facts = Facts(descriptions.cast_type(live, ColumnRef(node.unique_id, field.name)))
    return descriptions.describe_column(live, field.name, facts, feeds, field.copied)
