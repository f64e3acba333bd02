"""What dbt's `state:modified` compares has the values that dbt Core 1.12.8 wrote for the same project."""

FILES = {
    "models/plain.sql": "select 1 as id",
    "models/hooked.sql": "select * from {{ ref('plain') }}",
    "models/contracted.sql": "select 1 as id",
    "macros/m.sql": "{% macro one() %}{% endmacro %}\n\n  {%- macro two() %}{% endmacro -%}\n\n{# end #}",
    "models/p.yml": """
        sources: [{name: shop, freshness: {error_after: {count: 2, period: hour}}, tables: [{name: sales}]}]
        models:
          - {name: plain, config: {tags: [y], grants: {select: [c]}}}
          - name: contracted
            config: {materialized: table, contract: {enforced: true}}
            constraints: [{type: primary_key, columns: [id]}]
            columns: [{name: id, data_type: int, constraints: [{type: not_null}]}]
        unit_tests:
          - name: texts
            model: hooked
            overrides: {vars: {n: 1}}
            given: [{input: ref('plain'), format: csv, rows: "id\\n1\\n"}]
            expect: {format: sql, rows: select 1 as id}
          - name: dates
            model: hooked
            overrides: {macros: {is_incremental: true}}
            given: [{input: ref("plain"), rows: []}]
            expect: {rows: [{id: 2020-01-01}, {id: null}]}
    """,
}


def test_the_manifest_holds_what_dbt_compares(duckdb_project):
    duckdb_project.write(FILES)
    duckdb_project.run("parse")
    manifest = duckdb_project.artifact("manifest.json")
    nodes = manifest["nodes"]
    assert nodes["model.trial.contracted"]["contract"]["checksum"].startswith("9e9448434de1b170")
    assert {test["name"]: test["checksum"][:16] for test in manifest["unit_tests"].values()} == {
        "texts": "cd675765236aab21",
        "dates": "5213af775b8d00cf",
    }
    assert nodes["model.trial.plain"]["unrendered_config"] == {"tags": ["y", "y"], "grants": {"select": ["c", "c"]}}
    assert manifest["macros"]["macro.trial.two"]["macro_sql"] == "\n\n  {%- macro two() %}{% endmacro -%}\n\n"
    assert manifest["sources"]["source.trial.shop.sales"]["unrendered_config"]["freshness"] == {
        "warn_after": {"count": None, "period": None},
        "error_after": {"count": 2, "period": "hour"},
        "filter": None,
    }


def test_a_large_seed_has_its_path_as_checksum_and_its_changes_are_still_seen(duckdb_project):
    rows = "id\n" + "1234567\n" * 140_000
    duckdb_project.write({"seeds/big.csv": rows})
    duckdb_project.run("parse")
    seed = duckdb_project.artifact("manifest.json")["nodes"]["seed.trial.big"]
    assert seed["checksum"] == {"name": "path", "checksum": "seeds/big.csv"}
    modified = "ls --select state:modified --state target --target-path other --output name"
    assert "big" not in duckdb_project.run(modified).lines
    duckdb_project.write({"seeds/big.csv": rows + "8\n"})
    assert "big" in duckdb_project.run(modified).lines


def parsed(project, files):
    project.write(files)
    project.run("parse")
    manifest = project.artifact("manifest.json")
    return {node["name"]: node for part in ("nodes", "sources", "functions") for node in manifest[part].values()}


def test_the_projects_quoting_reaches_a_sources_relation_name_and_not_its_sql(duckdb_project):
    duckdb_project.configure("quoting: {database: false, schema: false}")
    source = "sources: [{name: s, database: d, quoting: {schema: true}, tables: [{name: t}]}]"
    assert parsed(duckdb_project, {"models/s.yml": source})["t"]["relation_name"] == 'd."s"."t"'
    assert '"d"."s"."t"' in duckdb_project.run("""compile --inline "{{ source('s', 't') }}" """).stdout


