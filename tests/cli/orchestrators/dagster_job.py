"""Run by Dagster's Python: materializes a project, and writes what Dagster recorded.

Arguments: the sqlmill executable, the project, the file to write, then arguments for `build`.
"""

import json
import os
import sys
from pathlib import Path

from dagster import AssetExecutionContext, AssetSelection, materialize
from dagster_dbt import DbtCliResource, dbt_assets

executable, project, report, *arguments = sys.argv[1:]
sqlmill = DbtCliResource(project_dir=project, dbt_executable=executable)
manifest = sqlmill.cli(["parse"], target_path=Path("target")).wait().target_path / "manifest.json"


@dbt_assets(manifest=manifest)
def assets(context: AssetExecutionContext, dbt: DbtCliResource):
    yield from dbt.cli(["build", *arguments], context=context).stream()


def run(selection):
    result = materialize([assets], selection=selection, resources={"dbt": sqlmill}, raise_on_error=False)
    return {
        "success": result.success,
        "assets": sorted(event.asset_key.path[-1] for event in result.get_asset_materialization_events()),
        "checks": {
            check.check_name: [check.passed, check.severity.value] for check in result.get_asset_check_evaluations()
        },
    }


runs = {"whole": run(None), "part": run(AssetSelection.assets(os.environ["PART"].split("/")))}
Path(report).write_text(json.dumps(runs))
