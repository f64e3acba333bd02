"""init."""

from __future__ import annotations

import re
import shlex
from importlib.resources import files
from pathlib import Path

from sqlmill.commands.session import Outcome
from sqlmill.engines import adapter_install_command, engine_class
from sqlmill.engines.extras import EXTRAS
from sqlmill.engines.hosted import find_adapter
from sqlmill.errors import UsageError
from sqlmill.events import Listener, Reporter
from sqlmill.files import write_atomically

_IGNORED = "target/\nlogs/\ndbt_packages/\n.env\n*.duckdb\n*.duckdb.wal\n"


def init(
    name: str,
    *,
    engine: str = "duckdb",
    parent: str | Path = ".",
    with_profile: bool = True,
    listener: Listener | None = None,
) -> Outcome:
    """Make a small project in a new folder called `name`."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        example = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_0123456789") or "analytics"
        raise UsageError(f"A project's name has only letters, digits and underscores, such as {example}.")
    if name == "dbt":
        raise UsageError("The name dbt is taken by the built-in macros. Choose another.")
    folder, kind = Path(parent, name), EXTRAS.get(engine) or engine_class(engine)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already, and is not empty.")
    contents = {".gitignore": _IGNORED}
    starter = files(__package__) / "starter"
    for entry in starter.iterdir():
        for file in entry.iterdir() if entry.is_dir() else [entry]:
            path = f"{entry.name}/{file.name}" if entry.is_dir() else file.name
            contents[path] = file.read_text(encoding="utf-8").replace("PROJECT_NAME", name)
    if with_profile:
        lines = "".join(f"      {line}\n" for line in (f"type: {engine}", *kind.starter_profile, "threads: 4"))
        contents["profiles.yml"] = f'"{name}":\n  target: dev\n  outputs:\n    dev:\n{lines}'
    for path, text in contents.items():
        write_atomically(folder / path, text.encode())
    needed = re.findall(r"env_var\('(\w+)'\)", contents.get("profiles.yml", ""))
    steps = [
        *([adapter_install_command(engine)] if engine in EXTRAS and not find_adapter(engine) else []),
        f"cd {shlex.quote(str(folder))}",
        *(f"export {variable}=...  # and check profiles.yml" for variable in needed),
        "sqlmill build",
    ]
    Reporter([listener] if listener else []).info(f"Made the project {name}. Next:\n  " + "\n  ".join(steps))
    return Outcome(success=True)