def test_tags_and_descriptions_inside_meta(duckdb_project):
    properties = """
        models:
          - name: m
            meta: {description: "{{ 2 }}\\n", a: {description: "{{ '3' }}\\n", b: [{description: "{{ 5 }}\\n"}]}}
            columns:
              - name: id
                meta: {description: "4\\n", a: {description: "5\\n"}}
                data_tests:
                  - unique: {name: once, config: {tags: [a], meta: {note: "{{ 1 }}\\n"}}}
                  - accepted_values: {name: twice, values: [1], config: {tags: [a]}}
    """
    nodes = parsed(duckdb_project, {"models/m.sql": "select 1 as id", "models/m.yml": properties})
    assert nodes["m"]["meta"] == {
        "description": "{{ 2 }}\n",
        "a": {"description": "3", "b": [{"description": "{{ 5 }}\n"}]},
    }
    assert nodes["once"]["meta"] == {"note": "{{ 1 }}\n"}
    assert nodes["m"]["columns"]["id"]["meta"] == {"description": "4", "a": {"description": "5\n"}}
    assert [(nodes[name]["config"]["tags"], nodes[name]["tags"]) for name in ("once", "twice")] == [
        (["a"], ["a"]),
        (["a", "a"], ["a"]),
    ]


def test_a_backslash_is_kept_in_a_model_that_dbt_reads_without_jinja(duckdb_project):
    kept = ["", "{# a #} {{ ref('m0') }} '{1}'", "{{ config(tags=['a'], enabled=True) }}"]
    escaping = ["{{ this }}", "{% if 1 %}{% endif %}", "{{ config(post_hook='') }}", "{{ config(enabled=true) }}"]
    escaping += ["{{ config(n=1) }}", "{{- config(a='') }}", r"{{ config(a='\\') }}", "{{ config({'a': ''}) }}"]
    code = r"""{{ config(meta={'text': 'a\tb\\c\'d'}) }} select '\d' """
    nodes = parsed(duckdb_project, {f"models/m{n}.sql": code + rest for n, rest in enumerate(kept + escaping)})
    texts = [nodes[f"m{n}"]["meta"]["text"] for n in range(len(nodes))]
    assert texts == [r"a\tb\\c\'d"] * len(kept) + ["a\tb\\c'd"] * len(escaping)


def modified(project, flags=""):
    return project.run(f"ls -q -s state:modified --state target --target-path other --output name {flags}").lines


def test_code_is_written_with_its_files_line_ends(duckdb_project):
    project = duckdb_project
    project.configure("models: {+persist_docs: {relation: true}}")
    files = {
        "models/m.sql": b"\r\nselect 1\r\n as id\r\n",
        "models/m.yml": """models: [{name: m, description: "{{ doc('d') }}"}]""",
        "models/d.md": b"{% docs d %}\r\na\r\nb\r\n{% enddocs %}",
        "tests/mixed.sql": b"\nselect 1\r\nwhere\nfalse",
        "macros/m.sql": b"\r\n{%- macro one() %}\r\n{% endmacro -%}\r\n{%- macro two() %}{% endmacro -%}\r\n",
    }
    for nodes in (parsed(project, files), parsed(project, {})):  # the second parse is recalled
        assert (nodes["m"]["raw_code"], nodes["m"]["description"]) == ("select 1\r\n as id", "a\r\nb")
        assert nodes["mixed"]["raw_code"] == "select 1\r\nwhere\nfalse"
    assert [macro["macro_sql"] for macro in project.artifact("manifest.json")["macros"].values()] == [
        "{%- macro one() %}\r\n{% endmacro -%}\r\n",
        "{%- macro two() %}{% endmacro -%}",
    ]
    assert modified(project) == []
    assert parsed(project, {"models/m.sql": "\nselect 1\n as id\n"})["m"]["raw_code"] == "select 1\n as id"


def test_dbts_forms_of_configs_hide_no_change_and_show_none_for_another_target(duckdb_project):
    project = duckdb_project
    project.configure("models: {+materialized: table}\nfunctions: {+volatility: stable}")
    properties = """
        models: [{name: m, meta: {top: [a]}, config: {unique_key: ["{{ target.name }}", id]}}]
        functions: [{name: f, returns: {data_type: int}}]
        sources:
          - name: s
            config: {tags: [z]}
            tables:
              - name: t
                config: {tags: [y]}
                data_tests: [unique: {name: u, column_name: id, where: "'{{ target.name }}' = id"}]
        exposures: [{name: e, type: ml, owner: {name: o}, tags: [x]}]
    """
    nodes = parsed(project, {"models/m.sql": "select 1", "functions/f.sql": "1", "models/p.yml": properties})
    assert nodes["m"]["unrendered_config"] == {
        "materialized": "table",
        "meta": {"top": ["a"]},
        "unique_key": ["{{ target.name }}", "id", "dev", "id"],
    }
    assert nodes["f"]["unrendered_config"] == {"materialized": "table"}
    assert nodes["u"]["unrendered_config"] == {"where": "'dev' = id"}
    assert nodes["t"]["unrendered_config"]["tags"] == ["y", "z"]
    assert project.artifact("manifest.json")["exposures"]["exposure.trial.e"]["unrendered_config"] == {}
    assert modified(project, "--target prod") == []
    project.configure("models: {+materialized: table}\nfunctions: {+volatility: deterministic}")
    project.write({"models/p.yml": properties.replace(", id]", ", key]").replace("[x]", "[w]")})
    assert sorted(modified(project)) == ["e", "f", "m"]


