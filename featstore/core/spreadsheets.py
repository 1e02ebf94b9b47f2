"""Keeping users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

# A sign alone, or before digits and points only (the labels `+` and `-1`), is no formula.
FORMULA = r"^(?:[=@\t\r]|[+-][\d.]*[^\d.])"
_formula = re.compile(FORMULA)


def as_text(cell: str) -> str:
    """
    >>> as_text("=1+1"), as_text("-1")
    ("'=1+1", '-1')
    """
    return f"'{cell}" if _formula.match(cell) else cell
