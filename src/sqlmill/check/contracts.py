"""Where a query's columns differ from those of its enforced contract."""

from __future__ import annotations

from collections.abc import Iterator

from sqlmill.errors import suggest
from sqlmill.graph.nodes import Model
from sqlmill.sql.analysis.dialects import Rules
from sqlmill.sql.analysis.values import NodeAnalysis


def gaps_in_contract(model: Model) -> Iterator[tuple[str | None, str]]:
    """What the contract itself lacks, each with the name of its column in YAML."""
    if not model.columns:
        yield None, f"The contract of '{model.name}' is enforced, so its columns must be listed, each with a data_type."
    for name, column in model.columns.items():
        is_struct = any(other.startswith(f"{name}.") for other in model.columns)
        if not (column.get("data_type") or is_struct):
            yield name, f"The column '{name}' needs a data_type, since the contract of '{model.name}' is enforced."


def contract_breaks(model: Model, analysis: NodeAnalysis, rules: Rules) -> Iterator[tuple[str | None, str]]:
    """Each with the name of the query's column, if it is about one."""
    # A run compares names letter for letter, but the case of a column that is not known is a guess.
    fold = str if rules.exact and not analysis.is_trusting else str.lower
    given = {fold(name): name for name in analysis.selected}
    promised = {}
    for name, column in model.columns.items():
        bare = name.strip('"`')
        key = fold(rules.spelling(bare, bool(column.get("quote")) or bare != name))
        promised[key if key in given else key.partition(".")[0]] = name  # a dotted name is a field of a struct
    surplus = [name for key, name in given.items() if key not in promised]
    for name in surplus if promised else ():
        yield name, f"The contract of '{model.name}' has no column '{name}'. Add it there, or leave it out."
    for key, name in promised.items():
        if key not in given and not analysis.selects_more:
            yield None, f"'{model.name}' lacks the column '{name}' of its contract.{suggest(key, surplus)}"
