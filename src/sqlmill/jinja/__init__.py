"""dbt's Jinja: the sandbox, the context, macro lookup and the built-in macros."""
