select received_at as received_on, supplier, sum(kilograms) as kilograms
from {{ ref('stg_deliveries') }}
group by received_at, supplier
