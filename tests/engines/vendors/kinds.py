"""The files of the nodes that only some vendors have."""


def function(body):
    properties = "functions: [{name: twice, arguments: [{name: n, data_type: int}], returns: {data_type: int}}]"
    return {"functions/twice.sql": body, "functions/twice.yml": properties}


def once(materialized, query="select id from {{ ref('doubled') }}"):
    """Only the first build makes it, as no stand-in can describe one afterwards."""
    return {f"models/a_{materialized}.sql": f"{{{{ config(materialized='{materialized}', tags='once') }}}} {query}"}


def python_model(config="materialized='table'"):
    code = f"def model(dbt, session):\n    dbt.config({config})\n    return dbt.ref('doubled')\n"
    return {"models/in_python.py": code}


def by_strategy(name, strategy, config=""):
    """A second run gives the same rows again."""
    config = f"materialized='incremental', incremental_strategy='{strategy}', {config}"
    return {f"models/{name}.sql": f"{{{{ config({config}) }}}} select changed_at, id from {{{{ ref('staged') }}}}"}


def by_partitions(config):
    """For an adapter that replaces partitions, so that each must be one batch."""
    batches = "event_time='changed_at', batch_size='day', begin='2024-01-01', concurrent_batches=false"
    config = f"materialized='incremental', incremental_strategy='microbatch', {batches}, {config}"
    query = "select id, changed_at, cast({{ var('day', 'changed_at') }} as date) as changed_on from {{ ref('staged') }}"
    return {"models/batched.sql": f"{{{{ config({config}) }}}} {query}"}


BAD_PARTITIONS = {"other batches too": "'2024-01-01'", "old ones would stay": "'2030-01-01'"}
NO_PYTHON = {"in_python": "does not take python"}
NO_OVERWRITE = {"overwritten": "strategy 'insert_overwrite' is not valid"}
NO_MATERIALIZED_VIEW = {"a_materialized_view": "has no materialized views|materialized_view_as_sql` has not been"}
NO_FUNCTION = {"twice": "has no functions"}
INCREMENTAL = {
    "merged": by_strategy("merged", "merge", "unique_key='id'"),
    "replaced": by_strategy("replaced", "delete+insert", "unique_key='id'"),
    "overwritten": by_strategy("overwritten", "insert_overwrite", "partition_by=['id'], partitioned_by=['id']"),
    "in_batches": by_strategy(
        "in_batches", "microbatch", "event_time='changed_at', batch_size='day', begin='2024-01-01', unique_key='id'"
    ),
}
# Each of these is played twice on every vendor whose project has no node of its kind.
OTHERS = INCREMENTAL | {
    "a_materialized_view": once("materialized_view"),
    "twice": function("n * 2"),
    "in_python": python_model(),
}
