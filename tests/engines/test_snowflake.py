import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat
from engines.unit_tests import pass_row_through
from snowflake.connector import errors
from snowflake.connector.cursor import SnowflakeCursor

from sqlmill.engines.database import Database
from sqlmill.engines.snowflake import Snowflake, SnowflakeProfile
from sqlmill.engines.snowflake.connection import PAGE_ROWS, SnowflakeCatalog
from sqlmill.engines.snowflake.dialect import SnowflakeDdl
from sqlmill.engines.snowflake.driver import driver_arguments
from sqlmill.errors import DatabaseError, DataError
from sqlmill.events import Reporter
from sqlmill.project.profile import Target


def sent(statements):
    return [" ".join(statement.sql.partition("/* {")[0].split()) for statement in statements]


def test_names_are_unquoted_so_that_existing_tables_are_found(project):
    project.query("create schema analytics; create table analytics.m as select 1 as id")
    project.write({"models/m.sql": "{{ config(materialized='incremental') }} select id from {{ ref('s') }}"})
    project.write({"seeds/s.csv": "id,order,Sale Price\n2,3,4\n"})
    project.run("build")
    assert project.column("select id from analytics.m order by id") == [1, 2]
    assert [row[0] for row in project.warehouse.run("describe table analytics.s")] == ["ID", "ORDER", "Sale Price"]


def test_the_configs_of_a_table(project, statements):
    project.write(
        {
            "models/a.sql": "{{ config(materialized='table', cluster_by=['id'], copy_grants=true) }} select 1 as id",
            "models/b.sql": "{{ config(materialized='table', transient=false) }} select 1 as id",
        }
    )
    project.run("run")
    schema = f"{project.warehouse.output['database']}.analytics"
    assert {
        f"create or replace transient table {schema}.a copy grants as ( select * from ( select 1 as id ) order by id )",
        f"alter table {schema}.a cluster by (id)",
        f"create or replace table {schema}.b as ( select 1 as id )",
    } <= set(sent(statements))


def test_a_models_tag_and_warehouse_last_only_for_that_model(project, statements):
    project.write_profile(warehouse="small", query_tag="usual", threads=1)
    project.write(
        {
            "models/a.sql": "{{ config(query_tag=\"it's a\", snowflake_warehouse='large') }} select 1 as id",
            "models/b.sql": "select * from {{ ref('a') }}",
        }
    )
    project.run("run")
    steps = [sql.partition(" trial_")[0] for sql in sent(statements) if not sql.startswith(("show", "create schema"))]
    assert steps == [
        *("alter session set query_tag = 'it\\'s a'", "use warehouse large", "create or replace view"),
        *("alter session set query_tag = 'usual'", "use warehouse small", "create or replace view"),
    ]


@pytest.mark.parametrize(("setting", "is_last"), [("", True), ("hi", True), ("{comment: hi, append: false}", False)])
def test_the_query_comment_goes_last_unless_the_project_says_otherwise(project, statements, setting, is_last):
    project.configure(setting and f"query-comment: {setting}")
    project.write({"models/m.sql": "select 1 as id -- a remark"})
    project.run("run")
    assert {(each.sql.endswith("*/"), each.sql.startswith("/*")) for each in statements} == {(is_last, not is_last)}


def test_each_result_names_its_query(project, monkeypatch):
    ids, execute = {}, SnowflakeCursor.execute

    def noting(cursor, sql, *args, **kwargs):
        execute(cursor, sql, *args, **kwargs)
        ids[cursor.sfqid] = sql.split()[0]
        return cursor

    monkeypatch.setattr(SnowflakeCursor, "execute", noting)
    config = "materialized='incremental', incremental_strategy='delete+insert', unique_key='id'"
    project.write(
        {
            "seeds/s.csv": "id\n1\n",
            "models/a.sql": "{{ config(materialized='table', cluster_by='id') }} select 1 as id",
            "models/b.sql": f"{{{{ config({config}) }}}} select 1 as id",
            "tests/t.sql": "select 1 as id where false",
        }
    )
    for _ in range(2):
        project.run("build")
    results = project.artifact("run_results.json")["results"]
    verbs = {each["unique_id"].split(".")[2]: ids[each["adapter_response"]["query_id"]] for each in results}
    assert verbs == {"s": "insert", "a": "create", "b": "insert", "t": "select"}


