from sqlmill.commands.editing import editing_session
from sqlmill.files import FileSource


def test_unsaved_text_is_parsed_past_mistakes_and_nothing_is_written(duckdb_project):
    project = duckdb_project
    project.configure("flags: {protected_targets: {dev: [main]}}")
    project.write({"models/saved.sql": "select 1 as id", "models/broken.sql": "{% if %}"})
    before = set(project.root.rglob("*"))
    files = FileSource({project.root / "models/new.sql": "select * from {{ ref('saved') }}"})

    with editing_session(project.options(), files) as session:
        assert session.manifest.nodes["model.trial.new"].parents == ["model.trial.saved"]
        assert [each.path for each in session.workspace.diagnostics] == ["models/broken.sql"]

    assert set(project.root.rglob("*")) == before
