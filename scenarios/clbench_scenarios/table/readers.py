"""Reads Parquet, CSV and folders into the same columns."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from clbench import Blob, UserError, natural

COLUMNS = ("image", "features", "label", "task", "split", "id")


@dataclass(frozen=True)
class Columns:
    path: Path
    table: pa.Table
    lines: list[int] | None = None
    """Each row's line in a text file."""

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}" if self.lines else f"{self.path}, row {row + 1}"

    def text(self, name: str) -> list[str]:
        """Values as text, without surrounding blanks. A missing value is empty."""
        column = self.table[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            return [(value or "").strip() for value in column.cast(pa.large_string()).to_pylist()]
        except pa.ArrowException as error:
            raise UserError(
                f"The column {name} of {self.path} holds {column.type}. Give one name or number per row."
            ) from error

    def images(self, rows: list[int]) -> tuple[list[str], list[Blob]]:
        """Names and contents. Paths are relative to the table."""
        column = self.table["image"]
        cells = (
            column.to_pylist()
            if pa.types.is_struct(column.type) or "binary" in str(column.type)
            else self.text("image")
        )
        folder = self.path if self.path.is_dir() else self.path.parent
        names, blobs = [], []
        for row in rows:
            cell = cells[row]
            content, name = (
                (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict)
                else (cell, None) if isinstance(cell, bytes) else (None, cell)
            )  # fmt: skip
            if not content and not name:
                raise UserError(f"{self.where(row)} has no image. Fill it in or remove the row.")
            name = (name or "").replace("\\", "/")
            names.append(name)
            blobs.append(Blob(f"in {self.where(row)}", content) if content else Blob.file(folder / name))
        return names, blobs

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


def read(path: Path) -> Columns:
    if not path.exists():
        raise UserError(
            f"The data {path} does not exist. Correct `data`, which is relative to the scenario file."
        )
    if path.is_dir():
        return _folders(path)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _csv(path)
    raise UserError(
        f"Cannot read {path}. Save it as .parquet or .csv, or give a folder task/split/class/image."
    )


def _known(path: Path, header: list[str]) -> dict[str, int]:
    """The position of each column that clbench uses, whatever its letter case."""
    names = [name.strip().lower() for name in header]
    if twice := [name for name in COLUMNS if names.count(name) > 1]:
        raise UserError(f"{path} has more than one column {twice[0]}. Rename or remove all but one.")
    if not {"label", "task", "split"} <= set(names) or ("image" in names) == ("features" in names):
        raise UserError(
            f"{path} has the columns {header[:12]}. It needs label, task, split, and either image or "
            "features; in a CSV file their names are the first line."
        )
    return {name: names.index(name) for name in COLUMNS if name in names}


def _parquet(path: Path) -> Columns:
    try:
        with pq.ParquetFile(path) as file:
            header = file.schema_arrow.names
            known = _known(path, header)
            wanted = [header[i] for i in known.values()]
            schema = pa.schema([file.schema_arrow.field(name) for name in wanted])
            table = pa.Table.from_batches(file.iter_batches(1024, columns=wanted), schema)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error} Write the file again.") from error
    return Columns(path, table.rename_columns(list(known)))


def _csv(path: Path) -> Columns:
    csv.field_size_limit(2**30)  # one cell holds all of a row's features
    rows = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter = max(",;\t", key=next((line for line in file if line.strip()), "").count)
            file.seek(0)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            for cells in reader:
                if any(map(str.strip, cells)):
                    rows[reader.line_num] = cells
    except (UnicodeError, csv.Error) as error:
        raise UserError(f"Cannot read {path}: {error}. Save it as CSV in UTF-8.") from error
    header = rows.pop(min(rows)) if rows else []
    known = _known(path, header)
    for line, cells in rows.items():
        if any(map(str.strip, cells[len(header) :])):
            raise UserError(
                f"{path}, line {line} has {len(cells)} cells for {len(header)} columns. "
                f"Put values that contain {delimiter!r} in double quotes."
            )
        cells += [""] * (len(header) - len(cells))
    table = pa.table(
        {name: pa.array([c[i] for c in rows.values()], pa.large_string()) for name, i in known.items()}
    )
    return Columns(path, table, list(rows))


def _folders(path: Path) -> Columns:
    """task/split/class/image, in the natural order of the names."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    found: list[tuple[str, ...]] = []

    def walk(folder: Path, parts: tuple[str, ...]) -> None:
        for child in sorted(folder.iterdir(), key=lambda child: natural(child.name)):
            if child.name.startswith(".") or child.name == "__MACOSX":
                continue
            if child.is_dir() and len(parts) < 3:
                walk(child, (*parts, child.name))
            elif len(parts) == 3 and child.suffix.lower() in suffixes:
                found.append((*parts, child.name))
            elif child.is_dir() or (parts and child.suffix.lower() in suffixes):
                raise UserError(f"{child} does not fit the layout task/split/class/image. Move or remove it.")

    walk(path, ())
    if not found:
        raise UserError(
            f"{path} holds no images. Arrange them as task/split/class/image, or name a table file."
        )
    columns: dict[str, Any] = dict(zip(("task", "split", "label"), zip(*found, strict=True), strict=False))
    return Columns(path, pa.table(columns | {"image": ["/".join(parts) for parts in found]}))
