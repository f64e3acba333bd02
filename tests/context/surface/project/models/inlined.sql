{{ config(materialized='ephemeral') }} select * from {{ ref('colours') }}