def test_what_only_dbt_snowflake_builds_stops_only_its_node(project):
    project.write(
        {
            "models/fine.sql": "{{ config(materialized='table', table_format='default') }} select 1 as id",
            "models/iceberg.sql": "{{ config(materialized='table', table_format='iceberg') }} select 1 as id",
            "models/snowpark.py": "def model(dbt, session):\n    return session.range(1)",
        }
    )
    project.run("run", code=1)
    assert project.relations() == {"fine": "table"}
    refused = [each for each in project.artifact("run_results.json")["results"] if each["status"] == "error"]
    assert ["adapter: dbt" in each["message"] for each in refused] == [True] * 2


def test_a_seed_that_fits_keeps_its_table_and_a_large_one_is_uploaded(project, statements):
    for count in (2, 10_001):
        statements.clear()
        project.write({"seeds/s.csv": "id,name\n" + "".join(f"{n},it's\\{n}\n" for n in range(count)) + f"{count},\n"})
        project.run("seed")
        assert project.query("select count(*), count(name), min(name) from analytics.s") == [
            (count + 1, count, "it's\\0")
        ]
        assert any(sql.startswith("put") for sql in sent(statements)) == (count > 2)
        assert any(sql.startswith("insert overwrite") for sql in sent(statements)) == (count > 2)
        assert not any("copy grants" in sql for sql in sent(statements))  # which would keep future grants from it


def test_insert_overwrite_replaces_every_row(project):
    for id in (1, 2):
        config = "materialized='incremental', incremental_strategy='insert_overwrite'"
        project.write({"models/m.sql": f"{{{{ config({config}) }}}} select {id} as id"})
        project.run("run")
    assert project.column("select id from analytics.m") == [2]


def test_a_failed_insert_rolls_back_its_delete_before_any_drop(project, statements):
    project.query("create schema analytics; create table analytics.m (id int, v int not null)")
    project.query("insert into analytics.m values (1, 1)")
    config = "materialized='incremental', incremental_strategy='delete+insert', unique_key='id'"
    project.write({"models/m.sql": f"{{{{ config({config}) }}}} select 1 as id, cast(null as int) as v"})
    project.run("run", code=1)
    verbs = [sql.split()[0] for sql in sent(statements)]
    assert verbs[verbs.index("begin") :][:4] == ["begin", "delete", "insert", "rollback"]
    assert project.query("select * from analytics.m") == [(1, 1)]


def test_freshness_without_a_field_reads_the_tables_record(project):
    project.query("create schema raw; create table raw.t as select 1 as id")
    rule = "freshness: {error_after: {count: 1, period: hour}}"
    project.write({"models/s.yml": f"sources: [{{name: raw, {rule}, tables: [{{name: t}}, {{name: gone}}]}}]"})
    assert "was not found" in project.run("source freshness", code=1).output
    assert {each["unique_id"]: each["status"] for each in project.artifact("sources.json")["results"]} == {
        "source.trial.raw.t": "error",  # the emulator dates every table 1970
        "source.trial.raw.gone": "runtime error",
    }


def test_fixtures_of_nested_types(project):
    parent = "select parse_json('1') as v"
    row = """{v: {a: null, b: [1]}}"""
    assert "PASS=3" in pass_row_through(project, parent, row)


