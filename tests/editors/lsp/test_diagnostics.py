import os
import random
import re
import shutil

import pytest

from sqlmill import api
from sqlmill.errors import SqlmillError

ORDERS, TOTALS, SCHEMA, MONEY = "models/orders.sql", "models/totals.sql", "models/schema.yml", "macros/money.sql"


def test_an_unsaved_edit_shows_in_its_file_and_in_those_that_it_breaks(editor):
    editor.open(ORDERS)
    assert editor.next_diagnostics(ORDERS) == []

    editor.replace(ORDERS, "customer_id", "custmer_id")
    [found] = editor.next_diagnostics(ORDERS)
    assert found["message"] == "Unknown column 'custmer_id'. Did you mean 'customer_id'?"
    assert editor.covered(ORDERS, found["range"]) == "custmer_id"

    editor.replace(ORDERS, "custmer_id", "customer_id")
    editor.replace(ORDERS, "as amount", "as amounts")
    assert editor.lines() == [
        "models/schema.yml:16: 'orders' has no column 'amount', which is documented. Did you mean 'amounts'?",
        "models/totals.sql:2: Unknown column 'amount'. Did you mean 'amounts'?",
    ]

    editor.close(ORDERS)
    assert editor.lines() == []


def test_yaml_and_macros_are_checked_as_they_are_typed(editor):
    editor.replace(SCHEMA, "    description: One", "    descripton: One")
    [found] = editor.next_diagnostics(SCHEMA)
    assert editor.covered(SCHEMA, found["range"]) == "descripton"

    editor.replace(SCHEMA, "descripton", "description")
    editor.replace(MONEY, "{{ column }}", "{{ column }}_x")
    assert editor.lines() == ["models/orders.sql:1: Unknown column 'cents_x'. Did you mean 'cents'?"]

    editor.replace(MONEY, "{% endmacro %}", "")
    assert editor.lines() == ["macros/money.sql:1: This macro block is never closed with {% endmacro %}."]


def test_the_rest_of_a_broken_project_is_still_checked(shop, start_editor):
    shop.write(
        {
            "models/broken.sql": "select {{ 1 +",
            "models/after.sql": "select * from {{ ref('broken') }}",
            "models/bad.yml": "a: [1",
        }
    )
    editor = start_editor(shop.root)
    editor.replace(TOTALS, "c.name", "c.nam")
    assert [(path, line) for path, line, _, _ in editor.problems()] == [
        ("models/bad.yml", 1),
        ("models/broken.sql", 1),
        (TOTALS, 6),
    ]


def _places(editor, path):
    return [
        (each["range"]["start"]["line"] + 1, each["range"]["start"]["character"], each["message"], each["severity"])
        for each in editor.next_diagnostics(path)
    ]


def test_duckdbs_own_parser_places_a_syntax_error(editor):
    editor.write(ORDERS, "select id, cents,, 1 from {{ ref('raw_orders') }}")
    assert _places(editor, ORDERS) == [(1, 17, 'Syntax error at or near ",". Remove the comma before it.', 1)]
    editor.write(ORDERS, "select id\nfrom {{ ref('raw_orders') }} where where id")
    assert _places(editor, ORDERS) == [(2, 35, 'Syntax error at or near "where".', 1)]


def test_on_another_engine_only_punctuation_is_sure_to_be_wrong(shop, start_editor):
    (shop.root / "profiles.yml").write_text(_profile("type: snowflake, account: a, database: d, schema: s"))
    editor = start_editor(shop.root)
    editor.write(ORDERS, "select abs(1),\n  abs(id + 1\nfrom {{ ref('raw_orders') }}")
    assert _places(editor, ORDERS) == [(2, 5, "This '(' is never closed.", 1)]
    editor.write(ORDERS, "select id from a join b on on id")
    assert _places(editor, ORDERS) == [(1, 24, "The SQL is not understood near 'on', so it is not fully checked.", 3)]


def _profile(settings):
    return f"trial:\n  target: dev\n  outputs:\n    dev: {{{settings}}}\n"


def test_a_profile_that_lacks_a_variable_still_tells_the_engine(shop, start_editor):
    (shop.root / "profiles.yml").write_text(_profile("type: postgres, password: \"{{ env_var('NOT_SET') }}\""))
    editor = start_editor(shop.root)
    editor.replace(TOTALS, "c.name", "c.nam")
    assert [path for path, *_ in editor.problems()] == [TOTALS, "profiles.yml"]
    assert len(editor.messages) == 1 and "NOT_SET" in editor.messages[0]
    at = editor.at(TOTALS, "ref('or¦ders')")
    assert editor.ask("references", TOTALS, at, context={"includeDeclaration": True})
    with pytest.raises(editor.Refused, match="NOT_SET"):
        editor.ask("rename", TOTALS, at, newName="sales")
    with pytest.raises(editor.Refused, match="NOT_SET"):
        editor.command("showCompiled", TOTALS)


