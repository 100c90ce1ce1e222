"""Users' text, made safe to show in a terminal or a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

CSV_MARK = "\N{BYTE ORDER MARK}".encode()
"""What a CSV file must begin with, for spreadsheets to read it as UTF-8."""

_FORMULA = re.compile(r"^(?=\s*[-=+@])|(?<=;)(?=\s*[-=+@])")  # some spreadsheets split cells at ;


def printable(text: str) -> str:
    """Escapes control characters, and bytes of a file's name that aren't text, as Python does."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    """In UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe."""

    def inert(value: object) -> object:
        if isinstance(value, str):
            return _FORMULA.sub("'", printable(value))
        return f"{value:.10g}" if isinstance(value, float) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode()
