sources:
  - name: shop
    schema: raw
    tables:
      - name: orders
        config:
          meta: {owner: "urn:li:corpGroup:tills"}

models:
  - name: daily_sales
    config: {materialized: table}

exposures:
  - name: sales_dashboard
    type: dashboard
    owner: {name: Finance}
    depends_on: ["ref('daily_sales')"]
