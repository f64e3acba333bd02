"""The YAML of semantic models, metrics and saved queries: its keys, their types and their defaults."""

from __future__ import annotations

import re
from typing import Literal, TypeVar, get_args

import msgspec
from msgspec import Struct, field

from sqlmill.errors import ProjectError, suggest
from sqlmill.graph.nodes import Json

Aggregation = Literal["sum", "min", "max", "count_distinct", "sum_boolean", "average", "percentile", "median", "count"]
Calculation = Literal["conversions", "conversion_rate"]
DimensionType = Literal["categorical", "time"]
EntityType = Literal["primary", "unique", "foreign", "natural"]
MetricType = Literal["simple", "ratio", "cumulative", "derived", "conversion"]
PeriodAggregation = Literal["first", "last", "average"]
Filter = str | list[str] | None
Expression = str | int | float | bool | None

_CHOICES = (Aggregation, Calculation, DimensionType, EntityType, MetricType, PeriodAggregation)
_CASELESS_KEYS = frozenset({"type", "agg", "time_granularity", "granularity", "window_choice", "window_agg"})


class Spec(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Element(Spec, kw_only=True):
    name: str
    description: str | None = None
    label: str | None = None
    config: Json | None = None


class Entity(Element, kw_only=True):
    type: EntityType
    role: str | None = None
    expr: Expression = None


class Validity(Spec):
    is_start: bool = False
    is_end: bool = False


class TimeParams(Spec):
    time_granularity: str
    validity_params: Validity | None = None


class Dimension(Element, kw_only=True):
    type: DimensionType
    is_partition: bool = False
    type_params: TimeParams | None = None
    expr: Expression = None


class ModelDimension(Element, kw_only=True):
    """A dimension declared on a model or on one of its columns."""

    type: DimensionType
    is_partition: bool = False
    granularity: str | None = None
    validity_params: Validity | None = None
    expr: Expression = None


class AggregationParams(Spec):
    percentile: float | None = None
    use_discrete_percentile: bool = False
    use_approximate_percentile: bool = False


class NonAdditive(Spec):
    name: str
    window_choice: Aggregation
    window_groupings: list[str] = []


class Measure(Element, kw_only=True):
    agg: Aggregation
    create_metric: bool = False
    expr: Expression = None
    agg_params: AggregationParams | None = None
    non_additive_dimension: NonAdditive | None = None
    agg_time_dimension: str | None = None


class Defaults(Spec):
    agg_time_dimension: str | None = None


class SemanticModel(Element, kw_only=True):
    model: str
    defaults: Defaults | None = None
    entities: list[Entity] = []
    measures: list[Measure] = []
    dimensions: list[Dimension] = []
    primary_entity: str | None = None


class ModelSwitch(Spec):
    """The long form of a model's `semantic_model` key."""

    name: str | None = None
    enabled: bool | None = None
    group: str | None = None
    config: Json | None = None


class DerivedSemantics(Spec):
    entities: list[Entity] = []
    dimensions: list[ModelDimension] = []


class Input(Spec):
    name: str
    filter: Filter = None
    alias: str | None = None


class InputMeasure(Input):
    join_to_timespine: bool = False
    fill_nulls_with: int | None = None


class InputMetric(Input):
    offset_window: str | None = None
    offset_to_grain: str | None = None


class ConstantProperty(Spec):
    base_property: str
    conversion_property: str


class ConversionParams(Spec):
    entity: str
    base_measure: InputMeasure | str
    conversion_measure: InputMeasure | str
    calculation: Calculation = "conversion_rate"
    window: str | None = None
    constant_properties: list[ConstantProperty] | None = None


class CumulativeParams(Spec):
    window: str | None = None
    grain_to_date: str | None = None
    period_agg: PeriodAggregation = "first"


class TypeParams(Spec):
    measure: InputMeasure | str | None = None
    numerator: InputMetric | str | None = None
    denominator: InputMetric | str | None = None
    expr: Expression = None
    window: str | None = None
    grain_to_date: str | None = None
    metrics: list[InputMetric | str] | None = None
    conversion_type_params: ConversionParams | None = None
    cumulative_type_params: CumulativeParams | None = None


class Metric(Element, kw_only=True):
    type: MetricType = "simple"
    filter: Filter = None
    time_granularity: str | None = None


class NestedMetric(Metric, kw_only=True):
    """The older spec, which builds on measures and nests a type's settings under `type_params`."""

    type_params: TypeParams
    meta: Json = {}
    tags: list[str] = []


class FlatNonAdditive(Spec):
    name: str
    window_agg: Aggregation
    group_by: list[str] = []


class FlatMetric(Metric, kw_only=True):
    """The newer spec, in which a simple metric takes the place of a measure."""

    hidden: bool = False
    agg: Aggregation | None = None
    percentile: float | None = None
    percentile_type: Literal["discrete", "continuous"] | None = None
    join_to_timespine: bool = False
    fill_nulls_with: int | None = None
    expr: Expression = None
    non_additive_dimension: FlatNonAdditive | None = None
    agg_time_dimension: str | None = None
    window: str | None = None
    grain_to_date: str | None = None
    period_agg: PeriodAggregation = "first"
    input_metric: InputMetric | str | None = None
    numerator: InputMetric | str | None = None
    denominator: InputMetric | str | None = None
    input_metrics: list[InputMetric | str] | None = None
    entity: str | None = None
    calculation: Calculation = "conversion_rate"
    base_metric: InputMetric | str | None = None
    conversion_metric: InputMetric | str | None = None
    constant_properties: list[ConstantProperty] | None = None


class QueryParams(Spec):
    metrics: list[str] = []
    group_by: list[str] = []
    where: Filter = None
    order_by: list[str] = []
    limit: int | None = None


class Export(Spec):
    name: str
    config: Json = {}


class SavedQuery(Element, kw_only=True):
    query_params: QueryParams = field(default_factory=QueryParams)
    exports: list[Export] = []
    tags: str | list[str] = []


T = TypeVar("T", bound=Spec)


def read(entry: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(_tidy(entry), kind, strict=False)
    except msgspec.ValidationError as error:
        raise ProjectError(_explain(str(error))) from None


def _tidy(value: object) -> object:
    """A key with nothing after it takes its default, a keyword may be in any case, and 2024 is a label."""
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    if not isinstance(value, dict):
        return value
    tidied: Json = {}
    for key, item in value.items():
        if key in _CASELESS_KEYS and isinstance(item, str):
            tidied[key] = item.lower()
        elif key in ("description", "label") and isinstance(item, int | float):
            tidied[key] = str(item)
        elif item is not None:
            tidied[key] = item if key in ("config", "meta") else _tidy(item)
    return tidied


def _explain(fault: str) -> str:
    what, _, place = fault.partition(" - at `$.")
    where = f" in {place.rstrip('`')}" if place else ""
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", what):
        return f"Unknown key '{found[1]}'{where}.{suggest(found[1], _keys_under(Spec) - {found[1]})}"
    if found := re.fullmatch(r"Object missing required field `(.*)`", what):
        return f"The key '{found[1]}' is missing{where}."
    if found := re.fullmatch(r"Invalid enum value '(.*)'", what):
        values = {value for choice in _CHOICES for value in get_args(choice)} - {found[1]}
        return f"Unknown value '{found[1]}'{where}.{suggest(found[1], values)}"
    return f"{what}{where}."


def _keys_under(kind: type[Spec]) -> set[str]:
    return set(kind.__struct_fields__).union(*map(_keys_under, kind.__subclasses__()))
