import pytest
from refactor.renaming import check_rename, side, texts

from sqlmill import api

BASE = "select 1 as id, 10 as amount, 'a' as kind"


def renamed(project, files, names="base.amount total"):
    return check_rename(project, names, {"models/base.sql": BASE.replace("amount", A)} | files)


A = "[amount|total]"
FOLLOWED = {
    "ctes and stars": f"""
        with a as (select * from {{{{ ref('base') }}}}), -- amount
        b as (select id, a.{A}, 'amount' as label from a where {A} > 0)
        select sum({A}) as amount from b group by id having max({A}) > 1 order by amount""",
    "another table's column": f"""
        select b.{A} as x, o.amount from {{{{ ref('base') }}}} as b join (select 2 as amount) as o on true
        where exists (select 1 from (select 3 as amount) as i where amount > b.{A})""",
    "using, with both sides": f"select {A} from {{{{ ref('base') }}}} a join {{{{ ref('base') }}}} b using ({A})",
    "quotes and case": """select "[amount|total]" as x, [AMOUNT|total] as y from {{ ref('base') }} order by 1""",
    "a union": f"select {A} from {{{{ ref('base') }}}} union select 5 as other order by {A}",
    "a macro's argument": f"select {{{{ twice('{A}') }}}} as x, {{{{ twice('b.{A} + 1') }}}} as y from {{{{ ref('base') }}}} b",
    "a loop": f"{{% set amount = ['id', '{A}'] %}}select {{{{ amount | join(', ') }}}} from {{{{ ref('base') }}}}",
    "a branch that is not taken": f"""
        select id {{% if var('more', false) %}}, {A} {{% elif target.name == 'x' %}}, -{A} as n {{% endif %}}
        {{# amount #}} from {{{{ ref('base') }}}}""",
    "a string that a macro compares": f"select {{{{ star(ref('base'), ['{A}']) }}}} from {{{{ ref('base') }}}}",
    "columns that a macro lists": "select {{ star(ref('base'), ['id']) }} from {{ ref('base') }}",
    "using, with an alias": f"select id from {{{{ ref('base') }}}} join (select 10 as {A}) t using ({A})",
    "an alias in the other branch": f"""
        select {{% if var('real', true) %}} {A} {{% else %}} 0 as {A} {{% endif %}} from {{{{ ref('base') }}}}""",
    "a branch that reads a disabled model": f"""
        select {A} from {{{{ ref('base') }}}}
        {{% if var('more', false) %}} union all select amount from {{{{ ref('off') }}}} {{% endif %}}""",
    "a window": f"select sum({A}) over (partition by kind order by {A}) as s from {{{{ ref('base') }}}}",
}
MACROS = """
    {% macro twice(x) %}({{ x }}) * 2{% endmacro %}
    {% macro star(relation, but) %}
    {{- adapter.get_columns_in_relation(relation) | map(attribute='name') | reject('in', but) | join(', ') -}}
    {% endmacro %}
"""


def test_a_name_is_followed_through_sql(project):
    files = {f"models/m{number}.sql": sql for number, sql in enumerate(FOLLOWED.values())}
    files |= {
        "macros/m.sql": MACROS,
        "models/off.sql": "{{ config(enabled=false) }} select 1 as amount",
        "models/either.sql": f"""
            {{{{ config(partition_by={{'field': '{A}', 'data_type': 'amount'}} if true else ['{A}']) }}}}
            select {A} from {{% if true %}} {{{{ ref('passing') }}}} {{% else %}} {{{{ ref('base') }}}} {{% endif %}}""",
        "models/passing.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('base') }}",
        "models/last.sql": f"select {A} + 1 as amount from {{{{ ref('passing') }}}}",
        "models/after.sql": "select amount from {{ ref('last') }}",
        "tests/positive.sql": f"select * from {{{{ ref('passing') }}}} where {A} < 0",
        "analyses/look.sql": f"select {A} from {{{{ ref('base') }}}}",
    }
    renamed(project, files)
    project.run("build")
    assert project.query("select amount from analytics.after") == [(11,)]


