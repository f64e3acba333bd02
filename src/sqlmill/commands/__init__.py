"""One function for each command. They are also the public Python API, which `sqlmill` exports."""
