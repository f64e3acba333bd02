"""Times `sqlmill lsp` as an editor meets it, over its standard streams, and prints a Markdown table. For Linux.

    python benchmarks/lsp.py [--models N | --project FOLDER] [--edits N] [FLAGS FOR SQLMILL]

The project is synthetic, unless --project names one. Its files are not changed. The server starts with no cache.
Ten models are edited, from those with the fewest ancestors to those with the most. The last of these is opened first.
Each edit is one key. For each model, a column, a comment, a ref() and a config are typed into it and deleted again, and
so are a line of a properties file and a statement of a macro. Every fifth key also asks for completions, at once.
A pause in each hundred lets the server begin a whole parse. The next ten keys meet it, and each asks for completions.
After each hundred the server may finish its work, and its memory is read.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache
from itertools import chain, cycle, islice
from pathlib import Path

from lsp_client import Client
from synthetic import write_project

FILES, BETWEEN_KEYS, PAUSE = 10, 0.03, 0.65
SELECT, ENTRY, MACRO = r"(?i)\bselect\s+(distinct\s+)?", r"(?m)^( *)- name:.*\n", r"\{%-?\s*macro\b[^%]*%\}"


def chosen_files(root, flags, scratch):
    """The models to edit, each as its path and name, and a properties file and a macro file if there are any."""
    command = [sys.executable, "-m", "sqlmill", "parse", "-q", "--no-partial-parse", "--log-level-file", "none"]
    subprocess.run([*command, "--target-path", scratch / "target", *flags], cwd=root, check=True)
    manifest = json.loads((scratch / "target/manifest.json").read_text())
    name, parents = manifest["metadata"]["project_name"], manifest["parent_map"]

    @cache
    def ancestors(key):
        return frozenset(parents[key]).union(*map(ancestors, parents[key]))

    own = [node for node in manifest["nodes"].values() if node["unique_id"].startswith(f"model.{name}.")]
    models = [node for node in own if node["language"] == "sql" and re.search(r"(?i)\bselect\s", node["raw_code"])]
    models.sort(key=lambda node: (len(ancestors(node["unique_id"])), node["unique_id"]))
    chosen = [models[(2 * number + 1) * len(models) // (2 * FILES)] for number in reversed(range(FILES))]
    others = {
        "a properties file": [node["patch_path"].partition("://")[2] for node in chosen + models if node["patch_path"]],
        "a macro": [each["original_file_path"] for each in manifest["macros"].values() if each["package_name"] == name],
    }
    print(f"{len(own):,} models. The first to be opened has {len(ancestors(chosen[0]['unique_id']))} ancestors.\n")
    paths = [node["original_file_path"] for node in chosen]
    return paths, models[0]["name"], {kind: found[0] for kind, found in others.items() if found}


def keys(root, paths, other_model, others):
    """After each key: the kind of edit, the file, its text and the cursor."""
    for model in cycle(paths):
        for kind, path, pattern, words in (
            ("SQL", model, SELECT, "1 + 1 as typed_here, "),
            ("a properties file", others.get("a properties file"), ENTRY, "  docs: {show: true}\n"),
            ("SQL", model, SELECT, "-- a remark\n"),
            ("a ref or a config", model, SELECT, f"-- {{{{ ref('{other_model}') }}}}\n"),
            ("a macro", others.get("a macro"), MACRO, "{% set typed = 1 %}"),
            ("a ref or a config", model, SELECT, "{{ config(tags='a') }}"),
        ):
            text = (root / path).read_text("utf-8-sig") if path else ""
            for place in list(re.finditer(pattern, text))[-1:]:
                at, typed = place.end(), (place[1] if pattern == ENTRY else "") + words
                for length in [*range(1, len(typed) + 1), *range(len(typed) - 1, 0, -4), 0]:
                    yield kind, path, text[:at] + typed[:length] + text[at:], at + length


def megabytes(client):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{client.process.pid}/status").read_text())[1]) / 1024


def spread(seconds):
    times = sorted(1000 * each for each in seconds)
    at_95 = times[int(0.95 * (len(times) - 1))]
    return f"{at_95:.0f} ms at the 95th percentile; median {statistics.median(times):.0f}, longest {times[-1]:.0f}"


def measure(root, flags, edits, scratch):
    paths, other_model, others = chosen_files(root, flags, scratch)
    env = os.environ | {"XDG_CACHE_HOME": str(scratch / "cache"), "PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    client = Client(root, flags, env)
    client.write(paths[0], (root / paths[0]).read_text("utf-8-sig"))
    client.next_diagnostics(paths[0])
    yield "First diagnostics, with no cache", f"{time.perf_counter() - started:.2f} s"
    client.command("waitForCheck", paths[0])
    yield "The whole project checked", f"{time.perf_counter() - started:.2f} s"
    diagnosing, completing, memory = defaultdict(list), defaultdict(list), []
    for number, (kind, path, text, cursor) in enumerate(islice(keys(root, paths, other_model, others), edits), 1):
        started, meets_parse = time.perf_counter(), 50 < number % 100 <= 60
        client.write(path, text)
        if meets_parse or number % 5 == 0:
            client.ask("completion", path, cursor)
            completing["during a whole parse" if meets_parse else "at other times"].append(
                time.perf_counter() - started
            )
        client.next_diagnostics(path)
        diagnosing[f"of {kind}"].append(time.perf_counter() - started)
        time.sleep(PAUSE if number % 100 == 50 else BETWEEN_KEYS)
        if number % 100 == 0:
            client.command("waitForCheck", path)
            memory.append(megabytes(client))
    for what, times in (("Diagnostics after an edit", diagnosing), ("Completion", completing)):
        yield what, spread(chain(*times.values()))
        yield from ((f"- {kind}", spread(each)) for kind, each in times.items())
    yield "Memory after each 100 edits", ", ".join(f"{each:.0f}" for each in memory) + " MB"
    client.end()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--project", type=Path)
    parser.add_argument("--edits", type=int, default=1000)
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.project or Path(scratch, "project")).absolute()
        if not options.project:
            write_project(root, options.models, 100, {"type": "duckdb", "path": "bench.duckdb"})
        rows = list(measure(root, flags, options.edits, Path(scratch)))
    print("| What | Result |\n|---|---|", *(f"| {what} | {result} |" for what, result in rows), sep="\n")


if __name__ == "__main__":
    main()
