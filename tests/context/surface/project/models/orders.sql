{{ config(materialized='table', tags=['daily'], own_key=1, post_hook="{{ probe_place('post-hook') }}") }}
select id, cast(name as varchar(10)) as name, cast(1.5 as numeric(8, 2)) as price, date '2024-01-02' as day
from {{ ref('inlined') }}
