{% set orders, raw = ref('orders'), source('shop', 'sales') %}
{% do probe_place('model') %}
{% do [model.defer_relation, defer_relation | string] | probe('deferred: model') if execute and var('deferring', false) %}
{% do probe_objects(orders, raw) if execute and not var('deferring', false) %}
select 1 as id
