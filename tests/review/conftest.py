"""Projects in git, and their reviews."""

import contextlib
import json
import subprocess

import pytest

ORDERS = """
    select * from (values (1, 'ann', 10, 'card'), (2, 'ann', 20, 'coupon'), (3, 'bob', 30, 'card'))
    as t(id, customer, amount, method)
"""
SHOP = {
    "models/orders.sql": ORDERS,
    "models/paid.sql": "select id, customer, amount from {{ ref('orders') }}",
    "models/totals.sql": "select customer, sum(amount) as total from {{ ref('paid') }} group by customer",
    "models/names.sql": "select distinct customer from {{ ref('paid') }}",
    "models/schema.yml": """
        models:
          - name: paid
            columns:
              - {name: id, data_tests: [unique]}
              - {name: amount, data_tests: [not_null]}
          - name: totals
            columns: [{name: customer, data_tests: [unique]}]
        exposures:
          - {name: revenue, type: dashboard, owner: {name: Finance}, depends_on: [ref('totals')]}
          - {name: mailing, type: application, owner: {name: Sales}, depends_on: [ref('names')]}
    """,
}


class Reviewed:
    """A project with a repository. Whatever else a Project has, it has too."""

    def __init__(self, project):
        self.project = project
        project.write({".gitignore": "target/\nlogs/\ndbt_packages/\nprofiles.yml\n.env\n"})

    def __getattr__(self, name):
        return getattr(self.project, name)

    def git(self, *arguments, folder=None):
        author = ["-c", "user.name=trial", "-c", "user.email=trial@example.com"]
        command = ["git", *author, *arguments]
        return subprocess.run(command, cwd=folder or self.root, check=True, capture_output=True, text=True).stdout

    def commit(self, files=None, folder=None):
        self.write(files or {})
        if not ((folder or self.root) / ".git").exists():
            self.git("init", "-qb", "main", folder=folder)
        self.git("add", "-A", folder=folder)
        self.git("commit", "-qm", "Save", folder=folder)

    def commit_shop(self, files=None):
        self.commit(SHOP | (files or {}))

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        self.write({path: text.replace(old, new)})

    def zero_coupons(self):
        self.edit("models/paid.sql", "amount", "case when method = 'coupon' then 0 else amount end as amount")

    def review(self, flags="", code=0, env=None):
        """The JSON report, with its nodes by name."""
        report = json.loads(self.run(f"review --output json {flags}", code, env).stdout)
        assert self.scratch_schemas() == []
        return report | {"nodes": {node["name"]: node for node in report["nodes"]}}

    def scratch_schemas(self):
        return self.column("select schema_name from information_schema.schemata where schema_name like 'sqlmill%'")

    def everything(self):
        """Every file of the project and its repository, and every row of the database."""
        files = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in self.root.rglob("*") if path.is_file()}
        names = self.query(
            "select table_schema, table_name from information_schema.tables "
            "where table_schema not in ('pg_catalog', 'information_schema')"
        )
        with contextlib.chdir(self.root):  # a view may read a file
            rows = {name: sorted(map(repr, self.query('select * from "{}"."{}"'.format(*name)))) for name in names}
        schemas = self.column("select schema_name from information_schema.schemata where schema_name not like 'pg%'")
        return files, rows, sorted(schemas)


@pytest.fixture
def repo(project):
    return Reviewed(project)


@pytest.fixture
def duckdb_repo(duckdb_project):
    return Reviewed(duckdb_project)


@pytest.fixture
def postgres_repo(postgres_project):
    return Reviewed(postgres_project)
