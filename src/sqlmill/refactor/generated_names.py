"""A generic test's name is made from its model's and its column's, so a rename changes it too."""

from __future__ import annotations

from contextlib import suppress

from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import GenericTest
from sqlmill.project.project import PROJECT_FILE
from sqlmill.refactor.facts import successors
from sqlmill.refactor.model_uses import ModelUses
from sqlmill.refactor.plan import Plan
from sqlmill.refactor.proof import Load
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.renamed import Intent
from sqlmill.refactor.values import Use


def follow_test_names(reader: Reader, load: Load, intent: Intent, plan: Plan) -> None:
    """Give those that selectors.yml or dbt_project.yml names the names that a parse of the plan gives them."""
    settings = f"{reader.texts.read(PROJECT_FILE)} {reader.context.manifest.selectors}"
    tests = [node for node in reader.nodes.values() if isinstance(node, GenericTest) and node.name in settings]
    if not tests:
        return
    # The proof reports a project that would not parse.
    with suppress(SqlmillError), load(plan.changes().over(reader.workspace.project.files)) as after:
        later = successors(reader.workspace, after, intent, plan.moves)
        for test in tests:
            if (name := later.get(test.unique_id, test).name) != test.name:
                plan.add(Use.of(place, name) for place in ModelUses(reader, test).in_settings())
