{{ config(materialized='table') }}

select
    customer,
    count(*) as orders,
    sum(amount) as spent,
    max(ordered_on) as last_ordered_on
from {{ ref('orders') }}
where status <> 'returned'
group by customer
