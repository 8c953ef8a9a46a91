"""Results that are columns of numbers, and so can leave as CSV or as a pandas frame."""

import csv
import io
import re
from typing import TYPE_CHECKING

from replica.results.output.writing import FilePath, write_text
from replica.results.record import Record
from replica.results.value import Value

if TYPE_CHECKING:
    from pandas import DataFrame

Cell = Value | float | str | None


class Columnar(Record):
    def columns(self) -> dict[str, list[Cell]]:
        """Numbers, words as text, and None where a row has no such quantity."""
        raise NotImplementedError

    def to_csv(self, path: FilePath | None = None) -> str:
        """The columns with all their digits, also written to `path` if one is given.

        >>> from replica.models import Perceptron
        >>> Perceptron().curve(alpha=[1, 2], digits=4).to_csv().splitlines()[1][:20]
        '1.000,0.4863,0.4863,'
        """
        columns, buffer = self.columns(), io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow(map(_text, columns))
        writer.writerows(map(_text, row) for row in zip(*columns.values(), strict=True))
        if path is not None:
            write_text(path, buffer.getvalue())
        return buffer.getvalue()

    def to_pandas(self) -> "DataFrame":
        """The columns as a data frame, with numbers as floats.

        >>> from replica.models import Perceptron
        >>> Perceptron().curve(alpha=[1, 2]).to_pandas()["eps_g"].round(4).tolist()
        [0.3384, 0.2403]
        """
        import pandas

        def column(cells: list[Cell]) -> object:
            if all(isinstance(cell, str | int) for cell in cells):
                return cells
            numbers = [None if cell is None else float(cell) for cell in cells]
            return pandas.array(numbers, dtype="Float64") if None in numbers else numbers

        return pandas.DataFrame({name: column(cells) for name, cells in self.columns().items()})


def _text(cell: Cell) -> str:
    """A user's text is marked, so that a spreadsheet does not run it as a formula."""
    if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell):
        return f"'{cell}"
    return "" if cell is None else str(cell)


def unfinished(control: str, missing: tuple[tuple[str, str], ...]) -> list[str]:
    """Says where a sweep has no result, and why at the first such place."""
    if not missing:
        return []
    (first, reason), last = missing[0], missing[-1][0]
    where = first if len(missing) == 1 else f"{len(missing)} values from {first} to {last}"
    return [f"No result at {control} = {where}. {reason}"]
