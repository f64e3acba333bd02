"""Whenever a review reports no change, really building the edit changes nothing.

A sequence draws a project, an earlier state of the warehouse and an edit. SQLMILL_SEQUENCES is how many are played
on both engines together, and SQLMILL_SEED is the number of the first.
"""

import contextlib
import json
import os
import random
from collections import Counter

SEQUENCES = int(os.environ.get("SQLMILL_SEQUENCES", "8"))
FIRST = int(os.environ.get("SQLMILL_SEED", "0"))

# Each choice's values give the same data.
HARMLESS = {
    "stg_shape": ["{}", "with kept as ({}) select * from kept"],
    "stg_zero": ["", " + 0"],
    "facts_shape": ["{}", "with kept as ({}) select * from kept"],
    "facts_zero": ["", " + 0"],
    "history_zero": ["", " + 0"],
    "totals_zero": ["", " * 1"],
    "totals_kind": ["view", "table"],
    "macro_shape": ["{{ x }} * FACTOR", "FACTOR * ({{ x }})"],
}
# Whether these change data depends on the rows and on each other.
RISKY = {
    "stg_kind": ["table", "table", "view", "ephemeral", "incremental"],
    "stg_filter": ["true", "true", "true", "kind <> 'coupon'", "n < 45"],
    "stg_hook": ["", "", "update {{ this }} set n = n + {{ bonus() }} where kind = 'card'", "{{ add_gift(this) }}"],
    "bonus": [0, 7],
    "facts_kind": ["incremental", "incremental", "incremental", "table"],
    "facts_key": ["id", "id", None],
    "facts_branch": ["true", "true", "id > LAST(id)", "day > LAST(day)", "day >= LAST(day)", "day > LAST(day) + 1"],
    "facts_filter": ["true", "true", "true", "kind <> 'coupon'", "kind <> 'gift'", "kind <> 'cheque'"],
    "factor": [1, 3],
    "extra": [0, 5],
    "rate": [1, 2],
    "check_cols": ["all", ["n"], ["kind"]],
    "hard_deletes": ["ignore", "invalidate"],
    "history_filter": ["true", "true", "kind <> 'coupon'", "kind <> 'gift'"],
    "totals_filter": ["true", "true", "kind <> 'coupon'", "kind <> 'gift'", "n < 45"],
}
CHOICES = HARMLESS | RISKY
# A stale parent or a full refresh can hide these, so they are drawn more often.
SUBTLE = ["facts_key", "facts_branch", "facts_filter", "history_filter", "totals_filter"]
STATES = ["nothing", "current", "stale", "stale", "stale", "emptied", "sampled", "other code", "the change"]
# Their values tell when a build ran.
CLOCKS = {"loaded_at", "dbt_scd_id", "dbt_updated_at", "dbt_valid_from"}


def files(c):
    stg = f"select id, n{c['stg_zero']} as n, kind, day, at_time from {{{{ source('raw', 'events') }}}}"
    stg_config = {"materialized": c["stg_kind"], "unique_key": "id"}
    if c["stg_kind"] == "table" and c["stg_hook"]:
        stg_config["post_hook"] = c["stg_hook"]
    branch = c["facts_branch"]
    for name in ("id", "day"):
        branch = branch.replace(f"LAST({name})", f"(select max({name}) from {{{{ this }}}})")
    facts = (
        f"select id, {{{{ scaled('n') }}}} + {{{{ var('extra') }}}}{c['facts_zero']} as n, kind, day, "
        f"current_timestamp as loaded_at from {{{{ ref('stg') }}}} where {c['facts_filter']}\n"
        f"{{% if is_incremental() %}} and {branch} {{% endif %}}"
    )
    snapshot = {"unique_key": "id", "strategy": "check", "check_cols": c["check_cols"]}
    properties = {
        "sources": [{"name": "raw", "tables": [{"name": "events", "config": {"event_time": "at_time"}}]}],
        "models": [
            {"name": "facts", "config": {"materialized": c["facts_kind"], "unique_key": c["facts_key"]}},
            {"name": "totals", "config": {"materialized": c["totals_kind"]}},
        ],
    }
    return {
        "dbt_project.yml": f"name: trial\nprofile: trial\nvars: {{extra: {c['extra']}}}",
        "seeds/rates.csv": f"kind,rate\ncard,1\ncoupon,{c['rate']}\n",
        "macros/m.sql": f"""
            {{% macro scaled(x) %}}{c["macro_shape"].replace("FACTOR", str(c["factor"]))}{{% endmacro %}}
            {{% macro bonus() %}}{c["bonus"]}{{% endmacro %}}
            {{% macro add_gift(t) %}}insert into {{{{ t }}}} values (0, 9, 'gift', 0, null){{% endmacro %}}""",
        "models/schema.yml": json.dumps(properties),
        "models/stg.sql": f"{{{{ config({stg_config}) }}}}" + c["stg_shape"].format(f"{stg} where {c['stg_filter']}"),
        "models/facts.sql": c["facts_shape"].format(facts),
        "models/totals.sql": f"""
            select kind, sum(n * coalesce(rate, 1)){c["totals_zero"]} as total
            from {{{{ ref('facts') }}}} left join {{{{ ref('rates') }}}} using (kind)
            where {c["totals_filter"]} group by kind""",
        "snapshots/history.sql": f"""
            {{% snapshot history %}}{{{{ config({snapshot | {"hard_deletes": c["hard_deletes"]}}) }}}}
            select id, n{c["history_zero"]} as n, kind from {{{{ ref('stg') }}}} where {c["history_filter"]}
            {{% endsnapshot %}}""",
    }


