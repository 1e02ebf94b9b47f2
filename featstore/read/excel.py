"""Excel workbooks, through fastexcel. A sheet is then read like any text table."""

from functools import partial

import fastexcel
import polars as pl

from featstore.core.errors import some, unknown
from featstore.read import delimited, records
from featstore.read.sources import Source
from featstore.read.table import Table

_ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!"}


def _cells(workbook: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """A sheet as text. fastexcel rounds the numbers that it turns to text, so they are read twice."""
    load = partial(workbook.load_sheet, sheet, header_row=None, skip_rows=0)
    batch, failures = load(dtypes="string").to_arrow_with_errors()
    columns = []
    for cells, numbers in zip(pl.DataFrame(batch), load(dtypes="float").to_polars(), strict=True):
        rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        columns.append(numbers.cast(pl.String).zip_with(rounded, cells).alias(cells.name))
    for failure in failures.errors if failures else ():  # They would pass for empty cells.
        row, column = failure.offset_position
        kind = failure.detail.rpartition("(")[2].rstrip(")'")
        columns[column][row] = _ERRORS.get(kind, f"#{kind.upper()}!")
    return pl.DataFrame(columns)


def read(source: Source) -> Table:
    wanted = source.options.sheet
    with source.parsing("an Excel workbook (unpack any other zip file first)"):
        workbook = fastexcel.read_excel(source.path.read_bytes())
        if wanted and wanted not in workbook.sheet_names:
            raise source.error(str(unknown("--sheet", wanted, workbook.sheet_names)))
        sheets = {name: _cells(workbook, name) for name in ([wanted] if wanted else workbook.sheet_names)}
    # A sheet of notes beside the data is no choice to make.
    tables = [name for name, cells in sheets.items() if min(cells.shape) > 1]
    tables = tables or [name for name, cells in sheets.items() if not cells.is_empty()]
    if len(tables) != 1:
        raise source.error(
            f"choose among {some(tables, 20)} with --sheet or --labels-sheet."
            if tables
            else "the sheet is empty."
        )
    if len(workbook.sheet_names) > 1:
        source.note(f"Read the sheet {tables[0]!r} of {source.name}.")
    joined = (
        sheets[tables[0]].select(pl.concat_str(pl.all().fill_null(""), separator=records.GAP)).to_series()
    )
    rows = [(number, record) for number, record in enumerate(joined, 1) if record.strip(records.GAP + " ")]
    return delimited.headed(source, lambda: iter(rows))