@pytest.mark.parametrize(("copies", "revoked"), [(False, []), (True, ["FUTURE"])])
def test_future_grants_are_revoked_only_from_a_table_that_copies_grants(project, monkeypatch, copies, revoked):
    names = []
    monkeypatch.setattr(SnowflakeCatalog, "grants", lambda *_: {"select": ["FUTURE"]})  # the emulator has no GRANT
    monkeypatch.setattr(SnowflakeDdl, "grant", lambda *_: "select 1")
    monkeypatch.setattr(SnowflakeDdl, "revoke", lambda *given: names.extend(given[-1]) or "select 1")
    config = f"materialized='table', copy_grants={copies}, grants={{'select': ['bi']}}"
    project.write({"models/m.sql": f"{{{{ config({config}) }}}} select 1 as id"})
    for _ in range(2):
        project.run("run")
    assert [name.strip('"') for name in names] == revoked


def test_a_seed_with_policies_is_refilled_and_not_replaced(project, monkeypatch, statements):
    project.write({"seeds/m.csv": "id,pay\n1,5\n"})
    project.run("seed")
    monkeypatch.setattr(SnowflakeCatalog, "policies", lambda *_: ["masking policy"])  # the emulator has none
    statements.clear()
    for text, code in (("id,pay,team\n2,6,x\n", 0), ("id,wage,team\n3,7,y\n", 1)):
        project.write({"seeds/m.csv": text})
        project.run("seed", code=code)
        assert project.query("select * from analytics.m") == [(2, 6, "x")]
    assert not [sql for sql in sent(statements) if sql.startswith("create or replace transient")]
    assert "dropped its masking policy" in project.run("seed --full-refresh").output
    assert not [sql for sql in sent(statements) if "copy grants" in sql]


def test_a_float_holds_what_a_double_does(project):
    for value in ("cast(0.5 as float)", "123456789"):
        project.write({"models/m.sql": f"{{{{ config(materialized='incremental') }}}} select {value} as v"})
        assert "widened" not in project.run("run").output
    assert project.column("select v from analytics.m order by v") == [0.5, 123456789]


@pytest.fixture
def mocked(monkeypatch):
    engine = Snowflake(Target("dev", "trial", "snowflake", 1, {"account": "a", "database": "d", "schema": "s"}, "", 1))
    driver = mock.MagicMock(session_id=4711)
    monkeypatch.setattr("snowflake.connector.connect", lambda **arguments: driver)
    return Database(
        engine, Reporter(), lambda relation: False
    ).connection(), driver.cursor.return_value.__enter__.return_value


def test_a_schema_is_listed_a_page_at_a_time(mocked):
    connection, cursor = mocked
    cursor.description = [("name",), ("kind",)]
    cursor.fetchall.side_effect = [[(f"T{number:05}", "TABLE") for number in range(PAGE_ROWS)], [("V", "VIEW")]]
    assert len(connection.catalog.list_relations(connection.engine.relation("d", "s"))) == PAGE_ROWS + 1
    assert cursor.execute.call_args.args == ("show objects in schema d.s limit 10000 from 'T09999'",)


def test_grants_are_read_without_the_owners_and_given_one_at_a_time(mocked):
    connection, cursor = mocked
    cursor.description = [(name,) for name in ("privilege", "granted_to", "grantee_name")]
    cursor.fetchall.return_value = [("OWNERSHIP", "ROLE", "ETL"), ("SELECT", "ROLE", "BI"), ("SELECT", "SHARE", "X")]
    table = connection.engine.relation("d", "s", "t", "table")
    assert connection.catalog.grants(table) == {"select": ["BI"]}
    connection.execute(connection.ddl.grant(table, "select", ["a", "b"]))
    granted = [call.args[0].strip() for call in cursor.execute.call_args_list[1:]]
    assert granted == ["grant select on table d.s.t to a", "grant select on table d.s.t to b"]


def test_a_new_or_wider_column_keeps_its_collation(mocked):
    connection, cursor = mocked
    table = connection.engine.relation("d", "s", "t", "table")
    column = connection.engine.column.from_description("V", "VARCHAR(5) COLLATE 'en-ci'")
    connection.add_column(table, column)
    connection.retype_column(table, column, "VARCHAR(9)")
    assert [call.args[0] for call in cursor.execute.call_args_list] == [
        """alter table d.s.t add column "V" VARCHAR(5) collate 'en-ci'""",
        """alter table d.s.t alter column "V" set data type VARCHAR(9) collate 'en-ci'""",
    ]


