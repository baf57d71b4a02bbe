"""Rows as a table for a terminal, or as CSV."""

import csv
import sys
from collections.abc import Sequence

import click

from ..model.text import printable

Cell = str | int | float | None


def print_table(heads: Sequence[str], rows: Sequence[Sequence[str]], *, right: Sequence[int] = ()) -> None:
    lines = [list(map(printable, row)) for row in (heads, *rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(heads))]
    for number, line in enumerate(lines):
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(line))
        click.secho("  ".join(cells).rstrip(), bold=number == 0 or None)


def print_csv(heads: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    csv.writer(sys.stdout).writerows([heads, *([_as_text(cell) for cell in row] for row in rows)])


def _as_text(cell: Cell) -> Cell:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell).replace("\t", " ")
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
