import fcntl
import json
import os
import re
import select
import shlex
import struct
import subprocess
import sys
import termios

import pytest

TOOLS = "SQLMILL_ORCHESTRATORS"  # the folder in which .ci/orchestrators installs them


def pytest_configure(config):
    config.addinivalue_line("markers", "orchestrator: needs the tools that .ci/orchestrators installs")


def pytest_collection_modifyitems(config, items):
    if not os.environ.get(TOOLS):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("orchestrator")])
        items[:] = [item for item in items if not item.get_closest_marker("orchestrator")]


class PseudoTerminal:
    """A program on a terminal of its own."""

    def __init__(self, arguments, folder, columns, env=None):
        self._keyboard, screen = os.openpty()
        fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *arguments],
            cwd=folder,
            env=inherited | {"TERM": "xterm", "LC_ALL": "C.UTF-8"} | (env or {}),
            **dict.fromkeys(("stdin", "stdout", "stderr"), screen),
        )
        os.close(screen)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def read(self, until=None):
        """What it prints until it has printed `until`, or has ended. Colours and cursor moves are left out."""
        received, text = b"", ""
        while not (until and until in text):
            assert select.select([self._keyboard], [], [], 60)[0], f"It waits, after printing:\n{text}"
            try:
                received += os.read(self._keyboard, 65536)
            except OSError:
                break
            text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", received.decode(errors="replace"))
        return text

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)


@pytest.fixture
def terminal():
    """Starts a program, or sqlmill if it is given a command line."""
    opened = []

    def start(project, command, columns=80, env=None):
        arguments = [sys.executable, "-m", "sqlmill", *shlex.split(command)] if isinstance(command, str) else command
        opened.append(PseudoTerminal(arguments, project.root, columns, env))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


@pytest.fixture
def json_lines():
    def run(project, command_line, code=0, **arguments):
        ran = project.run(f"{command_line} --log-format json", code, **arguments)
        assert not ran.stderr
        return [json.loads(line) for line in ran.lines]

    return run
