"""Semantic models, metrics and saved queries. They build nothing, but are selectable and in the manifest."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import msgspec

from sqlmill.errors import ProjectError
from sqlmill.graph.nodes import Declared, Json, Metric, Ref, SavedQuery, SemanticModel
from sqlmill.parse import semantic_spec as spec
from sqlmill.parse.semantic_metrics import as_text, flat_type_params, nested_type_params, where_filters

Render = Callable[[str], object]
Configure = Callable[[str, list[str], Json], tuple[Json, Json]]

# Their Jinja calls MetricFlow's functions, such as Dimension(), and is rendered when a metric is queried.
_UNRENDERED_KEYS = ("filter", "where")


def parse_semantic(
    document: Json, *, package: str, path: str, original_file_path: str, render: Render, configure: Configure
) -> list[Declared]:
    """The semantic nodes of one properties file, enabled or not."""
    file = _File(package, path, original_file_path, render, configure)
    sections: dict[str, Callable[[Json], object]] = {
        "metrics": lambda entry: file.add_metric(file.metric_spec(entry)),
        "semantic_models": lambda entry: file.add_semantic_model(spec.read(file.rendered(entry), spec.SemanticModel)),
        "saved_queries": lambda entry: file.add_saved_query(spec.read(file.rendered(entry), spec.SavedQuery)),
    }
    for section, add in sections.items():
        for entry in _entries(document, section):
            with _inside(section, entry):
                add(entry)
    for entry in _entries(document, "models"):
        if entry.get("semantic_model") not in (None, False):
            with _inside("models", entry):
                file.add_from_model(entry)
    return file.nodes


def _entries(parent: Json, key: str) -> list[Json]:
    entries = parent.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ProjectError(f"'{key}' must be a list of entries, each starting with '- name:'.")
    return entries


@contextmanager
def _inside(section: str, entry: Json) -> Iterator[None]:
    try:
        yield
    except ProjectError as error:
        name = f" '{entry['name']}'" if "name" in entry else ""
        raise ProjectError(f"In {section}{name}: {error.message}", error.path, error.line) from None


@dataclass
class _File:
    package: str
    path: str
    original_file_path: str
    render: Render
    configure: Configure
    nodes: list[Declared] = field(default_factory=list)

    def rendered(self, value: object) -> Any:
        if isinstance(value, list):
            return [self.rendered(item) for item in value]
        if isinstance(value, dict):
            return {key: item if key in _UNRENDERED_KEYS else self.rendered(item) for key, item in value.items()}
        return self.render(value) if isinstance(value, str) else value

    def _common(self, resource_type: str, project_key: str, given: spec.Element, **defaults: object) -> Json:
        fqn = [self.package, *PurePath(self.path).parts[:-1], given.name]
        own = given.config or {}
        merged, unrendered = self.configure(project_key, fqn, own)
        config: Json = {"enabled": True, "group": None, "meta": {}} | defaults | merged
        return {
            "name": given.name,
            "package_name": self.package,
            "path": self.path,
            "original_file_path": self.original_file_path,
            "unique_id": f"{resource_type}.{self.package}.{given.name}",
            "fqn": fqn,
            "description": given.description,
            "label": given.label,
            "config": config,
            "unrendered_config": unrendered if resource_type == "metric" else own,
            "group": config["group"],
        }

    def add_semantic_model(self, given: spec.SemanticModel) -> SemanticModel:
        common = self._common("semantic_model", "semantic-models", given)
        meta = common["config"]["meta"]
        node = SemanticModel(
            **common,
            model=given.model,
            refs=[self._ref(given.model)],
            defaults=msgspec.to_builtins(given.defaults),
            entities=[_element(entity, meta) for entity in given.entities],
            measures=[_element(measure, meta) | {"create_metric": False} for measure in given.measures],
            dimensions=[_element(each, meta) | {"metadata": None, "datatype": None} for each in given.dimensions],
            primary_entity=given.primary_entity,
        )
        self.nodes.append(node)
        for measure in given.measures:
            if measure.create_metric:
                self.add_metric(_metric_of(measure, node))
        return node

    def metric_spec(self, entry: Json) -> spec.NestedMetric | spec.FlatMetric:
        if "type_params" in entry:
            return spec.read(self.rendered(entry), spec.NestedMetric)
        return spec.read(self.rendered(entry), spec.FlatMetric)

    def add_metric(self, given: spec.NestedMetric | spec.FlatMetric, owner: spec.SemanticModel | None = None) -> None:
        common = self._common("metric", "metrics", given)
        common |= {"label": given.label or given.name, "description": given.description or ""}
        if isinstance(given, spec.NestedMetric):
            common |= {"meta": common["config"]["meta"] or given.meta, "tags": given.tags}
            type_params = nested_type_params(given)
        else:
            type_params = flat_type_params(given, owner)
        self.nodes.append(
            Metric(
                **common,
                type=given.type,
                type_params=type_params,
                filter=where_filters(given.filter),
                time_granularity=given.time_granularity,
            )
        )

    def add_saved_query(self, given: spec.SavedQuery) -> None:
        common = self._common(
            "saved_query", "saved-queries", given, export_as=None, schema=None, cache={"enabled": False}
        )
        config, query = common["config"], given.query_params
        self.nodes.append(
            SavedQuery(
                **common,
                query_params=msgspec.structs.asdict(query) | {"where": where_filters(query.where)},
                exports=[self._export(export, config) for export in given.exports],
                tags=sorted({*_listed(given.tags), *_listed(config.get("tags") or [])}),
            )
        )

    def _export(self, export: spec.Export, query_config: Json) -> Json:
        config = {key: query_config[key] for key in ("export_as", "schema")} | export.config
        if config["export_as"] not in ("table", "view"):
            raise ProjectError(f"The export '{export.name}' needs 'export_as: table' or 'export_as: view'.")
        return {
            "name": export.name,
            "config": {
                "export_as": config["export_as"],
                "schema_name": config["schema"] or self.render("{{ target.schema }}"),
                "alias": config.get("alias") or export.name,
                "database": config.get("database") or self.render("{{ target.database }}"),
            },
            "unrendered_config": export.config,
        }

    def add_from_model(self, entry: Json) -> None:
        """The newer spec, in which a model and its columns carry the semantic model and its metrics."""
        value = self.rendered(entry["semantic_model"])
        if value is False:
            return
        switch = spec.read({} if value is True else value, spec.ModelSwitch)
        if switch.enabled is False:
            return
        keys = ("name", "description", "agg_time_dimension", "primary_entity", "derived_semantics")
        model = self.rendered({key: entry.get(key) for key in keys})
        derived = spec.read(model["derived_semantics"] or {}, spec.DerivedSemantics)
        entities, dimensions = [], []
        for column in _entries(entry, "columns"):
            with _inside("columns", column):
                if column.get("entity"):
                    entities.append(spec.read(self._on_column(column, "entity"), spec.Entity))
                if column.get("dimension"):
                    dimensions.append(spec.read(self._on_column(column, "dimension"), spec.ModelDimension))
        switches = {"enabled": switch.enabled, "group": switch.group}
        given = spec.SemanticModel(
            name=switch.name or model["name"],
            model=f"ref({model['name']!r})",
            description=str(model["description"] or ""),
            config=(switch.config or {}) | {key: on for key, on in switches.items() if on is not None},
            defaults=spec.Defaults(model["agg_time_dimension"]),
            entities=entities + derived.entities,
            dimensions=[_nest(dimension) for dimension in dimensions + derived.dimensions],
            primary_entity=model["primary_entity"],
        )
        self.add_semantic_model(given)
        for metric in _entries(entry, "metrics"):
            with _inside("metrics", metric):
                self.add_metric(self.metric_spec(metric), given)

    def _on_column(self, column: Json, kind: str) -> Json:
        """An entity or a dimension, with what it takes over from its column."""
        is_spelt_out = isinstance(column[kind], dict)
        meta = (column.get("meta") or {}) | ((column.get("config") or {}).get("meta") or {})
        element: Json = {"name": column.get("name"), "description": column.get("description") or ""}
        element |= column[kind] if is_spelt_out else {"type": column[kind]}
        element["config"] = {"meta": meta | ((element.get("config") or {}).get("meta") or {})}
        if element["name"] != column.get("name"):
            element["expr"] = column.get("name")
        if kind == "dimension" and is_spelt_out:  # dbt records no granularity for the short form
            element["granularity"] = column.get("granularity")
        return dict(self.rendered(element))

    def _ref(self, text: str) -> Ref:
        try:
            call = ast.parse(text.strip(), mode="eval").body
        except SyntaxError:
            call = None
        match call:
            case ast.Call(ast.Name("ref"), [_] | [_, _] as names, [] | [ast.keyword("v" | "version")] as versions):
                *package, name = map(self._argument, names)
                version = self._argument(versions[0].value) if versions else None
                return Ref(name, package[0] if package else None, version)
        raise ProjectError(f"'model' must be a ref, such as ref('orders'), not {text}.")

    def _argument(self, argument: ast.expr) -> Any:
        if isinstance(argument, ast.Constant):
            return argument.value
        return self.render("{{ " + ast.unparse(argument) + " }}")


def _element(given: spec.Entity | spec.Measure | spec.Dimension, inherited_meta: Json) -> Json:
    meta = inherited_meta | ((given.config or {}).get("meta") or {})
    return {**msgspec.to_builtins(given), "expr": as_text(given.expr), "config": {"meta": meta}}


def _nest(dimension: spec.ModelDimension) -> spec.Dimension:
    fields = msgspec.structs.asdict(dimension)
    granularity, validity = fields.pop("granularity"), fields.pop("validity_params")
    return spec.Dimension(**fields, type_params=spec.TimeParams(granularity, validity) if granularity else None)


def _metric_of(measure: spec.Measure, owner: SemanticModel) -> spec.NestedMetric:
    return spec.NestedMetric(
        name=measure.name,
        label=measure.label,
        description=measure.description or f"Metric created from measure {measure.name}",
        type_params=spec.TypeParams(measure=measure.name, expr=measure.expr or measure.name),
        config={"enabled": owner.config["enabled"], "meta": owner.config["meta"]},
    )


def _listed(tags: str | list[str]) -> list[str]:
    return [tags] if isinstance(tags, str) else tags
