name: "PROJECT_NAME"
profile: "PROJECT_NAME"

clean-targets: [target, dbt_packages]

models:
  +materialized: view
