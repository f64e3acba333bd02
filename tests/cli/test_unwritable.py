"""A full disk, and other reasons why a file cannot be written."""

import os
import resource
import subprocess
import sys

import pytest
from harness import Repository

FULL = "/dev/full"  # every write to it fails as on a full disk
NO_SPACE = "It cannot be written: No space left on device."


@pytest.fixture
def shop(duckdb_project):
    duckdb_project.write({"models/m.sql": "select 1 as n"})
    return duckdb_project


def fill(project, name):
    (path := project.root / name).parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(FULL)
    return path


@pytest.mark.parametrize(
    ("command", "name", "code"),
    [
        ("parse", "target/manifest.json", 2),
        ("run", "target/run_results.json", 2),
        ("run", "target/last_run.jsonl", 2),
        ("run", "target/compiled/trial/models/m.sql", 1),
        ("run", "target/run/trial/models/m.sql", 1),
        ("docs generate", "target/index.html", 2),
        ("docs generate", "target/catalog.json", 2),
        ("parse -r timing.txt", "timing.txt", 2),
    ],
)
def test_a_full_disk_names_the_file(shop, command, name, code):
    fill(shop, name)
    assert f"{name}: It cannot be written: " in shop.run(command, code).output


def test_a_full_log_is_one_warning_and_the_run_goes_on(shop):
    shop.write({"models/long.sql": f"select '{'x' * 20000}' as n"})
    fill(shop, "logs/dbt.log")
    assert shop.run("run").output.count(f"logs/dbt.log: {NO_SPACE}") == 1
    assert shop.column("select n from analytics.m") == [1]


@pytest.mark.parametrize("flags", [[], ["--log-format", "json"]])
def test_a_full_standard_output(shop, flags):
    with open(FULL, "w") as full:
        command = [sys.executable, "-m", "sqlmill", "run", *flags]
        ran = subprocess.run(command, cwd=shop.root, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, "Traceback" in ran.stderr) == (2, False)
    assert f"The standard output: {NO_SPACE}" in ran.stderr


def test_a_failed_write_names_no_temporary_file_and_keeps_the_old_one(shop):
    shop.run("parse")
    before = (shop.root / "target/manifest.json").read_bytes()
    ran = subprocess.run(
        [sys.executable, "-B", "-m", "sqlmill", "parse", "--log-level-file", "none"],
        cwd=shop.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert "target/manifest.json: It cannot be written: File too large." in ran.stderr
    assert (shop.root / "target/manifest.json").read_bytes() == before
    assert not [name for name in os.listdir(shop.root / "target") if name.startswith(".")]


def test_a_file_in_the_place_of_a_folder_and_the_reverse(shop):
    shop.write({"taken": ""})
    assert "A file is in the place of one of its folders" in shop.run("parse --target-path taken", 2).output
    assert "models: It cannot be written: It is a folder" in shop.run("source freshness -o models", 2).output


@pytest.mark.parametrize("path", ["models", ".", "new/"])
def test_a_folder_as_the_output_path(shop, path):
    Repository(shop.root).commit()
    assert f"{path} is a folder. Name a file" in shop.run(f"review --output-path {path}", 2).output
    assert not (shop.root / "new").exists()
