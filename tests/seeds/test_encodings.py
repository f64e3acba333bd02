"""Project files and terminal output, outside UTF-8."""

import subprocess
import sys

import pytest

TOWNS = "Łódź, Plzeň, Győr"
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16", "utf-8-sig"])
def test_sql_and_yaml(project, encoding):
    project.write(
        {
            "models/m.sql": f"select '{TOWNS}' as t".encode(encoding),
            "models/m.yml": f"models: [{{name: m, columns: [{{name: t, data_tests: [accepted_values: {{values: ['{TOWNS}']}}]}}]}}]".encode(
                encoding
            ),
        }
    )
    for _ in ("cold", "warm"):
        assert project.run("build").output.count("read as cp1250") == (2 if encoding == "cp1250" else 0)
    assert project.column("select t from analytics.m") == [TOWNS]


def test_the_warning_follows_edits(project):
    for encoding in ("utf-8", "cp1250", "utf-8"):
        project.write({"models/m.sql": f"select '{TOWNS}' as t".encode(encoding)})
        assert ("models/m.sql: The file is not UTF-8" in project.run("parse").output) == (encoding != "utf-8")


def test_utf8_does_not_load_the_detector(project):
    project.write({"models/m.sql": "select 'é' as t", "seeds/s.csv": "t\né\n"})
    code = "import sys; from sqlmill.cli.app import run; sys.exit(run(['build']) or 'chardet' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=project.root, check=True)


@pytest.mark.parametrize("env", [ASCII_LOCALE, {"PYTHONIOENCODING": "cp1252"}])
def test_the_locale_changes_nothing(project, env):
    project.write({"models/två.sql": "select '{{ var('a') }} {{ env_var('B') }}' as t {{ log('東京', true) }}"})
    process = project.start("run -s två --vars '{a: Łódź}'", env | {"B": "Győr"})
    output, _ = process.communicate()
    assert process.returncode == 0, output
    assert "東京" in output
    assert project.column('select t from analytics."två"') == ["Łódź Győr"]


def test_env_file_as_powershell_writes_it(duckdb_project):
    duckdb_project.write(
        {".env": "TOWN=Łódź\r\n".encode("utf-16"), "models/m.sql": "select '{{ env_var('TOWN') }}' as t"}
    )
    duckdb_project.run("run")
    assert duckdb_project.column("select t from analytics.m") == ["Łódź"]
