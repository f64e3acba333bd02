"""The macros that only one engine has."""
