"""The Spark Connect server that comes with pyspark, on Parquet tables."""

import contextlib
import socket
from pathlib import Path

import pyspark
from engines.servers import Process, RemoteWarehouse
from engines.servers.spark_settings import ENVIRONMENT, SETTINGS
from pyspark.sql.connect.session import SparkSession
from warehouses import free_port


class Server:
    def __init__(self, folder):
        self.port = free_port()
        settings = SETTINGS | {
            "spark.driver.memory": "2g",
            "spark.log.level": "ERROR",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": self.port,
            "spark.sql.catalogImplementation": "in-memory",
            "spark.sql.filesourceTableRelationCacheSize": "0",  # or the tests' session misses what others write
        }
        home = Path(pyspark.__file__).parent
        command = [home / "bin/spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        command += [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
        self.process = Process(command, folder, ENVIRONMENT | {"SPARK_HOME": str(home)})
        self.process.wait_until(lambda: socket.create_connection(("127.0.0.1", self.port)).close())
        self.session = SparkSession(f"sc://127.0.0.1:{self.port}")

    def run(self, sql):
        return self.session.sql(sql).collect()

    def stop(self):
        self.session.stop()
        self.process.stop()

    @contextlib.contextmanager
    def new_database(self):
        yield Warehouse(self)
        for (schema,) in self.session.sql("show schemas").collect():
            if schema != "default":
                self.session.sql(f"drop schema {schema} cascade")


class Warehouse(RemoteWarehouse):
    engine = "spark"

    def __init__(self, server):
        self.server, self.run = server, server.run
        self.output = {"method": "spark-connect", "host": "127.0.0.1", "port": server.port}

    def relations(self, schema):
        if not self.run(f"show schemas like '{schema}'"):
            return {}
        views = [row.viewName for row in self.run(f"show views in {schema}")]
        names = [row.tableName for row in self.run(f"show tables in {schema}")]
        return {name: "view" if name in views else "table" for name in names}