def test_duckdb_s_own_forms(duckdb_project):
    ref = "{{ ref('base') }}"
    files = {
        "models/a.sql": f"select * exclude ({A}) from {ref}",
        "models/b.sql": f"select * replace ({A} + 1 as {A}) from {ref}",
        "models/c.sql": f"select * rename ({A} as other) from {ref} qualify rank() over (order by {A}) = 1",
        "models/d.sql": f"select s.amount from (select {{'amount': {A}}} as s from {ref})",
        "models/e.sql": f"select {A} from {ref} union all by name select id, {A} from {{{{ ref('b') }}}}",
    }
    renamed(duckdb_project, files)
    duckdb_project.run("build")


def test_a_column_that_is_passed_on_gets_an_alias(duckdb_project):
    files = {
        "models/child.sql": """
            with a as (select id, amount from {{ ref('base') }}),
            b as (select id, a.amount[| as paid] from a where amount > 0 group by id, amount)
            select * from b order by [amount|paid]""",
        "models/base.sql": BASE,
    }
    renamed(duckdb_project, files, "child.amount child.paid")


def test_a_column_that_comes_through_a_star_is_renamed_where_it_is_named(duckdb_project):
    files = {
        "models/child.sql": "select * from {{ ref('base') }}",
        "models/other.sql": "select 1 as n",
        "models/sibling.sql": "select * from {{ ref('base') }}, {{ ref('other') }}",
    }
    ran = renamed(duckdb_project, files, "child.amount total")
    assert "'child' passes the column on from 'base'" in ran.output


def test_a_name_with_spaces(duckdb_project):
    files = {
        "models/a.sql": 'select 1 as "[Order Date|day_of]"',
        "models/b.sql": """select "[Order Date|day_of]" + 1 as later from {{ ref('a') }}""",
        "models/s.yml": "models: [{name: a, columns: [{name: [Order Date|day_of], quote: true, tests: [unique]}]}]",
    }
    check_rename(duckdb_project, "'a.order date' day_of", files)
    duckdb_project.run("build")


def test_quoted_names_on_an_engine_that_stores_upper_case(duckdb_project):
    profile = "{type: snowflake, account: none, user: u, password: p, database: db, schema: s}"
    duckdb_project.write({"profiles.yml": f"trial: {{target: dev, outputs: {{dev: {profile}}}}}"})
    sql = f"""select {A} + "[AMOUNT|TOTAL]" + "amount" as x from {{{{ ref('base') }}}}, (select 1 as "amount")"""
    renamed(duckdb_project, {"models/m.sql": sql}, "base.amount total --no-introspect")


def test_keys_spines_and_earlier_renames_in_yaml(duckdb_project):
    files = {
        "models/log.sql": "{{ config(materialized='incremental') }} select * from {{ ref('base') }}",
        "models/other.sql": "select 1 as amount",
        "models/s.yml": f"""
            models:
              - name: base
                time_spine: {{standard_granularity_column: {A}}}
                columns: [{{name: {A}, granularity: day}}]
              - name: other
                constraints: [{{type: foreign_key, columns: [amount], to: ref('base'), to_columns: [{A}]}}]
              - name: log
                config:
                  meta:
                    renamed_columns:
                      cents: amount  # last year[|
                      'amount': 'total']
            unit_tests:
              - name: u
                model: log
                given: [{{input: this, rows: [{{{A}: 1}}]}}, {{input: ref('base'), rows: []}}]
                expect: {{rows: []}}
            """,
    }
    renamed(duckdb_project, files)


def test_only_a_diff_is_shown_without_write(duckdb_project):
    duckdb_project.write({"models/base.sql": BASE + "\n"})
    before, output = texts(duckdb_project), duckdb_project.run("rename base.amount total").output
    assert f"-{BASE}\n+{BASE.replace('amount', 'total')}\n" in output and "Nothing was written" in output
    result = api.rename("base.amount", "total", duckdb_project.options(introspect=False))
    assert [file.after for file in result.changes.files] == [BASE.replace("amount", "total") + "\n"]
    assert texts(duckdb_project) == before


