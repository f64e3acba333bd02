"""`pytest -p engines.plugin --engine NAME` runs every test that takes `project` on that engine, and no others."""

import fnmatch
import importlib
import re
from pathlib import Path

import pytest
import sqlglot
import yaml
from engines.vendors import RECORDERS
from harness import Project
from sqlglot import exp

from sqlmill.events import Reporter, Statement

ENGINES = ("trino", "spark", "thrift", "mysql", "mariadb", "bigquery", "snowflake", "hosted-postgres", "clickhouse")
EMULATED = ("bigquery", "snowflake")
MAY_ONLY_REFUSE = ("hosted-postgres", "clickhouse", "mysql", "mariadb")
SERVERS_SCHEMAS = ("information_schema", "pg_catalog", "system", "mysql", "sys", "performance_schema")
KINDS = {
    "cannot": "The engine cannot",
    "emulator": "The emulator cannot",
    "gap": "A gap in sqlmill",
    "refuses": "Refused",
}
LIMITS = yaml.safe_load(Path(__file__).with_name("limits.yml").read_text())
# Forms from the vendors' references that sqlglot lacks.
KNOWN_TO_VENDORS = re.compile(
    r"(?:create[a-z ]*|alter|drop|comment on|grant .* on) dynamic table |(?:create[a-z ]*|alter) interactive table |"
    r"show (?:(?:dynamic|interactive) tables|user functions|parameters|grants on) |"
    r"alter table \S+ resume recluster|create or replace (?:transient )?table \S+ clone \S+ copy grants|"
    r"call bq\.refresh_materialized_view|alter (materialized view|schema) \S+ set options",
    re.I,
)
SAYS = pytest.StashKey()
parsed = set()


class Refused(Exception):
    """A command said what limits.yml expects, and wrote nothing for the nodes that it refused."""


def pytest_addoption(parser):
    parser.addoption("--engine", choices=sorted({*ENGINES, *RECORDERS}), required=True)
    parser.addoption("--cases", type=Path, help="a folder of further cases, in the form of tests/behaviour/cases")
    parser.addoption("--with-worker", action="store_true", help="give Trino a worker apart from its coordinator")


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if "project" in metafunc.fixturenames:
        engine = metafunc.config.getoption("--engine")
        metafunc.definition.add_marker(pytest.mark.parametrize("project", [engine], indirect=True))


def pytest_collection_modifyitems(config, items):
    engine = config.getoption("--engine")
    for limit in LIMITS:
        if engine in MAY_ONLY_REFUSE and engine in limit["engines"] and not ("refuses" in limit and limit.get("says")):
            raise pytest.UsageError(f"On {engine} a case must hold or be refused, and limits.yml has: {limit}")
    wanted = [item for item in items if _is_for(engine, item)]
    config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
    items[:] = wanted
    for item in items:
        for limit in LIMITS:
            if engine in limit["engines"] and any(fnmatch.fnmatch(_label(item), name) for name in limit["tests"]):
                (kind,) = KINDS.keys() & limit.keys()
                must_be = Refused if kind == "refuses" else None
                item.add_marker(pytest.mark.xfail(reason=f"{KINDS[kind]}: {limit[kind]}", strict=True, raises=must_be))
                item.stash[SAYS] = limit.get("says")


def _is_for(engine, item):
    own = f"test_{engine}*".replace("-", "_")
    is_shared = "project" in item.fixturenames and engine in ENGINES  # the others have only a recorder
    return is_shared or item.path.match(own) or item.path.name == "test_vendors.py"


def _label(item):
    return item.name.replace("[", " ", 1).removesuffix("]")


def pytest_terminal_summary(terminalreporter):
    if parsed:
        terminalreporter.write_line(f"sqlglot parsed {len(parsed)} different statements.")


@pytest.fixture(scope="session")
def server(pytestconfig, tmp_path_factory):
    engine = pytestconfig.getoption("--engine")
    options = {"with_worker": True} if pytestconfig.getoption("--with-worker") else {}
    started = importlib.import_module(f"engines.servers.{engine.replace('-', '_')}").Server(
        tmp_path_factory.mktemp(engine), **options
    )
    yield started
    started.stop()


@pytest.fixture
def statements(monkeypatch):
    """What the commands of this process send."""
    sent, emit = [], Reporter.emit

    def recording(self, event):
        if isinstance(event, Statement):
            sent.append(event)
        emit(self, event)

    monkeypatch.setattr(Reporter, "emit", recording)
    return sent


@pytest.fixture(autouse=True)
def _ending_at_a_refusal(request, monkeypatch):
    says, run = request.node.stash.get(SAYS, None), Project.run

    def contents(project):
        """Each relation's kind and rows, in every schema."""
        schemas = ["analytics"]
        if request.config.getoption("--engine") in MAY_ONLY_REFUSE:
            schemas = project.column("select schema_name from information_schema.schemata")
        return {
            (schema, name): (kind, sorted(map(repr, project.query(f"select * from {schema}.{name}"))))
            for schema in schemas
            if schema.lower() not in SERVERS_SCHEMAS
            for name, kind in project.relations(schema).items()
        }

    def results(project):
        return project.artifact("run_results.json") if (project.root / "target/run_results.json").exists() else None

    def watched(project, command_line, code=0, env=None):
        before, earlier, ran = contents(project), results(project), run(project, command_line, None, env)
        if ran.code and re.search(says, ran.output):
            after, statuses = contents(project), project.statuses() if results(project) != earlier else {}
            for key in before | after:
                assert after.get(key) == before.get(key) or statuses.get(key[1]) == "success", (
                    f"{'.'.join(key)} was written:\n{ran.output}"
                )
            raise Refused(ran.output)
        assert code is None or ran.code == code, ran.output
        return ran

    if says:
        monkeypatch.setattr(Project, "run", watched)


def remote_project(server, tmp_path_factory, statements):
    with server.new_database() as warehouse:
        yield getattr(warehouse, "project_class", Project)(tmp_path_factory.mktemp("project"), warehouse)
    # An emulator takes SQL that the service would not, so a parser of the dialect reads it too.
    for statement in statements if warehouse.engine in EMULATED else ():
        if statement.outcome != "failed":
            for tree in sqlglot.parse(statement.sql, warehouse.engine):
                is_known = not isinstance(tree, exp.Command) or KNOWN_TO_VENDORS.match(tree.sql(comments=False))
                assert is_known, f"sqlglot does not know this form:\n{statement.sql}"
            parsed.add(statement.sql)


for _engine in ENGINES:
    globals()[f"{_engine}_project"] = pytest.fixture(name=f"{_engine}_project")(remote_project)
