"""The record of runs, and what `history` makes of it."""

import gzip
import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from harness import site

from sqlmill import api
from sqlmill.history import store
from sqlmill.history.runs import run_in
from sqlmill.history.store import History

TABLE = "{{ config(materialized='table') }} "
START = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.fixture
def shop(duckdb_project):
    duckdb_project.write(
        {
            "models/joined.sql": "select 1 as id from (select 1) as a cross join (select 1) as b",
            "models/renamed.sql": "select id from {{ ref('joined') }}",
            "models/a.sql": TABLE + "select id from {{ ref('renamed') }}",
            "models/b.sql": "{{ config(materialized='incremental') }} select id from {{ ref('renamed') }}",
            "models/last.sql": TABLE + "select id from {{ ref('a') }} union all select id from {{ ref('b') }}",
            "tests/of_a.sql": "select 1 from {{ ref('a') }} where {{ var('fails', false) }}",
            "tests/of_renamed.sql": "select 1 from {{ ref('renamed') }} where false",
        }
    )
    return duckdb_project


def unique_id(name):
    return f"{'test' if name.startswith('of_') else 'model'}.trial.{name}"


def document(day, command="build", flags=(), **nodes):
    """A run_results.json. Each node has its seconds, or the fields of its result."""
    results = [
        {"unique_id": unique_id(name), "status": "pass" if name.startswith("of_") else "success", "execution_time": 1}
        | (given if isinstance(given, dict) else {"execution_time": given})
        for name, given in nodes.items()
    ]
    metadata = {"generated_at": (START + timedelta(days=day)).isoformat(), "invocation_id": str(day)}
    return {"metadata": metadata, "results": results, "args": {"which": command} | dict.fromkeys(flags, True)}


def record(project, *documents, target="dev"):
    known = [unique_id(name) for name in ("a", "b", "last", "of_a")]
    for each in documents:
        History(project.root / "target", target).add(run_in(each), known)


def names(entries):
    return [entry.unique_id.split(".")[2] for entry in entries]


def files(project):
    return sorted((project.root / "target/history").iterdir())


def test_real_runs_are_kept_by_target(shop):
    assert "No run on the target 'dev'" in shop.run("history").output
    shop.run("build")
    shop.run("test --vars 'fails: true'", code=1)
    for command in ("compile", "docs generate", "run --target prod", "run --no-write-json", "seed"):
        shop.run(command)
    report = json.loads(shop.run("history --output json").stdout)
    assert [(run["command"], run["statuses"]) for run in report["runs"]] == [
        ("test", {"pass": 1, "fail": 1}),
        ("build", {"success": 5, "pass": 2}),
    ]
    assert {each["unique_id"]: each["rows"] for each in report["slowest"]}["model.trial.last"] == 2
    assert [run.command for run in api.history(shop.options(target="prod")).runs] == ["run"]
    text = shop.run("history --limit 1").stdout
    assert "1 fail, 1 pass" in text and "5 success" not in text and "billed" not in text
    shop.run("history --limit 0", code=2)


def test_the_slowest_go_by_their_usual_time_in_runs_that_did_the_whole_work(shop):
    failed = {"status": "error", "execution_time": 99}
    record(shop, *(document(day, a=seconds, b=3, last=failed, gone=50) for day, seconds in enumerate([2, 9, 2])))
    record(shop, document(4, flags=["full_refresh"], b=90), document(5, flags=["empty"], a=0.1, last=70))
    report = api.history(shop.options())
    assert [(each.unique_id, each.seconds) for each in report.slowest] == [("model.trial.b", 3), ("model.trial.a", 2)]
    assert report.slower == []
    assert names(api.history(shop.options(select=["a"])).slowest) == ["a"]


def test_bytes_billed_are_summed_over_all_runs(shop):
    def billed(count, status="success"):
        return {"status": status, "adapter_response": {"bytes_billed": count}}

    record(shop, document(1, a=billed(1024), b=billed(1500)), document(2, a=billed(1024, "error"), b=billed("?")))
    report = api.history(shop.options())
    assert [(each.bytes_billed, each.runs) for each in report.dearest] == [(2048, 2), (1500, 1)]
    assert [run.bytes_billed for run in report.runs] == [1024, 2524]
    assert "| a    | 2.0 KiB | 2    | 1.0 KiB  |" in shop.run("history").stdout


@pytest.mark.parametrize(("command", "path"), [("build", ["a", "of_a", "last"]), ("run", ["b", "last"])])
def test_the_critical_path_holds_the_tests_that_a_build_waits_for(shop, command, path):
    record(shop, document(1, command, a=2, b=3, last=1, **{"of_a": 2} if command == "build" else {}))
    assert names(api.history(shop.options()).critical_path) == path


