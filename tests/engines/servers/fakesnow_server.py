"""Serves fakesnow on the given port, with stand-ins for what Snowflake has and it lacks."""

import gzip
import json
import re
import sys

import duckdb
import fakesnow.arrow
import fakesnow.server
import fakesnow.transforms
import pyarrow
import uvicorn
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.transforms.show import SQL_CREATE_VIEW_SHOW_OBJECTS
from snowflake.connector.errors import ProgrammingError
from starlette.requests import Request
from starlette.responses import JSONResponse

STAND_INS = {
    r"^create or replace\s+(?:temporary|transient)\s+(table|view)": r"create or replace \1",
    r"\sclone\s+(\S+)(\s+copy \w+)*": r" as select * from \1",  # its clone forgets OR REPLACE
    r"^select get_ddl\(.*": "select 'create or replace TABLE T (ID NUMBER(38,0))'",  # it has no policies
    r"^select policy_kind from .*": "select 1 where false",
    r"^show parameters like 'query_tag'.*": "select 'QUERY_TAG' as \"key\", '' as \"value\"",
    r"^show grants on .*": 'select 1 as "privilege", 1 as "granted_to", 1 as "grantee_name" where false',
    r"^(alter session (un)?set query_tag|use warehouse|grant|revoke)\b.*": "select 1",
    r"^(create or replace table \S+)( copy \w+)+": r"\1",
    r"to_timestamp_ntz\((convert_timezone\('UTC', current_timestamp\(\)\))\)": r"cast(\1 as timestamp_ntz)",
    r"^select current_warehouse\(\)": "select 'USUAL'",
    r"^alter\s+table \S+ (cluster by|resume recluster).*": "select 1",
    r"^alter\s+table \S+ alter\s+(column )?\S+ comment .*": "select 1",
    r'^(create [^(]*)\(\s*"\w+" COMMENT [^)]*\)': r"\1",
}
QUERY_COMMENT = re.compile(r"\s*/\* \{.*?\} \*/\s*")
COMMENTS = "_fs_global._fs_information_schema._fs_tables_ext"
DYNAMIC = "_fs_global._fs_information_schema._dynamic_tables"
NAME = "(ext_table_catalog, ext_table_schema, ext_table_name)"
execute = FakeSnowflakeCursor.execute


def execute_as_snowflake(self, command, *args, **kwargs):
    try:
        if made := re.search(r"create or replace [a-z ]*(?:table|view) (\w+)\.(\w+)\.(\w+)", command):
            # It keeps a comment when its relation is replaced.
            self._duck_conn.execute(
                f"delete from {COMMENTS} where {NAME} = (upper(?), upper(?), upper(?))", made.groups()
            )
        if command.startswith("merge"):
            (count,) = execute(self, command, *args, **kwargs).fetchone()
            command = f'select {count} as "number of rows inserted"'
        return execute(self, command, *args, **kwargs)
    except duckdb.Error as error:  # as a fault of the server it would be tried again
        raise ProgrammingError(str(error), errno=100000, sqlstate="22000") from error


class DynamicTables:
    """Each is a table, with its settings and its statement kept here. Only REFRESH changes its rows.

    Interactive tables are kept in the same way.
    """

    SETTINGS = ("target_lag", "scheduler", "warehouse", "initialization_warehouse", "refresh_mode")
    SHOWN = (
        *SETTINGS,
        "refresh_warehouse",
        "cluster_by",
        "immutable_where",
        "text",
        "database_name",
        "schema_name",
        "name",
    )

    def __init__(self):
        self.tables = {}

    def emulated(self, sql):
        if shown := re.match(r"show (?:dynamic|interactive) tables\s+like\s+'(\w+)'\s+in schema\s+(\S+)", sql, re.I):
            table = self.tables.get(self._key(f"{shown[2]}.{shown[1]}"), {})
            if " interactive " in table.get("text", ""):
                refreshes = {"refresh_warehouse": table["warehouse"]} if "target_lag" in table else {"text": ""}
                table = table | refreshes
            values = (f'$${table[name]}$$ as "{name}"' if name in table else f'null as "{name}"' for name in self.SHOWN)
            return f"select {', '.join(values)} where {bool(table)}"
        shown = re.match(r"show tables\s+like\s+'(\w+)'\s+in schema\s+(\S+)", sql, re.I)
        if shown and (table := self.tables.get(self._key(f"{shown[2]}.{shown[1]}"))):
            kind = "TRANSIENT" if "transient" in table["text"] else "TABLE"
            return f'''select '{table["name"]}' as "name", '{kind}' as "kind"'''
        if not (
            found := re.match(r"(\w+)[a-z\s]*?(dynamic |interactive )?table (?:if exists )?([\w.\"]+)(.*)", sql, re.S)
        ):
            return sql
        verb, is_dynamic, name, rest = found.groups()
        key = self._key(name)
        if verb in ("create", "drop"):
            self._note(key, None)
        if key in self.tables and (renamed := re.match(r"\s*rename to (\S+)", rest)):
            self._note(self._key(renamed[1]), self.tables[key])
            self._note(key, None)
        elif is_dynamic and verb == "create":
            settings, query = re.split(r"\sas\s", rest, maxsplit=1)
            place = dict(zip(self.SHOWN[-3:], key.split("."), strict=True))
            self._note(key, {"text": sql, "query": query, "scheduler": "ENABLE", **place})
            self._change(self.tables[key], settings)
            return f"create or replace table {name} as {query}"
        elif is_dynamic and rest.split() == ["refresh"]:
            return f"create or replace table {name} as {self.tables[key]['query']}"
        elif is_dynamic and verb == "alter":
            self._change(self.tables[key], rest)
            return "select 1"
        return sql.replace("dynamic table", "table", 1)

    def _change(self, table, clauses):
        for name, value in re.findall(rf"\b({'|'.join(self.SETTINGS)}) = ('[^']*'|\w+)", clauses):
            table[name] = value.strip("'") if " " in value else value.strip("'").upper()
        table["refresh_mode"] = table.get("refresh_mode", "AUTO").replace("AUTO", "INCREMENTAL")
        for name, value in re.findall(r"(cluster by|immutable where) \(([^\n]*)\)", clauses):
            table[name.replace(" ", "_")] = f"LINEAR({value})" if name == "cluster by" else f"IMMUTABLE WHERE ({value})"
        for name in re.findall(r"unset (immutable where|\w+)", clauses):
            table.pop(name.replace(" ", "_"), None)
        if "drop clustering key" in clauses:
            table.pop("cluster_by")
        if table["scheduler"] == "DISABLE":
            table.pop("target_lag", None)

    def _key(self, name):
        return name.replace('"', "").upper()

    def _note(self, key, table):
        if table:
            self.tables[key] = table
            fakesnow.server.shared_fs.duck_conn.execute(f"insert into {DYNAMIC} values (?, ?)", [key, table["text"]])
        elif self.tables.pop(key, None):
            fakesnow.server.shared_fs.duck_conn.execute(f"delete from {DYNAMIC} where name = ?", [key])


