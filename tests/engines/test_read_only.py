"""A session that only reads, as `show`, `check`, `metrics` and `mcp` have."""

import pytest

from sqlmill.commands.session import open_session
from sqlmill.context.scope import Scope
from sqlmill.errors import DatabaseError


@pytest.fixture
def render(project):
    """Runs Jinja beside the table t, which must still have its rows afterwards."""
    project.query("create table t as select 1 as id, 'a' as copy")
    project.query("create sequence s")

    def render(template, **names):
        options = project.options(vars=names)
        with open_session("show", options, None, writes_manifest=False, read_only=True) as session:
            return Scope(session.context, "trial", None, execute=True).render(template).strip()

    yield render
    assert project.query("select * from t") == [(1, "a")]
    assert project.column("select nextval('s')") == [1]


def refusal(render, sql, template="{{ run_query(var('sql')) }}"):
    with pytest.raises(Exception) as raised:
        render(template, sql=sql)
    assert isinstance(raised.value, DatabaseError), sql
    return raised.value.message


def test_writes_are_refused(project, render, tmp_path):
    file = tmp_path / "out.csv"
    for sql in [
        "delete from t",
        "select 1; commit; drop table t",
        "select e'\\''; delete from t; --'",
        "select $a$'$a$; delete from t; --'",
        "select 1 --\r; delete from t",
        "with gone as (delete from t returning id) select * from gone",
        "select * into u from t",
        "explain analyze delete from t",
        "select nextval('s')",
        "begin read write",
        "set default_transaction_read_only = off",
        f"copy t to '{file}'",
        f"with x as (copy t to '{file}') select 1",
        f"attach '{file}'",
        f"export database '{file}'",
        f"set log_query_path = '{file}'",
    ]:
        message = refusal(render, sql)
        assert "only reads" in message or "syntax error" in message, sql
    assert not file.exists()


def test_every_way_from_jinja_is_held(render):
    for template in [
        "{% call statement('x') %}delete from t{% endcall %}",
        "{{ adapter.execute('delete from t', auto_begin=true) }}",
        "{{ adapter.drop_relation(api.Relation.create(identifier='t', type='table')) }}",
        "{{ run_hooks([{'sql': 'delete from t'}]) }}",
        "{{ adapter.get_column_schema_from_query('select 1) as a; delete from t; select * from (select 1') }}",
    ]:
        refusal(render, "", template)


def test_a_result_is_saved_only_by_a_command_that_writes(project, render):
    file = project.root / "out.csv"
    saving = "{% do adapter.execute('select 1 as a', fetch=true)[1].to_csv('FILE') %}".replace("FILE", str(file))
    project.write({"models/m.sql": f"{{% for a in [1] %}}{saving}{{% endfor %}} select 1 as a"})
    render(saving)
    assert not file.exists()
    project.write(
        {"macros/save.sql": f"{{% macro save() %}}{{% for a in [1] %}}{saving}{{% endfor %}}{{% endmacro %}}"}
    )
    project.run("run-operation save")
    assert file.read_text().split() == ["a", "1"]


def test_reads_and_settings_pass(render):
    template = """
        {% do run_query("set timezone = 'Asia/Tokyo'") %}
        {% call statement('a', fetch_result=true) %}select copy, 'drop table t' from t where random() < 2{% endcall %}
        {% do adapter.commit() %}
        {{ load_result('a').data[0][0] }} {{ run_query("select 1; select current_setting('timezone')")[0][0] }}
    """
    assert render(template) == "a Asia/Tokyo"


def test_a_misspelt_query_is_a_syntax_error(render):
    assert "syntax error" in refusal(render, "selct 1")


def test_functions_with_effects(project, render, tmp_path):
    if project.engine == "duckdb":
        for call in [
            f"enable_logging(storage = 'file', storage_path = '{tmp_path}')",
            "query('select 1')",
            "\"postgres_execute\"('other', 'delete from t')",
        ]:
            assert "which may write" in refusal(render, f"select * from {call}")
        header = "create temp macro twice(a) as a * 2; pivot t on copy using sum(twice(id))"
        assert render("{{ run_query(var('sql'))[0][0] }}", sql=header) == "2"
        return
    for name, body in {
        "clear": "delete from t; return 1;",
        "lift": "set default_transaction_read_only = off; return 1;",
        "far": "return lo_export(1, 'a');",
        "plain": "return 7;",
    }.items():
        project.query(f"create function {name}() returns int language plpgsql as $$ begin {body} end $$")
    assert "read-only transaction" in refusal(render, "select lift(); select clear()")
    assert "lo_export" in refusal(render, "select far()")
    assert "set_config" in refusal(render, "select set_config('transaction_read_only', null, false)")
    assert "pg_terminate_backend" in refusal(render, "select (0).pg_terminate_backend")
    assert "escapes" in refusal(render, 'select U&"\\006co_creat"(1)')
    assert render("{{ run_query('select plain()')[0][0] }}") == "7"
