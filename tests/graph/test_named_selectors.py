import pytest

from sqlmill.errors import UsageError
from sqlmill.graph.criteria import selectors_for_manifest


def cautious(name):
    return {"method": "fqn", "value": name, "indirect_selection": "cautious"}


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("1+orders", "orders stg_sales"),
        ({"tag": "staging"}, "stg_people stg_sales"),
        ({"method": "config.meta.pii", "value": True}, "orders"),
        (
            {"method": "fqn", "value": "customers", "parents": True, "parents_depth": 1},
            "customers orders stg_people",
        ),
        ({"method": "fqn", "value": "marts", "exclude": ["orders", "gone"]}, "customers"),
        ({"union": ["marts", {"tag": "staging"}, {"exclude": ["stg_sales"]}]}, "customers orders stg_people"),
        ({"intersection": ["+customers", {"union": ["stg_sales", "day"]}]}, "stg_sales"),
        (
            {"method": "selector", "value": "base", "children": True, "exclude": ["orders"]},
            "customers stg_sales",
        ),
    ],
)
def test_definitions(shop, definition, expected):
    shop.define(base="stg_sales", mine=definition)
    assert shop.direct(selector="mine", types={"model"}) == expected


def test_each_criterion_decides_its_own_tests(shop):
    shop.define(mine={"union": [cautious("orders"), cautious("customers")]})
    for mode in ("eager", "cautious"):
        assert shop.ls(selector="mine", types={"test"}, indirect_selection=mode) == "unique_orders"


def test_a_selector_combines_with_other_methods(shop):
    shop.define(early="tag:staging")
    assert shop.direct("selector:early,+orders day.v1") == "day.v1 stg_sales"


def test_the_default_applies_only_when_nothing_else_is_said(shop):
    shop.manifest.selectors["usual"] = {"name": "usual", "default": True, "definition": "countries"}
    assert shop.direct() == "countries"
    assert shop.direct("orders") == "orders"
    assert shop.direct(exclude=["orders"], types={"exposure"}) == "board"


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"selector": "other"}, "circle: mine -> other -> mine"),
        ("selector:othre", "Did you mean 'other'"),
        ("ordres", "selectors.yml: In selector 'mine': 'ordres' matches no node"),
        ({"method": "fqn", "value": "orders", "childern": True}, "Did you mean 'children'"),
        ({"method": "fqn", "value": "orders", "parents_depth": "two"}, "whole number"),
        ({"method": "fqn"}, "with one 'value'"),
        ({"unoin": ["orders"]}, "Did you mean 'union'"),
        ({"union": "orders"}, "must be a list"),
        (None, "Expected text or a mapping"),
    ],
)
def test_a_wrong_definition_is_refused(shop, definition, message):
    shop.define(mine=definition, other="selector:mine")
    with pytest.raises(UsageError, match=message):
        shop.ls(selector="mine")


def test_an_exclusion_beside_a_selector_is_not_dropped(shop):
    shop.define(mine="marts")
    with pytest.raises(UsageError, match="Use --select selector:mine"):
        shop.ls(selector="mine", exclude=["orders"])


def test_the_manifest_spells_short_forms_out():
    entry = {"name": "s", "definition": {"union": ["2+models/a", {"exclude": [{"tag": "x"}]}]}}
    assert selectors_for_manifest({"s": entry})["s"]["definition"]["union"] == [
        {"method": "path", "value": "models/a", "parents": True, "parents_depth": "2"},
        {"exclude": [{"method": "tag", "value": "x"}]},
    ]
