"""Reads Parquet, CSV and folders into the same columns."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from clbench import UserError, is_litter, natural
from clbench_scenarios.table.columns import Columns
from clbench_scenarios.table.embedded import embedded_images, is_embedded

MOST_ROWS, LARGEST_CSV, LARGEST_TABLE = 5_000_000, 2e9, 8e9


class Layout(NamedTuple):
    folders: tuple[str, ...]
    """The column that each level of folders stands for."""
    wanted: str
    """`columns`, in words."""
    columns: tuple[tuple[str, ...], ...]
    """A table has exactly one column of each group."""

    @property
    def pattern(self) -> str:
        return "/".join([*self.folders, "image"]).replace("label", "class")


def read(path: Path, layout: Layout) -> Columns:
    if not path.exists():
        raise UserError(
            f"The data {path} does not exist. Correct its path, which is relative to the scenario file."
        )
    if path.is_dir():
        return _folders(path, layout)
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(path, layout)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _csv(path, layout)
    raise UserError(f"Cannot read {path}. Save it as .parquet or .csv, or give a folder {layout.pattern}.")


def _known(path: Path, header: list[str], layout: Layout) -> dict[str, int]:
    """The position of each column that clbench uses, whatever its letter case."""
    names = [name.strip().lower() for name in header]
    used = ["id", *(name for group in layout.columns for name in group)]
    if twice := [name for name in used if names.count(name) > 1]:
        raise UserError(f"{path} has more than one column {twice[0]}. Rename or remove all but one.")
    if any(len(set(group) & set(names)) != 1 for group in layout.columns):
        raise UserError(
            f"{path} has the columns {header[:12]}. It needs {layout.wanted}; "
            "in a CSV file their names are the first line."
        )
    return {name: names.index(name) for name in used if name in names}


def _parquet(path: Path, layout: Layout) -> Columns:
    try:
        with pq.ParquetFile(path) as file:
            header = file.schema_arrow.names
            known = _known(path, header, layout)
            _limit_rows(path, file.metadata.num_rows)
            wanted = {name: header[i] for name, i in known.items()}
            if "image" in wanted and is_embedded(file.schema_arrow.field(wanted["image"]).type):
                images = embedded_images(path, wanted.pop("image"))
            else:
                images = None
            schema = pa.schema([file.schema_arrow.field(name) for name in wanted.values()])
            table = pa.Table.from_batches(
                _bounded(path, file.iter_batches(1024, columns=schema.names)), schema
            )
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error} Write the file again.") from error
    return Columns(path, table.rename_columns(list(wanted)), embedded=images)


def _limit_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise UserError(f"{path} has more than {MOST_ROWS:,} rows, which is the limit. Use a part of it.")


def _bounded(path: Path, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        if (size := size + batch.nbytes) > LARGEST_TABLE:
            raise UserError(f"{path} holds over {LARGEST_TABLE / 1e9:g} GB besides images. Use a part of it.")
        yield batch


def _csv(path: Path, layout: Layout) -> Columns:
    if path.stat().st_size > LARGEST_CSV:
        raise UserError(
            f"{path} is larger than {LARGEST_CSV / 1e9:g} GB, the limit for CSV. Save it as Parquet."
        )
    csv.field_size_limit(2**30)  # one cell holds all of a row's features
    rows: dict[int, list[str]] = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter = max(",;\t", key=next((line for line in file if line.strip()), "").count)
            file.seek(0)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            for cells in reader:
                if any(map(str.strip, cells)):
                    _limit_rows(path, len(rows))
                    rows[reader.line_num] = cells
    except (UnicodeError, csv.Error) as error:
        raise UserError(f"Cannot read {path}: {error}. Save it as CSV in UTF-8.") from error
    header = rows.pop(min(rows)) if rows else []
    known = _known(path, header, layout)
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


def _folders(path: Path, layout: Layout) -> Columns:
    """In the natural order of the names."""
    depth = len(layout.folders)
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    found: list[tuple[str, ...]] = []

    def walk(folder: Path, parts: tuple[str, ...]) -> None:
        for child in sorted(folder.iterdir(), key=lambda child: natural(child.name)):
            if is_litter(child.name):
                continue
            if child.is_dir() and len(parts) < depth:
                walk(child, (*parts, child.name))
            elif len(parts) == depth and child.suffix.lower() in suffixes:
                found.append((*parts, child.name))
            elif child.is_dir() or (parts and child.suffix.lower() in suffixes):
                raise UserError(f"{child} does not fit the layout {layout.pattern}. Move or remove it.")

    walk(path, ())
    if not found:
        raise UserError(f"{path} holds no images. Arrange them as {layout.pattern}, or name a table file.")
    columns: dict[str, Any] = dict(zip(layout.folders, zip(*found, strict=True), strict=False))
    return Columns(path, pa.table(columns | {"image": ["/".join(parts) for parts in found]}))
