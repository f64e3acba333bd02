select
    id as order_id,
    customer,
    ordered_on,
    status,
    cents / 100.0 as amount
from {{ ref('raw_orders') }}
