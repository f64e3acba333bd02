"""`sqlmill mcp`: the project's commands as tools for a coding agent.

`server.py` declares the tools, and alone imports the MCP library. `answers.py` does their work in another process,
and `limits.py` keeps each answer short.
"""
