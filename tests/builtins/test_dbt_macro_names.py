"""Each of dbt's macros exists on its engine."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from sqlmill.builtins.table import builtins_of
from sqlmill.engines.capabilities import Capabilities
from sqlmill.workspace.macros import MacroLibrary

PACKAGES = yaml.safe_load(Path(__file__).with_name("dbt_macros.yml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("package", PACKAGES)
def test_no_macro_is_missing(package):
    project = SimpleNamespace(name="trial", dispatch_orders=dict)
    settings = SimpleNamespace(project=project, flag=lambda name, default: default)
    prefixes = (package.removeprefix("dbt_") if package != "dbt" else "postgres", "default")
    engine = SimpleNamespace(profile_type=prefixes[0], dispatch_prefixes=prefixes, capabilities=Capabilities())
    macros = MacroLibrary(settings, engine, builtins_of(engine))
    assert [name for name in PACKAGES[package].split() if not macros.builtin(name)] == []
