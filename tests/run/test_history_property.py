"""Random sequences of source changes, edits, flags and kills, beside a model in memory of the right history.

SQLMILL_SEQUENCES sets how many are played, on both engines together.
"""

import os
import random
import signal
import warnings
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple
from unittest import mock

import pytest

from sqlmill.events import Reporter, Statement

SEQUENCES = int(os.environ.get("SQLMILL_SEQUENCES", 12))
DAYS, STEPS = 4, 6
SCHEMA = "analytics_mart"
TABLES = ("appended", "keyed", "batches", "keyed_batches", "versions")


class Event(NamedTuple):
    id: int
    happened: datetime
    value: int


class Command(NamedTuple):
    selected: tuple
    flag: str  # or nothing
    start: datetime  # of the sample or the backfill
    end: datetime


def day(moment):
    return moment.replace(hour=0)


class Sequence:
    def __init__(self, project, seed, cache_home):
        self.project, self.random, self.cache_home, self.caches = project, random.Random(seed), cache_home, count()
        self.today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
        self.clock, self.numbers = self.today - timedelta(DAYS), count(1)  # the time of the source's last row
        self.source, self.cache, self.log = [], next(self.caches), []
        self.staging_kind = self.random.choice(["table", "view"])
        self.strategy = self.random.choice(["merge", "delete+insert"])
        self.on_schema_change = self.random.choice(["sync_all_columns", "append_new_columns"])
        self.column, self.declared = "value", {}  # of the model `keyed`
        self.stored = dict.fromkeys(TABLES)
        self.stored_column = None
        self.flags = []  # of each command. The parent has a column that tells which of them built it
        project.query("create schema raw; create table raw.events (id integer, happened timestamp, value integer)")

    def write_project(self):
        read = "from {{ ref('staged') }}"
        batch = f"incremental_strategy='microbatch', event_time='happened', batch_size='day', begin='{self.today - timedelta(DAYS):%F}'"
        keyed = f"unique_key='id', incremental_strategy='{self.strategy}', on_schema_change='{self.on_schema_change}'"
        is_new = "{% if is_incremental() %} where id > (select coalesce(max(id), 0) from {{ this }}) {% endif %}"
        self.project.write(
            {
                "macros/names.sql": "{% macro generate_schema_name(custom, node) %}{{ node.schema }}_mart{% endmacro %}",
                "models/raw.yml": "sources: [{name: raw, tables: [{name: events, config: {event_time: happened}}]}]",
                "models/staged.sql": f"{{{{ config(materialized='{self.staging_kind}', event_time='happened') }}}} select *, 0 as run_{len(self.flags) - 1} from {{{{ source('raw', 'events') }}}}",
                "models/appended.sql": f"{{{{ config(materialized='incremental') }}}} select id, happened, value {read} {is_new}",
                "models/keyed.sql": f"{{{{ config(materialized='incremental', {keyed}, meta={{'renamed_columns': {self.declared}}}) }}}} select id, happened, value as {self.column} {read}",
                "models/batches.sql": f"{{{{ config(materialized='incremental', {batch}) }}}} select id, happened, value {read}",
                "models/keyed_batches.sql": f"{{{{ config(materialized='incremental', unique_key='id', {batch}) }}}} select id, happened, value {read}",
                "snapshots/s.sql": f"{{% snapshot versions %}}{{{{ config(unique_key='id', strategy='check', check_cols='all', hard_deletes='invalidate') }}}} select id, happened, value {read} {{% endsnapshot %}}",
            }
        )

    # What can happen between two commands.

    def add_rows(self):
        for _ in range(self.random.randint(1, 3)):
            self.clock = min(self.clock + timedelta(hours=self.random.choice([1, 5, 9, 30])), self.today)
            self.source.append(Event(next(self.numbers), self.clock, next(self.numbers)))

    def change_a_row(self):
        if self.source:
            row = self.source.pop(self.random.randrange(len(self.source)))
            self.source.append(Event(row.id, self.random.choice([row.happened, self.clock]), next(self.numbers)))

    def bring_back_an_older_version(self):
        if self.source and (row := self.source.pop()).happened > self.today - timedelta(DAYS - 1):
            self.source.append(Event(row.id, row.happened - timedelta(1), next(self.numbers)))

    def purge(self):
        cutoff = self.clock - timedelta(hours=self.random.choice([-1, 3, 20, 50]))
        self.source = [row for row in self.source if row.happened >= cutoff]

    def rename_the_column(self):
        if self.column == self.stored_column:
            self.column = f"value_{next(self.numbers)}"
            if self.random.random() < 0.5:
                self.declare_the_rename()

    def declare_the_rename(self):
        if self.stored_column not in (None, self.column):
            self.declared[self.stored_column] = self.column

    def change_the_parents_kind(self):
        self.staging_kind = "view" if self.staging_kind == "table" else "table"

    def empty_the_cache(self):
        self.cache = next(self.caches)

    def play(self):
        changes = [self.add_rows] * 4 + [self.purge, self.change_a_row] * 2 + [self.bring_back_an_older_version]
        changes += [self.rename_the_column, self.declare_the_rename, self.change_the_parents_kind, self.empty_the_cache]
        self.add_rows()
        self.run(Command(("staged", *TABLES), "", self.today, self.today))
        for _ in range(STEPS):
            for change in self.random.sample(changes, 3):
                change()
                self.log.append(change.__name__)
            self.run(self.any_command(), is_killed=self.random.random() < 0.15)

    def any_command(self):
        choose = self.random.choice
        selected = (*choose([["staged"], ["staged"], []]), *self.random.sample(TABLES, choose([0, 2, 2, 3])))
        flag = choose(["", "", "", "", "--test-first", "--empty", "--sample", "--full-refresh", "backfill"])
        start = self.today - timedelta(self.random.randint(1, DAYS))
        if flag == "--sample":
            return Command(selected or ("staged",), flag, start + timedelta(hours=8), self.today + timedelta(1))
        return Command(selected or ("staged",), flag, start, start + timedelta(choose([1, 2])))

    # Running a command, and judging what it did.

    def run(self, command, is_killed=False):
        values = ", ".join(f"({row.id}, '{row.happened}', {row.value})" for row in self.source)
        self.project.query("delete from raw.events" + (f"; insert into raw.events values {values}" if values else ""))
        self.flags.append(command.flag)
        self.write_project()
        flags = {
            "--sample": f"--sample '{{start: {command.start}, end: {command.end}}}'",
            "backfill": f"--event-time-start {command.start:%F} --event-time-end {command.end:%F}",
        }
        line = f"build --select {' '.join(command.selected)} {flags.get(command.flag, command.flag)}"
        self.log.append(f"{line} {'(killed)' * is_killed}\n  with the source {self.source}")
        env = {"XDG_CACHE_HOME": str(self.cache_home / str(self.cache))}
        if is_killed:
            self.run_until_killed(line, env)
            statuses = {}
        else:
            self.log.append(self.project.run(line, code=None, env=env).output)
            statuses = self.project.statuses()
        before, had_column = self.stored, self.stored_column
        staged, is_whole = self.read_back()
        for table in TABLES:
            old, new, status = before[table], self.stored[table], statuses.get(table)
            if table not in command.selected or status in ("error", "skipped"):
                assert new == old, table
                is_undeclared = table == "keyed" and had_column != self.column and had_column not in self.declared
                assert status is None or is_undeclared or not is_whole, table
            elif command.flag == "--full-refresh" and table != "versions" and not is_whole:
                assert new == old or set(new) <= set(staged), table
            elif command.flag in ("--empty", "--sample") or not is_whole:
                assert not Counter(old) - Counter(new), table
            else:
                expected = sorted(getattr(self, f"right_{table}")(old, staged, command))
                if is_killed and table.endswith("batches"):  # each batch is committed by itself
                    assert not (Counter(old) & Counter(expected)) - Counter(new), table
                else:
                    assert new == expected or (is_killed and new == old), table

    def run_until_killed(self, line, env):
        statements, last, emit = count(), self.random.randrange(60), Reporter.emit

        def emit_or_die(reporter, event):
            if isinstance(event, Statement) and next(statements) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            emit(reporter, event)

        with warnings.catch_warnings(action="ignore"):  # forking saves starting Python anew
            child = os.fork()
        if not child:
            try:
                with mock.patch.object(Reporter, "emit", emit_or_die):
                    self.project.run(line, code=None, env=env)
            finally:
                os._exit(0)
        os.waitpid(child, 0)

    def read_back(self):
        """Returns the parent's rows, and whether those are all that it should have."""
        with self.project.warehouse.connect() as connection:

            def rows(sql):
                return sorted(connection.execute(sql).fetchall())

            self.stored = {table: [*map(Event._make, rows(f"select * from {SCHEMA}.{table}"))] for table in TABLES[:-1]}
            self.stored["versions"] = [
                (Event(*row[:3]), row[3])
                for row in rows(f"select id, happened, value, dbt_valid_to is null from {SCHEMA}.versions")
            ]
            self.stored_column = connection.execute(f"select * from {SCHEMA}.keyed").description[2][0]
            run = connection.execute(f"select * from {SCHEMA}.staged").description[3][0].removeprefix("run_")
            staged = [Event(*row[:3]) for row in rows(f"select * from {SCHEMA}.staged")]
            return staged, self.flags[int(run)] not in ("--empty", "--sample")

    # The right history, after a run whose parent is whole.

    def right_appended(self, old, staged, command):
        old = [] if command.flag == "--full-refresh" else old or []
        return old + [row for row in staged if all(row.id > each.id for each in old)]

    def right_keyed(self, old, staged, command):
        old = [] if command.flag == "--full-refresh" else old or []
        return {row.id: row for row in old + staged}.values()

    def right_versions(self, old, staged, command):
        kept = [(row, is_current and row in staged) for row, is_current in old or []]
        return kept + [(row, True) for row in staged if (row, True) not in kept]

    def days(self, old, command):
        """Each day that is built, and whether it replaces what is stored."""
        every = [self.today - timedelta(number) for number in range(DAYS, -1, -1)]
        if command.flag == "backfill":
            return [(each, True) for each in every if command.start <= each < command.end]
        last = min(max((day(row.happened) for row in old), default=every[0]), every[-2])
        return [(each, each >= every[-2]) for each in every if each >= last]

    def right_batches(self, old, staged, command):
        rows = [] if command.flag == "--full-refresh" else old or []
        for batch, replaces in self.days(rows, command):
            held, given = ([row for row in each if day(row.happened) == batch] for each in (rows, staged))
            if replaces or set(held) <= set(given):
                rows = [row for row in rows if row not in held] + given
            else:
                rows = rows + [row for row in given if all(row.happened > each.happened for each in held)]
        return rows

    def right_keyed_batches(self, old, staged, command):
        rows = {row.id: row for row in ([] if command.flag == "--full-refresh" else old or [])}
        for batch, replaces in self.days(rows.values(), command):
            if replaces and self.project.engine != "postgres":  # there dbt only merges
                rows = {key: row for key, row in rows.items() if day(row.happened) != batch}
            for row in (row for row in staged if day(row.happened) == batch):
                if (held := rows.get(row.id)) and command.flag == "backfill":
                    is_newer = held.happened >= command.end
                else:
                    is_newer = held and not replaces and held.happened >= row.happened
                if not is_newer:
                    rows[row.id] = row
        return rows.values()


@pytest.mark.parametrize("seed", range(SEQUENCES // 2))
def test_no_sequence_loses_or_alters_a_stored_row(project, seed, tmp_path):
    sequence = Sequence(project, f"{project.engine} {seed}", tmp_path)
    try:
        sequence.play()
    except AssertionError as error:
        if datetime.now(UTC).date() == sequence.today.date():  # at midnight, every batch becomes a day older
            error.add_note("\n".join(sequence.log))
            raise
