"""The language server. It alone imports pygls."""
