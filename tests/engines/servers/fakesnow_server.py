"""Serves fakesnow on the given port, with stand-ins for what Snowflake has and it lacks."""

import re
import sys

import duckdb
import fakesnow.server
import uvicorn
from fakesnow.cursor import FakeSnowflakeCursor
from snowflake.connector.errors import ProgrammingError

STAND_INS = {
    r"create or replace temporary table": "create or replace table",  # it has none with a schema in the name
    r"alter session (un)?set query_tag.*|use warehouse .*": "select 1",
}
execute = FakeSnowflakeCursor.execute


def execute_with_stand_ins(self, command, *args, **kwargs):
    for pattern, stand_in in STAND_INS.items():
        command = re.sub(pattern, stand_in, command)
    try:
        return execute(self, command, *args, **kwargs)
    except duckdb.Error as error:  # as a fault of the server it would be tried again
        raise ProgrammingError(str(error), errno=100000, sqlstate="22000") from error


FakeSnowflakeCursor.execute = execute_with_stand_ins
uvicorn.run(fakesnow.server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
