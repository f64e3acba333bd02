import pytest
import yaml

FILES = {
    "models/priced.sql": "select {{ price() }} as price",
    "models/regional.sql": "select '{{ env_var('REGION', 'eu') }}' as region",
    "models/report.sql": "select * from {{ ref('priced') }}",
    "macros/price.sql": "{% macro price() %}{{ rate() }}{% endmacro %}",
    "macros/rate.sql": "{% macro rate() %}{{ var('rate', 1) }}{% endmacro %}",
    "seeds/big.csv": "id\n" + "1234567\n" * 150_000,
}


@pytest.fixture
def project(duckdb_project):
    duckdb_project.write(FILES)
    duckdb_project.run("ls --target-path before")
    return duckdb_project


def listed(project, arguments, **options):
    return sorted(project.run(f"ls --quiet --output name --state before {arguments}", **options).lines)


def test_another_target_modifies_nothing(project):
    assert listed(project, "-s state:modified --target prod") == []


def test_modified_sees_vars_and_environment(project):
    assert listed(project, "-s state:modified+ --vars '{rate: 2}'") == ["priced", "report"]
    assert listed(project, "-s state:modified", env={"REGION": "us"}) == ["regional"]


def test_modified_sees_macros_and_large_seeds(project):
    project.write({
        "macros/rate.sql": "{% macro rate() %}3{% endmacro %}",
        "seeds/big.csv": FILES["seeds/big.csv"] + "8\n",
    })  # fmt: skip
    assert listed(project, "-s state:modified") == ["big", "priced"]


def test_a_selector_file_is_read(project):
    project.write({"selectors.yml": "selectors: [{name: usual, default: true, definition: +report}]"})
    assert listed(project, "") == ["priced", "report"]


def test_a_misspelt_name_stops_the_run_but_a_model_without_tests_does_not(project):
    assert "Did you mean 'report'?" in project.run("run -s priced reprot", code=2).output
    assert project.relations() == {}
    project.run("test -s report")


def test_a_source_that_follows_the_target_is_not_modified_by_another_target(duckdb_project):
    project = duckdb_project
    outputs = {name: {"type": "duckdb", "path": f"{name}.duckdb"} for name in ("dev", "prod")}
    profile = yaml.safe_load((project.root / "dbt_project.yml").read_text())["profile"]
    sources = [
        {"name": "plain", "tables": [{"name": "a"}]},
        {"name": "each", "schema": "raw_{{ target.name }}", "tables": [{"name": "a"}]},
        {"name": "chosen", "schema": "{{ var('raw', 'raw') }}", "tables": [{"name": "a"}]},
    ]
    project.write(
        {
            "profiles.yml": yaml.safe_dump({profile: {"target": "dev", "outputs": outputs}}),
            "models/sources.yml": yaml.safe_dump({"sources": sources}),
        }
    )
    project.run("ls --target-path before")
    assert listed(project, "-s state:modified --target prod") == []
    assert listed(project, "-s state:modified --vars '{raw: other}'") == ["chosen.a"]


def test_a_filter_that_matches_nothing_is_a_warning_that_can_be_made_an_error(project):
    assert "'tag:nigthly' matches no node" in project.run("ls -s report tag:nigthly").output
    strict = "--warn-error-options '{error: [NoNodesForSelectionCriteria]}'"
    project.run(f"run -s priced tag:nigthly {strict}", code=2)
    assert project.relations() == {}
    project.run(f"run -s priced --exclude tag:nigthly {strict}")
