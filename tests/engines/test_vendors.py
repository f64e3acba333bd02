"""A project with every kind of node, played through dbt Core and through sqlmill on one vendor's adapter."""

import json
import os
import re
import subprocess
import sys

import pytest
from engines.vendors import recorder_class
from engines.vendors.differences import unlisted_differences, writes

STEPS = ("first", "second", "catalog", "freshness", "show", "refresh", "clone", "empty")
HISTORY = [["1", "Ada", "now"], ["2", "Bea", "now"], ["2", "Bo", "then"], ["3", "Cy", "now"]]
ROWS = {
    "whole": [["1", "Ada"], ["2", "Bea"], ["3", "Cy"]],
    "promised": [["1"], ["2"], ["3"]],
    "appended": [["1", "Ada"], ["2", "Bo"], ["3", "Cy"]],
    "keyed": [["1", "Ada"], ["2", "Bea"], ["3", "Cy"]],
    "batched": [["1"], ["2"], ["3"]],
    "by_time": HISTORY,
    "by_value": HISTORY,
}


@pytest.fixture(scope="module")
def vendor(pytestconfig):
    return pytestconfig.getoption("--engine")


@pytest.fixture(scope="module")
def played(vendor, tmp_path_factory):
    def play(tool, port):
        folder = tmp_path_factory.mktemp(tool)
        environment = os.environ | {"DO_NOT_TRACK": "1", "XDG_CACHE_HOME": str(folder / "cache")}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)))
        command = [sys.executable, "-m", "engines.vendors.play", vendor, tool, str(port)]
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=900)
        return json.loads((folder / "played.json").read_text())

    with recorder_class(vendor).server(tmp_path_factory.mktemp("server")) as port:
        return {tool: play(tool, port) for tool in ("dbt", "sqlmill")}


def statuses(step):
    return {each["unique_id"]: each["status"] for each in step["artifact"]["results"]}


@pytest.mark.parametrize("step", STEPS)
def test_sqlmill_sends_what_dbt_sends(vendor, played, step):
    theirs, ours = played["dbt"][step], played["sqlmill"][step]
    assert theirs["success"] == (step not in recorder_class(vendor).dbt_fails), theirs["output"]
    assert ours["success"] or not theirs["success"], ours["output"]
    unlisted = unlisted_differences(vendor, played, step) if theirs["success"] else []
    assert not unlisted, "\n".join(unlisted)


@pytest.mark.parametrize("step", ["first", "second"])
def test_every_node_ends_as_under_dbt(played, step):
    theirs, ours = played["dbt"][step], played["sqlmill"][step]
    assert statuses(ours) == statuses(theirs)
    assert ours["rows"] == theirs["rows"]


def test_the_rows_are_right(vendor, played):
    recorder = recorder_class(vendor)
    usual = {name: rows for name, rows in ROWS.items() if name not in recorder.lacks}
    assert played["sqlmill"]["refresh"]["rows"] == usual | recorder.own_rows


@pytest.fixture
def refuses(vendor):
    if (refused := recorder_class(vendor).refuses) is None:
        pytest.skip("Another recorder plays the other kinds of node.")
    return refused


def by_name(step):
    return {each["unique_id"].split(".")[2]: each for each in step["artifact"]["results"]}


@pytest.mark.parametrize("step", ["others", "others again"])
def test_each_other_kind_is_built_as_under_dbt(vendor, played, refuses, step):
    theirs, ours = played["dbt"][step], played["sqlmill"][step]
    built = {name for name, result in by_name(theirs).items() if result["status"] == "success"}
    assert built >= by_name(theirs).keys() - refuses.keys(), theirs["output"]
    assert built == {name for name, result in by_name(ours).items() if result["status"] == "success"}, ours["output"]
    for name in built & ours["rows"].keys():
        assert ours["rows"][name] == theirs["rows"][name] == [["1"], ["2"], ["3"]]
    failed = tuple(f"dbt {step} {name}: " for name in refuses.keys() - built)  # dbt may write before it stops
    unlisted = [line for line in unlisted_differences(vendor, played, step) if not line.startswith(failed)]
    assert not unlisted, "\n".join(unlisted)


