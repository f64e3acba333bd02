"""Macros whose text is not dbt's still give its values. Those of datediff are the boundaries between two times."""

import random
from datetime import datetime, timedelta

SUNDAY = datetime(1995, 1, 1)
BOUNDARIES = {
    "year": lambda moment: moment.year,
    "quarter": lambda moment: moment.year * 4 + (moment.month - 1) // 3,
    "month": lambda moment: moment.year * 12 + moment.month,
    **{
        part: lambda moment, part=part: (moment - SUNDAY) // timedelta(**{f"{part}s": 1})
        for part in ("week", "day", "hour", "minute", "second")
    },
}
TEXTS = {
    "right(\"'abc'\", 0)": "",
    "right(\"'abc'\", 5)": "abc",
    "split_part(\"'a-b-c'\", \"'-'\", -3)": "a",
}


def test_datediff_and_last_day(project):
    chance = random.Random(14)
    starts = [datetime(2023, 12, 31) + timedelta(seconds=chance.randint(-(10**7), 10**7)) for _ in range(200)]
    pairs = [(at, at + timedelta(seconds=chance.randint(-99, 99) * 10 ** chance.randint(0, 6))) for at in starts]
    rows = ", ".join(f"({n}, timestamp '{first}', timestamp '{second}')" for n, (first, second) in enumerate(pairs))
    columns = ", ".join(f"{{{{ dbt.datediff('a', 'b', '{part}') }}}} as {part}s" for part in BOUNDARIES)
    last = "{{ dbt.last_day('a', 'quarter') }} as last_day"
    project.write({"models/m.sql": f"select n, {columns}, {last} from (values {rows}) as pairs (n, a, b)"})
    project.run("run")
    for (first, second), row in zip(pairs, project.query("select * from analytics.m order by n"), strict=True):
        year, quarter = divmod(BOUNDARIES["quarter"](first) + 1, 4)
        end = datetime(year, quarter * 3 + 1, 1) - timedelta(days=1)
        assert row[1:] == (*(count(second) - count(first) for count in BOUNDARIES.values()), end.date())


def test_parts_of_texts(project):
    columns = ", ".join(f"{{{{ dbt.{call} }}}} as c{number}" for number, call in enumerate(TEXTS))
    project.write({"models/m.sql": f"select {columns}"})
    project.run("run")
    assert project.query("select * from analytics.m") == [tuple(TEXTS.values())]
