"""Without transactions, no failure loses rows, and the next run finishes the work and leaves nothing behind."""

import pytest
from engines.faults import cut_everywhere, growing, grown

READ = "select id, v from analytics.m order by id"


@pytest.mark.parametrize("strategy", ["merge", "delete+insert"])
def test_an_incremental_model(project, strategy):
    project.write({"models/m.sql": growing(f"incremental_strategy='{strategy}'")})
    assert cut_everywhere(project, "run", READ, grown) > 2


def test_a_snapshot(project):
    config = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    query = "select 1 as id, {{ var('round') }} as v"
    project.write({"snapshots/m.sql": f"{{% snapshot m %}}{config} {query} {{% endsnapshot %}}"})
    read = "select v, dbt_valid_to is null from analytics.m order by v"
    assert cut_everywhere(project, "snapshot", read, lambda round: [(v, v == round) for v in range(round + 1)]) > 2


def test_a_seed(project):
    def write(round):
        project.write({"seeds/m.csv": f"id,v\n1,{round}\n"})

    cut_everywhere(project, "seed", READ, lambda round: [(1, round)], write)


def test_a_table_that_becomes_a_view_and_back(project):
    kind = "'view' if var('round') % 2 else 'table'"
    project.write(
        {"models/m.sql": f"{{{{ config(materialized={kind}) }}}} select 1 as id, {{{{ var('round') }}}} as v"}
    )
    assert cut_everywhere(project, "run", READ, lambda round: [(1, round)]) > 2
