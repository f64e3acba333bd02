{% snapshot history %}
{{ config(unique_key='id', strategy='check', check_cols='all') }}
{% do probe_place('snapshot') %}
select * from {{ ref('colours') }}
{% endsnapshot %}
