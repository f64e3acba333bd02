"""Times opening the documentation site from disk and answering a search, in headless Chromium.

    python benchmarks/site_search.py [--models 2000] [--history 20] [--page PATH/TO/index.html]

The synthetic project is built once, and that run is entered in its history --history times, so that the page
is as large as after that many builds. A figure is the median of --runs, each in a new browser context.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import sync_playwright
from synthetic import write_project

from sqlmill.history.store import History


def write_site(folder: Path, models: int, runs: int) -> Path:
    def sqlmill(*arguments):
        subprocess.run([sys.executable, "-m", "sqlmill", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    write_project(folder, models, seed_rows=10, output={"type": "duckdb", "path": str(folder / "bench.duckdb")})
    sqlmill("build")
    history = History(folder / "target", "dev")
    (run,) = history.runs()
    for days in range(1, runs):
        earlier = timedelta(days=days)
        results = {
            key: replace(each, started_at=each.started_at - earlier, finished_at=each.finished_at - earlier)
            for key, each in run.results.items()
        }
        history.add(replace(run, finished_at=run.finished_at - earlier, results=results), results)
    sqlmill("docs", "generate")
    return folder / "target/index.html"


def seconds_to_answer(browser, file: Path, words: str) -> tuple[float, float]:
    """From the request for the page until it is shown, and until a search is answered."""
    page = browser.new_page(offline=True)
    started = time.perf_counter()
    page.goto(file.absolute().as_uri(), wait_until="commit")
    page.wait_for_function("() => document.querySelector('main h1')")
    opened = time.perf_counter()
    page.keyboard.press("/")
    page.keyboard.insert_text(words)
    page.wait_for_function("() => document.querySelector('.result mark')")
    answered = time.perf_counter()
    page.close()
    return opened - started, answered - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--history", type=int, default=20)
    parser.add_argument("--page", type=Path, help="a site to time in place of the synthetic one")
    parser.add_argument("--search", default="customer", help="one word that the site holds")
    parser.add_argument("--runs", type=int, default=6)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        file = options.page or write_site(Path(scratch), options.models, options.history)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times = [seconds_to_answer(browser, file, options.search) for _ in range(options.runs)]
        opened, answered = map(statistics.median, zip(*times, strict=True))
        print("| Page | Shown | Search answered |\n|---|---|---|")
        print(f"| {file.stat().st_size / 1e6:.1f} MB | {opened:.2f} s | {answered:.2f} s |")


if __name__ == "__main__":
    main()