def test_a_file_that_is_read_from_disk_counts_once_it_is_saved(shop, editor):
    editor.replace(seed := "seeds/raw_orders.csv", "cents", "cent")
    editor.write("packages.yml", "packages: [")
    editor.write("compose.yml", "a: 1\n---\nb: 2")
    assert [path for path, *_ in editor.problems()] == ["packages.yml"]
    (shop.root / seed).write_text(editor.texts[seed])
    assert [path for path, *_ in editor.problems()] == [ORDERS, "packages.yml"]


def test_an_open_file_that_is_removed_from_disk_leaves_the_project(shop, editor):
    editor.open("models/customers.sql")
    assert editor.lines() == []
    (shop.root / "models/customers.sql").rename(away := shop.root / "away.txt")
    assert [path for path, *_ in editor.problems()] == [TOTALS]
    away.rename(shop.root / "models/customers.sql")
    assert editor.lines() == []


def test_files_that_change_on_disk_are_noticed_unasked(shop, editor):
    editor.open(TOTALS)
    assert editor.problems() == []
    (shop.root / "models/customers.sql").rename(shop.root / "models/people.sql")
    editor.until(lambda _: editor.diagnostics[editor.uri(TOTALS)])
    assert "No model, seed or snapshot named 'customers'" in editor.diagnostics[editor.uri(TOTALS)][0]["message"]

    editor.write("models/customers.sql", "select 1 as customer_id, 'a' as name")  # new, and not saved
    assert editor.lines() == []


def test_a_mistake_in_the_settings_is_shown_until_it_is_mended(shop, start_editor):
    (shop.root / "profiles.yml").unlink()
    editor = start_editor(shop.root)
    editor.replace(TOTALS, "c.name", "c.nam")
    editor.replace(SCHEMA, "description: One", "descripton: One")
    assert [path for path, *_ in editor.problems()] == ["dbt_project.yml", SCHEMA]
    assert [
        editor.path_of(each["uri"]) for each in editor.ask("definition", TOTALS, editor.at(TOTALS, "'or¦ders'"))
    ] == [ORDERS]
    assert "orders" in [
        each["label"] for each in editor.ask("completion", TOTALS, editor.at(TOTALS, "'¦orders'"))["items"]
    ]
    editor.close(SCHEMA)
    assert "profiles.yml" in editor.messages[0]

    shop.write_profile()
    assert [path for path, *_ in editor.problems()] == [TOTALS]

    editor.replace("dbt_project.yml", "name: trial", "name: [trial")
    assert [path for path, *_ in editor.problems()] == ["dbt_project.yml", TOTALS]
    editor.replace("dbt_project.yml", "[", "")
    assert [path for path, *_ in editor.problems()] == [TOTALS]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_positions_count_utf16_in_a_file_with_crlf(editor, mark):
    editor.write(ORDERS, mark + "select '😀\f' as a, ide,\r\n  '😀😀' as b, cent\r\nfrom {{ ref('raw_orders') }}\r\n")
    assert [editor.covered(ORDERS, each["range"]) for each in editor.next_diagnostics(ORDERS)] == ["ide", "cent"]


def test_a_project_is_found_through_a_link_and_other_files_are_left_alone(shop, start_editor, tmp_path):
    (link := tmp_path / "a link é").symlink_to(shop.root)
    editor = start_editor(tmp_path)
    editor.write("notes.sql", "select {{")
    editor.replace(path := f"{link.name}/{TOTALS}", "c.name", "c.nam")
    assert len(editor.next_diagnostics(path)) == 1
    assert editor.ask("completion", "notes.sql", 9) is None


def test_opening_and_typing_write_nothing_and_send_no_statement(project, start_editor):
    project.configure("on-run-start: \"{{ run_query('create table public_1 (a int)') }}\"")
    writing = "{% do run_query('create table made (a int)') %}{% call statement() %}create schema made{% endcall %}"
    project.write({"models/a.sql": writing + "select 1 as id", "models/b.sql": "{{ print('hello') }}select 1 as id"})
    before = set(project.root.rglob("*"))
    editor = start_editor(project.root)
    editor.ask("completion", "models/a.sql", editor.typed("models/a.sql", writing + "select ¦ from {{ ref('b') }}"))
    editor.actions("models/a.sql", 0)
    assert editor.lines() == []
    assert set(project.root.rglob("*")) == before
    assert project.query("select 1 from information_schema.tables where table_name in ('made', 'public_1')") == []


def test_a_packages_files_and_metrics_are_checked_too(shop, start_editor):
    measured = "semantic_models:\n  - name: sales\n    model: ref('orders')\n    entities: [{name: sale, type: primary, expr: order_id}]\n"
    package = {
        "dbt_packages/kit/dbt_project.yml": "name: kit",
        (inner := "dbt_packages/kit/models/days.sql"): "select 1 as day",
    }
    shop.write({"models/sales.yml": measured, "models/dated.sql": "select day from {{ ref('days') }}", **package})
    editor = start_editor(shop.root)
    editor.replace(inner, "day", "days")
    before = editor.problems()
    assert ("models/dated.sql", 1, "Unknown column 'day'. Did you mean 'days'?", 1) in before

    editor.replace(ORDERS, "order_id", "order_ids")
    assert any(
        path == "models/sales.yml" and "'order_id'" in message
        for path, _, message, _ in set(editor.problems()) - set(before)
    )


