import csv
import io

import pyarrow as pa

_FORMULA_STARTS = ("=", "+", "-", "@")


def _cell(value: object) -> object:
    is_formula = isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value[:1] in ("\t", "\r"))
    return f"'{value}" if is_formula else value


def to_csv(table: pa.Table) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows([table.column_names, *(map(_cell, row.values()) for row in table.to_pylist())])
    return text.getvalue()