def test_what_dbt_cannot_build_is_refused_with_its_rows_as_they_were(played, refuses):
    first, again = played["sqlmill"]["others"], played["sqlmill"]["others again"]
    for name, says in refuses.items():
        assert by_name(played["dbt"]["others again"])[name]["status"] == "error"
        assert re.search(says, by_name(again)[name]["message"]), again["output"]
        assert again["rows"].get(name) == first["rows"].get(name)
        if by_name(first)[name]["status"] == "error":
            assert not writes(first)[name]


def test_every_materialization_of_the_adapter_is_played(vendor, played, refuses):
    manifest = played["dbt"]["kinds"]["artifact"]
    names = (re.match(r"\{%-?\s*materialization\s+(\w+)", macro["macro_sql"]) for macro in manifest["macros"].values())
    used = {node["config"]["materialized"] for node in (manifest["nodes"] | manifest["functions"]).values()}
    assert {found[1] for found in names if found} - used == {"clone", "unit", *recorder_class(vendor).untried}


def test_the_catalog_has_the_columns_that_dbt_finds(played):
    def columns(tool):
        nodes = played[tool]["catalog"]["artifact"]["nodes"]
        nodes = {
            name: node for name, node in nodes.items() if not name.startswith("test.")
        }  # dbt's has stored failures
        return {name: {key: each["type"] for key, each in node["columns"].items()} for name, node in nodes.items()}

    assert columns("sqlmill") == columns("dbt") != {}


def test_check_and_lineage_read_the_vendors_sql(played):
    check, lineage = played["sqlmill"]["check"], played["sqlmill"]["lineage"]
    unchecked = set(re.findall(r"^  models/(\w+)", check["output"], re.M))
    not_plain_sql = {"in_python", "a_reflection", "a_metric_view", "a_insert_by_period"}
    assert check["success"] and unchecked <= not_plain_sql, check["output"]
    assert "people.id" in lineage["output"]


def test_a_bad_key_leaves_the_right_rows_or_stops_the_node_before_the_write(vendor, played):
    if "keyed" in recorder_class(vendor).lacks:
        pytest.skip("The stand-in cannot replace rows by their key.")
    ours, rows = played["sqlmill"], ROWS["keyed"]
    for step in ours["new null key"], ours["null key"]:
        assert step["success"] or "Nothing was written" in step["output"], step["output"]
        rows = [*ROWS["keyed"], ["None", "Ada"]] if step["success"] else rows
        assert step["rows"]["keyed"] == rows
    if any(re.search(r"\bmerge\b", text, re.I) for node, text in ours["second"]["sent"] if node.endswith("keyed")):
        assert "duplicate keys" in ours["twin keys"]["output"]
        assert ours["twin keys"]["rows"]["keyed"] == rows


def test_a_batch_replaces_no_partition_but_its_own(vendor, played):
    if not (steps := recorder_class(vendor).bad_partitions):
        pytest.skip("Its batches do not replace partitions.")
    for says in steps:
        step = played["sqlmill"][says]
        assert not step["success"] and says in step["output"], step["output"]
        assert step["rows"]["batched"] == ROWS["batched"]


def test_testing_first_runs_only_where_sqlmill_sees_every_write(vendor, played):
    step = played["sqlmill"]["test first"]
    assert step["success"] == (vendor in ("redshift", "synapse", "sqlserver", "hive", "hive-mock")), step["output"]
    assert step["success"] or "must see every write" in step["output"]
    assert step["rows"] == played["sqlmill"]["refresh"]["rows"]


def test_the_adapter_takes_the_profile_that_init_writes(vendor, duckdb_project):
    said = duckdb_project.run(f"init shop --engine {vendor.removesuffix('-mock')}").output
    assert "pip install" not in said
    variables = dict.fromkeys(re.findall(r"export (\w+)", said), "trial")
    listed = duckdb_project.run("ls --project-dir shop --profiles-dir shop --resource-type model", env=variables)
    assert listed.lines == ["shop.customers", "shop.orders"]