def test_a_secret_is_masked(shop, start_editor):
    editor = start_editor(shop.root, env=os.environ | {"DBT_ENV_SECRET_KEY": "hunter2hunter2"})
    editor.replace(TOTALS, "c.name", "c.hunter2hunter2")
    assert "hunter2" not in (line := editor.lines()[0]) and "Unknown column" in line


MORE = {
    "models/passing.sql": "{{ config(materialized='ephemeral') }}\nselect * from {{ ref('orders') }}\n",
    "models/latest.sql": "\n\n{{ config(materialized='incremental', unique_key='order_id') }}\nselect order_id, amount\nfrom {{ ref('passing') }}\n{% if is_incremental() %}where order_id > 0{% endif %}\n",
    "models/listed.sql": "select {% for c in adapter.get_columns_in_relation(ref('totals')) %}{{ c.name }}, {% endfor %}total as again\nfrom {{ ref('totals') }}\n",
    "models/seen.sql": "select visitor from {{ source('web', 'visits') }}\nunion all select name from {{ ref('customers') }}\n",
    "models/more.yml": "models:\n  - name: customers\n    config:\n      contract: {enforced: true}\n    columns:\n      - {name: customer_id, data_type: int}\n      - {name: name, data_type: text, data_tests: [not_null]}\n",
    "models/unit.yml": "unit_tests:\n  - name: sums\n    model: totals\n    given:\n      - {input: ref('orders'), rows: [{amount: 1}]}\n      - {input: ref('customers'), rows: [{name: a}]}\n    expect: {rows: [{total: 1}]}\n",
    "tests/positive.sql": "select order_id from {{ ref('latest') }} where amount < 0\n",
    "snapshots/kept.sql": "{% snapshot kept %}\n{{ config(strategy='check', check_cols='all', unique_key='order_id') }}\nselect order_id, amount from {{ ref('orders') }}\n{% endsnapshot %}\n",
}
WORDS = ["amount", "name", "customer_id", "order_id", "total", "orders", "customers", "id", "nothing", "*"]
LINES = [
    "",
    "-- a remark",
    "{{ config(materialized='table') }}",
    "{{ config(materialised='table') }}",
    "{{ config(enabled=false) }}",
    "-- {{ ref('customers') }}",
    "{{ config(alias='orders') }}",
]


def _edited(text, chance):
    word = chance.choice(list(re.finditer(r"\w+", text)) or [re.match("", text)])
    names = [each for each in re.finditer(r"\w+", text) if each[0] in WORDS] or [word]
    name, kind = chance.choice(names), chance.random()
    if kind < 0.55:
        return text[: name.start()] + chance.choice([*WORDS, name[0] + "s"]) + text[name.end() :]
    if kind < 0.7:
        return text[: word.start()] + text[word.start() + 1 :]
    if kind < 0.8:
        return text.replace("select ", "select 1 as extra,\n", 1)
    return f"{chance.choice(LINES)}\n{text}"


def test_an_edit_reaches_unit_tests_and_the_other_branch(shop, start_editor):
    shop.write(MORE)
    editor = start_editor(shop.root)
    assert editor.problems() == []
    editor.replace("models/latest.sql", "where order_id", "where order_idd")
    editor.replace(ORDERS, "as amount", "as paid")
    found = {(path, message.partition(". ")[0]) for path, _, message, _ in editor.problems()}
    assert (
        "models/unit.yml",
        "In the unit test 'sums': A fixture names the column 'amount', which 'orders' lacks.",
    ) in found
    assert any(path == "models/latest.sql" and "order_idd" in message for path, message in found)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SQLMILL_SEQUENCES", 2))))
def test_after_random_edits_the_editor_shows_what_check_reports(shop, start_editor, tmp_path, seed):
    shop.write(MORE)
    saved = shutil.copytree(shop.root, tmp_path / "saved")
    paths = sorted(str(path.relative_to(saved)) for path in saved.glob("*/*") if path.suffix != ".csv")
    editor, chance, changed, compared = start_editor(shop.root), random.Random(seed), [], 0
    for _ in range(40):
        for _ in range(chance.choice([1, 1, 3])):
            if len(changed) > 2 or (changed and chance.random() < 0.4):
                path, text = changed.pop()
            else:
                changed.append((path := chance.choice(paths), (saved / path).read_text()))
                text = _edited(changed[-1][1], chance)
            (saved / path).write_text(text)
            if path in editor.texts or chance.random() < 0.85:
                editor.write(path, text)
            else:
                (shop.root / path).write_text(text)
        shown = [each for each in editor.problems() if each[3] != 3]
        try:
            report = api.check(api.Options(project_dir=saved, introspect=False))
        except SqlmillError:
            continue
        reported = {
            (p.path, p.line, p.message, level)
            for level, found in ((1, report.errors), (2, report.warnings))
            for p in found
        }
        if any(each.kind == "parsing error" for each in report.errors):  # `check` stops there, and the editor goes on
            assert reported <= set(shown)
        else:
            assert shown == sorted(reported)
            compared += bool(reported)
    assert compared
