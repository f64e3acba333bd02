"""Nodes, the manifest that holds them, and selection."""