def test_the_macros_of_an_installed_dbt_are_listed_and_not_run(duckdb_project, tmp_path, monkeypatch):
    macros = {"global_project": "statement", "duckdb": "duckdb__hash", "postgres": "postgres__hash"}
    for folder, name in macros.items():
        (place := tmp_path / "dbt/include" / folder / "macros").mkdir(parents=True)
        (place / "m.sql").write_text(f"{{% macro {name}(x) %}}theirs{{% endmacro %}}\n")
    monkeypatch.syspath_prepend(tmp_path)
    duckdb_project.write({"models/m.sql": """select {{ dbt.hash("'a'") }} as h, {{ var('n', 1) }} as n"""})
    duckdb_project.run("run")
    listed = duckdb_project.artifact("manifest.json")["macros"]
    assert list(listed) == ["macro.dbt.statement", "macro.dbt_duckdb.duckdb__hash"]
    assert listed["macro.dbt.statement"]["macro_sql"] == "{% macro statement(x) %}theirs{% endmacro %}"
    assert (modified(duckdb_project), modified(duckdb_project, "--vars '{n: 2}'")) == ([], ["m"])


def test_checksums_of_fixtures_in_files_and_with_nulls(duckdb_project):
    tests = """
        unit_tests:
          - {name: u1, model: b, given: [{input: ref('a'), format: sql, fixture: s2}], expect: {rows: [{id: 1}]}}
          - {name: u2, model: b, given: [{input: ref('a'), format: csv, fixture: c}], expect: {format: csv, fixture: c}}
          - name: u3
            model: b
            given: [{input: ref('a'), rows: [{id: null}, {id: 1}]}]
            expect: {rows: [{id: 1, x: null}, {id: 2, x: 3}]}
    """
    files = {"tests/fixtures/s2.sql": "select 1\n as id\n", "tests/fixtures/c.csv": "id,x\n1,\n", "models/u.yml": tests}
    parsed(duckdb_project, files | {"models/a.sql": "select 1", "models/b.sql": "select * from {{ ref('a') }}"})
    checksums = [test["checksum"][:16] for test in duckdb_project.artifact("manifest.json")["unit_tests"].values()]
    assert checksums == ["638494651d0574f5", "6cfe1f51d981001e", "8ad5ab696d12459b"]


def test_a_test_with_a_config_records_none_of_its_macros_as_written(duckdb_project):
    files = {
        "macros/t.sql": "{% test t(model) %}{{ config(fail_calc='n') }} select 0 as n{% endtest %}",
        "models/m.sql": "select 1",
        "models/m.yml": "models: [{name: m, data_tests: [{t: {name: bare}}, {t: {name: warns, severity: warn}}]}]",
    }
    nodes = parsed(duckdb_project, files)
    assert [nodes[name]["unrendered_config"] for name in ("bare", "warns")] == [
        {"fail_calc": "n"},
        {"severity": "warn"},
    ]
    assert nodes["warns"]["config"]["fail_calc"] == "n"


def test_expressions_in_config_are_recorded_as_dbt_does(duckdb_project):
    forms = {
        "target.name~'b'": "target.name ~ 'b'",
        "not (target['name'] in ('x',) or 1<2)": "not target['name'] in ('x',) or 1 < 2",
        "var('a', [none, {'k': target.name}])": "var('a', [None, {'k': target.name}])",
        "-1": -1,
        "1 + 2": "Add(left=Const(value=1), right=Const(value=2))",
    }
    arguments = ", ".join(f"k{number}={form}" for number, form in enumerate(forms))
    node = parsed(duckdb_project, {"models/m.sql": f"{{{{ config({arguments}) }}}} select 1"})["m"]
    assert list(node["unrendered_config"].values()) == list(forms.values())


