"""Codes such as 1.10, which look like decimals but lose their meaning with their last zero."""

from __future__ import annotations

import re

from sqlmill.seeds.candidates import all_match

_CODE_NAME = re.compile(r"(?!.*(?:per|by|cross)[_ ])(?:.*[\W_])?(?:code|version|section|chapter|clause|sku)", re.I)
_LAST_ZERO = re.compile(r"[^\0]*[.,]\d*[1-9]0+(?=\0)")
# Two counters joined by a mark. Amounts soon show a sign, or a zero after the mark as in 1.05.
_ARE_COUNTERS = all_match(r"\d{1,4}(?:[.,](?:0|[1-9]\d{0,2}))?")
# Higher counts are rare, while 1.5 beside 1.50 is common among prices.
_COMPARED = re.compile(r"\d+[.,](?:[1-4]0?|9)(?=\0)")


class CodeCheck:
    def __init__(self, column_name: str) -> None:
        self._is_named_as_code = bool(_CODE_NAME.fullmatch(column_name))
        self._are_counters = True
        self._with_last_zero: str | None = None
        self._seen: set[str] = set()

    def add(self, joined: str) -> None:
        if not (self._are_counters or self._is_named_as_code) or ("." not in joined and "," not in joined):
            return
        if self._is_named_as_code and self._with_last_zero is None:
            self._with_last_zero = min(_LAST_ZERO.findall(joined), default=None)
        self._are_counters = self._are_counters and bool(_ARE_COUNTERS(joined))
        if self._are_counters:
            self._seen.update(_COMPARED.findall(joined))

    def example(self) -> str | None:
        """A value that shows the column to hold codes: by its name, or as 1.10 does beside 1.1 or 1.9."""
        if self._with_last_zero or not self._are_counters:
            return self._with_last_zero
        tens = (value for value in sorted(self._seen) if value.endswith("0"))
        return next((ten for ten in tens if {ten[:-1], re.sub("10$", "9", ten)} - {ten} & self._seen), None)