@pytest.mark.parametrize(
    ("definition", "referenced", "named"),
    [
        ("(V NUMBER(5,0)) WITH ROW ACCESS POLICY #unknown_policy", [], "row access policy"),
        ("(V NUMBER(5,0) WITH MASKING POLICY D.S.P)", [("MASKING_POLICY",)], "masking policy"),
        ("(V NUMBER(5,0) WITH TAG (D.S.PII='yes'))", [], "tag"),
        ("(V NUMBER(5,0))", [("MASKING_POLICY",)], "masking policy"),
        ("(V NUMBER(5,0) COMMENT 'has no masking policy', TAG VARCHAR(5))", [], None),
    ],
)
def test_a_table_with_policies_is_never_written_anew(mocked, definition, referenced, named):
    connection, cursor = mocked
    cursor.fetchall.side_effect = [[(f"create or replace TABLE T {definition};",)], referenced]
    with pytest.raises(DataError, match=f"lose its {named}, and") if named else contextlib.nullcontext():
        connection.rewrite(connection.engine.relation("d", "s", "t", "table"), ["cast(v as float) as v"])
    assert cursor.execute.call_args.args[0].startswith("create") == (named is None)


def test_the_account_and_a_private_stage_reach_the_driver():
    given = {"account": "org-my_team", "database": "d", "schema": "s", "s3_stage_vpce_dns_name": "stage.example"}
    arguments = driver_arguments(Snowflake(Target("dev", "trial", "snowflake", 1, given, "", 1)).profile)
    assert arguments["account"] == "org-my-team"
    assert arguments["session_parameters"]["S3_STAGE_VPCE_DNS_NAME"] == "stage.example"


@pytest.mark.parametrize(("error", "attempts"), [(errors.OperationalError, 3), (errors.ProgrammingError, 1)])
def test_signing_in_is_repeated_only_after_a_transient_fault(monkeypatch, error, attempts):
    keys = {"account": "a", "database": "d", "schema": "s", "connect_retries": "2", "connect_timeout": 0}
    monkeypatch.setattr("snowflake.connector.connect", connect := mock.Mock(side_effect=error("refused")))
    database = Database(Snowflake(Target("dev", "trial", "snowflake", 1, keys, "", 1)), Reporter(), lambda _: False)
    with pytest.raises(DatabaseError, match="refused"):
        database.connection()
    assert connect.call_count == attempts


def test_an_interruption_cancels_the_sessions_queries(mocked):
    connection, cursor = mocked
    connection.driver.interrupt()
    cursor.execute.assert_called_once_with("select system$cancel_all_queries(4711)")


def arguments_for(keys):
    return driver_arguments(SnowflakeProfile(account="a", database="d", schema="s", **keys))


def test_a_private_key_in_each_form(tmp_path):
    key, locked = rsa.generate_private_key(65537, 2048), serialization.BestAvailableEncryption(b"phrase")
    pem, der = (key.private_bytes(form, PrivateFormat.PKCS8, locked) for form in (Encoding.PEM, Encoding.DER))
    (tmp_path / "key.p8").write_bytes(pem)
    plain = key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, serialization.NoEncryption())
    for given in (
        {"private_key": pem.decode()},
        {"private_key": base64.b64encode(der).decode()},
        {"private_key_path": str(tmp_path / "key.p8")},
    ):
        assert arguments_for(given | {"private_key_passphrase": "phrase"})["private_key"] == plain
        with pytest.raises(DatabaseError, match="private key"):
            arguments_for(given)


def test_a_refresh_token_is_exchanged_for_an_access_token():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"access_token": f"{self.path} {self.headers['Authorization']} {form}"}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        place = {"host": "127.0.0.1", "port": server.server_port, "protocol": "http"}
        token = arguments_for(place | {"oauth_client_id": "a", "oauth_client_secret": "b", "token": "c"})["token"]
    assert token == "/oauth/token-request Basic YTpi grant_type=refresh_token&refresh_token=c"
