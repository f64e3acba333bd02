{# Each label starts with its place. #}
{% macro probe_place(place) %}
  {% if execute and not var('deferring', false) %}
    {% set names = {} %}
    {% for name in builtins %}{% do names.update({name: builtins[name]}) if name not in dbt %}{% endfor %}
    {% do names | probe(place ~ ': names', names=true) %}
    {% do model | probe(place ~ ': model') %}
    {% do {
      'this': this | string, 'database': database, 'schema': schema, 'pre_hooks': pre_hooks, 'post_hooks': post_hooks,
      'has_sql': sql is string, 'has_compiled_code': compiled_code is string, 'defer_relation': defer_relation,
      'materialized': config.get('materialized'), 'unset': config.get('unset', 'default'),
    } | probe(place ~ ': values') %}
  {% endif %}
{% endmacro %}

{% macro probe_results() %}
  {% if execute and var('deferring', false) %}
    {% for id in ['model.trial.orders', 'seed.trial.colours', 'snapshot.trial.history', 'model.trial.inlined'] %}
      {% do graph.nodes[id].defer_relation | probe('deferred: graph ' ~ id) %}
    {% endfor %}
  {% elif execute %}
    {% for result in results if result.node.name in ['prices', 'overridden', 'custom'] %}
      {% do [result.message, result.adapter_response] | probe('on-run-end: response ' ~ result.node.name) %}
    {% endfor %}
    {% for result in results if result.node.name not in ['inlined', 'prices', 'asks', 'overridden', 'custom'] %}
      {% do result | probe('on-run-end: result ' ~ result.node.name) %}
      {% if result.node.name == 'orders' %}
        {% do result.to_dict() | probe('on-run-end: result.to_dict()') %}
        {% do [
          result.status == 'success', result.status in ['success'], result.status | tojson, result.status | upper,
          result.node.config.get('materialized'), result.node.config['materialized'], result.node.config.get('unset', 1),
          result.node.config.own_key, result.node.columns.id.name, result.node.depends_on.nodes,
          result.node.get_materialization(), result.node.to_dict().name, result.node.config.to_dict().materialized,
        ] | probe('on-run-end: uses of a result') %}
      {% endif %}
    {% endfor %}
    {% do [schemas | sort, database_schemas | sort, selected_resources | sort] | probe('on-run-end: schemas') %}
  {% endif %}
{% endmacro %}

{% macro generate_alias_name(custom_alias_name=none, node=none) %}
  {% if node.name in ['orders', 'colours', 'history', 'singular'] and not var('deferring', false) %}
    {% do node | probe('naming: node ' ~ node.name) %}
  {% endif %}
  {{ return(custom_alias_name or node.name ~ ('_v' ~ node.version if node.version else '')) }}
{% endmacro %}

{% materialization probed, default %}
  {% do probe_place('materialization') %}
  {% call statement('main') %}create table {{ this }} as {{ sql }}{% endcall %}
  {% do load_result('main') | probe('materialization: load_result') %}
  {% do adapter.commit() %}
  {{ return({'relations': [this.incorporate(type='table')]}) }}
{% endmaterialization %}

{% test probed(model, column_name) %}
  {% do [model | string, column_name] | probe('generic test: arguments') if execute %}
  select 1 as id where false
{% endtest %}

{% macro operation() %}
  {% do probe_place('run-operation') %}
  {% do flags | probe('run-operation: flags') %}
{% endmacro %}

{% macro shade() %}{{ return('plain') }}{% endmacro %}
