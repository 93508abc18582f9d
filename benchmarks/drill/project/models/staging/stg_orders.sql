select id as order_id, store_id, customer_id, status, total_cents / 100.0 as total, ordered_at
from {{ source('till', 'orders') }}
