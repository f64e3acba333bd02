import pytest

MODEL = "models/customers.sql"
ORDERS, JOINED = "{{ ref('orders') }}", "{{ ref('orders') }} o join {{ ref('raw_customers') }} as c"
OF_ORDERS, OF_CUSTOMERS = ["order_id", "customer_id", "amount"], ["id", "name"]
IN_SQL = {
    f"select ¦ from {ORDERS}": [*OF_ORDERS, "orders"],
    f"select am¦ from {ORDERS}": ["amount"],
    f"select o.¦ from {JOINED} on o.customer_id = c.id": OF_ORDERS,
    f"select 1 from {JOINED} on o.customer_id = c.¦": OF_CUSTOMERS,
    f"select 1, , coalesce(c.¦\nfrom {JOINED} on o.customer_id = where and": OF_CUSTOMERS,
    f"select case when c.¦ from {JOINED} on true left join": OF_CUSTOMERS,
    f"select extract(year from o.¦) from {ORDERS} o": OF_ORDERS,
    f"select a is distinct from b, left(o.¦, 2) from {ORDERS} o where x = 'open": OF_ORDERS,
    f"with a as (select amount as paid from {ORDERS}), b as (select ¦ from a) select from b": ["paid", "a"],
    f"with a as (select from from), b as (select amount from {ORDERS}) select b.¦ from a, b": ["amount"],
    f"with a as (select sum(o.¦ from {ORDERS} o), b as (select 1) select 1": OF_ORDERS,
    f"select 1 from {ORDERS} o where exists (select 1 from (select 2 as two) t where two = o.¦)": OF_ORDERS,
    f"select t.¦ from (select amount as paid from {ORDERS}) t": ["paid"],
    f"select 1 from (select o.¦ from {ORDERS} o) t": OF_ORDERS,
    f"select o.amount from {ORDERS} o union all select o.¦ from {{{{ ref('raw_customers') }}}} o": OF_CUSTOMERS,
    f"select amount as paid from {ORDERS} order by pa¦": ["paid"],
    f"select cust¦ from {ORDERS} a, {ORDERS} b": ["a.customer_id", "b.customer_id"],
    f"select 1 from {ORDERS} o {{% if is_incremental() %}} where o.¦ {{% endif %}}": OF_ORDERS,
    f"{{% if %}} select o.¦ from {ORDERS} o": OF_ORDERS,
    f"select {{{{ money('am¦') }}}} from {ORDERS}": ["amount"],
    "with a as (select {% for n in [1, 2] %}1 as c{{ n }}, {% endfor %}) select a.¦ from a": ["c1", "c2"],
    'with a as (select 1 as "two words", 2 as "order") select a.¦ from a': ['"two words"', '"order"'],
    "select v.¦ from {{ source('web', 'visits') }} v": ["visitor"],
    "with spent as (select 1) select 1 from spe¦": ["spent"],
    f"select 1 -- o.¦\nfrom {ORDERS} o": [],
    f"select 'o.¦' from {ORDERS} o": [],
    "select 1 from {{ ref('ord¦": ["orders", "raw_orders"],
    "select 1 from {{ ref('trial', \"tot¦\") }}": ["totals"],
    "select 1 from {{ source('¦": ["web"],
    "select 1 from {{ source('web', '¦') }}": ["visits"],
    "select {{ mone¦": ["money"],
    "select {{ dbt.date_tru¦ }}": ["date_trunc"],
    "{{ config(tags=['a', 'b'], unique_k¦) }}": ["unique_key"],
    "{{ config(materialized='incr¦') }}": ["incremental"],
}
IN_YAML = {
    "models:\n  - name: tot¦": ["totals"],
    "models:\n  - name: totals\n    columns:\n      - name: name\n      - name: ¦": ["customer_id", "name", "total"],
    "models:\n  - name: totals\n    config:\n      materiali¦": ["materialized"],
    "models:\n  - name: totals\n    data_tests:\n      - relationships: {to: \"ref('tot¦": ["totals"],
}


def _offered(editor, path, text):
    return editor.ask("completion", path, editor.typed(path, text))["items"]


@pytest.mark.parametrize(("path", "cases"), [(MODEL, IN_SQL), ("models/new.yml", IN_YAML)])
def test_what_is_offered(editor, path, cases):
    offered = {text: [item["label"] for item in _offered(editor, path, text)] for text in cases}
    assert {text: offered[text][: len(wanted) or 1] for text, wanted in cases.items()} == cases


def test_an_offer_has_its_type_and_description_and_replaces_what_was_typed(editor):
    item = _offered(editor, MODEL, f"select '😀', o.ord¦ from {ORDERS} o")[0]
    assert (item["detail"], item["documentation"]["value"]) == ("integer in o", "The order's number.")
    assert editor.apply(MODEL, [item["textEdit"]]) == f"select '😀', o.order_id from {ORDERS} o"

    item = _offered(editor, MODEL, "select 1 from orde¦")[0]
    assert editor.apply(MODEL, [item["textEdit"]]) == f"select 1 from {ORDERS}"
