"""Run by Airflow's Python: renders a project as a DAG, runs it, and writes what Airflow recorded."""

import json
import os
from pathlib import Path

from cosmos import (
    DbtDag,
    ExecutionConfig,
    InvocationMode,
    LoadMode,
    ProfileConfig,
    ProjectConfig,
    RenderConfig,
    TestBehavior,
)

project, executable = Path(os.environ["PROJECT"]), os.environ["SQLMILL"]
warnings = Path(os.environ["REPORT"]).with_suffix(".warnings")


def record_warning(context):
    with warnings.open("a") as file:
        file.writelines(
            f"{name}: {text}\n" for name, text in zip(context["test_names"], context["test_results"], strict=True)
        )


dag = DbtDag(
    dag_id="library",
    project_config=ProjectConfig(project),
    profile_config=ProfileConfig("library", "prod", profiles_yml_filepath=project / "profiles.yml"),
    execution_config=ExecutionConfig(dbt_executable_path=executable, invocation_mode=InvocationMode.SUBPROCESS),
    render_config=RenderConfig(
        load_method=LoadMode.DBT_LS,
        test_behavior=TestBehavior(os.environ["TESTS"]),
        should_detach_multiple_parents_tests=True,
        dbt_executable_path=executable,
        invocation_mode=InvocationMode.SUBPROCESS,
    ),
    on_warning_callback=record_warning,
)

if __name__ == "__main__":
    run = dag.test()
    report = {
        "state": run.state,
        "tasks": {task.task_id: task.state for task in run.get_task_instances()},
        "upstream": {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks},
        "warnings": warnings.read_text().splitlines() if warnings.exists() else [],
    }
    Path(os.environ["REPORT"]).write_text(json.dumps(report))
