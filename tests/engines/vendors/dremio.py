"""Dremio: its SQL runs on DuckDB, behind the REST calls that the adapter makes with requests."""

import io
import json
import re
from types import SimpleNamespace
from urllib.parse import unquote, urlparse

import requests
from dbt.adapters.dremio.api import cursor
from engines.vendors import kinds
from engines.vendors.recording import OnDuckDB

# A schema's name in Dremio's information_schema is its whole path.
CATALOG = """
create schema analytics; create schema analytics_dbt_test__audit; create schema copies; create schema dotted;
create macro matches(text, pattern) as text ilike pattern;
create view dotted.schemata as select catalog_name || '.' || schema_name as schema_name from information_schema.schemata;
create view dotted.tables as select 'trial.' || table_schema as table_schema, table_name,
    replace(table_type, 'BASE ', '') as table_type from information_schema.tables;
create view dotted.columns as select * replace ('trial.' || table_schema as table_schema) from information_schema.columns;
"""


class Dremio(OnDuckDB):
    dialect = "dremio"
    output = {
        "software_host": "127.0.0.1",
        "use_ssl": False,
        "user": "tester",
        "pat": "unused",
        "database": "trial",
        "datalake": "trial",
        "root_path": "analytics",
    }
    copies = {"schema": "copies", "root_path": "copies"}
    settings = "models: {trial: {batched: {+enabled: false}, keyed: {+incremental_strategy: merge}}}"
    dbt_fails = ("freshness", "clone")  # it has no current_timestamp macro, and refuses to clone
    lacks = ("batched",)
    refuses = kinds.NO_PYTHON | kinds.NO_MATERIALIZED_VIEW
    refuses |= dict.fromkeys(("in_batches", "replaced", "overwritten"), "has no incremental strategy")
    files = kinds.once("reflection", "-- depends_on: {{ ref('doubled') }}")
    rules = ((r"alter pds |create or replace function", ""),)
    edits = (
        (r"ilike\(", "matches("),
        (r"information_schema\.", "dotted."),
        (r"^(create table \S+) \( [^()]* \) as", r"\1 as"),
    )

    def install(self):
        self.jobs = []
        self.run(CATALOG)
        requests.Session.send = lambda session, request, **_: self._respond(request)
        cursor.time = SimpleNamespace(sleep=lambda seconds: None)  # it waits even for a job that has ended

    def _respond(self, request):
        response = requests.Response()
        body = self._call(request.method, unquote(urlparse(request.url).path), json.loads(request.body or "{}"))
        response.status_code, response.raw = 200, io.BytesIO(json.dumps(body, default=str).encode())
        return response

    def _call(self, method, path, body):
        if path == "/api/v3/sql":
            try:
                answer = self.send(body["sql"])
                schema = [{"name": name, "type": {"name": kind}} for name, kind in answer.columns]
                job = {
                    "jobState": "COMPLETED",
                    "rowCount": len(answer.rows),
                    "rows": answer.records(),
                    "schema": schema,
                }
            except Exception as error:
                job = {"jobState": "FAILED", "errorMessage": str(error)}
            self.jobs.append(job)
            return {"id": str(len(self.jobs) - 1)}
        if found := re.match(r"/api/v3/job/(\d+)", path):
            return self.jobs[int(found[1])]
        if method != "GET":
            self.record(f"{method} {path} {body}")
        return {"id": path.rpartition("/")[2], "data": []}
