"""Tables of numbers in CSV files, as scripts and spreadsheets save them."""

import contextlib
import csv
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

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
_MOST_TITLE_LINES, _LONGEST_HEADER = 50, 2**17 - 1
_NO_VALUE = pa.array(["", "na", "n/a", "#n/a", "null", "none"])


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(
        csv.reader(
            [line.removeprefix("#").lstrip(" ")], delimiter=delimiter, skipinitialspace=True
        ),
        [],
    )
    return [cell.strip() for cell in cells]


def _header(
    path: Path, text: str, layouts: Sequence[ColumnMap]
) -> tuple[int, str, list[str], ColumnMap]:
    """The line that names the most columns of a layout: its number, its delimiter and its names."""
    lines = itertools.islice(io.StringIO(text[: 4 * _LONGEST_HEADER], None), _MOST_TITLE_LINES)
    splits = [
        (n, d, _cells(line[:_LONGEST_HEADER].strip("\n "), d))
        for n, line in enumerate(lines)
        for d in _DELIMITERS
    ]

    def known(choice: tuple[tuple[int, str, list[str]], ColumnMap]) -> float:
        wanted = {name.casefold() for name in choice[1].column_names()}
        return len(wanted & {cell.casefold() for cell in choice[0][2]}) / len(wanted)

    best = max(itertools.product(splits, layouts), key=known, default=None)
    if best is None or known(best) < 0.4:
        start = text[:200].strip().partition("\n")[0].strip()[:60]
        raise InputError(
            f"{path}: no line at its top ({start}…) names the columns of a layout that is known. "
            "Describe them with --column-map."
        )
    return *best[0], best[1]


def _table(path: Path, text: str, skipped: int, delimiter: str, width: int) -> pa.Table:
    """As text, with a row for each line, so that an error can name the line."""
    body = "".join(io.StringIO(text, None).readlines()[skipped:])
    lines = pc.split_pattern(pa.scalar(body, pa.large_string()), "\n").values
    if delimiter == " ":
        lines = pc.replace_substring_regex(pc.utf8_trim_whitespace(lines), " +", " ")
    blank = pc.match_substring_regex(lines, r"^[\s,;|]*$|^\s*#")
    body = "\n".join(
        pc.if_else(blank, pa.scalar(delimiter * (width - 1), pa.large_string()), lines).to_pylist()
    )
    names, wrong = [str(n) for n in range(width)], list[pyarrow.csv.InvalidRow]()

    def refuse(row: pyarrow.csv.InvalidRow) -> str:
        wrong.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(f"{body}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=refuse),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowException as error:
        if not wrong:
            raise InputError(f"{path}: is not a CSV table ({error})") from None
        found = f"line {skipped + wrong[0].number} has {wrong[0].actual_columns} cells"
        raise InputError(f"{path}: {found}, and the header {width}. Is it cut short?") from None


def _has_decimal_commas(columns: Sequence[pa.ChunkedArray]) -> bool:
    """1,234 alone could be a thousand, so some other number must settle it."""

    def any_is(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(cells, pattern)).as_py() for cells in columns)

    return any_is(r"^[+-]?(0,\d+|\d+,(\d\d?|\d{4,}))([eE].*)?$") and not any_is(r"\d\.\d")


def _numbers(cells: pa.ChunkedArray, *, whole: bool) -> Array | None:
    """An empty cell is NaN. A spreadsheet's 1.23E+11 is not the `whole` number that it was."""
    cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), _NO_VALUE), None, cells)
    cells = pc.replace_substring_regex(cells, r"^\+|\.0*$" if whole else r"^\+", "")
    for kind in (pa.int64(), pa.uint64()) if whole else (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            return None if whole and cells.null_count else cells.cast(kind).to_numpy()
    return None


def _first_wrong(cells: pa.ChunkedArray, *, whole: bool) -> int:
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (low, middle) if _numbers(cells[low:middle], whole=whole) is None else (middle, high)
        )
    return low


def read_csv(path: Path, layouts: Sequence[ColumnMap]) -> dict[str, Array]:
    """Its columns of numbers. Those of the layout that it has are spelt as they are there."""
    text = read_text(path, CSV_BYTES)
    number, delimiter, names, layout = _header(path, text, layouts)
    table = _table(path, text, number + 1, delimiter, len(names))
    cells = [pc.utf8_trim(column, ' \t"') for column in table.columns]
    # Empty rows; and the header again, where files were joined.
    is_empty, is_header = (
        np.all([pc.equal(c, value) for c, value in zip(cells, values, strict=True)], axis=0)
        for values in ([""] * len(names), names)
    )
    rows = np.flatnonzero(~(is_empty | is_header))
    wanted = layout.column_names()
    spelling = {name.casefold(): name for name in wanted if name not in names}
    names = [name if name in wanted else spelling.get(name.casefold(), name) for name in names]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{path}: the column {twice[0]} appears twice")
    found = {name: column.take(rows) for name, column in zip(names, cells, strict=True) if name}
    if _has_decimal_commas([found[name] for name in wanted if name in found]):
        found = {name: pc.replace_substring(column, ",", ".") for name, column in found.items()}
    columns = {}
    for name, column in found.items():
        whole = name in (layout.run, layout.luminosityBlock, layout.event)
        if (values := _numbers(column, whole=whole)) is not None:
            columns[name] = values
        elif name in wanted:
            row = _first_wrong(column, whole=whole)
            raise InputError(
                f"{path}: line {number + 2 + rows[row]}: {name} is {column[row].as_py()[:40]!r}, "
                f"not {'a whole number with all its digits' if whole else 'a number'}"
            )
    return columns
