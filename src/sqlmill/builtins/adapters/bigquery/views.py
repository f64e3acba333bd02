"""Views, materialized views and copies."""

from __future__ import annotations

from sqlmill.builtins.adapters.bigquery.adapter import BigQueryAdapter, connection_of
from sqlmill.builtins.adapters.bigquery.relations import layout
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.models import may_change_indexes
from sqlmill.builtins.relations import with_header
from sqlmill.builtins.steps import AROUND_MATERIALIZED_VIEW
from sqlmill.context.results import AttributeDict
from sqlmill.context.scope import Scope
from sqlmill.engines.bigquery.ddl import create_sql
from sqlmill.engines.bigquery.options import materialized_view_options
from sqlmill.engines.bigquery.partitions import Partitioning
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, TemplateError
from sqlmill.graph.nodes import Built, Code, Json, Source

_REPLACING = ("get_replace_sql", "get_replace_materialized_view_sql")


def bigquery__create_or_replace_view(scope: Scope) -> object:
    return scope.call("create_or_replace_view")


def materialization_view_bigquery(scope: Scope) -> object:
    made = scope.call("bigquery__create_or_replace_view")
    if scope.follows("bigquery__create_or_replace_view") and scope.this:  # dbt's leaves the comments to its caller
        scope.call("persist_docs", view := scope.this.replace(type="view"), scope.lookup("model"))
        scope.watcher.written(view, True)
    _authorize(scope)
    return made


def _authorize(scope: Scope) -> None:
    if scope.node and scope.node.unique_id not in scope.run.staging:  # an untested view gets no access
        datasets = scope.settings.get("grant_access_to") or []
        for dataset in datasets if isinstance(datasets, list) else [datasets]:
            BigQueryAdapter(scope).grant_access_to(scope.this, "view", None, dataset)


def _options(scope: Scope) -> Json:
    return materialized_view_options(scope.settings, scope.node.description if scope.node else "")


def bigquery__get_create_materialized_view_as_sql(scope: Scope, relation: Relation, sql: Sql) -> str:
    """https://cloud.google.com/bigquery/docs/materialized-views-create"""
    clauses = [*layout(scope), scope.call("bigquery_options", _options(scope))]
    return with_header(scope, create_sql(relation.replace(type="materialized_view"), "", clauses, str(sql)))


def bigquery__get_replace_materialized_view_as_sql(scope: Scope, relation: Relation, sql: Sql) -> object:
    return scope.call("get_create_materialized_view_as_sql", relation, sql)


def bigquery__refresh_materialized_view(scope: Scope, relation: Relation) -> str:
    """https://cloud.google.com/bigquery/docs/materialized-views-manage#manual-refresh"""
    return f"call bq.refresh_materialized_view({scope.dialect.text(relation.quote(False, False, False).render())})"


def bigquery__get_materialized_view_configuration_changes(
    scope: Scope, existing_relation: Relation, new_config: Json
) -> AttributeDict | None:
    catalog, wanted = connection_of(scope).catalog, _options(scope)
    partitioning = Partitioning.parse(new_config.get("partition_by"))
    is_alike = catalog.is_laid_out_as(existing_relation, partitioning, new_config.get("cluster_by"))
    options = catalog.changed_options(existing_relation, wanted)
    if is_alike and not options:
        return None
    context = AttributeDict(as_ddl_dict=lambda: options | _renewal(wanted))
    return AttributeDict(has_changes=True, requires_full_refresh=not is_alike, options=AttributeDict(context=context))


def _renewal(options: Json) -> Json:
    """`hours_to_expiration` counts from the last run."""
    return {key: value for key, value in options.items() if key == "expiration_timestamp"}


def _altering(scope: Scope, view: Relation, options: Json) -> str:
    return f"alter materialized view {view.render()} set {scope.call('bigquery_options', options)}"


def bigquery__get_alter_materialized_view_as_sql(
    scope: Scope,
    relation: Relation,
    configuration_changes: Json,
    sql: Sql,
    existing_relation: Relation,
    backup_relation: Relation | None,
    intermediate_relation: Relation | None,
) -> object:
    if configuration_changes["requires_full_refresh"]:
        return scope.call("get_replace_sql", existing_relation, relation, sql)
    return _altering(scope, relation, configuration_changes["options"].context.as_ddl_dict())


def materialization_materialized_view_bigquery(scope: Scope) -> object:
    if scope.follows("materialized_view_get_build_sql", *_REPLACING, *AROUND_MATERIALIZED_VIEW):
        made = scope.call("dbt.materialization_materialized_view_default")
    else:
        with Build(scope, "materialized_view") as build:
            if not _is_kept(build, sql := scope.lookup("sql")):
                is_same_kind = build.existing and build.existing.is_materialized_view
                step = "bigquery__get_replace" if is_same_kind else "get_create"
                build.replace(lambda view: scope.call(f"{step}_materialized_view_as_sql", view, sql))
        made = build.result
    _authorize(scope)
    return made


def _is_kept(build: Build, sql: str) -> bool:
    """Refresh or alter the view that is there, unless it must be made again. dbt would keep an outdated query."""
    scope, old, view = build.scope, build.existing, build.target
    if not (old and old.is_materialized_view) or scope.call("should_full_refresh"):
        return False
    if not build.connection.catalog.is_defined_as(view, sql):
        return False
    if changes := scope.call("get_materialized_view_configuration_changes", old, scope.config):
        if not may_change_indexes(scope, view, "configs"):
            scope.call("materialized_view_execute_no_op", view)
        elif changes["requires_full_refresh"] and not scope.follows("get_alter_materialized_view_as_sql"):
            return False
        else:
            build.run_main(scope.call("get_alter_materialized_view_as_sql", view, changes, sql, old, None, None))
    elif renewal := _renewal(_options(scope)):  # as in dbt, a run that alters the view is not billed for a refresh
        build.run_main(_altering(scope, view, renewal))
    else:
        try:
            build.run_main(scope.call("refresh_materialized_view", view))
        except DatabaseError:
            if not _has_newer_parent(build):
                raise
            return False
    return True


def _has_newer_parent(build: Build) -> bool:
    """A view whose base table was made again cannot be refreshed.

    https://cloud.google.com/bigquery/docs/materialized-views-manage#delete
    """
    run, catalog = build.scope.run, connection_of(build.scope).catalog
    parents = (run.manifest.nodes[key] for key in build.node.parents)
    tables = (catalog.find(run.relation_of(each)) for each in parents if isinstance(each, Built | Source))
    return any(table and table.created > catalog.table(build.target).created for table in tables)


def materialization_copy_bigquery(scope: Scope) -> Json:
    """The tables that the model names, by a copy job. Its SQL is not run."""
    with Build(scope, "table") as build:
        ref, node, way = scope.lookup("ref"), build.node, build.config.get("copy_materialization") or "table"
        assert isinstance(node, Code)
        tables = [ref(each.package, each.name, version=each.version) for each in node.refs]
        tables += [scope.call("source", *names) for names in node.sources]
        if not tables:
            raise TemplateError("A model that is materialized as a copy needs a ref() or a source().")
        build.report(BigQueryAdapter(scope).copy_table(list(dict.fromkeys(tables)), build.target, way))
    return build.result
