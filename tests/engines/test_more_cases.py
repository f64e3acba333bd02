"""With `--cases=FOLDER`, plays that folder's cases too, less those that tests/behaviour/cases has word for word."""

import json
from pathlib import Path

import yaml
from behaviour import test_cases as cases

VARIANTS = yaml.safe_load(Path(__file__).with_name("variants.yml").read_text())


def for_engine(engine, name, steps):
    for variant in (each["cases"][name] for each in VARIANTS if engine in each["engines"] and name in each["cases"]):
        text = json.dumps(steps, default=str)
        for old, new in variant.get("replace", {}).items():
            assert old in text, f"{name} no longer has {old}"
            text = text.replace(old, new)
        numbered = dict(enumerate(json.loads(text)))
        for number, keys in variant.get("steps", {}).items():
            numbered[number] = numbered.get(number, {}) | keys
        steps = list(numbered.values())
    return steps


def pytest_generate_tests(metafunc):
    files = sorted(metafunc.config.getoption("--cases").glob("*.yml"))
    found = {name: steps for file in files for name, steps in yaml.safe_load(file.read_text("utf-8")).items()}
    new = {name: steps for name, steps in found.items() if "only" not in steps[0] and cases.CASES.get(name) != steps}
    engine = metafunc.config.getoption("--engine")
    metafunc.parametrize("steps", [for_engine(engine, *case) for case in new.items()], ids=new)


def test_a_further_case(project, steps):
    for step in steps:
        cases.play(project, step)
