"""sqlmill as it is installed, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_is_whole_and_builds_the_example(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed := tmp_path / "installed")
        packed = set(archive.namelist())
    sources = {path for path in (ROOT / "src/sqlmill").rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    assert {path.relative_to(ROOT / "src").as_posix() for path in sources} <= packed

    script = PathDistribution(*installed.glob("*.dist-info")).entry_points["sqlmill"]
    program = f"import {script.module} as m; assert m.__file__.startswith({str(installed)!r}); m.{script.attr}()"
    made = shutil.ignore_patterns("target", "logs", "*.duckdb*")
    example = shutil.copytree(ROOT / "examples/library", tmp_path / "library", ignore=made)
    env = os.environ | {"PYTHONPATH": str(installed)}
    ran = subprocess.run([sys.executable, "-c", program, "build"], cwd=example, env=env, capture_output=True, text=True)
    assert (ran.returncode, "ERROR=0 SKIP=0" in ran.stdout) == (0, True), ran.stdout + ran.stderr
