"""The analysis commands."""

from sqlmill.cli.command import Command

COMMANDS: dict[str, Command] = {}
