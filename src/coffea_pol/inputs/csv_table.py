"""Tables of numbers in CSV files."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from coffea_pol.core.errors import InputError
from coffea_pol.core.kinematics import Array


def read_csv(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    """The numeric columns, and what is wrong with each of the others. An empty cell is NaN."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            delimiter = csv.Sniffer().sniff(file.readline(2**16), ",;\t").delimiter
        table = pyarrow.csv.read_csv(
            path,
            parse_options=pyarrow.csv.ParseOptions(delimiter=delimiter),
            convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True),
        )
    except (csv.Error, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"{path}: not a UTF-8 CSV table with a header line ({error})") from None
    names = [name.strip() for name in table.column_names]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}: the column {twice[0]} appears twice")
    # Spreadsheets leave rows of empty cells behind.
    filled = np.any([column.is_valid() for column in table.columns], axis=0)
    frame = table.rename_columns(names).filter(pa.array(filled, pa.bool_())).to_pandas()
    columns, problems = {}, {}
    for name in filter(None, names):
        values = pd.to_numeric(frame[name], errors="coerce")
        text = frame[name][values.isna() & frame[name].notna()]
        if len(text):
            problems[name] = f"{name} is {text.iloc[0]!r} in row {text.index[0] + 1}, not a number"
        else:
            columns[name] = values.to_numpy()
    return columns, problems
