"""Trino with the catalogs: `iceberg`, which has MERGE and CREATE OR REPLACE, and `memory`, which has neither.

A third, `guarded`, has access rules: the schema `filtered` has a row filter and the schema `masked` a column mask.
"""

import contextlib
import json

import trino
from engines.servers import INSTALLED, Process, RemoteWarehouse
from warehouses import free_port

HOME = INSTALLED / "opt/trino-server"
ALL = {"privileges": ["SELECT", "INSERT", "UPDATE", "DELETE", "OWNERSHIP"]}
RULES = {
    "tables": [
        {"schema": "filtered", "table": "m", "filter": "id>1", **ALL},
        {"schema": "masked", "table": "m", "columns": [{"name": "id", "mask": "0"}], **ALL},
        ALL,
    ]
}


class Server:
    def __init__(self, folder, with_worker=False):
        self.folder, self.port, self.data = folder, free_port(), folder / "iceberg"
        self.data.mkdir()
        (folder / "guarded").mkdir()
        (folder / "plugin").mkdir()
        for plugin in ("iceberg", "memory"):
            (folder / "plugin" / plugin).symlink_to(HOME / "plugin" / plugin)
        self.nodes = [self._start("coordinator", self.port, f"node-scheduler.include-coordinator={not with_worker}")]
        if with_worker:
            self.nodes.append(self._start("worker", free_port(), ""))
        try:
            self.nodes[-1].wait_until(self._has_all_nodes)
        except BaseException:
            self.stop()
            raise

    def _start(self, role, port, more):
        home = self.folder / role
        (home / "etc/catalog").mkdir(parents=True)
        files = {
            "config.properties": f"""
                coordinator={role == "coordinator"} {more} http-server.http.port={port} http-server.log.enabled=false
                discovery.uri=http://127.0.0.1:{self.port} plugin.dir={self.folder}/plugin task.concurrency=1
                node.environment=test node.id={role} node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1
                query.max-hash-partition-count=1 query.min-hash-partition-count=1
                optimizer.join-reordering-strategy=NONE enable-dynamic-filtering=false
                task.status-refresh-max-wait=10s task.info-update-interval=10s""",
            "catalog/iceberg.properties": f"""
                connector.name=iceberg iceberg.catalog.type=TESTING_FILE_METASTORE
                hive.metastore.catalog.dir=file://{self.data} iceberg.extended-statistics.collect-on-write=false
                iceberg.table-statistics-enabled=false""",
            "catalog/memory.properties": "connector.name=memory",
            "catalog/guarded.properties": f"""
                connector.name=iceberg iceberg.catalog.type=TESTING_FILE_METASTORE
                hive.metastore.catalog.dir=file://{self.folder}/guarded
                iceberg.security=FILE security.config-file=etc/rules.json""",
            "rules.json": json.dumps(RULES),
        }
        for name, text in files.items():
            (home / "etc" / name).write_text("\n".join(text.split()).replace("True", "true").replace("False", "false"))
        options = (
            "-Xmx3G -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512M -XX:+UseSerialGC -Xmn1G -Duser.timezone=UTC"
        )
        java = [INSTALLED / "bin/java", *options.split(), "-Djdk.attach.allowAttachSelf=true", "-cp", f"{HOME}/lib/*"]
        return Process([*java, "-Dconfig=etc/config.properties", "io.trino.server.TrinoServer"], home)

    def _has_all_nodes(self):
        assert len(self.run("select * from system.runtime.nodes where state = 'active'")) == len(self.nodes)
        self.run("show schemas from iceberg")

    def run(self, sql):
        settings = {"user": "tester", "catalog": "iceberg", "timezone": "UTC", "max_attempts": 1}
        with trino.dbapi.connect("127.0.0.1", self.port, **settings) as connection:
            return connection.cursor().execute(sql).fetchall()

    def stop(self):
        for node in self.nodes:
            node.stop()

    @contextlib.contextmanager
    def new_database(self):
        yield Warehouse(self)
        for (schema,) in self.run("show schemas from iceberg"):
            if schema != "information_schema":
                self.run(f'drop schema "{schema}" cascade')


class Warehouse(RemoteWarehouse):
    engine = "trino"

    def __init__(self, server):
        self.server, self.run = server, server.run
        self.output = {"host": "127.0.0.1", "port": server.port, "user": "tester", "catalog": "iceberg"}
        self.output["timezone"] = "UTC"
