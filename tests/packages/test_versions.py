import itertools

import pytest

from sqlmill.errors import ProjectError
from sqlmill.packages.versions import satisfies


@pytest.mark.parametrize(
    ("version", "requirement", "expected"),
    [
        ("1.12.8", [">=1.3.0", "<2.0.0"], True),
        ("1.12.8", ">=1.3.0,<1.9.0", False),
        ("1.12.8", ">= 1.3, < 2", True),
        ("1.12.8", "=1.12.8", True),
        ("1.12.8", ">1.12.8", False),
        ("1.12.8", "<=1.12.8", True),
        ("1.12.8", [], True),
        ("v1.0.0+build5", "1.0.0", True),
        ("1.0.0a2", "1.0.0-a2", True),
        ("2.0.0-rc1", "<2.0.0", False),
        ("2.0.0-rc1", ">=2.0.0", False),
    ],
)
def test_satisfies(version, requirement, expected):
    assert satisfies(version, requirement) is expected


def test_order():
    rising = ["0.9.0", "0.10.0", "1.0.0-1", "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-b2", "1.0.0-b10", "1.0.0"]
    for low, high in itertools.combinations(rising, 2):
        assert satisfies(high, f">{low}")
        assert not satisfies(low, f">={high}")


@pytest.mark.parametrize("requirement", ["", "latest", "1.2", "<=1.2", "~>1.0.0", "=>1.0.0", "1.2.x"])
def test_an_unclear_requirement_is_refused(requirement):
    with pytest.raises(ProjectError, match="is not a version requirement"):
        satisfies("1.0.0", requirement)
