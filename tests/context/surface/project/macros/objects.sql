{% macro probe_objects(orders, raw) %}
  {% for section, entries in graph.items() %}
    {% for id, entry in entries.items() if entry.name not in ['asks', 'overridden', 'custom'] %}
      {% do entry | probe('graph: ' ~ id) %}
    {% endfor %}
  {% endfor %}
  {% do graph | probe('model: graph', names=true) %}
  {% do target | probe('model: target') %}
  {% do flags | probe('model: flags') %}
  {% do invocation_args_dict | probe('model: invocation_args_dict') %}
  {% for name, value in {
    'adapter': adapter, 'config': config, 'exceptions': exceptions, 'modules': modules, 'api': api, 'var': var,
    'api.Relation': api.Relation, 'api.Column': api.Column, 'adapter.config': adapter.config, 'ref': ref,
    'modules.datetime': modules.datetime, 'modules.pytz': modules.pytz, 'modules.re': modules.re,
    'modules.itertools': modules.itertools, 'config.model': config.model,
  }.items() %}
    {% do value | probe('model: ' ~ name, names=true) %}
  {% endfor %}

  {% set stored = adapter.get_relation(orders.database, orders.schema, orders.identifier) %}
  {% for name, relation in {'this': this, 'ref': orders, 'source': raw, 'stored': stored} .items() %}
    {% do relation | probe('relation: ' ~ name) %}
  {% endfor %}
  {% do {
    'is mapping': orders is mapping, 'get': orders.get('schema'), 'get unset': orders.get('unset', 1),
    'get is_table': stored.get('is_table'), 'metadata': orders.get('metadata').type.endswith('Relation'),
    'to_dict': stored.to_dict(), 'equal': orders == stored, 'type': stored.type == 'table',
    'include': orders.include(database=false) | string, 'quote': orders.quote(schema=false) | string,
    'without_identifier': orders.without_identifier() | string,
    'information_schema': orders.information_schema('tables') | string,
    'information_schema_only': orders.information_schema_only() | string,
    'incorporate': orders.incorporate(path={'schema': 'other'}) | string,
    'replace_path': orders.replace_path(identifier='other') | string,
    'matches': orders.matches(identifier='orders'), 'quoted': orders.quoted('a'),
    'create': api.Relation.create(schema='a', identifier='b') | string,
    'from_dict': api.Relation.from_dict(stored.to_dict()) | string,
    'get_lowered_part': orders.path.get_lowered_part('identifier'), 'get_part': orders.path.get_part('schema'),
    'replace_dict': orders.quote_policy.replace_dict({'schema': false}).schema,
    'get_default_include_policy': api.Relation.get_default_include_policy().schema,
    'get_relation_type': api.Relation.get_relation_type.View | string,
    'render_event_time_filtered': orders.render_event_time_filtered(),
  } | probe('relation: calls') %}

  {% for column in adapter.get_columns_in_relation(orders) %}
    {% do column | probe('column: ' ~ column.name) %}
    {% do [
      column.is_string(), column.is_number(), column.is_integer(), column.is_float(), column.is_numeric(),
      column.string_size() if column.is_string() else none, column.literal('1'),
    ] | probe('column: calls on ' ~ column.name) %}
  {% endfor %}
  {% set response, table = adapter.execute('select 1 as id', fetch=true) %}
  {% do response | probe('adapter: response') %}
  {% do table | probe('adapter: table', names=true) %}
{% endmacro %}