def test_yaml_follows(duckdb_project):
    files = {
        "dbt_project.yml": f"""
            name: trial
            profile: trial
            models:
              trial:
                base: {{+materialized: table, +indexes: [{{columns: [{A}, id]}}]}}
            """,
        "models/child.sql": f"select id, {A} from {{{{ ref('base') }}}}",
        "models/other.sql": "select 10 as amount",
        "macros/t.sql": "{% test holds(model, expression) %}select * from {{ model }} where not ({{ expression }}){% endtest %}",
        "tests/fixtures/rows.csv": f"id,{A},kind\n1,2,amount\n",
        "models/s.yml": f"""
            models:
              - name: base
                description: The amount, in €.  # amount
                config: {{contract: {{enforced: true}}}}
                constraints:
                  - {{type: unique, columns: [id, {A}]}}
                data_tests:
                  - holds: {{arguments: {{expression: "{A} > 0 and kind != 'amount'"}}, name: amount}}
                columns:
                  - {{name: id, data_type: int}}
                  - name: {A}
                    data_type: int
                    constraints: [{{type: check, expression: {A} > 0}}]
                    data_tests: [unique, {{not_null: {{config: {{where: {A} < 99}}}}}}]
                  - name: kind
                    data_type: text
                    data_tests: [{{accepted_values: {{values: [a, amount]}}}}]
              - name: other
                columns:
                  - name: amount
                    data_tests:
                      - relationships: {{to: ref('base'), field: {A}}}
            unit_tests:
              - name: rows
                model: child
                given: [{{input: ref('base'), rows: [{{{A}: 2, kind: amount}}]}}]
                expect:
                  format: csv
                  rows: |
                    {A}
                    2
              - name: files
                model: child
                given: [{{input: ref('base'), format: csv, fixture: rows}}]
                expect: {{format: sql, rows: "select 1 as id, 2 as {A}"}}
            """,
    }
    renamed(duckdb_project, files)
    duckdb_project.run("build")


def test_metrics_keep_their_names(duckdb_project):
    files = {
        "models/child.sql": "select * from {{ ref('base') }}",
        "models/s.yml": f"""
            semantic_models:
              - name: older
                model: ref('base')
                entities: [{{name: id, type: primary}}]
                dimensions: [{{name: big, type: categorical, expr: {A} > 5}}]
                measures:
                  - name: amount[|
                    expr: total]
                    agg: sum
            models:
              - name: child
                semantic_model: true
                columns:
                  - {{name: id, entity: primary}}
                  - name: {A}
                    dimension:
                      type: categorical[|
                      name: amount]
                metrics:
                  - {{name: doubled, agg: sum, expr: {A} * 2}}
            metrics:
              - {{name: amount, type: simple, type_params: {{measure: amount}}}}
            exposures:
              - {{name: board, type: dashboard, owner: {{name: a}}, depends_on: ["ref('child')"]}}
            """,
    }
    assert "These exposures may use the old name: board." in renamed(duckdb_project, files).output


def test_history_is_kept(project):
    declared = "[|{{ config(meta={'renamed_columns': {'amount': 'total'}}) }}\n]"
    files = {
        "models/base.sql": f"select {{{{ var('n') }}}} as id, {{{{ var('n') }}}}0 as {A}",
        "models/log.sql": declared
        + f"{{{{ config(materialized='incremental', unique_key=['id', '{A}'], meta={{'a': 1}}) }}}}\n"
        + "select * from {{ ref('base') }}\n"
        + f"{{% if is_incremental() %}} where {A} > (select max({A}) from {{{{ this }}}}) {{% endif %}}",
        "snapshots/block.sql": "{% snapshot block %}\n"
        + declared
        + f"{{{{ config(strategy='check', unique_key='id', check_cols=['{A}']) }}}}\n"
        + "select * from {{ ref('base') }}\n{% endsnapshot %}",
        "snapshots/s.yml": f"""
            snapshots:
              - name: listed
                relation: ref('base')
                config:
                  strategy: check[|
                  meta: {{renamed_columns: {{'amount': 'total'}}}}]
                  unique_key: id
                  check_cols: [{A}, id]
            """,
    }
    project.configure("vars: {n: 1}")
    project.write(side(files, 1))
    project.run("build")
    renamed(project, files)
    for number, (old, new) in enumerate([(None, "total"), ("total", "paid"), ("paid", "total")], 2):
        if old:
            project.run(f"rename base.{old} {new} --write")
        project.run(f"build --vars '{{n: {number}}}'")
        for table in ("log", "block", "listed"):
            assert project.column(f"select {new} from analytics.{table} order by 1") == [10, 20, 30, 40][:number]


