import pytest

MODEL, TOTALS, SCHEMA = "models/extra.sql", "models/totals.sql", "models/schema.yml"
ORDERS, CUSTOMERS = "{{ ref('orders') }}", "{{ ref('customers') }}"
STARS = {
    f"select\n¦*\nfrom {CUSTOMERS} {{% if is_incremental() %}}where true{{% endif %}}": f"select\ncustomer_id,\nname\nfrom {CUSTOMERS} {{% if is_incremental() %}}where true{{% endif %}}",
    f"select ¦* from {CUSTOMERS}": f"select\n    customer_id,\n    name\nfrom {CUSTOMERS}",
    f"select\r\n  1 as a,\r\n  c.*¦\r\nfrom {CUSTOMERS} c": f"select\r\n  1 as a,\r\n  c.customer_id,\r\n  c.name\r\nfrom {CUSTOMERS} c",
    f"select\n  ¦*\nfrom {CUSTOMERS} c join {ORDERS} using (customer_id)": f"select\n  customer_id,\n  c.name,\n  order_id,\n  amount\nfrom {CUSTOMERS} c join {ORDERS} using (customer_id)",
    'with a as (select 1 as "end", 2 as "a b")\nselect\n¦*\nfrom a': 'with a as (select 1 as "end", 2 as "a b")\nselect\n"end",\n"a b"\nfrom a',
}
NO_STARS = [
    f"select count(¦*) from {ORDERS}",
    f"select 2 ¦* amount from {ORDERS}",
    f"select ¦* exclude (amount) from {ORDERS}",
    "select ¦* from {{ source('web', 'visits') }}",  # YAML may list only some of its columns
    f"select ¦* from {ORDERS} join",
    f"select ¦* from {{% if is_incremental() %}}{CUSTOMERS}{{% else %}}{ORDERS}{{% endif %}}",
    "{% for name in ['orders', 'customers'] %}select ¦* from {{ ref(name) }} {{ 'union all' if loop.first }} {% endfor %}",
]


@pytest.fixture
def shop(shop):
    shop.write({MODEL: "select 1 as id"})
    return shop


def test_a_star_is_expanded_only_where_its_columns_are_sure(editor):
    assert {text: editor.act(MODEL, editor.typed(MODEL, text), "Expand *") for text in STARS} == STARS
    assert [text for text in NO_STARS if "Expand *" in editor.actions(MODEL, editor.typed(MODEL, text))] == []


def test_quick_fixes_mend_slips_and_misspelt_names(shop, editor):
    saved = (shop.root / SCHEMA).read_text().replace("\n", "\r\n")
    editor.write(SCHEMA, saved.replace("    description: One", "    descripton: One"))
    assert editor.act(SCHEMA, editor.at(SCHEMA, "¦descripton"), "Change 'descripton' to 'description'") == saved

    editor.replace(TOTALS, "c.name", "c.nme")
    editor.act(TOTALS, editor.at(TOTALS, "¦c.nme"), "Change 'c.nme' to 'c.name'")
    editor.replace(TOTALS, "'orders'", "'ordres'")
    assert (
        editor.act(TOTALS, editor.at(TOTALS, "¦ordres"), "Change 'ordres' to 'orders'")
        == (shop.root / TOTALS).read_text()
    )
    assert editor.lines() == []


def test_compiled_sql_is_that_of_the_unsaved_text_and_needs_no_database(shop, editor):
    editor.write("models/inner.sql", "{{ config(materialized='ephemeral') }}select 7 as id")
    editor.write(MODEL, "select {{ money('id') }} from {{ ref('inner') }}")
    sql = " ".join(editor.command("showCompiled", MODEL).split())
    assert sql == "with __dbt__cte__inner as ( select 7 as id ) select id / 100 from __dbt__cte__inner"
    assert not (shop.root / "target").exists()

    editor.write(MODEL, "select {{ 1 +")
    with pytest.raises(editor.Refused, match=r"models/extra\.sql:1: "):
        editor.command("showCompiled", MODEL)


def test_a_preview_reads_a_model_or_a_cte_and_frees_the_database(shop, editor):
    shop.run("build")
    editor.replace(TOTALS, "sum(amount)", "10 * sum(amount)")
    rows = editor.command("preview", TOTALS)
    assert "| 1 | Ann | 35.0 |" in " ".join(rows.split()) and rows.endswith("2 rows.\n")

    command = editor.actions(TOTALS, editor.at(TOTALS, "¦group by"))["Preview the CTE spent"]["command"]
    rows = editor.request("workspace/executeCommand", command=command["command"], arguments=command["arguments"])
    assert rows.split("\n")[0] == "| customer_id | total |"

    editor.write(MODEL, "select {{ run_query('select 41 + 1').rows[0][0] if execute }}")
    assert editor.command("showCompiled", MODEL) == "select 42\n"
    shop.run("build")


def test_a_preview_cannot_write(project, start_editor):
    project.write({"models/a.sql": "{{ config(materialized='table') }} select 1 as id"})
    project.run("build")
    editor = start_editor(project.root)
    for text in (
        "{% do run_query('delete from analytics.a') %}select 1",
        "{% do run_query('commit; begin read write; delete from analytics.a; commit') %}select 1",
        "{{ config(sql_header='delete from analytics.a;') }} select 1",
        "with gone as (delete from analytics.a returning id) select * from gone",
    ):
        editor.write("models/a.sql", text)
        with pytest.raises(editor.Refused):
            editor.command("preview", "models/a.sql")
    assert project.column("select id from analytics.a") == [1]


def test_a_sources_columns_are_read_from_the_database_on_request(shop, editor):
    shop.query("create schema web; create table web.visits (visitor uuid, page varchar)")
    at = editor.typed(MODEL, "select v.pa¦ from {{ source('web', 'visits') }} v")
    assert editor.lines() == []

    assert editor.command("readDatabase", MODEL) == "Read the columns of 1 table."
    assert editor.lines() == ["models/extra.sql:1: Unknown column 'v.pa'. Did you mean 'v.page'?"]
    assert [(item["label"], item["detail"]) for item in editor.ask("completion", MODEL, at)["items"]] == [
        ("page", "VARCHAR in v")
    ]
