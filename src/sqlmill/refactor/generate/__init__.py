"""`sqlmill generate`: new sources, staging models and YAML. It only adds to what a file already says."""
