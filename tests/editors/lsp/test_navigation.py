import pytest

ORDERS, TOTALS, SCHEMA = "models/orders.sql", "models/totals.sql", "models/schema.yml"


def _hover(editor, path, marked):
    found = editor.ask("hover", path, editor.at(path, marked))
    return found and found["contents"]["value"].split("\n\n")


def _places(editor, what, path, marked):
    found = editor.ask(what, path, editor.at(path, marked), context={"includeDeclaration": True})
    paths = [editor.path_of(each["uri"]) for each in found]
    return [
        f"{path}:{each['range']['start']['line'] + 1} {editor.covered(path, each['range'])}"
        for path, each in zip(paths, found, strict=True)
    ]


def test_hover_gives_type_description_and_origin(editor):
    amount = ["`amount` `double`", "In euros.", "From `orders.amount`", "Origin: `raw_orders.cents`"]
    assert _hover(editor, TOTALS, "sum(amo¦unt)") == amount
    assert _hover(editor, TOTALS, "spent.to¦tal") == ["`total`", "Computed from `orders.amount`", amount[-1]]
    assert _hover(editor, ORDERS, "as order¦_id") == [
        "`order_id` `integer`",
        "The order's number.",
        "From `raw_orders.id`",
    ]
    assert _hover(editor, SCHEMA, "name: am¦ount")[:2] == amount[:2]
    assert _hover(editor, TOTALS, "join sp¦ent") == ["`spent` CTE", "`customer_id`, `total`"]
    assert _hover(editor, ORDERS, "mon¦ey") == ["`money(column, scale=100)`", "From `macros/money.sql:1`"]
    heading, description, columns = _hover(editor, TOTALS, "'ord¦ers'")
    assert heading.startswith("`orders` view model, ") and description == "One row for each order."
    assert columns.split("\n")[0] == "- `order_id` `integer` The order's number."
    assert _hover(editor, TOTALS, "gro¦up by") is None

    editor.replace(TOTALS, "c.name, spent.total", "c.name as total")
    assert _hover(editor, TOTALS, "as to¦tal\n    from")[1] == "Computed from `orders.amount`"
    assert _hover(editor, TOTALS, "name as to¦tal")[1] == "From `customers.name`"

    editor.replace(TOTALS, "with spent as (\n    select", "{{ config(alias='a') }}with spent as (\n    select , (")
    assert _hover(editor, TOTALS, "sum(amo¦unt)") == amount
    assert _hover(editor, TOTALS, "ali¦as")[0].startswith("`alias` takes")


def test_definitions_and_references_follow_unsaved_text(editor):
    editor.replace(ORDERS, "select", "\r\n-- 😀\r\nselect '😀' as face,")
    assert _places(editor, "definition", TOTALS, "sum(amo¦unt)") == ["models/orders.sql:3 amount"]
    assert _places(editor, "definition", TOTALS, "'ord¦ers'") == ["models/orders.sql:1 "]
    assert _places(editor, "definition", TOTALS, "join sp¦ent") == ["models/totals.sql:1 spent"]
    assert _places(editor, "definition", ORDERS, "mon¦ey") == ["macros/money.sql:1 money"]

    assert _places(editor, "references", ORDERS, "as amo¦unt") == [
        "models/orders.sql:3 amount",
        "models/schema.yml:16 amount",
        "models/totals.sql:2 amount",
    ]
    assert _places(editor, "references", TOTALS, "'ord¦ers'") == [
        "models/schema.yml:10 orders",
        "models/totals.sql:3 orders",
    ]
    assert _places(editor, "references", TOTALS, "with sp¦ent") == [
        f"models/totals.sql:{line} spent" for line in (1, 6, 8, 8)
    ]
    editor.replace(TOTALS, "sum(amount)", "sum({{ money('amount') }})")
    assert _places(editor, "references", "macros/money.sql", "mon¦ey") == [
        "macros/money.sql:1 money",
        "models/orders.sql:3 money",
        "models/totals.sql:2 money",
    ]


def test_rename_gives_edits_of_unsaved_text_and_writes_nothing(shop, editor):
    editor.replace(TOTALS, "sum(amount)", "sum(amount) + 0 * max(amount)")
    at = editor.at(TOTALS, "max(amo¦unt)")
    assert editor.covered(TOTALS, editor.ask("prepareRename", TOTALS, at)) == "amount"
    for change in editor.ask("rename", TOTALS, at, newName="euros")["documentChanges"]:
        editor.apply(editor.path_of(change["textDocument"]["uri"]), change["edits"])
    assert {path: text.count("euros") for path, text in editor.texts.items()} == {ORDERS: 1, SCHEMA: 2, TOTALS: 2}
    assert editor.lines() == []
    assert "as amount" in (shop.root / ORDERS).read_text()

    with pytest.raises(editor.Refused, match="customer_id"):
        editor.ask("rename", ORDERS, editor.at(ORDERS, "as eu¦ros"), newName="customer_id")
    assert editor.ask("prepareRename", TOTALS, editor.at(TOTALS, "with sp¦ent")) is None


def test_a_model_is_not_half_renamed_in_an_editor_that_cannot_rename_files(shop, start_editor):
    editor = start_editor(shop.root, capabilities={})
    with pytest.raises(editor.Refused, match="Use `sqlmill rename`"):
        editor.ask("rename", TOTALS, editor.at(TOTALS, "'ord¦ers'"), newName="sales")
