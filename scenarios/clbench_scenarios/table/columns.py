"""The columns of a user's table, checked and converted."""

import json
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clbench import Blob, Colours, Picture, UserError
from clbench_scenarios.table.embedded import Embedded

SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def _name(text: str) -> str:
    """An accent can be written in two ways, and macOS's folder names use the other one."""
    return unicodedata.normalize("NFC", text.strip())


def _on_disk(folder: Path, path: str) -> Path:
    """A file that came from macOS has its accents written in the other way."""
    forms = [] if path.isascii() else [folder / unicodedata.normalize(f, path) for f in ("NFC", "NFD")]
    return next((file for file in (folder / path, *forms) if forms and file.exists()), folder / path)


@dataclass(frozen=True)
class Columns:
    path: Path
    table: pa.Table
    lines: list[int] | None = None
    """Each row's line in a text file."""
    embedded: Embedded | None = None
    """The column `image`, if it holds bytes."""

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names or (name == "image" and self.embedded is not None)

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}" if self.lines else f"{self.path}, row {row + 1}"

    def text(self, name: str) -> list[str]:
        """Values as text, without surrounding blanks. A missing value is empty."""
        column = self.table[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            values = column.cast(pa.large_string()).to_pylist()
        except pa.ArrowException as error:
            raise UserError(
                f"The column {name} of {self.path} holds {column.type}. Give one name or number per row."
            ) from error
        return [(str.strip if name == "image" else _name)(value or "") for value in values]

    def required(self, name: str, rows: list[int]) -> list[str]:
        values = self.text(name)
        for row in rows:
            if not values[row]:
                raise UserError(f"{self.where(row)} has no {name}. Fill it in or remove the row.")
        return [values[row] for row in rows]

    def splits(self) -> dict[int, str]:
        """The rows that are used, by their number: the training split, and `test` or else `val`."""
        if not len(self.table):
            raise UserError(f"{self.path} has no rows. Add a train split and a val or test split.")
        splits = {}
        for row, split in enumerate(self.text("split")):
            if split.lower() not in SPLITS:
                raise UserError(f"{self.where(row)} has the split {split!r}. Use train, val or test.")
            splits[row] = SPLITS[split.lower()]
        used = ("train", "test" if "test" in splits.values() else "val")
        return {row: split for row, split in splits.items() if split in used}

    def ids(self, rows: list[int], paths: list[str] | None = None) -> list[str]:
        given = self.text("id") if "id" in self else [""] * len(self.table)
        return [given[row] or (paths[i] if paths else "") or str(row + 1) for i, row in enumerate(rows)]

    def pictures(self, rows: list[int], colours: Colours) -> tuple[list[str], list[Picture]]:
        """Ids and images. Paths are relative to the table."""
        cells = self.embedded.cells if self.embedded else [(path, 0, 0) for path in self.text("image")]
        folder = self.path if self.path.is_dir() else self.path.parent
        paths, pictures = [], []
        for row in rows:
            path, offset, length = cells[row]
            path = path.replace("\\", "/")
            if self.embedded and length:
                blob = Blob(f"in {self.where(row)}", self.embedded.copy, (offset, length))
            elif path:
                blob = Blob.file(_on_disk(folder, path))
            else:
                raise UserError(f"{self.where(row)} has no image. Fill it in or remove the row.")
            paths.append(path)
            pictures.append(Picture(blob, colours=colours))
        return self.ids(rows, paths), pictures

    def lists(self, name: str, rows: list[int]) -> list[tuple[str, ...]]:
        """Lists of names; in a text column, as JSON."""
        cells, lists = self.table[name].to_pylist(), []
        for row in rows:
            try:
                names = json.loads(cells[row]) if isinstance(cells[row], str) else cells[row]
                if not isinstance(names, list) or not all(type(n) in (str, int) for n in names):
                    raise ValueError
                if len(names) > 2 and {str(n) for n in names} <= {"0", "1"}:
                    raise ValueError  # indicators, which would pass for the classes 0 and 1
            except ValueError:
                raise UserError(
                    f"{self.where(row)}: {name} must be a list of class names, such as "
                    '["grass", "trees"], or []. Correct or remove the row.'
                ) from None
            lists.append(tuple(_name(str(n)) for n in names))
        return lists

    def features(self, rows: list[int]) -> NDArray[np.float32]:
        column = self.table["features"]
        values = np.empty((0, 0), np.float32)
        for i, row in enumerate(rows):
            try:
                cell = column[row]
                vector = np.asarray(json.loads(cell.as_py()) if self.lines else cell.values, np.float64)
                if (
                    vector.ndim != 1
                    or not len(vector)
                    or not (np.abs(vector) < np.finfo(np.float32).max).all()
                ):
                    raise ValueError
            except (ValueError, TypeError, AttributeError):
                raise UserError(
                    f"{self.where(row)}: features must be a list of finite numbers, such as [0.5, 1.25]. "
                    "Correct or remove the row."
                ) from None
            if i == 0:
                values = np.empty((len(rows), len(vector)), np.float32)
            if len(vector) != values.shape[1]:
                raise UserError(
                    f"{self.where(row)} has {len(vector)} features, but the first row has {values.shape[1]}. "
                    "Give every row the same number."
                )
            values[i] = vector
        return values
