"""Writes a dbt project of any size, the same every time."""

import json
import random
from pathlib import Path

COLUMNS = ["id", "customer", "state", "cents", "placed_on", "remark"]
MACROS = """\
{% macro money(column) %}{{ return(adapter.dispatch('money')(column)) }}{% endmacro %}
{% macro default__money(column) %}cast({{ column }} as {{ dbt.type_numeric() }}){% endmacro %}
"""
FIRST_LAYER = """\
select id, customer, lower(state) as state, {{{{ money('cents') }}}} + {number} as cents, placed_on, remark
from {{{{ ref('orders') }}}}
where placed_on >= '{{{{ var('since') }}}}'
"""
LATER_LAYER = """\
{{{{ config(materialized='{materialized}') }}}}
with totals as (
    select
        customer,
        {{% for state_{number} in var('states') %}}
        count(case when state = '{{{{ state_{number} }}}}' then 1 end) as {{{{ state_{number} }}}}_orders,
        {{% endfor %}}
        max(cents) as most
    from {{{{ ref('{right}') }}}}
    group by customer
)
select id, customer, state, least(cents, most) + open_orders as cents, placed_on,
    {{{{ dbt.hash(dbt.concat(["remark", "'{number}'"])) }}}} as remark
from {{{{ ref('{left}') }}}} as orders
join totals using (customer)
"""


def write_project(folder: Path, models: int, seed_rows: int, output: dict) -> None:
    """Four layers of models, each with two tests and six documented columns, over one seed."""
    chance, states = random.Random(0), ["open", "paid", "sent"]
    project = {"name": "bench", "profile": "bench", "vars": {"since": "2020-01-01", "states": states}}
    rows = (
        f'{n},{n % 50},{chance.choice(states)},{chance.randrange(10**5)},2024-05-{n % 28 + 1:02},"order {n}, boxed"\n'
        for n in range(seed_rows)
    )
    files = {
        "dbt_project.yml": json.dumps(project),
        "profiles.yml": json.dumps({"bench": {"target": "dev", "outputs": {"dev": {**output, "threads": 4}}}}),
        "macros/money.sql": MACROS,
        "seeds/orders.csv": ",".join(COLUMNS) + "\n" + "".join(rows),
    }
    width = max(1, models // 4)
    for number in range(models):
        layer, name = min(3, number // width), f"model_{number}"
        left, right = (f"model_{(layer - 1) * width + chance.randrange(width)}" for _ in range(2))
        materialized = "view" if layer == 3 else "table"
        template = LATER_LAYER if layer else FIRST_LAYER
        area = f"models/area_{number // 20}"
        files[f"{area}/{name}.sql"] = template.format(number=number, left=left, right=right, materialized=materialized)
        described = "".join(
            f"      - name: {column}\n        description: The {column} in {name}.\n"
            + "        data_tests: [unique, not_null]\n" * (column == "id")
            for column in COLUMNS
        )
        properties = files.get(f"{area}/schema.yml", "models:\n")
        files[f"{area}/schema.yml"] = f"{properties}  - name: {name}\n    columns:\n{described}"
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
