"""dbt_project.yml, profiles.yml and the options of one invocation."""
