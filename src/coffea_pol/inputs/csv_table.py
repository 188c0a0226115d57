"""Tables of numbers in CSV files, as scripts and spreadsheets save them."""

import contextlib
import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from coffea_pol.core.arrays import Array
from coffea_pol.core.errors import InputError
from coffea_pol.core.limits import CSV_BYTES
from coffea_pol.inputs.column_map import ColumnMap
from coffea_pol.storage.text import read_text

_DELIMITERS = ",;\t| "
_MOST_TITLE_LINES = 50
# Just within the csv module's limit on a field.
_LONGEST_HEADER = 2**17 - 1
# A header names at least this share of its layout's columns.
_LEAST_KNOWN_SHARE = 0.4
_NO_VALUE = pa.array(["", "na", "n/a", "#n/a", "null", "none"])
_BLANK_OR_COMMENT = r"^[\s,;|]*$|^\s*#"
# A number whose comma cannot be one that separates thousands.
_DECIMAL_COMMA = r"^[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE].*)?$"
_DECIMAL_POINT = r"\d\.\d"


class _Header(NamedTuple):
    """A line that may name the columns, split in one way. The first line has the number 1."""

    line_number: int
    delimiter: str
    names: list[str]


def read_csv(path: Path, layouts: Sequence[ColumnMap]) -> dict[str, Array]:
    """Read the columns of numbers of a table that has one of these layouts.

    The layout's columns get the layout's spelling, and must hold numbers. Any other column that
    does not is left out.
    """
    text = read_text(path, CSV_BYTES)
    header, layout = _find_header(path, text, layouts)
    table = _read_cells(path, text, header)
    all_cells = [pc.utf8_trim(column, ' \t"') for column in table.columns]
    rows = _rows_with_events(all_cells, header.names)
    wanted = layout.column_names()
    names = _respelt(path, header.names, wanted)
    cells_by_name = {
        name: cells.take(rows) for name, cells in zip(names, all_cells, strict=True) if name
    }
    if _has_decimal_commas([cells_by_name[name] for name in wanted if name in cells_by_name]):
        for name, cells in cells_by_name.items():
            cells_by_name[name] = pc.replace_substring(cells, ",", ".")

    columns = {}
    for name, cells in cells_by_name.items():
        is_identifier = name in (layout.run, layout.luminosityBlock, layout.event)
        values = _numbers(cells, whole=is_identifier)
        if values is not None:
            columns[name] = values
        elif name in wanted:
            row = _first_wrong_row(cells, whole=is_identifier)
            line_number = header.line_number + 1 + rows[row]
            content = cells[row].as_py()[:40]
            expected = "a whole number with all its digits" if is_identifier else "a number"
            raise InputError(f"{path}: line {line_number}: {name} is {content!r}, not {expected}")
    return columns


def _possible_headers(text: str) -> Iterator[_Header]:
    """Split each line at the top with each delimiter. A header may be written as a comment."""
    top = io.StringIO(text[: 4 * _LONGEST_HEADER], newline=None)
    for line_number, line in enumerate(itertools.islice(top, _MOST_TITLE_LINES), start=1):
        content = line[:_LONGEST_HEADER].strip("\n ").removeprefix("#").lstrip(" ")
        for delimiter in _DELIMITERS:
            reader = csv.reader([content], delimiter=delimiter, skipinitialspace=True)
            names = [cell.strip() for cell in next(reader, [])]
            yield _Header(line_number=line_number, delimiter=delimiter, names=names)


def _known_share(header: _Header, layout: ColumnMap) -> float:
    """Compute the share of a layout's columns that a header names, whatever the letter case."""
    wanted = {name.casefold() for name in layout.column_names(with_truth=False)}
    named = {name.casefold() for name in header.names}
    return len(wanted & named) / len(wanted)


def _find_header(path: Path, text: str, layouts: Sequence[ColumnMap]) -> tuple[_Header, ColumnMap]:
    """Find the line that names the largest share of a layout's columns, and that layout."""
    pairs = itertools.product(_possible_headers(text), layouts)
    best = max(pairs, key=lambda pair: _known_share(*pair), default=None)
    if best is None or _known_share(*best) < _LEAST_KNOWN_SHARE:
        first_line = text[:200].strip().partition("\n")[0].strip()
        raise InputError(
            f"{path}: no line at its top ({first_line[:60]}…) names the columns of a layout that "
            "is known. Describe them with --column-map."
        )
    return best


