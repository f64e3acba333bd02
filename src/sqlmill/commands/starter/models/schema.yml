models:
  - name: orders
    description: One row for each order.
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: status
        data_tests:
          - accepted_values:
              arguments:
                values: [placed, shipped, returned]

  - name: customers
    description: One row for each customer, counting the orders that were kept.
    columns:
      - name: customer
        data_tests: [unique, not_null]
