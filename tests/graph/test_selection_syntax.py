import pytest

from sqlmill.errors import UsageError

DAYS = "day.v1 day.v10 day.v2"


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("orders", "orders"),
        ("marts", "customers orders"),
        ("shop.marts.*", "customers orders"),
        ("*.staging.*", "stg_people stg_sales"),
        ("stg_*", "stg_people stg_sales"),
        ("ord?rs", "orders"),
        ("extra", "helper"),
        ("day", DAYS),
        ("da*", DAYS),
        ("day.v1 day_v2", "day.v1 day.v2"),
        ("dims.day.v10", "day.v10"),
        ("./models/marts/", "customers orders"),
        ("models/*/orders.sql", "orders"),
        ("models/marts/marts.yml", "orders"),
        ("path:seeds", "countries"),
        ("orders.sql countries.csv", "countries orders"),
        ("file:raw", "people sales"),
        ("tag:stag*", "stg_people stg_sales"),
        ("tag:landing tag:fast", "adds_up people sales"),
        ("source:raw", "people sales"),
        ("source:*.sales", "sales"),
        ("source:shop.raw.people", "people"),
        ("exposure:shop.board unit_test:*", "adds_up board"),
        ("package:ex*", "helper"),
        ("package:this,resource_type:seed", "countries"),
        ("config.materialized:table", "orders"),
        ("config.unique_key:day", "orders"),
        ("config.meta.pii:true", "orders"),
        ("config.severity:warn", "unique_orders"),
        ("test_type:generic", "orders_people unique_orders"),
        ("test_type:singular test_type:unit", "adds_up both vs_raw"),
        ("test_name:unique", "unique_orders"),
        ("group:finance", "orders"),
        ("access:public", "orders"),
        ("version:old", "day.v1"),
        ("version:latest", "day.v2"),
        ("version:prerelease", "day.v10"),
        ("+orders", "orders sales stg_sales"),
        ("1+customers", "countries customers orders stg_people"),
        ("countries+", "board both countries customers"),
        ("countries+1", "countries customers"),
        ("0+orders+0", "orders"),
        ("@countries", "board both countries customers orders people sales stg_people stg_sales"),
        ("+customers,tag:staging  board", "board stg_people stg_sales"),
        ("tag:none metric:* config.alias:none package:dbt_utils", ""),
    ],
)
def test_methods_and_operators(shop, selector, expected):
    assert shop.direct(selector) == expected


@pytest.mark.parametrize(
    ("selector", "mode", "expected"),
    [
        ("orders", "eager", "adds_up both orders_people unique_orders"),
        ("orders", "cautious", "adds_up unique_orders"),
        ("orders", "empty", ""),
        ("orders customers", "cautious", "adds_up both unique_orders"),
        ("customers", "cautious", ""),
        ("customers", "buildable", "both"),
        ("stg_sales", "cautious", ""),
        ("stg_sales", "buildable", "vs_raw"),
        ("orders,customers", "eager", "both"),
        ("orders,test_type:generic", "eager", "orders_people unique_orders"),
        ("day", "eager", ""),
    ],
)
def test_tests_follow_their_parents(shop, selector, mode, expected):
    assert shop.ls(selector, types={"test", "unit_test"}, indirect_selection=mode) == expected


def test_excluding_a_model_excludes_its_tests(shop):
    assert shop.ls("orders", exclude=["customers", "no_such_name"]) == "adds_up orders orders_people unique_orders"
    assert shop.ls(exclude=["orders"], types={"test", "source"}) == "people sales vs_raw"


def test_an_empty_file_is_listed_but_not_run(shop):
    assert shop.ls("blank") == ""
    assert shop.ls("blank", include_empty=True) == "blank"


def test_an_absolute_path_inside_the_project(shop):
    assert shop.direct(str(shop.root / "models/marts")) == "customers orders"


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("orders custmers+", "'custmers' matches no node. Did you mean 'customers'"),
        ("retired", "only disabled nodes.*models/retired.sql"),
        ("models/mart", "Did you mean 'models/marts'"),
        ("raw", "Did you mean 'source:raw'"),
        ("source:rwa", "Did you mean 'raw'"),
        ("tags:staging", "Unknown selector method 'tags'. Did you mean 'tag'"),
        ("test_type:generik", "Did you mean 'generic'"),
        ("config:view", "names no config"),
        ("@orders+", "already selects the children"),
        ("orders, customers", "comma"),
        (" ", "--select is empty"),
    ],
)
def test_a_slip_is_refused(shop, selector, message):
    with pytest.raises(UsageError, match=message):
        shop.ls(selector)
