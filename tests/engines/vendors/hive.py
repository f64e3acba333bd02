"""Hive: the real driver, whose statements are recorded on their way to Spark's Thrift server."""

import contextlib
import re

import impala.dbapi
from dbt.adapters.hive.connections import HiveConnectionWrapper
from engines.servers import spark_thrift
from engines.vendors.recording import Recorder, plain
from impala.error import HiveServer2Error


class Hive(Recorder):
    lacks = ("by_time", "by_value", "keyed", "batched")  # these need MERGE, which Spark's own tables lack
    refuses = None  # HiveMock plays the other kinds
    settings = """
        models: {trial: {keyed: {+enabled: false}, batched: {+enabled: false}}}
        snapshots: {+enabled: false}
    """

    @staticmethod
    @contextlib.contextmanager
    def server(folder):
        process, port = spark_thrift.start(folder)
        yield port
        process.stop()

    def install(self):
        place = {"host": "127.0.0.1", "port": self.port, "user": "tester", "password": "unused"}
        self.output = place | {"auth_type": "ldap", "use_ssl": False, "use_http_transport": False}
        self.cursor = impala.dbapi.connect(auth_mechanism="LDAP", **place).cursor()
        for schema in ("analytics", "analytics_dbt_test__audit", "copies"):
            self.cursor.execute(f"drop schema if exists {schema} cascade")
        self._speak_spark(HiveConnectionWrapper.execute)
        self.listen_to(HiveConnectionWrapper, "execute")

    def _speak_spark(self, execute):
        """Spark has no temporary tables or materialized views, and its listings have other columns than Hive's."""

        def translating(driver, sql, *arguments):
            sql = re.sub(r"create temporary table\s+", "create or replace view analytics.", sql)
            if re.search(r"show (tables|views)\s+in", sql):
                execute(driver, sql, *arguments)
                names = ", ".join(f"'{name}'" for _, name, is_local in driver.fetchall() if not is_local)
                sql = f"select explode(array({names})) as tab_name"
            sql = re.sub(r"(?<=if exists )(?=\w+__dbt_tmp)", "analytics.", sql.replace("materialized view", "view"))
            try:
                execute(driver, sql, *arguments)
            except HiveServer2Error as error:
                if not ("drop table if exists" in sql and "WRONG_COMMAND" in str(error)):  # Hive passes over a view
                    raise
            if re.match("create|insert|alter|drop", plain(sql)):  # the driver cannot fetch a result without columns
                execute(driver, "select 1 where false")

        HiveConnectionWrapper.execute = translating

    def rows(self, table, columns):
        self.cursor.execute(f"refresh table analytics.{table}")
        self.cursor.execute(f"select {columns} from analytics.{table}")
        return self.cursor.fetchall()
