select calendar.date_day as sold_on, orders.store_id, count(*) as orders, sum(orders.total) as revenue
from {{ ref('fct_orders') }} as orders
join {{ ref('calendar') }} as calendar on calendar.date_day = cast(orders.ordered_at as date)
group by calendar.date_day, orders.store_id
