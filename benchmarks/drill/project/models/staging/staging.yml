sources:
  - name: till
    schema: raw
    tables:
      - name: orders
      - name: payments
      - name: customers
      - name: stores
      - name: deliveries

models:
  - name: stg_orders
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [collected, delivered, cancelled]}
  - name: stg_payments
    columns:
      - name: payment_id
        data_tests: [unique]
      - name: order_id
        data_tests:
          - relationships:
              arguments: {to: "ref('stg_orders')", field: order_id}
  - name: stg_deliveries
    columns:
      - name: supplier
        data_tests: [not_null]
