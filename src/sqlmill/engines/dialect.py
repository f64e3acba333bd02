"""Expressions and literals that differ between engines.

Every method of `CrossDatabase` is one of dbt's cross-database macros, with dbt's argument names.
The defaults are standard SQL, or PostgreSQL's where the standard has none.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from inspect import Parameter, Signature
from typing import ClassVar

from sqlmill.errors import SqlmillError, TemplateError
from sqlmill.project.profile import ADAPTER_ADVICE

# Macros pass whatever Jinja gave them: text, numbers or relations. All of it is SQL.
Sql = object
DATEADD = "datepart interval from_date_or_timestamp"  # its parameters


def template(text: str, parameters: str = "") -> Callable[..., str]:
    """A method that puts its arguments into `text`. `parameters` names them in order, if `text` has another order."""
    names = dict.fromkeys(parameters.split() or re.findall(r"\{(\w+)\}", text))
    signature = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("self", *names)])

    def method(*args: Sql, **kwargs: Sql) -> str:
        return text.format_map(signature.bind(*args, **kwargs).arguments)

    vars(method)["__signature__"] = signature
    return method


def operand(expression: Sql) -> str:
    """In parentheses, unless it is one name, literal or call."""
    outline, count = re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`""", "_", str(expression)), 1
    while count:
        outline, count = re.subn(r"\([^()]*\)", "_", outline)
    return str(expression) if re.fullmatch(r"\s*-?[\w.:]+\s*", outline) else f"({expression})"


def by_type(forms: dict[str, str], value: str, sql_type: str) -> str | None:
    fitting = (form for pattern, form in forms.items() if re.match(pattern, sql_type.strip(), re.I))
    return next((form.format(value=value, type=sql_type) for form in fitting), None)


class CrossDatabase:
    # `Dialect` gives these their values, since they are no macros.
    escaped_quote: ClassVar[str]
    array_forms: ClassVar[tuple[str, str]]  # with items, and empty
    listagg_forms: ClassVar[tuple[str, str]]  # of all values, and with a limit
    order_form: ClassVar[str]  # of an aggregate's ORDER BY
    date_form: ClassVar[str]  # of a date's ISO text

    type_string = template("TEXT")
    type_timestamp = template("timestamp")
    type_float = template("float")
    type_numeric = template("numeric(28,6)")
    type_bigint = template("bigint")
    type_int = template("integer")
    type_boolean = template("boolean")
    any_value = template("any_value({expression})")
    bool_or = template("bool_or({expression})")
    array_append = template("array_append({array}, {new_element})")
    array_concat = template("array_cat({array_1}, {array_2})")
    length = template("length({expression})")
    position = template("position({substring_text} in {string_text})")
    replace = template("replace({field}, {old_chars}, {new_chars})")
    right = template("right({string_text}, {length_expression})")
    split_part = template("split_part({string_text}, {delimiter_text}, {part_number})")
    string_literal = template("'{value}'")
    equals = template("(({expr1}) is not distinct from ({expr2}))")
    except_ = template("except")
    intersect = template("intersect")
    current_timestamp = template("now()")
    current_timestamp_backcompat = template("current_timestamp::timestamp")
    current_timestamp_in_utc_backcompat = template("(current_timestamp at time zone 'utc')::timestamp")
    date_trunc = template("date_trunc('{datepart}', {date})")

    def cast(self, field: Sql, type: Sql) -> str:
        return f"cast({field} as {type})"

    def safe_cast(self, field: Sql, type: Sql) -> str:
        return self.cast(field, type)

    def cast_bool_to_text(self, field: Sql) -> str:
        return self.cast(field, self.type_string())

    def listagg(
        self, measure: Sql, delimiter_text: Sql = "','", order_by_clause: Sql = None, limit_num: Sql = None
    ) -> str:
        order = self.order_form.format(order_by_clause) if order_by_clause else ""
        form = self.listagg_forms[bool(limit_num)]
        return form.format(value=measure, delimiter=delimiter_text, order=order, limit=limit_num)

    def array_construct(self, inputs: Sequence[Sql] = (), data_type: Sql = "integer") -> str:
        return self.array_forms[not inputs].format(items=", ".join(map(str, inputs or ())), type=data_type)

    def concat(self, fields: Sequence[Sql]) -> str:
        return " || ".join(map(str, fields))

    def hash(self, field: Sql) -> str:
        return f"md5({self.cast(field, self.type_string())})"

    def escape_single_quotes(self, expression: Sql) -> str:
        return str(expression).replace("'", self.escaped_quote)

    def snapshot_get_time(self) -> str:
        return f"{self.current_timestamp()}::timestamp"

    def snapshot_string_as_time(self, timestamp: Sql) -> str:
        return self.cast(f"'{timestamp}'", self.type_timestamp())

    def date(self, year: int | str, month: int | str, day: int | str) -> str:
        return self.date_form.format(f"'{int(year):04}-{int(month):02}-{int(day):02}'")

    def dateadd(self, datepart: Sql, interval: Sql, from_date_or_timestamp: Sql) -> str:
        step = "3 month" if str(datepart).lower() == "quarter" else f"1 {datepart}"
        return f"{from_date_or_timestamp} + ((interval '{step}') * ({interval}))"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        """How many boundaries of `datepart` lie between the two."""
        part = str(datepart).lower()

        def between(measure: str) -> str:
            return f"({measure.format(f'({second_date})')} - {measure.format(f'({first_date})')})"

        per_year = {"year": 1, "quarter": 4, "month": 12}
        per_second = {"hour": "/ 3600", "minute": "/ 60", "second": "", "millisecond": "* 1000"}
        per_second["microsecond"] = "* 1000000"
        if part in per_year:
            years = between("date_part('year', {}::date)")
            within = between(f"date_part('{part}', {{}}::date)")[1:-1]
            return years if part == "year" else f"({years} * {per_year[part]} + {within})"
        if part == "day":
            return between("{}::date")
        if part == "week":  # weeks start on Sunday, and date_trunc's on Monday
            return "(" + between("date_trunc('week', {}::date + 1)::date") + " / 7)"
        if part in per_second:
            seconds = between(f"extract(epoch from date_trunc('{part}', {{}}::timestamp))")
            return f"({seconds} {per_second[part]})::double precision"
        raise TemplateError(f"datediff has no date part '{datepart}'.")