def test_what_grew_slower_is_a_trend_and_of_some_size(shop):
    times = {"a": [1, 1, 1, 4, 4, 4], "b": [1, 1, 1, 1, 1, 9], "last": [0.01] * 3 + [0.1] * 3}
    record(shop, *(document(day, **{name: each[day] for name, each in times.items()}) for day in range(6)))
    (found,) = api.history(shop.options()).slower
    assert (found.unique_id, found.seconds_before, found.seconds) == ("model.trial.a", 1, 4)
    assert "Grew slower" in shop.run("history").stdout


def test_a_test_flaps_if_it_fails_again_after_passing(shop):
    statuses = {"of_a": ["fail", "pass", "error", "warn"], "of_renamed": ["pass", "fail", "fail", "pass"]}
    record(shop, *(document(day, **{k: {"status": v[day]} for k, v in statuses.items()}) for day in range(4)))
    (found,) = api.history(shop.options()).flapping
    assert (found.unique_id, found.statuses, found.changes) == ("test.trial.of_a", ["fail", "pass", "warn"], 2)
    assert "| of_a | 2       | FPW " in shop.run("history").stdout


def test_the_view_that_many_readers_compute_is_named(shop):
    record(shop, document(1, a=2, b=3, last=7))
    assert api.history(shop.options()).views == []
    record(shop, document(2, of_renamed=1, of_a=1))
    (found,) = api.history(shop.options()).views
    assert (found.unique_id, len(found.models), len(found.tests), found.seconds) == ("model.trial.joined", 2, 1, 6)
    assert "better as tables" in shop.run("history").stdout


def test_old_runs_go_and_each_nodes_latest_result_stays(shop, monkeypatch):
    monkeypatch.setattr(store, "MOST_RUNS", 3)
    record(shop, document(0, a=1), target="prod")
    record(shop, document(1, b=7, gone=1), *(document(day, a=day) for day in range(2, 7)))
    history = History(shop.root / "target", "dev")
    assert [run.invocation_id for run in history.runs()] == ["4", "5", "6"]
    assert history.timings() == {"model.trial.a": 6, "model.trial.b": 7}
    assert len(files(shop)) == 6
    size = files(shop)[0].stat().st_size
    monkeypatch.setattr(store, "MOST_BYTES", size * 3.5)
    record(shop, document(7, a=7))
    assert [run.invocation_id for run in history.runs()] == ["6", "7"]
    assert History(shop.root / "target", "prod").timings() == {"model.trial.a": 1}
    monkeypatch.setattr(store, "MOST_BYTES", size * 2.5)
    record(shop, document(8, a=8))
    assert len(files(shop)) == 3


def test_a_run_that_comes_in_late_replaces_no_later_result(shop):
    record(shop, document(5, a=5), document(1, "run", a=1, b=1))
    history = History(shop.root / "target", "dev")
    assert (history.latest().command, history.timings()) == ("build", {"model.trial.a": 5, "model.trial.b": 1})


def test_runs_at_once_are_all_kept(tmp_path):
    history, known = History(tmp_path, "dev"), [unique_id(f"m{day}") for day in range(16)]
    runs = [run_in(document(day, **{f"m{day}": 1})) for day in range(16)]
    threads = [threading.Thread(target=history.add, args=[run, known]) for run in runs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (history.runs(), history.timings().keys()) == (runs, set(known))


@pytest.mark.parametrize("content", [b"", b"\x1f\x8b\x08 cut", gzip.compress(b'{"run": 1}')], ids=range(3))
def test_a_damaged_file_loses_only_itself(shop, content):
    record(shop, document(1, a=1), document(2, b=2))
    first, _, latest = files(shop)
    first.write_bytes(content)
    latest.write_bytes(content)
    shop.run("run --select joined")
    assert len(api.history(shop.options()).runs) == 2
    assert History(shop.root / "target", "dev").timings().keys() == {"model.trial.b", "model.trial.joined"}


def test_a_store_that_cannot_be_written_stops_no_build(shop):
    shop.write({"target/history": "a file"})
    assert "target/history/" in shop.run("build").stderr
    assert api.history(shop.options()).runs == []


def test_no_secret_or_row_is_kept(shop):
    shop.write({"models/a.sql": TABLE + "select cast('{{ var('word') }}' as int) as id"})
    assert "s3cret-W0rd" in shop.run("build --vars 'word: s3cret-W0rd'", code=1).output
    kept = [gzip.decompress(file.read_bytes()) for file in files(shop)]
    assert all(b"model.trial.a" in content and b"s3cret" not in content for content in kept)


def test_the_site_takes_in_a_run_that_dbt_made(shop):
    shop.write({"target/run_results.json": json.dumps(document(1, a={"status": "error"}))})
    shop.run("docs generate --empty-catalog")
    assert site(shop)["index"]["runs"][0]["at"] == "2025-01-02T00:00:00Z"
    assert [run.statuses for run in api.history(shop.options()).runs] == [{"error": 1}]
