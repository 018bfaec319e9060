"""Tables on stdout, for people and as CSV."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence

NUMBER = re.compile(r"[-+]?[\d,]*\.?\d+([eE][-+]?\d+)?")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never shortens a cell. Columns of numbers are aligned on the right."""
    body = [[_printable(cell) for cell in row] for row in rows]
    lines = [[_printable(name) for name in header], *body]
    widths = [max(len(line[i]) for line in lines) for i in range(len(header))]
    right = [
        i > 0 and all(not row[i] or NUMBER.fullmatch(row[i]) for row in body) for i in range(len(header))
    ]
    for line in lines:
        cells = (c.rjust(w) if r else c.ljust(w) for c, w, r in zip(line, widths, right, strict=True))
        print("  ".join(cells).rstrip())


def _printable(cell: object) -> str:
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else repr(text)


def print_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not NUMBER.fullmatch(str(cell)) else cell
