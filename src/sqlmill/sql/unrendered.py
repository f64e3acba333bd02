"""Signs of what a text would do, while it is not yet SQL: Jinja that has not been rendered, or Python.

They err towards yes. For SQL itself, `writes` and `statements` give exact answers.
"""

from __future__ import annotations

import re

_WRITE = r"\b(?:delete\s+from|update|merge\s+into|insert\s+into|truncate(?:\s+table)?|drop\s+table(?:\s+if\s+exists)?)"
_THIS = r"""(?:\{\{-?\s*this\b[^}]*\}\}|[."`])+"""

ALL_COLUMNS = re.compile(r"(?:select|distinct|[,.])\s*\*|\bstar\(", re.IGNORECASE)  # dbt_utils has `star`
CHANGES_THIS = re.compile(
    rf"""{_WRITE}\s+(?:["`]?\{{\{{-?|["']\s*~)\s*this\b|\balter\s+table\s+{_THIS}\s+\w+\s+column\b""", re.I
)
# In a macro, `this` usually has a parameter's name. An insert there is left out, as it is how audit logs are kept.
CHANGES_ARGUMENT = re.compile(r"""\b(?:delete\s+from|update|merge\s+into)\s+(?:\{\{|["']\s*~)""", re.I)
CHANGES_ROWS = re.compile(
    r"\b(insert|update|delete|merge|truncate|(create|drop|replace)\s+table)\b"
    r"|\balter\s+table\b.*\b(column|(add|drop|rename)(?!\s+(constraint|primary|foreign|unique|check|row|to)\b))\b",
    re.I | re.S,
)
CHANGES_COLUMNS = re.compile(
    r"\balter\s+(?:table|view)\b[^;]*?\b(?:add|rename)\s+(?!constraint|primary|foreign|unique|check)"
    r"|\bcreate\s+(?:or\s+replace\s+)?(?:table|view)\b|\b(?:alter_relation_add_remove_columns|create_\w+_as)\b",
    re.IGNORECASE,
)
WRITES = re.compile(
    r"\b(insert\s+(or\s+\w+\s+)?into|delete\s+from|merge\s+into|update\s+\S+\s+set|truncate|export\s+database|"
    r"(create|drop|alter)\s+(or\s+replace\s+)?(table|view|schema|macro|function|sequence|index)|copy\s.*\s(to|from))\b",
    re.I | re.S,
)
