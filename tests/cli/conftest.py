import json
import os

import pytest

TOOLS = "SQLMILL_ORCHESTRATORS"  # the folder in which .ci/orchestrators installs them


def pytest_configure(config):
    config.addinivalue_line("markers", "orchestrator: needs the tools that .ci/orchestrators installs")


def pytest_collection_modifyitems(config, items):
    if not os.environ.get(TOOLS):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("orchestrator")])
        items[:] = [item for item in items if not item.get_closest_marker("orchestrator")]


@pytest.fixture
def json_lines():
    def run(project, command_line, code=0, **arguments):
        ran = project.run(f"{command_line} --log-format json", code, **arguments)
        assert not ran.stderr
        return [json.loads(line) for line in ran.lines]

    return run
