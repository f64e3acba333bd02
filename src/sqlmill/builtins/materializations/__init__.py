"""The built-in materializations. The guards around them, and around a project's own, are in run/guards.py."""
