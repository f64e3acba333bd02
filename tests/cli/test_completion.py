import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sqlmill.cli.app import COMMANDS

ON_PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def shop(duckdb_project):
    duckdb_project.configure("model-paths: [sql]")
    duckdb_project.write(
        {
            "sql/orders.sql": "{{ not jinja",
            "sql/deep/order_items.py": "",
            "sql/customers.sql": "",
            "sql/order $(touch x).sql": "",
            "sql/order_ignored.sql": "",
            ".dbtignore": "*ignored.sql",
            "seeds/raw_orders.csv": "",
        }
    )
    return duckdb_project


def offered(project, line):
    """As for zsh, which splits no word."""
    words = f"sqlmill {line}"
    env = {
        "_SQLMILL_COMPLETE": "zsh_complete",
        "COMP_WORDS": words,
        "COMP_CWORD": str(len(shlex.split(words + "x")) - 1),
    }
    ran = project.run("", env=env)
    assert not ran.stderr
    return ran.lines[1::3]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("bu", "build"),
        ("-t prod --debug bu", "build"),
        ("docs ", "generate serve"),
        ("nonsense ", ""),
        ("source freshness --sel", "--select --selector"),
        ("seed --test-f", ""),
        ("run --static-p", ""),
        ("show --output ", "text csv json"),
        ("show --output=c", "--output=csv"),
        ("run -s ord", "order_items orders"),
        ("list --select customers +ord", "+order_items +orders"),
        ("run --exclude tag:a,2+ra", "tag:a,2+raw_orders"),
        ("run -s orders --threads ", ""),
        ("run --threads 2 ", ""),
        ("lineage cu", "customers"),
        ("run --project-dir nowhere -s ", ""),
    ],
)
def test_what_is_offered(shop, line, expected):
    assert offered(shop, line) == expected.split()


def test_every_command_and_flag_is_offered(shop):
    for name, command in COMMANDS.items():
        *before, last = name.split()
        assert last in offered(shop, " ".join([*before, ""]))
        assert {flag.spellings[0] for flag in command.flags if flag.help} <= set(offered(shop, f"{name} -"))


def test_another_project_and_a_broken_one(shop):
    shop.write({"a b/dbt_project.yml": "name: other", "a b/models/elsewhere.sql": ""})
    assert offered(shop, "run --project-dir 'a b' -s ") == ["elsewhere"]
    shop.write({"dbt_project.yml": "name: ["})
    assert offered(shop, "run -s ") == []


def imports(project, arguments, env):
    command = [sys.executable, "-X", "importtime", "-m", "sqlmill", *arguments]
    ran = subprocess.run(command, cwd=project.root, env=os.environ | env, capture_output=True, text=True, check=True)
    return ran.stdout.splitlines(), {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}


def test_it_only_lists_files_and_costs_other_commands_nothing(shop):
    shop.write({f"sql/many/m{number}.sql": "" for number in range(2000)})
    before = set(shop.root.iterdir())
    request = {"_SQLMILL_COMPLETE": "bash_complete", "COMP_WORDS": "sqlmill run -s m", "COMP_CWORD": "3"}
    lines, loaded = imports(shop, [], request)
    assert len(lines) == 2000 and not loaded & {"duckdb", "jinja2", "sqlglot", "sqlmill.engines"}
    assert set(shop.root.iterdir()) == before and not os.path.exists(shop.warehouse.path)
    assert not imports(shop, ["--help"], {})[1] & {"click.shell_completion", "sqlmill.cli.completion"}


SHELLS = {
    "bash": (["--norc"], 'eval "$(sqlmill completion bash)"'),
    "zsh": (["-f"], 'autoload -U compinit; compinit -uD; eval "$(sqlmill completion zsh)"'),
    "fish": (["--no-config"], "sqlmill completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_in_a_real_shell(shop, terminal, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    flags, setup = SHELLS[shell]
    home = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(tmp_path))
    screen = terminal(shop, [shell, *flags], 200, ON_PATH | home)
    # Completion runs the program, and Enter this function.
    function = (
        "function sqlmill; printf '<%s>' $argv; end" if shell == "fish" else "sqlmill() { printf '<%s>' \"$@\"; }"
    )
    screen.type(f"{setup}; {function}; sqlmill ready\r")
    screen.read(until="<ready>")
    screen.type("sqlmill bui\t--full-r\t-s +cust\t--exclude=raw\t--profiles-dir see\t\r")
    assert "<build><--full-refresh><-s><+customers><--exclude=raw_orders><--profiles-dir><seeds" in screen.read(
        until="<--profiles-dir><see"
    )
