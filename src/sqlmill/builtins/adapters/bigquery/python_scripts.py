"""Scripts that run a Python model and write its table. sqlmill does not submit them."""

from __future__ import annotations

from sqlmill.builtins.python_scripts import AS_SPARK_FRAME
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation


def _path(table: Relation) -> str:
    return repr(".".join(filter(None, table.path)))


def py_write_table(scope: Scope, compiled_code: str, target_relation: Relation) -> str:
    """https://github.com/GoogleCloudDataproc/spark-bigquery-connector"""
    return (
        "from pyspark.sql import SparkSession\n"
        "spark = SparkSession.builder.getOrCreate()\n"
        "spark.conf.set('viewsEnabled', 'true')\n"
        f"spark.conf.set('materializationDataset', {target_relation.schema!r})\n{compiled_code}\n"
        "rows = model(dbtObj(lambda name: spark.read.format('bigquery').load(name.replace('`', ''))), spark)\n"
        f"{AS_SPARK_FRAME}rows.write.mode('overwrite').format('bigquery').option('writeMethod', 'direct')"
        f".save({_path(target_relation)})\n"
    )


def bigframes_write_table(scope: Scope, compiled_code: str, target_relation: Relation) -> str:
    """https://cloud.google.com/python/docs/reference/bigframes/latest"""
    return (
        "import bigframes.pandas as bpd\n"
        f"bpd.options.bigquery.project = {target_relation.database!r}\n{compiled_code}\n"
        "rows = model(dbtObj(lambda name: bpd.read_gbq(name.replace('`', ''))), bpd.get_global_session())\n"
        f"rows.to_gbq({_path(target_relation)}, if_exists='replace')\n"
    )
