groups: [{name: sales, owner: {name: Ada}}]
sources:
  - name: shop
    tables: [{name: sales, columns: [{name: id}]}]
models:
  - name: orders
    description: One row for each order.
    config: {meta: {owner: Ada}, group: sales}
    columns:
      - {name: id, data_tests: [probed]}
      - {name: name, data_type: text, description: What was sold., constraints: [{type: not_null}]}
  - {name: prices, versions: [{v: 1}]}
exposures:
  - {name: board, type: dashboard, owner: {name: Ada}, depends_on: [ref('orders')]}
unit_tests:
  - name: with_overrides
    model: overridden
    overrides:
      vars: {colour: red}
      env_vars: {SHOP: north}
      macros:
        shade: dark
        type_int: whole
        dbt.type_float: real
        invocation_id: fixed
        run_started_at: noon
        target: {name: prod}
    given: [{input: ref('orders'), rows: [{id: 1}]}]
    expect: {rows: [{id: 1}]}
