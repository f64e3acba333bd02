"""Users' text stays text, in seeds and in comments."""

import json

AWKWARD = [
    "it's",
    'a "quote"',
    "back\\slash\\",
    "two\nlines",
    "a; b -- c /* d",
    "${env:HOME} %s {x} $$",
    "é東😀",
    " a ",
]


def test_a_seed_keeps_every_character(project):
    rows = "".join(f'{number},"{text.replace(chr(34), chr(34) * 2)}"\n' for number, text in enumerate(AWKWARD))
    project.write({"seeds/s.csv": f"id,t\n{rows}".encode(), "seeds/alone.csv": 't\na\n""\nb\n'})
    project.run("seed")
    assert project.column("select t from analytics.s order by id") == AWKWARD
    assert project.query("select count(*), count(t) from analytics.alone") == [(3, 2)]


def test_a_seed_keeps_microseconds_and_instants(project):
    project.write({"seeds/s.csv": "plain,zoned\n2024-01-02T03:04:05.123456,2024-01-02T03:04:05+02:00\n"})
    project.run("seed")
    ((plain, zoned),) = project.query("select plain, zoned from analytics.s")
    assert str(plain) == "2024-01-02 03:04:05.123456"
    assert (zoned.replace(tzinfo=None) - (zoned.utcoffset() or zoned - zoned)).hour == 1


def test_a_large_seed_and_a_large_result_arrive_whole(project):
    count = 30_000
    project.write(
        {
            "seeds/s.csv": "id,t\n" + "".join(f"{id},{'x' * 40}\n" for id in range(count)),
            "macros/m.sql": "{% macro total() %}{{ print(run_query('select id from ' ~ ref('s')).columns[0] | sum) }}{% endmacro %}",
        }
    )
    project.run("seed")
    assert str(sum(range(count))) in project.run("run-operation total").lines


def test_descriptions_reach_the_catalog(project):
    text = 'It\'s a \\ "plain"; -- text\nof ${two} lines'
    model = {"name": "m", "description": text, "columns": [{"name": "id", "description": text}]}
    project.configure("models: {+materialized: table, +persist_docs: {relation: true, columns: true}}")
    project.write({"models/m.sql": "select 1 as id, 'a' as v", "models/s.yml": json.dumps({"models": [model]})})
    project.run("run")
    project.run("docs generate")
    table = project.artifact("catalog.json")["nodes"]["model.trial.m"]
    assert [name.lower() for name in table["columns"]] == ["id", "v"]
    assert (table["metadata"]["comment"], next(iter(table["columns"].values()))["comment"]) == (text, text)
