library:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: library.duckdb
      threads: 4
