select ordered_at::date as day, count(*) as orders, sum(amount) as sales
from {{ ref('stg_orders') }}
group by 1