def emulated(sql, dynamic_tables=DynamicTables()):  # noqa: B008
    sql = dynamic_tables.emulated(QUERY_COMMENT.sub(" ", sql).strip())
    if made := re.fullmatch(r"create or replace function (\S+) \((.*?)\) returns .*\sas '(.*)'", sql, re.S):
        names = ", ".join(re.findall(r"(?:^|, )(\w+) ", made[2]))
        fakesnow.server.shared_fs.duck_conn.execute(f"create or replace macro {made[1]}({names}) as ({made[3]})")
        return "select 1"
    for pattern, stand_in in STAND_INS.items():
        sql = re.sub(pattern, stand_in, sql, flags=re.S | re.I)
    return sql


async def recording(scope, receive, send):
    """Writes down each statement and each sign-in, and hands the emulator what it can run."""
    if not scope.get("path", "").endswith(("login-request", "query-request")):
        return await fakesnow.server.app(scope, receive, send)
    request = Request(scope, receive)
    body = json.loads(gzip.decompress(await request.body()))
    if sql := body.get("sqlText", ""):
        options, body["sqlText"] = body.get("parameters", {}), emulated(sql)
    else:
        options = {name: value for name, value in request.query_params.items() if name.endswith(("Name", "house"))}
        options |= body["data"]["SESSION_PARAMETERS"] | {
            "application": body["data"]["CLIENT_ENVIRONMENT"]["APPLICATION"]
        }
    with open("received.jsonl", "a") as log:
        print(json.dumps([f"compile {sql}" if body.get("describeOnly") else sql, options]), file=log)

    async def changed():
        return {"type": "http.request", "body": gzip.compress(json.dumps(body).encode())}

    return await fakesnow.server.app(scope, changed, send)


async def refusing_faults(scope, receive, send):
    """The driver would try a request again for ever if it met a fault of the server."""

    async def unless_failed(message):
        if message.get("status") == 500:
            raise RuntimeError("The emulator failed: see its log.")
        await send(message)

    try:
        await recording(scope, receive, unless_failed)
    except Exception as error:
        answer = {"success": False, "code": "100000", "message": repr(error), "data": {"sqlState": "22000"}}
        await JSONResponse(answer)(scope, receive, send)


def timestamps_with_nulls(values, convert=fakesnow.arrow.timestamp_to_sf_struct):
    """It sends a null timestamp as 1970."""
    parts = convert(values)
    is_null = pyarrow.array(values.is_null().to_pylist(), pyarrow.bool_())
    return pyarrow.StructArray.from_arrays(parts.flatten(), fields=list(parts.type), mask=is_null)


class Sessions(dict):
    def __delitem__(self, token):
        self.pop(token).rollback()  # the end of a session rolls back its transaction


def with_master_token(content, respond=fakesnow.server.JSONResponse, **options):
    """Without one, the driver never ends its session."""
    if token := (content.get("data") or {}).get("token"):
        content["data"]["masterToken"] = token
    return respond(content, **options)


# Its SHOW OBJECTS gives no comments, though it keeps them.
comment = f"(select max(comment) from {COMMENTS} where {NAME} = (table_catalog, table_schema, table_name)) as comment"
is_dynamic = ", ".join(
    f"if(concat_ws('.', table_catalog, table_schema, table_name) in "
    f"(select name from {DYNAMIC} where sql like '% {kind} table %'), 'Y', 'N') as is_{kind}"
    for kind in ("dynamic", "interactive")
)
fakesnow.server.shared_fs.duck_conn.execute(f"create table {DYNAMIC} (name text, sql text)")
fakesnow.server.shared_fs.duck_conn.execute(
    SQL_CREATE_VIEW_SHOW_OBJECTS.replace("view if not exists", "or replace view")
    .replace("'' as comment", comment)
    .replace("'N' as is_dynamic", is_dynamic)
)
fakesnow.server.JSONResponse = with_master_token
fakesnow.arrow.timestamp_to_sf_struct = timestamps_with_nulls
fakesnow.transforms.merge = lambda merge: [merge]  # its own loses a row whose null key matches nothing
fakesnow.server.sessions = Sessions()
FakeSnowflakeCursor.execute = execute_as_snowflake
uvicorn.run(refusing_faults, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