def _regular_body(text: str, header: _Header) -> str:
    """Return the lines after the header, with blank lines and comments made rows of empty cells."""
    body = "".join(io.StringIO(text, newline=None).readlines()[header.line_number :])
    lines = pc.split_pattern(pa.scalar(body, pa.large_string()), "\n").values
    if header.delimiter == " ":  # aligned columns have runs of spaces
        lines = pc.replace_substring_regex(pc.utf8_trim_whitespace(lines), " +", " ")
    is_blank = pc.match_substring_regex(lines, _BLANK_OR_COMMENT)
    empty_row = pa.scalar(header.delimiter * (len(header.names) - 1), pa.large_string())
    return "\n".join(pc.if_else(is_blank, empty_row, lines).to_pylist())


def _read_cells(path: Path, text: str, header: _Header) -> pa.Table:
    """Read the cells as text. Every line gives a row, so that an error can name the line."""
    body = _regular_body(text, header)
    width = len(header.names)
    # The header's own names may be empty, or appear twice.
    numbered = [str(number) for number in range(width)]
    invalid_rows: list[pyarrow.csv.InvalidRow] = []

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        invalid_rows.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(f"{body}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=numbered, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
        )
    except pa.ArrowException as error:
        if not invalid_rows:
            raise InputError(f"{path}: is not a CSV table ({error})") from None
        row = invalid_rows[0]
        raise InputError(
            f"{path}: line {header.line_number + row.number} has {row.actual_columns} cells, "
            f"and the header {width}. Is it cut short?"
        ) from None


def _rows_with_events(columns: Sequence[pa.ChunkedArray], names: Sequence[str]) -> Array:
    """List the rows that are neither empty nor the header again, as where files were joined."""

    def rows_equal(row: Sequence[str]) -> Array:
        matches = [pc.equal(cells, value) for cells, value in zip(columns, row, strict=True)]
        return np.all(matches, axis=0)

    is_empty = rows_equal([""] * len(names))
    is_header = rows_equal(names)
    return np.flatnonzero(~(is_empty | is_header))


def _respelt(path: Path, names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Give a header's names the letter case of the wanted columns, each of which may come once."""
    spellings = {name.casefold(): name for name in wanted if name not in names}
    respelt = [name if name in wanted else spellings.get(name.casefold(), name) for name in names]
    for name in wanted:
        if respelt.count(name) > 1:
            raise InputError(f"{path}: the column {name} appears twice")
    return respelt


def _has_decimal_commas(columns: Sequence[pa.ChunkedArray]) -> bool:
    """Tell whether the numbers have decimal commas.

    1,234 alone could be a thousand, so some other number must settle it.
    """

    def any_matches(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(cells, pattern)).as_py() for cells in columns)

    return any_matches(_DECIMAL_COMMA) and not any_matches(_DECIMAL_POINT)


def _numbers(cells: pa.ChunkedArray, *, whole: bool) -> Array | None:
    """Convert cells to numbers, or return None if one is not a number. An empty cell is NaN.

    `whole` numbers may not be empty, and need all their digits: a spreadsheet's 1.23E+11 is no
    longer the number that it was.
    """
    has_no_value = pc.is_in(pc.utf8_lower(cells), _NO_VALUE)
    cells = pc.if_else(has_no_value, None, cells)
    if whole:
        if cells.null_count:
            return None
        cells = pc.replace_substring_regex(cells, r"^\+|\.0*$", "")
        types = (pa.int64(), pa.uint64())
    else:
        cells = pc.replace_substring_regex(cells, r"^\+", "")
        types = (pa.int64(), pa.float64())
    for number_type in types:
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.cast(number_type).to_numpy()
    return None


def _first_wrong_row(cells: pa.ChunkedArray, *, whole: bool) -> int:
    """Find the first cell that `_numbers` refuses, by bisection, as Arrow does not name it."""
    low = 0
    high = len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        if _numbers(cells[low:middle], whole=whole) is None:
            high = middle
        else:
            low = middle
    return low