REF = "{{ ref('base') }}"
REFUSED = {
    "a name that is taken": (f"select *, 1 as total\nfrom {REF}", "models/m.sql:1", "total"),
    "capture by an inner table": (
        f"select id from {REF}\nwhere exists (select 1 from (select 5 as total) t where amount > 1)",
        "models/m.sql:2",
        "would refer to another column",
    ),
    "capture of another name": (
        f"select 1 as x from (select 5 as total) t\nwhere exists (select 1 from {REF} where total > 1)",
        "models/m.sql:2",
        "would refer to another column",
    ),
    "ambiguity": (f"select id,\namount as x from {REF}, (select 5 as total) t", "models/m.sql:2", "ambiguous"),
    "only when incremental": (
        f"{{{{ config(materialized='incremental') }}}} select id from {REF}\n"
        "{% if is_incremental() %}, (select 5 as total) t where total > 1 {% endif %}",
        "models/m.sql:2",
        "ambiguous",
    ),
    "using": (f"select id from {REF}\njoin {{{{ ref('other') }}}} using (amount)", "models/m.sql:2", "USING"),
    "a natural join": (f"select id from {REF} natural join (select 10 as amount) t", "models/m.sql:1", "natural join"),
    "a union by name": (
        f"select * from {REF} union all by name from {{{{ ref('other') }}}}",
        "models/m.sql:1",
        "union by name",
    ),
    "a macro's own text": (f"select {{{{ fixed() }}}} as x from {REF}", "macros/m.sql:2", "This macro names 'amount'"),
    "a name made into another": (
        f"select {{% for c in ['amount'] %}}{{{{ c }}}} as {{{{ c }}}}_x{{% endfor %}} from {REF}",
        "models/m.sql:1",
        "total_x in place of amount_x",
    ),
    "a name that is computed": (f"select {{{{ 'amo' ~ 'unt' }}}} as x from {REF}", "models/m.sql:1", "Unknown column"),
    "a name as a value": (f"unpivot {REF} on id, amount", "models/m.sql:1", "UNPIVOT"),
    "a whole row": (f"select to_json(b) as x from {REF} b", "models/m.sql:1", "whole row"),
    "a description of the table": (f"select column_name from (describe {REF})", "models/m.sql:1", "into values"),
    "a name from a function": (f"select alias(amount) as x from {REF}", "models/m.sql:1", "into values"),
    "a struct": (f"select struct_pack(amount) as x from {REF}", "models/m.sql:1", "struct"),
    "a pattern": (f"select columns('am.*|id') from {REF}", "models/m.sql:1", "columns would differ"),
    "a default name": (f"select max(amount) from {REF}", "models/m.sql:1", "columns would differ"),
    "a hook": (f"{{{{ config(post_hook='select amount from {{{{ this }}}}') }}}} from {REF}", "models/m.sql:1", "hook"),
    "a disabled model": (f"{{{{ config(enabled=false) }}}}\nselect amount from {REF}", "models/m.sql:2", "enabled"),
    "no ref": ("select amount from analytics.base", "models/m.sql:1", "without a ref"),
    "unreadable SQL": (f"select id from {REF} where ) (", "models/m.sql:1", "not fully understood"),
    "a key from a var": (
        f"{{{{ config(materialized='incremental', unique_key=var('k', 'amount')) }}}} from {REF}",
        "models/m.sql:1",
        "unique_key",
    ),
}


