"""One recorder for every vendor. A subclass puts it behind the vendor's driver, and says what answers."""

import contextlib
import re
import threading
from dataclasses import dataclass, field

import duckdb
import sqlglot
from dbt_common.events.contextvars import get_node_info

COMMENT = re.compile(r"('(?:[^']|'')*')|/\*.*?\*/|--[^\n]*", re.S)


@dataclass
class Answer:
    columns: list = field(default_factory=list)  # names and types
    rows: list = field(default_factory=list)

    def records(self):
        return [dict(zip([name for name, _ in self.columns], row, strict=True)) for row in self.rows]


def text_answer(names, rows):
    return Answer([(name, "VARCHAR") for name in names.split()], rows)


def uncommented(sql):
    return COMMENT.sub(lambda found: found[1] or " ", sql)


def plain(sql):
    """A statement on one line, without its comments."""
    return " ".join(uncommented(sql).split())


class Recorder:
    output = {}  # the profile's keys
    copies = {"schema": "copies"}  # those that differ in the second target
    settings = ""  # added to dbt_project.yml
    files = {}  # added to the project
    lacks = ()  # the nodes that `settings` disables
    own_rows = {}  # those of the tables that cannot have the usual ones
    bad_partitions = {}  # values for the var `day` of `batched`, by what the refusal says
    built_again = ""  # nodes that are played again with kinds.OTHERS
    refuses = {}  # those among them that the adapter cannot build twice under dbt Core, with what sqlmill says
    untried = ()  # materializations that no stand-in can build
    dbt_fails = ()  # the steps that the adapter cannot do under dbt Core
    time_type = "timestamp"

    def __init__(self, port):
        self.port, self.sent, self._lock = port, [], threading.RLock()

    @staticmethod
    def server(folder):
        """Starts the server that both tools use, if there is one, and gives its port."""
        return contextlib.nullcontext(0)

    def install(self):
        """Take the place of the driver, in this process."""
        raise NotImplementedError

    def record(self, text, parameters=()):
        text = plain(text) + (f" <- {list(parameters)}" if parameters else "")
        self.sent.append((get_node_info().get("unique_id", ""), text))

    def listen_to(self, owner, method):
        """Record the SQL that a method of a real driver is given."""
        real = getattr(owner, method)

        def recording(driver, sql, *arguments, **options):
            self.record(sql, *arguments[:1])
            return real(driver, sql, *arguments, **options)

        setattr(owner, method, recording)

    def rows(self, table, columns):
        raise NotImplementedError


class OnDuckDB(Recorder):
    """Runs the vendor's SQL on DuckDB, as sqlglot translates it."""

    dialect = None
    # Patterns for the statements that sqlglot cannot translate. Each has a replacement in DuckDB's SQL, or a function.
    rules = ()
    # Patterns and replacements that are applied to a statement before it is translated.
    edits = ()

    def __init__(self, port):
        super().__init__(port)
        self.duckdb = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        self.duckdb.execute("attach ':memory:' as trial; use trial; set timezone = 'UTC'")

    def send(self, sql, parameters=()):
        with self._lock:
            self.record(sql, parameters)
            return self.answer(sql, parameters)

    def answer(self, sql, parameters=()):
        sql = plain(sql).rstrip("; ")
        for pattern, replacement in self.rules:
            if found := re.match(pattern, sql, re.I):
                return (
                    replacement(self, *found.groups()) if callable(replacement) else self.run(found.expand(replacement))
                )
        for pattern, replacement in self.edits:
            sql = re.sub(pattern, replacement, sql, flags=re.I)
        answer = Answer()
        for tree in filter(None, sqlglot.parse(sql, self.dialect)):
            answer = self.run(self.adapted(tree).sql("duckdb"), parameters)
        return answer

    def adapted(self, tree):
        return tree

    def run(self, sql, parameters=()):
        if not sql or self.duckdb.execute(sql, parameters or ()).description is None:
            return Answer()
        return Answer([(each[0], str(each[1])) for each in self.duckdb.description], self.duckdb.fetchall())

    def run_python(self, code):
        """Nothing here runs a Python model. Its table is made for the steps that follow."""
        self.record(code)
        self.run("create or replace table analytics.in_python as from analytics.doubled")

    def tables(self, schema):
        """The names of a schema's relations, and whether each is a view."""
        found = self.run(
            "select table_name, table_type = 'VIEW' from information_schema.tables where table_schema = ? order by 1",
            [schema],
        )
        return dict(found.rows)

    def columns(self, relation):
        """Names and types, as Hive and Spark spell them."""
        spelt = {"VARCHAR": "string", "INTEGER": "int", "TIMESTAMP WITH TIME ZONE": "timestamp"}
        return [(name, spelt.get(kind, kind.lower())) for name, kind in self.run(f"from {relation} limit 0").columns]

    def rows(self, table, columns):
        return self.run(f"select {columns} from analytics.{table}").rows


class Connection:
    """As much of a DB-API connection and cursor as the adapters use."""

    messages, rowcount, description = (), -1, None

    def __init__(self, recorder, error):
        self.recorder, self.error, self._rows = recorder, error, []

    def cursor(self):
        return type(self)(self.recorder, self.error)

    def execute(self, sql, parameters=()):
        try:
            self.hold(self.recorder.send(sql, parameters))
        except (duckdb.Error, sqlglot.errors.SqlglotError) as error:
            raise self.error(str(error)) from error
        return self

    def hold(self, answer):
        self.description = [(name, self.type_code(kind), *[None] * 5) for name, kind in answer.columns] or None
        self._rows = list(answer.rows)

    def type_code(self, kind):
        return kind.lower()

    def fetchmany(self, size):
        rows, self._rows = self._rows[:size], self._rows[size:]
        return rows

    def fetchall(self):
        return self.fetchmany(len(self._rows))

    def fetchone(self):
        return next(iter(self.fetchmany(1)), None)

    def nothing(self, *arguments):
        pass

    close = commit = rollback = cancel = nextset = add_output_converter = __exit__ = nothing

    def __enter__(self):
        return self
