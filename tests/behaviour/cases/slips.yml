# Large projects are untidy. What dbt builds, sqlmill builds; `check` is where slips fail.

absent-model-described-twice:
  - only: duckdb
  - write:
      models/kettles.sql: select 1 as id
      models/a.yml: "models: [{name: retired_teapots, description: First}]"
      models/b.yml: "models: [{name: retired_teapots, description: Second}]"
    run: build
  - query: select id from analytics.kettles
    rows: [[1]]

test-name-with-a-colon-inside-its-quotes:
  - only: duckdb
  - write:
      models/kettles.sql: select 1 as id
      macros/at_most.sql: "{% test at_most(model, n) %} select 1 from {{ model }} having count(*) > {{ n }} {% endtest %}"
      models/schema.yml: |
        models:
          - name: kettles
            data_tests:
              - 'at_most:': {n: 5}
    run: build
    says: [PASS=2]

one-test-lacks-an-argument-where-a-macro-is-overridden:
  - only: duckdb
  - write:
      models/kettles.sql: select 1 as id
      models/lids.sql: select 1 as kettle_id
      macros/where.sql: "{% macro get_where_subquery(relation) %}{{ return(relation) }}{% endmacro %}"
      models/schema.yml: |
        models:
          - name: lids
            columns:
              - name: kettle_id
                data_tests:
                  - relationships: {to: "ref('kettles')"}
    run: run
    hides: [TypeError]

test-settings-by-folder-when-model-paths-is-nested:
  - only: duckdb
  - write:
      dbt_project.yml: |
        name: trial
        profile: trial
        model-paths: [warehouse/models]
        data_tests: {trial: {models: {kitchen: {+severity: warn}}}}
      warehouse/models/kitchen/kettles.sql: select cast(null as integer) as id
      warehouse/models/kitchen/schema.yml: "models: [{name: kettles, columns: [{name: id, data_tests: [not_null]}]}]"
    run: build
    says: [WARN=1]

folded-yaml-value-loses-its-last-newline:
  - only: duckdb
  - write:
      stock.csv: "id\n7\n"
      models/sources.yml: |
        sources:
          - name: files
            tables:
              - name: stock
                meta:
                  external_location: >
                    stock.csv
              - name: other
      models/kettles.sql: "{{ config(materialized='table') }} select id from {{ source('files', 'stock') }}"
    run: build
  - query: select id from analytics.kettles
    rows: [[7]]

settings-under-models-reach-analyses:
  - only: duckdb
  - write:
      dbt_project.yml: "name: trial\nprofile: trial\nmodels: {bakery: {+enabled: false}}\n"
      packages.yml: "packages: [{local: dbt_packages/bakery}]"
      dbt_packages/bakery/dbt_project.yml: "name: bakery\n"
      dbt_packages/bakery/models/loaves.sql: select 1 as id
      dbt_packages/bakery/analyses/loaf_count.sql: select count(*) from {{ ref('loaves') }}
      models/kettles.sql: select 1 as id
    run: build

seed-declared-float-holds-a-coordinate:
  - only: duckdb
  - write:
      dbt_project.yml: "name: trial\nprofile: trial\nseeds: {trial: {lighthouses: {+column_types: {latitude: float}}}}\n"
      seeds/lighthouses.csv: "name,latitude\nNorth,55.123456\n"
    run: seed
  - query: select count(*) from analytics.lighthouses
    rows: [[1]]

slip-in-a-column-description-key:
  - only: duckdb
  - write:
      models/kettles.sql: select 1 as id
      models/schema.yml: "models: [{name: kettles, columns: [{name: id, descripton: The key}]}]"
    run: run

key-given-twice-with-the-same-value:
  - only: duckdb
  - write:
      models/kettles.sql: select 1 as id
      models/schema.yml: |
        models:
          - name: kettles
            columns:
              - name: id
                name: id
    run: run

tests-left-under-a-model-s-old-name:
  - only: duckdb
  - write:
      models/dim_kettles.sql: select 1 as id
      models/schema.yml: "models: [{name: kettles, columns: [{name: id, data_tests: [not_null]}]}]"
    run: build

slip-that-would-falsify-data-stops-only-its-node:
  - only: [duckdb, postgres]
  - write:
      models/kept.sql: select 1 as id
      models/m.sql: "{{ config(materialized='incremental', unique_keys='id') }} select 1 as id"
    run: run --select kept
  - run: run
    fails: true
    says: [unique_keys, 'm\.sql', 'PASS=1']

check-lists-every-slip-at-once:
  - only: duckdb
  - write:
      models/m.sql: select 1 as id
      models/a.yml: "models: [{name: m, descrption: One row, columns: [{name: id, tets: [unique]}]}]"
      models/b.yml: "sources: [{name: shop, tables: [{name: tills, colums: [{name: id}]}]}]"
    run: check --no-introspect
    fails: true
    says: [descrption, tets, colums]

test-under-a-misspelt-model:
  - only: duckdb
  - write:
      models/orders.sql: select cast(null as integer) as id
      models/schema.yml: "models:\n  - name: ordres\n    columns:\n      - name: id\n        data_tests: [not_null]\n"
    run: run
  - run: test
    says: [ordres, orders, 'schema\.yml']
  - run: check
    fails: true
    says: [ordres, orders, 'schema\.yml']
  - write: {models/schema.yml: "models:\n  - name: orders\n    columns:\n      - name: id\n        data_tests: [not_null]\n"}
    run: test
    fails: true
    says: [not_null_orders_id]

test-under-a-misspelt-key:
  - only: duckdb
  - write:
      models/orders.sql: select 1 as id
      models/schema.yml: "models:\n  - name: orders\n    colums:\n      - name: id\n        data_tests: [not_null]\n"
    run: build
    says: [colums, columns, 'schema\.yml:3']
  - run: check
    fails: true
    says: [colums, columns, 'schema\.yml:3']

seed-declared-type-rounds-a-fraction-but-drops-no-whole-digit:
  - only: [duckdb, postgres]
  - write:
      seeds/s.csv: "id,n\n1,1.005\n2,55.123456\n"
      seeds/s.yml: "seeds: [{name: s, config: {column_types: {n: 'numeric(4,2)'}}}]"
    run: seed
  - query: select cast(n as text) from analytics.s order by id
    rows: [['1.01'], ['55.12']]
  - write: {seeds/s.csv: "id,n\n1,123.45\n"}
    run: seed
    fails: true
    says: ['s\.csv', '123\.45']
  - write: {seeds/s.csv: "id,n\n1,16777217\n", seeds/s.yml: "seeds: [{name: s, config: {column_types: {n: real}}}]"}
    run: seed --full-refresh
    fails: true
    says: ['s\.csv:2', '16777217']