@pytest.mark.parametrize(("sql", "place", "reason"), REFUSED.values(), ids=REFUSED)
def test_what_is_not_shown_safe_is_refused(duckdb_project, sql, place, reason):
    macro = "{% macro fixed() %}\namount\n{% endmacro %}"
    duckdb_project.write({"models/base.sql": BASE, "models/m.sql": sql, "macros/m.sql": macro})
    duckdb_project.write({"models/other.sql": "select 10 as amount"})
    before = texts(duckdb_project)
    lines = duckdb_project.run("rename base.amount total --write --no-introspect", code=1).lines
    assert any(line.startswith(f"{place}: ") and reason in line for line in lines), lines
    assert texts(duckdb_project) == before


ELSEWHERE = {
    "Python": ({"models/p.py": "def model(dbt, session):\n    return dbt.ref('base')\n"}, "not written in SQL"),
    "a macro's branch that is not taken": (
        {
            "macros/m.sql": "{% macro only() %}{% if var('strict', false) %}where amount > 0{% endif %}{% endmacro %}",
            "models/m.sql": f"select id from {REF} {{{{ only() }}}}",
        },
        "macros/m.sql:1: The macro 'only' names 'amount'",
    ),
    "a table that reads itself": (
        {
            "models/m.sql": f"{{{{ config(materialized='table') }}}} from {REF} {{% if false %}}{{{{ this }}}}{{% endif %}}"
        },
        "may keep its rows",
    ),
    "a disabled model that may pass it on": (
        {
            "models/off.sql": f"{{{{ config(enabled=false) }}}} select * from {REF}",
            "models/m.sql": f"select id from {REF} {{% if false %}} union select amount from {{{{ ref('off') }}}} {{% endif %}}",
        },
        "It is not clear which 'amount' this is",
    ),
    "a model that is incremental in another target": (
        {
            "models/m.sql": f"from {REF}",
            "models/s.yml": """models: [{name: m, config: {materialized: "{{ var('m', '') and 'incremental' or 'view' }}"}}]""",
        },
        "'m' is incremental under other settings",
    ),
    "a snapshot that only another target takes": (
        {
            "snapshots/s.yml": """snapshots: [{name: s, relation: ref('base'), config: {enabled: "{{ var('on', false) }}", """
            "strategy: check, unique_key: id, check_cols: all}}]"
        },
        "'s' may store 'amount'",
    ),
    "a disabled model behind another": (
        {
            "models/off.sql": f"{{{{ config(enabled=false) }}}} select * from {REF}",
            "models/m.sql": "{{ config(enabled=false) }} select amount from {{ ref('off') }}",
        },
        "'m' reads 'off' when it is enabled",
    ),
    "another target's model of the same name": (
        {"models/prod/base.sql": "{{ config(enabled=target.name == 'prod') }}" + BASE},
        "models/prod/base.sql:1: This takes the place of 'base'",
    ),
    "an operation without a ref": (
        {"macros/o.sql": "{% macro o() %}\ndelete from {{ target.schema }}.base where amount < 0{% endmacro %}"},
        "macros/o.sql:2: It reads the table of 'base' without a ref",
    ),
    "an entry that versions share": (
        {
            "models/base_v1.sql": BASE,
            "models/s.yml": "models: [{name: base, columns: [{name: amount}], versions: [{v: 1}, {v: 2}]}]",
        },
        "base.v1 shares this entry",
    ),
    "a var in a branch that is not taken": (
        {
            "dbt_project.yml": "{name: trial, profile: trial, vars: {more: [amount]}}",
            "models/m.sql": f"select id {{% if false %}}, {{{{ var('more') | join(', ') }}}}{{% endif %}} from {REF}",
        },
        "the var 'more'",
    ),
    "a var that a hook reads": (
        {
            "dbt_project.yml": "{name: trial, profile: trial, vars: {masked: [amount]}}",
            "models/s.yml": """models: [{name: base, config: {post_hook: "update t set {{ var('masked')[0] }} = 0"}}]""",
        },
        "A hook of 'base' names 'amount'",
    ),
    "meta that a hook reads": (
        {
            "models/s.yml": "models: [{name: base, config: {meta: {masked: amount}, "
            "post_hook: 'update t set {{ model.meta.masked }} = 0'}}]"
        },
        "A hook of 'base' names 'amount'",
    ),
    "a disabled unit test": (
        {
            "models/m.sql": f"select id from {REF}",
            "models/s.yml": "unit_tests: [{name: u, model: m, config: {enabled: false}, "
            "given: [{input: ref('base'), rows: [{amount: 1}]}], expect: {rows: []}}]",
        },
        "The disabled unit test 'u' names 'amount'",
    ),
    "a package": (
        {"dbt_packages/p/dbt_project.yml": "name: p", "dbt_packages/p/models/m.sql": f"select amount from {REF}"},
        "is a package's",
    ),
    "an anchor that another model shares": (
        {
            "models/other.sql": BASE,
            "models/s.yml": "models: [{name: base, columns: &c [{name: amount}]}, {name: other, columns: *c}]",
        },
        "columns in YAML of 'other'",
    ),
}


