{% set orders = ref('orders') %}
{% if execute and var('colour') == 'red' %}
  {% do probe_place('unit test') %}
  {% do {
    'shade': shade(), 'trial.shade': trial.shade(), 'type_int': type_int(), 'dbt.type_int': dbt.type_int(),
    'dbt.type_float': dbt.type_float(),
    'invocation_id': invocation_id, 'run_started_at': run_started_at, 'target': target, 'env_var': env_var('SHOP'),
    'ref': orders | string, 'ref.is_cte': orders.is_cte,
  } | probe('unit test: overrides') %}
{% endif %}
select id from {{ orders }}
