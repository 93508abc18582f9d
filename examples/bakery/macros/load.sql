{# These stand for whatever loads your warehouse. The first brings 60 days of orders, in place of any earlier ones. #}
{% macro load_orders() %}
  {% do run_query("
    create schema if not exists raw;
    create or replace table raw.orders as
    select
      days_ago * 1000 + number as id,
      (now() at time zone 'UTC')::date - days_ago::int + to_minutes(360 + 3 * number::int) as ordered_at,
      3 + number % 17 as amount
    from range(1, 61) as days(days_ago), range(220) as numbers(number)
    where number < 190 + days_ago * 7 % 30;
  ") %}
{% endmacro %}

{% macro load_last_day_again() %}
  {% do run_query("
    insert into raw.orders
    select * from raw.orders where ordered_at::date = (select max(ordered_at)::date from raw.orders);
  ") %}
{% endmacro %}