class Dialect(CrossDatabase):
    """Adds the SQL that sqlmill's own materializations need."""

    name: ClassVar[str] = ""  # sqlglot's for it, by which SQL is read and scripts are cut into statements
    # Words that look like a column and are a function when they are not quoted.
    bare_functions: ClassVar[frozenset[str]] = frozenset(
        {"user", "current_user", "session_user", "current_role", "current_schema", "current_catalog"}
        | {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    )
    escapes: ClassVar[dict[str, str]] = {}  # what a literal cannot hold as it is, apart from a quote
    seed_types: ClassVar[dict[str, str]] = {}  # by the kind of a seed's column, where standard SQL's will not do
    exact_types: ClassVar[dict[str, str]] = {}  # what the engine makes of a type's name, where standard SQL differs
    # How a value becomes text, and text a value, where a cast will not do. A key matches the start of a type's name.
    text_forms: ClassVar[dict[str, str]] = {}
    parse_forms: ClassVar[dict[str, str]] = {}
    timestamp_literal: ClassVar[str] = "{}"
    # An aggregate that gives at most `count` rows of the table `alias` as a JSON list of objects, if there is one.
    rows_as_json: ClassVar[str] = ""
    descending: ClassVar[str] = "desc nulls last"
    adapter_advice: ClassVar[str] = ADAPTER_ADVICE  # it follows each refusal, where there is an adapter to turn to
    escaped_quote = "''"
    array_forms = "array[{items}]", "array[]::{type}[]"
    listagg_forms = (
        "string_agg({value}, {delimiter} {order})",
        "array_to_string((array_agg({value} {order}))[1:{limit}], {delimiter})",
    )
    order_form = "{}"
    date_form = "cast({} as date)"

    def unsupported(self, feature: str) -> SqlmillError:
        return SqlmillError(f"{self.name or 'This engine'} does not support {feature}.{self.adapter_advice}")

    def limit(self, select: str, count: Sql) -> str:
        """Cut a SELECT that has no limit of its own to its first rows."""
        return f"{select} limit {count}"

    def first_rows(self, query: Sql, count: Sql) -> str:
        """As `limit`, for any query."""
        return self.limit(f"select * from (\n{query}\n) as limited", count)

    def no_rows(self, query: Sql) -> str:
        """A query with another's columns, which the engine need not run."""
        return self.limit(f"select * from (\n{query}\n) as __dbt_sbq where false", 0)

    def least_distinct(self, value: str) -> str:
        """An aggregate for the number of distinct values. It may rarely be too low, and is never too high."""
        return f"count(distinct {value})"

    def evaluated_once(self, select: str) -> str:
        """A subquery whose columns are computed once a row, however often they are used."""
        return select

    def text(self, value: object) -> str:
        """Any text, as a literal that stays text."""
        text = str(value)
        for plain, escaped in self.escapes.items():
            text = text.replace(plain, escaped)
        return f"'{self.escape_single_quotes(text)}'"

    def timestamp(self, iso_text: str) -> str:
        """A UTC moment, as a literal that compares with a date or a timestamp of either kind."""
        return self.timestamp_literal.format(self.text(iso_text))

    def try_cast(self, value: str, sql_type: str) -> str:
        """A cast that gives null instead of failing, where the engine has one."""
        return self.safe_cast(value, sql_type)

    def keys_match(self, stored: str, incoming: str, sql_type: str | None) -> str:
        """Null-safe equality that the engine can still join by hash."""
        return self.equals(stored, incoming)

    def row_hash(self, columns: Sequence[tuple[str, str]]) -> str | None:
        """A quick 64-bit hash of the columns with these names and types, if the engine has one for every type."""
        return None

    def row_version(self, columns: Sequence[tuple[str, str]]) -> str | None:
        """As `row_hash`, but it need only change when another transaction writes the row."""
        return self.row_hash(columns)

    def moment(self, column: str) -> str:
        """A date or a timestamp of either kind, in a form that compares with `timestamp`."""
        return column

    def within(self, column: str, sql_type: str, start: datetime, end: datetime) -> str | None:
        """A test of a time of a known type that needs no `moment`, if that would make the engine read more."""
        return None

    def comparable(self, value: str) -> str:
        """A value of any type in a form that has equality."""
        return self.cast(value, self.type_string())

    def exactly(self, text: str) -> str:
        """A text in a form that equals only the same characters, whatever its collation."""
        return text

    def as_text(self, value: str, sql_type: str) -> str:
        """A value of any type as text that is equal for equal values."""
        return by_type(self.text_forms, value, sql_type) or self.cast(value, self.type_string())

    def identity(self, value: str, sql_type: str) -> str:
        """Text that differs for any two values of a type."""
        return self.as_text(value, sql_type)

    def type_double(self) -> str:
        return self.seed_type("float", 0, 0)

    def from_text(self, value: str, sql_type: str) -> str:
        """The value that a text in a seed or a fixture stands for."""
        return by_type(self.parse_forms, value, sql_type) or self.cast(value, sql_type)

    def spine_bound(self, datepart: Sql, date: Sql) -> Sql:
        """The start or the end of a `date_spine`."""
        return date

    def fixture(self, value: object, sql_type: str) -> str:
        """A value from a unit test's rows, as YAML gave it."""
        if isinstance(value, str) or hasattr(value, "isoformat"):
            return self.from_text(self.text(value), sql_type)
        return self.cast("null" if value is None else value, sql_type)

    def decimal(self, precision: int | None, scale: int) -> str | None:
        """The exact type with so many digits (None: any number), if the engine has one."""
        return f"decimal({precision},{scale})" if precision and precision <= 38 else None

    def exact_type(self, declared: str) -> str:
        return self.exact_types.get(declared.strip().lower(), declared)

    def seed_type(self, kind: str, precision: int, scale: int) -> str:
        exact = self.decimal(precision, scale) or self.type_string()
        named = {"text": self.type_string(), "float": "double precision", "decimal": exact} | self.seed_types
        return named.get(kind, kind)