def test_a_microbatch_models_begin_is_a_time(duckdb_project):
    batches = "incremental_strategy='microbatch', event_time='t', batch_size='day', begin='2024-01-02'"
    nodes = parsed(
        duckdb_project, {"models/m.sql": f"{{{{ config(materialized='incremental', {batches}) }}}} select 1"}
    )
    assert (nodes["m"]["config"]["begin"], nodes["m"]["unrendered_config"]["begin"]) == (
        "2024-01-02T00:00:00",
        "2024-01-02",
    )


def test_a_config_beside_a_header_or_in_a_condition_is_recorded_as_written(duckdb_project):
    header = "{% call set_sql_header(config) %}set threads = 1;{% endcall %}"
    branches = "{% if target.name == 'prod' %}{{ config(k=')') }}{% else %}{{ config(k='b') }}{% endif %}"
    files = {
        "models/headed.sql": "{# {{ config(k=1) }} #}{{ config(k=target.name) }}" + header + " select 1",
        "models/branching.sql": branches + " select 1",
    }
    nodes = parsed(duckdb_project, files)
    assert [nodes[name]["unrendered_config"] for name in ("headed", "branching")] == [{"k": "target.name"}, {"k": ")"}]
    assert nodes["branching"]["config"]["k"] == "b"


def test_the_macros_of_a_dbt_on_the_path_are_listed_and_follow_its_files(duckdb_project, tmp_path, monkeypatch):
    (place := tmp_path / "env/lib/python3.11/site-packages/dbt/include/global_project/macros").mkdir(parents=True)
    (tmp_path / "env/bin").mkdir()
    (tmp_path / "env/bin/dbt").touch()
    (tmp_path / "dbt").symlink_to(tmp_path / "env/bin/dbt")  # as pipx and uv install it
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sqlmill.commands.dbt_state.find_spec", lambda name: None)
    for text in ("{% macro statement() %}old{% endmacro %}", "{% macro statement() %}new{% endmacro %}"):
        (place / "m.sql").write_text(text)
        for _ in ("scanned", "cached"):
            duckdb_project.run("parse")
            assert duckdb_project.artifact("manifest.json")["macros"]["macro.dbt.statement"]["macro_sql"] == text


CONFIG_CALLS = {
    "{{ config(tags='x', a='b') }}{{ config(tags='y') }}": {"tags": "y", "a": "b"},
    "{{ config(a=1) }}{{ config(b=2) }}{{ var('n', 1) }}": {"a": 1},
    "{{ config (post_hook='select 1', a=var('n', 1)) }}": {"post-hook": "select 1", "a": 1},
    "{{ config({'post_hook': 'select 1'}) }}": {"post-hook": "select 1"},
    "{% do config(a=var('n', 1)) %}": {"a": "var('n', 1)"},
    "{% if false %}{{ config(a=1) }}{% endif %}{{ config(b=2) }}": {"a": 1},
    "{{ config (tags='x', meta={'a': 1}, pre_hook='a') }}{{ config (tags='y', meta={'b': 1}, pre_hook='b') }}": {
        "tags": ["x", "y"],
        "meta": {"a": 1, "b": 1},
        "pre-hook": ["a", "b"],
    },
}


def test_calls_to_config_are_recorded_as_dbt_records_them_and_their_changes_are_still_seen(duckdb_project):
    python = "def model(dbt, session):\n    return int(dbt.config.get('n') or 1), str(dbt.config.get('m'))"
    files = {f"models/m{number}.sql": f"{code} select 1" for number, code in enumerate(CONFIG_CALLS)}
    nodes = parsed(duckdb_project, files | {"models/p.py": python})
    assert [nodes[f"m{number}"]["unrendered_config"] for number in range(len(files))] == list(CONFIG_CALLS.values())
    assert [nodes["p"][key]["config_keys_used"] for key in ("unrendered_config", "config")] == [["m"], ["n", "m"]]
    assert modified(duckdb_project) == []
    duckdb_project.write({"models/m1.sql": files["models/m1.sql"].replace("b=2", "b=3")})
    assert modified(duckdb_project) == ["m1"]