@pytest.mark.parametrize(("files", "reason"), ELSEWHERE.values(), ids=ELSEWHERE)
def test_what_cannot_follow_is_refused(duckdb_project, files, reason):
    duckdb_project.write({"models/base.sql": BASE} | files)
    assert reason in duckdb_project.run("rename base.amount total --no-introspect", code=1).output


def test_a_selector_keeps_the_test_that_it_names(duckdb_project):
    files = {
        "models/s.yml": f"models: [{{name: base, columns: [{{name: {A}, data_tests: [not_null]}}]}}]",
        "selectors.yml": f"selectors: [{{name: gate, definition: not_null_base_{A}}}]",
    }
    renamed(duckdb_project, files)
    duckdb_project.write({"selectors.yml": "selectors: [{name: gate, definition: '*_total'}]"})
    assert "would gain or lose not_null_base_paid" in duckdb_project.run("rename base.total paid", code=1).output


def test_a_read_only_file_stops_all(duckdb_project):
    duckdb_project.write({"models/base.sql": BASE, "models/m.sql": f"select amount from {REF}"})
    (duckdb_project.root / "models/m.sql").chmod(0o444)
    before = texts(duckdb_project)
    assert "read-only" in duckdb_project.run("rename base.amount total --write", code=2).output
    assert texts(duckdb_project) == before


def test_a_query_that_a_macro_sends(duckdb_project):
    query = "{% set found = run_query('select max(NAME) from ' ~ ref('base')) %}select {{ found[0][0] }} as x"
    duckdb_project.write({"models/base.sql": BASE, "models/m.sql": query.replace("NAME", "amount")})
    duckdb_project.run("build")
    renamed(duckdb_project, {"models/m.sql": query.replace("NAME", A)})
    duckdb_project.run("build")
    duckdb_project.write({"models/m.sql": query.replace("NAME", "tot' ~ 'al")})
    assert "may read 'total'" in duckdb_project.run("rename base.total paid", code=1).output


def test_a_query_of_a_model_s_own_table_comes_before_the_declared_rename(duckdb_project):
    latest = "{% if is_incremental() %}where id > {{ run_query('select max(amount) from ' ~ this)[0][0] }}{% endif %}"
    duckdb_project.write({"models/log.sql": f"{{{{ config(materialized='incremental') }}}} from ({BASE}) {latest}"})
    duckdb_project.run("build")
    assert "models/log.sql:1: After the rename" in duckdb_project.run("rename log.amount total", code=1).output


def test_wrong_names(duckdb_project):
    duckdb_project.write({"models/base.sql": BASE, "models/m.sql": "from {{ ref('s') }}", "seeds/s.csv": "a\n1\n"})
    for names, message in {
        "base.amont x": "Did you mean 'amount'?",
        "base.amount order": "reserved word",
        "base.amount 'a b'": "would need quotes",
        "base.amount AMOUNT": "is the name that the column has",
        "s.a b": "not one of this project's models",
        "base": "Give the old name and the new",
    }.items():
        assert message in duckdb_project.run(f"rename {names}", code=2).output
    assert "comes from the seed 's' through *" in duckdb_project.run("rename m.a x", code=1).output
