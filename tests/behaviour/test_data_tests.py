"""Data tests and unit tests."""

import pytest

MODEL = "select 1 as id, 'a' as v union all select 1, 'b' union all select 2, null union all select 9, 'a'"


def declare(project, tests, column="id"):
    project.write(
        {
            "models/m.sql": MODEL,
            "models/parent.sql": "select 1 as id union all select 2",
            "models/s.yml": f"models: [{{name: m, columns: [{{name: {column}, data_tests: [{tests}]}}]}}]",
        }
    )


def outcome(project):
    (row,) = [row for row in project.artifact("run_results.json")["results"] if row["unique_id"].startswith("test")]
    return row["status"], row["failures"]


@pytest.mark.parametrize(
    ("column", "test", "expected"),
    [
        ("id", "unique", ("fail", 1)),
        ("id", "not_null", ("pass", 0)),
        ("v", "not_null", ("fail", 1)),
        ("v", "{accepted_values: {values: [a]}}", ("fail", 1)),
        ("id", "{accepted_values: {arguments: {values: [1, 2, 9], quote: false}}}", ("pass", 0)),
        ("id", "{relationships: {to: \"ref('parent')\", field: id}}", ("fail", 1)),
        ("id", "{unique: {config: {where: \"v = 'a'\"}}}", ("pass", 0)),
        ("id", "{unique: {severity: warn}}", ("warn", 1)),
        ("id", "{unique: {config: {fail_calc: sum(n_records), error_if: '> 2', warn_if: '> 1'}}}", ("warn", 2)),
        ("m", "not_null", ("error", None)),
    ],
)
def test_built_in_tests(project, column, test, expected):
    declare(project, test, column)
    project.run("build", code=int(expected[0] in ("fail", "error")))
    assert outcome(project) == expected


def test_a_value_with_a_quote_stays_text(project):
    declare(project, '{accepted_values: {values: [a, b, "it\'s"]}}', "v")
    project.run("build")
    assert outcome(project) == ("pass", 0)


def test_warn_error_turns_a_warning_into_a_failure(project):
    declare(project, "{unique: {severity: warn}}")
    project.run("--warn-error build", code=1)
    assert outcome(project) == ("fail", 1)


def test_a_generic_test_sets_its_own_config(project):
    declare(project, "{below: {bound: \"{{ var('bound') }}\"}}")
    project.write(
        {
            "tests/generic/below.sql": "{% test below(model, column_name, bound) %}{{ config(severity='warn') }} select * from {{ model }} where {{ column_name }} >= {{ bound + 1 }}{% endtest %}"
        }
    )
    project.run("build --vars '{bound: 1}'")
    assert outcome(project) == ("warn", 2)


def test_failures_are_stored(project):
    declare(project, "{unique: {name: once}}")
    for _ in range(2):
        project.run("build --store-failures", code=1)
        assert project.query("select * from analytics_dbt_test__audit.once") == [(1, 2)]


class TestUnitTests:
    def declare(self, project, given, expect, more=""):
        project.write(
            {
                "models/items.sql": "select 1 as id, 'name' as label, date '2024-01-01' as sold_on",
                "models/m.sql": "select id * {{ var('factor', 2) }} as n, label from {{ ref('items') }}",
                "tests/fixtures/some.csv": "id,label\n3,\n",
                "models/s.yml": f"unit_tests: [{{name: u, model: m, given: [{{input: \"ref('items')\", {given}}}], expect: {{{expect}}}, {more}}}]",
            }
        )

    @pytest.mark.parametrize(
        ("given", "expect", "more"),
        [
            ('rows: [{id: 3, label: "it\'s long", sold_on: 2024-02-03}]', 'rows: [{n: 6, label: "it\'s long"}]', ""),
            ("format: csv, fixture: some", 'format: csv, rows: "n,label\\n6,"', ""),
            (
                "format: sql, rows: \"select 3 as id, 'x' as label\"",
                "format: sql, rows: select 30 as n",
                "overrides: {vars: {factor: 10}}",
            ),
            ("rows: []", "rows: []", ""),
        ],
    )
    def test_each_format(self, project, given, expect, more):
        self.declare(project, given, expect, more)
        assert "PASS=3" in project.run("build").lines[-1]

    def test_a_failure_shows_both_sides_and_stops_the_model(self, project):
        self.declare(project, "rows: [{id: 3}, {id: 3}]", "rows: [{n: 6}, {n: 7}]")
        output = project.run("build", code=1).output
        assert "| expected | 7 |" in output
        assert "| actual   | 6 |" in output
        assert "m" not in project.relations()

    def test_a_misspelt_column_is_named(self, project):
        self.declare(project, "rows: [{lable: x}]", "rows: []")
        assert "did you mean 'label'?" in project.run("build", code=1).output.lower()

    def test_an_expected_number_is_never_rounded_to_fit(self, project):
        self.declare(project, "rows: [{id: 3}]", "rows: [{n: 6.4}]")
        assert "6.4 has more decimals" in project.run("build", code=1).output
