"""What a file shows while the whole parse waits for a pause, which here never comes by itself."""

import asyncio
from unittest.mock import Mock

import pytest

from sqlmill import api
from sqlmill.lsp import project as lsp_project

SCHEMA, MONEY = "models/schema.yml", "macros/money.sql"
EDITS = [
    (SCHEMA, "[unique]", "[unique", "Invalid YAML"),
    (SCHEMA, "description: In", "descriptoin: In", "Did you mean 'description'?"),
    (SCHEMA, "name: orders", "name: order", "matches no file"),
    (SCHEMA, "    description: One", "    config: {materialised: table}\n    description: One", "'materialized'"),
    (SCHEMA, "[unique]", "[{relationships: {to: ref('nobody'), field: id}}]", "'nobody'"),
    (SCHEMA, "In euros.", "\"{{ doc('euros') }}\"", "No docs block named 'euros'"),
    (SCHEMA, "    tables:", "    tabels:", "Did you mean 'tables'?"),
    ("dbt_project.yml", "name:", "models: {+materialised: table}\nname:", "'materialized'"),
    (MONEY, "{{ scale }}", "{{ scale + }}", "unexpected"),
    (MONEY, "{% endmacro %}", "", "never closed"),
    ("models/totals.sql", "'orders'", "'order'", "No model, seed or snapshot named 'order'"),
]


@pytest.fixture
def typing(shop, monkeypatch):
    monkeypatch.setattr(lsp_project, "_TYPING_PAUSE", 3600)
    monkeypatch.setattr(lsp_project, "load", load := Mock(wraps=lsp_project.load))
    published = asyncio.Queue()

    class Typing:
        def __init__(self):
            self.parses = load
            self.project = lsp_project.Project(
                shop.root, api.Options(), lambda _, *sent: published.put_nowait(sent), print, Mock()
            )

        async def write(self, path, text):
            while not published.empty():
                published.get_nowait()
            self.project.edit(shop.root / path, text)
            while (sent := await asyncio.wait_for(published.get(), 120))[0] != path:
                pass
            return _lines(sent[1])

    return Typing


def _lines(found):
    return [(each.problem.line, each.problem.message.partition("\n")[0]) for each in found]


def test_a_file_shows_at_once_what_the_whole_parse_will(shop, typing):
    async def play():
        editor = typing()
        await editor.project.checked()
        for path, old, new, expected in EDITS:
            text, parses = (shop.root / path).read_text(), editor.parses.call_count
            for end in range(len(new) + 1):
                shown = await editor.write(path, text.replace(old, new[:end], 1))
            assert len(shown) == 1 and expected in shown[0][1]
            assert editor.parses.call_count == parses
            await editor.project.checked()
            assert editor.parses.call_count == parses + 1
            assert _lines(editor.project.found_in(path)) == shown
            assert await editor.write(path, text) == []
            await editor.project.checked()

    asyncio.run(play())


def test_what_the_sql_showed_in_yaml_moves_with_its_line(shop, typing):
    text = (shop.root / SCHEMA).read_text().replace("name: amount", "name: amounts")
    (shop.root / SCHEMA).write_text(text)

    async def play():
        editor = typing()
        await editor.project.checked()
        assert [line for line, _ in await editor.write(SCHEMA, f"\n\n{text}")] == [18]
        assert await editor.write(SCHEMA, text.replace("amounts", "amount")) == []

    asyncio.run(play())
