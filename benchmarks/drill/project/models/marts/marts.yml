models:
  - name: fct_orders
    columns:
      - name: order_id
        data_tests: [unique]
  - name: dim_customers
    columns:
      - name: customer_id
        data_tests: [unique]

exposures:
  - name: sales_dashboard
    type: dashboard
    owner: {name: Finance}
    depends_on: ["ref('daily_sales')", "ref('dim_customers')"]
  - name: kitchen_dashboard
    type: dashboard
    owner: {name: Kitchen}
    depends_on: ["ref('daily_supplies')"]
