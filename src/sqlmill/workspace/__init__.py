"""A command, and the project that it works on, as values that do not change."""
