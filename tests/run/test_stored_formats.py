from pathlib import Path

FILES = {
    "models/latest.sql": "{{ config(materialized='incremental', unique_key='id') }} select * from {{ ref('people') }}",
    "snapshots/s.yml": """
        snapshots:
          - {name: by_time, relation: ref('people'), config: {unique_key: id, strategy: timestamp, updated_at: changed, hard_deletes: new_record}}
          - {name: by_value, relation: ref('people'), config: {unique_key: id, strategy: check, check_cols: [tier], updated_at: changed, hard_deletes: invalidate}}
    """,
}
UNCHANGED = "(1, 'silver', timestamp '2024-02-01'), (null, 'none', timestamp '2024-01-01')"


def test_tables_of_format_version_1_carry_on(project):
    def stored():
        return [set(project.query(f"select * from analytics.{name}")) for name in ("latest", "by_time", "by_value")]

    def build(rows):
        project.write({"models/people.sql": f"select * from (values {rows}) as given (id, tier, changed)"})
        project.run("build")

    project.query(Path(__file__).with_name("stored_by_version_1.sql").read_text())
    project.write(FILES)
    before = stored()
    build(UNCHANGED)
    assert stored() == before
    build(f"{UNCHANGED}, (2, 'tin', timestamp '2024-03-01')")
    for table in ("by_time", "by_value"):
        assert project.column(f"select tier from analytics.{table} where dbt_valid_to is null order by 1") == [
            "none",
            "silver",
            "tin",
        ]
    assert [len(new) - len(old) for old, new in zip(before, stored(), strict=True)] == [0, 1, 1]
    assert before[2] < stored()[2]
