select
    customers.id as customer_id,
    customers.signed_up_at,
    min(orders.ordered_at) as first_ordered_at,
    max(orders.ordered_at) as last_ordered_at
from {{ source('till', 'customers') }} as customers
left join {{ ref('fct_orders') }} as orders on orders.customer_id = customers.id
group by customers.id, customers.signed_up_at
