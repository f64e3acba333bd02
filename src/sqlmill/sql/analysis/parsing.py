"""SQL text to sqlglot's tree, and to a fingerprint."""

from __future__ import annotations

import hashlib
import logging
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from sqlmill.sql.analysis.ctes import cte_spans
from sqlmill.sql.analysis.dialects import Rules, rules_for
from sqlmill.sql.analysis.values import Finding, FindingKind

# Without a handler, sqlglot's warnings about syntax that it skips would reach the user's terminal.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())

_MOST_SKIPPED_CTES = 8  # each costs another parse
_UNREADABLE = "select * from unreadable()"


class Parsed(NamedTuple):
    tree: exp.Expr | None
    failure: Finding | None = None


def finding(kind: FindingKind, message: str, sql: str, start: int, end: int, suggestion: str | None = None) -> Finding:
    line, column = sql.count("\n", 0, start) + 1, start - sql.rfind("\n", 0, start)
    return Finding(kind, message, line, column, start, sql[start:end], suggestion)


def parse(sql: str, rules: Rules) -> Parsed:
    """The tree of a single statement. A CTE that does not parse is replaced by a table of unknown columns."""
    tokenizer = rules.readers.tokenizer
    try:
        tokens = tokenizer.tokenize(sql)
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        start = len(sql) - len(sql[read:].lstrip())
        message = "A quote or comment is never closed."
        return Parsed(None, finding("syntax error", message, sql, start, start + 1))
    failure = None
    for _ in range(_MOST_SKIPPED_CTES + 1):
        try:
            trees = rules.readers.parser.parse(tokens, sql)
        except ParseError as error:
            at = _failed_token(error, tokens)
            start, end = tokens[at].start, tokens[at].end + 1
            message = f"Syntax error at or near '{sql[start:end]}'."
            failure = failure or finding("syntax error", message, sql, start, end)
            span = next((span for span in cte_spans(tokens)[1] if span.opening < at <= span.closing), None)
            if span is None:
                break
            tokens[span.opening + 1 : span.closing] = rules.dialect.tokenize(_UNREADABLE)
        except Exception:  # sqlglot's builders raise all sorts on arguments that they do not expect
            return Parsed(None, failure or finding("syntax error", "The SQL cannot be read.", sql, 0, 0))
        else:
            statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
            return Parsed(statements[0] if len(statements) == 1 else None, failure)
    return Parsed(None, failure)


def release(parsed: Parsed) -> None:
    """A tree whose nodes do not point to their parents is freed at once, and does not wait for the collector."""
    for node in parsed.tree.dfs() if parsed.tree else ():
        node.parent = None


def _failed_token(error: ParseError, tokens: list[Token]) -> int:
    place = (error.errors[0].get("line"), error.errors[0].get("col")) if error.errors else None
    return next((at for at, token in enumerate(tokens) if (token.line, token.col) == place), len(tokens) - 1)


def reserved_advice(word: str, rules: Rules) -> str:
    return f"'{word}' is a reserved word. As a name, it takes quotes: {rules.written(rules.spelling(word))}."


def reserved_near(sql: str, offset: int, rules: Rules) -> Finding | None:
    """The reserved word that stands for a name at a syntax error, or just before it."""
    try:
        tokens = rules.dialect.tokenize(sql)
    except TokenError:
        return None
    kinds = [*(token.token_type for token in tokens), None]
    failed = next((at for at, token in enumerate(tokens) if token.end >= offset), len(tokens))
    for at in range(max(failed - 2, 1), min(failed + 1, len(tokens))):
        start, end = tokens[at].start, tokens[at].end + 1
        if sql[start:end].lower() in rules.refused and kinds[at - 1] in _BEFORE_NAME and kinds[at + 1] in _AFTER_NAME:
            return finding("reserved word", reserved_advice(sql[start:end], rules), sql, start, end)
    return None


_BESIDE_NAME = "COMMA ALIAS EQ NEQ GT GTE LTE DPIPE WHERE AND OR ON THEN WHEN ELSE GROUP_BY ORDER_BY"
_BEFORE_NAME = {TokenType[name] for name in f"{_BESIDE_NAME} SELECT DISTINCT WITH L_PAREN PARTITION_BY LT".split()}
_AFTER_NAME = {None, *(TokenType[name] for name in f"{_BESIDE_NAME} FROM R_PAREN IS IN DCOLON DOT ASC DESC".split())}


def fingerprint(sql: str, dialect: str) -> str:
    """A digest that comments, spacing, a final semicolon and meaningless letter case do not change.

    The SQL need not parse. If it cannot even be split into tokens, every character counts.
    """
    try:
        text = repr(significant_words(sql, rules_for(dialect)))
    except TokenError:
        text = sql
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def significant_words(sql: str, rules: Rules) -> list[str]:
    tokens = rules.dialect.tokenize(sql)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    kinds = [None, *(token.token_type for token in tokens), None]
    words = []
    for token, before, after in zip(tokens, kinds, kinds[2:], strict=False):
        written = sql[token.start : token.end + 1]
        if token.token_type in _VERBATIM:
            words.append(f"{token.token_type.name} {token.text}" if len(written) < 2 else written)
        elif _case_counts(token, before, after, rules):
            words.append(token.text)
        else:
            words.append(token.text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass"))
    return words


_VERBATIM = {TokenType.IDENTIFIER, *(kind for kind in TokenType if kind.name.endswith("STRING"))}
_PATH_MARKS = (TokenType.COLON, TokenType.DOT)


def _case_counts(token: Token, before: TokenType | None, after: TokenType | None, rules: Rules) -> bool:
    if not rules.exact:  # elsewhere, table names and JSON paths can be case-sensitive
        return before in _PATH_MARKS or (token.token_type == TokenType.VAR and after != TokenType.L_PAREN)
    if rules.folds_case:
        return False
    # The engine keeps the case of the names that the SQL gives: aliases and struct keys.
    is_type = after in (TokenType.L_PAREN, TokenType.R_PAREN) and token.token_type != TokenType.VAR
    return (before == TokenType.ALIAS and not is_type) or after in (TokenType.COLON, TokenType.COLON_EQ)
