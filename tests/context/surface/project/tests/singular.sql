{{ config(store_failures=true) }}
{% do probe_place('test') %}
select id from {{ ref('orders') }} where false
