"""Finding mistakes in a project without building it."""
