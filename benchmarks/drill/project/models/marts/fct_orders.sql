with paid as (
    select order_id, sum(amount) as paid from {{ ref('stg_payments') }} group by order_id
)

select
    orders.order_id,
    orders.store_id,
    stores.town,
    orders.customer_id,
    orders.total,
    coalesce(paid.paid, 0) as paid,
    orders.ordered_at
from {{ ref('stg_orders') }} as orders
join {{ source('till', 'stores') }} as stores on stores.id = orders.store_id
left join paid on paid.order_id = orders.order_id
