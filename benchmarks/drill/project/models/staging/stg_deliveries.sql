select id as delivery_id, supplier, kilograms, date_trunc('day', received_at) as received_at
from {{ source('till', 'deliveries') }}
