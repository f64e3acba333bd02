"""A small shop, and an editor that has it open."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))
from lsp_client import Client, RefusedError

SHOP = {
    "seeds/raw_orders.csv": "id,customer_id,cents\n1,1,100\n2,1,250\n3,2,50\n",
    "seeds/raw_customers.csv": "id,name\n1,Ann\n2,Bo\n",
    "macros/money.sql": "{% macro money(column, scale=100) %}{{ column }} / {{ scale }}{% endmacro %}\n",
    "models/orders.sql": "select id as order_id, customer_id, cast({{ money('cents') }} as double) as amount\nfrom {{ ref('raw_orders') }}\n",
    "models/customers.sql": "select id as customer_id, name from {{ ref('raw_customers') }}\n",
    "models/totals.sql": """\
with spent as (
    select customer_id, sum(amount) as total
    from {{ ref('orders') }}
    group by customer_id
)
select c.customer_id, c.name, spent.total
from {{ ref('customers') }} as c
join spent on spent.customer_id = c.customer_id
""",
    "models/schema.yml": """\
sources:
  - name: web
    description: The site's own tables.
    tables:
      - name: visits
        columns:
          - name: visitor
            data_type: uuid
models:
  - name: orders
    description: One row for each order.
    columns:
      - name: order_id
        description: The order's number.
        data_tests: [unique]
      - name: amount
        description: In euros.
""",
}


class Editor(Client):
    Refused = RefusedError

    def open(self, path):
        self.write(path, (self.root / path).read_bytes().decode())

    def replace(self, path, old, new):
        if path not in self.texts:
            self.open(path)
        assert old in self.texts[path]
        self.write(path, self.texts[path].replace(old, new, 1))

    def typed(self, path, text):
        """The cursor is at the ¦."""
        self.write(path, text.replace("¦", ""))
        return text.index("¦")

    def at(self, path, marked):
        """The offset of the ¦, in a piece of the file's text."""
        if path not in self.texts:
            self.open(path)
        return self.texts[path].index(marked.replace("¦", "")) + marked.index("¦")

    def path_of(self, uri):
        return uri.removeprefix(self.root.as_uri() + "/")

    def problems(self):
        """All that are shown, once the server has nothing left to do."""
        try:
            self.command("waitForCheck", "dbt_project.yml")
        except RefusedError as error:
            self.messages.append(str(error))
        return sorted(
            (self.path_of(uri), each["range"]["start"]["line"] + 1, each["message"], each["severity"])
            for uri, found in self.diagnostics.items()
            for each in found
        )

    def lines(self):
        return [f"{path}:{line}: {message}" for path, line, message, _ in self.problems()]

    def text_of(self, path):
        return self.texts[path] if path in self.texts else (self.root / path).read_bytes().decode()

    def offset(self, path, position):
        lines = self.text_of(path).split("\n")
        units = lines[position["line"]].encode("utf-16-le") if position["line"] < len(lines) else b""
        return sum(len(line) + 1 for line in lines[: position["line"]]) + len(
            units[: 2 * position["character"]].decode("utf-16-le")
        )

    def covered(self, path, span):
        return self.text_of(path)[self.offset(path, span["start"]) : self.offset(path, span["end"])]

    def apply(self, path, edits):
        text = self.text_of(path)
        for start, end, new in sorted(
            (
                (*(self.offset(path, edit["range"][side]) for side in ("start", "end")), edit["newText"])
                for edit in edits
            ),
            reverse=True,
        ):
            text = text[:start] + new + text[end:]
        self.write(path, text)
        return text

    def actions(self, path, offset):
        position = self.position(path, offset)
        place = {"textDocument": {"uri": self.uri(path)}, "range": {"start": position, "end": position}}
        return {
            each["title"]: each
            for each in self.request("textDocument/codeAction", **place, context={"diagnostics": []})
        }

    def act(self, path, offset, title):
        return self.apply(path, self.actions(path, offset)[title]["edit"]["changes"][self.uri(path)])


@pytest.fixture
def start_editor(tmp_path):
    """The server must end cleanly, and have logged no fault."""
    started, log = [], tmp_path / "server.log"

    def start(root, *arguments, **named):
        with log.open("ab") as stream:
            started.append(Editor(root, arguments, stderr=stream, **named))
        return started[-1]

    yield start
    assert [editor.end() for editor in started] == [0] * len(started)
    assert not started or log.read_text() == ""


@pytest.fixture
def shop(duckdb_project):
    duckdb_project.write(SHOP)
    return duckdb_project


@pytest.fixture
def editor(shop, start_editor):
    return start_editor(shop.root)
