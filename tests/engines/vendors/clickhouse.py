"""ClickHouse: the real engine, and the real driver, whose requests are recorded on their way."""

import contextlib

from dbt.adapters.clickhouse.httpclient import ChHttpClient
from engines.servers.clickhouse import Server, Warehouse, connect
from engines.vendors import kinds
from engines.vendors.recording import Recorder


class ClickHouse(Recorder):
    time_type = "DateTime"
    settings = "models: {trial: {batched: {+unique_key: id}}}"
    files = kinds.once("materialized_view")
    refuses = kinds.NO_PYTHON | kinds.NO_FUNCTION | {"merged": "strategy 'merge' is not valid"}
    untried = ("dictionary", "distributed_table", "distributed_incremental")  # they reach a server by its address

    @staticmethod
    @contextlib.contextmanager
    def server(folder):
        server = Server(folder)
        yield server.port
        server.stop()

    def install(self):
        self.warehouse = Warehouse(connect(self.port), self.port)
        self.warehouse.empty()
        self.output = self.warehouse.output | {"use_lw_deletes": True, "custom_settings": {}}
        for method in ("query", "command", "columns_in_query"):
            self.listen_to(ChHttpClient, method)

    def rows(self, table, columns):
        return self.warehouse.run(f"select {columns} from analytics.{table}")
