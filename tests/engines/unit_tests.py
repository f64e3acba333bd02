def pass_row_through(project, parent_sql, row):
    """Builds a model whose unit test gives it one row, in YAML, and expects the same. Returns the last line."""
    project.write(
        {
            "models/a.sql": parent_sql,
            "models/m.sql": "select * from {{ ref('a') }}",
            "models/s.yml": f"""
                unit_tests:
                  - name: u
                    model: m
                    given:
                      - input: ref('a')
                        rows: &rows
                          - {row}
                    expect: {{rows: *rows}}""",
        }
    )
    return project.run("build").lines[-1]
