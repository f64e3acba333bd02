"""CREATE FUNCTION: https://docs.snowflake.com/en/sql-reference/sql/create-function"""

from __future__ import annotations

from sqlmill.builtins.functions import argument_list, function_of
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.errors import TemplateError


def _head(scope: Scope, function: Relation, language: str, kind: str = "function") -> str:
    returns = function_of(scope).returns or {}
    lister = "snowflake__formatted_scalar_function_args_javascript"
    arguments = scope.call(lister if language == "javascript" else "formatted_scalar_function_args_sql")
    clauses = [
        f"create or replace {kind} {function.render()} ({arguments}) returns {returns['data_type']}",
        f"language {language} {scope.call('scalar_function_volatility_sql')}",
    ]
    if language == "python":
        clauses.append(str(scope.call("get_function_python_options")))
    return "\n".join([*clauses, "as"])


def _with_body(scope: Scope, head: object) -> str:
    return f"{head} {scope.call('scalar_function_body_sql')}"


def snowflake__scalar_function_body_sql(scope: Scope) -> str:
    return scope.dialect.text(scope.lookup("sql"))


def snowflake__scalar_function_volatility_sql(scope: Scope) -> object:
    if scope.settings.get("volatility") == "stable":
        return scope.call("unsupported_volatility_warning", "stable")
    return scope.call("dbt.default__scalar_function_volatility_sql")


def snowflake__formatted_scalar_function_args_javascript(scope: Scope) -> object:
    """Unless it is quoted, an argument's name reaches the code in upper case."""
    quoted = [each | {"name": Relation.quoted(each["name"])} for each in function_of(scope).arguments]
    return argument_list(quoted)


def snowflake__scalar_function_create_replace_signature_sql(scope: Scope, target_relation: Relation) -> str:
    return _head(scope, target_relation, "sql")


def snowflake__scalar_function_create_replace_signature_python(scope: Scope, target_relation: Relation) -> str:
    return _head(scope, target_relation, "python")


def snowflake__scalar_function_create_replace_signature_javascript(scope: Scope, target_relation: Relation) -> str:
    return _head(scope, target_relation, "javascript")


def snowflake__scalar_function_sql(scope: Scope, target_relation: Relation) -> str:
    return _with_body(scope, scope.call("scalar_function_create_replace_signature_sql", target_relation))


def snowflake__scalar_function_python(scope: Scope, target_relation: Relation) -> str:
    return _with_body(scope, scope.call("snowflake__scalar_function_create_replace_signature_python", target_relation))


def snowflake__scalar_function_javascript(scope: Scope, target_relation: Relation) -> str:
    head = scope.call("snowflake__scalar_function_create_replace_signature_javascript", target_relation)
    return _with_body(scope, head)


def snowflake__aggregate_function_python(scope: Scope, target_relation: Relation) -> str:
    return _with_body(scope, _head(scope, target_relation, "python", "aggregate function"))


def snowflake__aggregate_function_javascript(scope: Scope, target_relation: Relation) -> str:
    raise TemplateError("Snowflake has aggregate functions only in Python.")


def py_write_table(scope: Scope, compiled_code: str, target_relation: Relation, temporary: bool = False) -> str:
    """The handler of a procedure: https://docs.snowflake.com/en/developer-guide/stored-procedure/python/procedure-python-overview"""
    kind = "temporary" if temporary else "transient" if scope.settings.get("transient", True) else ""
    return (
        f"{compiled_code}\n\ndef main(session):\n    rows = model(dbtObj(session.table), session)\n"
        "    rows = rows if hasattr(rows, 'write') else session.create_dataframe(rows)\n"
        f"    rows.write.mode('overwrite').save_as_table({target_relation.render()!r}, table_type={kind!r})\n"
        "    return 'OK'\n"
    )