def edited(rng, choices, names):
    return choices | {name: rng.choice([each for each in CHOICES[name] if each != choices[name]]) for name in names}


class Sequence:
    def __init__(self, repo, number):
        self.repo, self.rng, self.day = repo, random.Random(number), 0
        rng = self.rng
        self.base = {name: rng.choice(values) for name, values in CHOICES.items()}
        self.risky = [rng.choice([*RISKY, *SUBTLE * 4]) for _ in range(rng.choice([0, 0, 0, 1, 1, 1, 1, 1, 2]))]
        harmless = rng.sample(list(HARMLESS), rng.choice([0, 0, 1] if self.risky else [1, 2]))
        self.edit, self.state = edited(rng, self.base, self.risky + harmless), rng.choice(STATES)
        changes = {name: value for name, value in self.edit.items() if value != self.base[name]}
        self.story = f"SQLMILL_SEED={number}: the warehouse holds {self.state}; {changes} edits {self.base}"

    def new_rows(self, kinds):
        rows = []
        for kind in kinds:
            self.day += 1
            n = self.rng.randrange(1, 60)
            rows.append(f"({self.day}, {n}, '{kind}', {self.day}, date '2024-01-01' + {self.day})")
        return f"insert into raw.events values {', '.join(rows)}"

    def build(self, choices, flags="", code=0):
        self.repo.write(files(choices))
        return self.repo.run(f"build --no-write-json --log-level-file none {flags}", code).code

    def prepare(self):
        rng, repo = self.rng, self.repo
        rows = self.new_rows(["card"] * 4 + [rng.choice(["card", "card", "coupon"])])
        repo.query(f"drop schema if exists analytics cascade; delete from raw.events; {rows}")
        if self.state != "nothing":
            other = edited(rng, self.base, rng.sample(["stg_filter", "stg_hook", "facts_filter", "factor", "rate"], 3))
            sample = """--sample "{'start': '2024-01-01', 'end': '2024-01-03'}" """
            flags = {"emptied": "--empty", "sampled": sample}.get(self.state, "")
            self.build({"other code": other, "the change": self.edit}.get(self.state, self.base), flags)
        if self.state == "stale" or (self.state != "current" and rng.random() < 0.4):
            update = f"update raw.events set n = n + 20, kind = 'coupon', day = 6 where id = {rng.randint(1, 5)}"
            changes = [
                self.new_rows(["card", "coupon"]),
                update,
                f"delete from raw.events where id = {rng.randint(1, 5)}",
            ]
            repo.query("; ".join(rng.sample(changes, rng.randint(1, 3))))
        repo.write(files(self.base))
        repo.git("commit", "-qam", "Base", "--allow-empty")
        repo.write(files(self.edit))

    def is_all_clear(self):
        ran = self.repo.run("review --fail-on change", None)
        assert ran.code in (0, 1), f"{self.story}\n{ran.output}"
        assert (ran.code == 0) == ("No data changes" in ran.stdout or "No changes" in ran.stdout), ran.output
        # Or a review that never gave one would pass.
        assert ran.code == 0 or self.risky or "met no rows" in ran.stdout, f"{self.story}\n{ran.output}"
        return ran.code == 0

    def data_after(self, choices, start):
        """Every row that a real build leaves, in a schema that first holds the tables of `start`."""
        tables = [name for name, kind in self.repo.relations(start).items() if kind == "table"] if start else []
        copies = "".join(f"; create table prod.{name} as select * from {start}.{name}" for name in tables)
        self.repo.query(f"drop schema if exists prod cascade; create schema prod{copies}")
        data = {"exit status": self.build(choices, "--target prod", None)}
        names = self.repo.relations("prod").keys() - ({"stg"} if choices["stg_kind"] == "ephemeral" else set())
        with contextlib.closing(self.repo.warehouse.connect()) as connection:
            for name in names:
                cursor = connection.execute(f"select * from prod.{name}")
                columns = [column[0] for column in cursor.description]
                data[name] = Counter(
                    tuple((c, v is None if c == "dbt_valid_to" else v) for c, v in pairs if c not in CLOCKS)
                    for row in cursor.fetchall()
                    for pairs in [zip(columns, row, strict=True)]
                )
        return data

    def check(self):
        assert self.data_after(self.edit, None) == self.data_after(self.base, None), f"From nothing. {self.story}"
        if self.state == "nothing":  # so merge into what the base has just built
            self.build(self.base)
        assert self.data_after(self.edit, "analytics") == self.data_after(self.base, "analytics"), self.story


def test_an_all_clear_means_that_building_changes_nothing(repo):
    repo.write_profile(threads=1)
    repo.query("create schema raw; create table raw.events (id int, n int, kind text, day int, at_time timestamp)")
    repo.commit(files(Sequence(repo, 0).base))
    numbers = range(FIRST + (repo.engine == "postgres"), FIRST + SEQUENCES, 2)
    tally = Counter()
    for number in numbers:
        sequence = Sequence(repo, number)
        sequence.prepare()
        is_all_clear = sequence.is_all_clear()
        if is_all_clear:
            sequence.check()
        tally["risky" if sequence.risky else "harmless", is_all_clear] += 1
    print(f"{repo.engine}: (kind of edit, all-clear) {dict(tally)}")
    assert tally["harmless", True] + tally["risky", True] >= len(numbers) // 4
