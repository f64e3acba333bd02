- id: sqlmill-check
  name: sqlmill check
  description: Finds mistakes in a dbt project's SQL and YAML.
  entry: sqlmill check
  language: python
  files: \.(sql|py|csv|md|ya?ml)$
  # An edit can break a model in another file.
  pass_filenames: false

- id: sqlmill-lint
  name: sqlfluff lint
  description: Lints models with sqlfluff and sqlmill's templater.
  entry: sqlfluff lint --templater sqlmill --disable-progress-bar
  language: python
  additional_dependencies: ["sqlfluff>=4.4,<5"]
  types: [sql]
  require_serial: true

- id: sqlmill-fix
  name: sqlfluff fix
  description: Fixes models with sqlfluff and sqlmill's templater.
  entry: sqlfluff fix --templater sqlmill --disable-progress-bar --show-lint-violations
  language: python
  additional_dependencies: ["sqlfluff>=4.4,<5"]
  types: [sql]
  require_serial: true
