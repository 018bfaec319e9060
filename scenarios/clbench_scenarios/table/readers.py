"""Reads Parquet, CSV and folders into the same columns."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clbench import UserError, some
from clbench_scenarios.table.columns import FEATURE, Columns
from clbench_scenarios.table.embedded import embedded_images, is_embedded
from clbench_scenarios.table.folders import COMPANIONS, image_folder, walk
from clbench_scenarios.table.header import Layout, positions
from clbench_scenarios.table.splits import SPLITS

MOST_ROWS, LARGEST_CSV, LARGEST_TABLE = 5_000_000, 2e9, 8e9
PARQUET = (".parquet", ".pq")


def read(path: Path, layout: Layout) -> Columns:
    if not path.exists():
        raise UserError(
            f"The data {path} does not exist. Correct its path, which is relative to the scenario file."
        )
    if path.is_dir():
        files = list(walk(path))
        shards = [path.joinpath(*parts) for parts in files if parts[-1].lower().endswith(PARQUET)]
        rest = sum(bool(parts[-1]) and not COMPANIONS.search(parts[-1]) for parts in files) - len(shards)
        return (
            _shards(path, shards, layout)
            if shards and len(shards) >= rest
            else image_folder(path, files, layout.folders)
        )
    if path.suffix.lower() in PARQUET:
        return _parquet(path, layout)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return _csv(path, layout)
    raise UserError(f"Cannot read {path}. Save it as .parquet or .csv, or give a folder of images.")


def _shards(folder: Path, files: list[Path], layout: Layout) -> Columns:
    """As Hugging Face lays them out: the name of a file, or of its folder, gives its split."""
    parts, size = [], 0
    series: dict[tuple[Path, str, int], list[Path]] = {}
    for file in files:
        words = re.split(r"[^a-z]+", file.relative_to(folder).as_posix().lower())
        split = next((word for word in reversed(words) if word in SPLITS), None)
        if numbered := re.search(r"\d+-of-(\d+)", file.name):
            series.setdefault((file.parent, file.name[: numbered.start()], int(numbered[1])), []).append(file)
        parts.append(_parquet(file, layout, split))
        _limit_rows(folder, sum(len(part.table) for part in parts))
        _limit_bytes(folder, size := size + parts[-1].table.nbytes)
    for (_, _, count), found in series.items():
        if len(found) != count:
            raise UserError(
                f"There are {len(found)} of the {count} shards like {found[0]}. Download the rest."
            )
    homes = {file.parent for file in files if file.parent.name.lower() not in SPLITS}
    homes |= {file.parent.parent for file in files if file.parent.name.lower() in SPLITS}
    if len(homes) > 1 and "task" not in parts[0]:
        raise UserError(
            f"{folder} holds several data sets: {some(sorted(map(str, homes)))}. Name one of these folders."
        )
    for part in parts:
        if (part.table.schema, part.classes, part.embedded is None) != (
            parts[0].table.schema,
            parts[0].classes,
            parts[0].embedded is None,
        ):
            raise UserError(
                f"{part.path} has other columns or classes than {files[0]}. Keep one data set in {folder}."
            )
    embedded = [cell for part in parts for cell in part.embedded or []]
    return replace(
        parts[0], path=folder, table=pa.concat_tables(part.table for part in parts), embedded=embedded or None
    )


def _parquet(path: Path, layout: Layout, split: str | None = None) -> Columns:
    try:
        with pq.ParquetFile(path) as file:
            header, described = file.schema_arrow.names, _hugging_face(file.schema_arrow)
            preferred = {ours: theirs for ours, theirs in layout.preferred.items() if theirs in header}
            layout = layout._replace(renamed={**_by_type(header, described), **preferred, **layout.renamed})
            named, features = positions(
                path,
                header,
                layout,
                lambda i: "string" in str(file.schema_arrow[i].type),
                ("split",) if split else (),
            )
            _limit_rows(path, file.metadata.num_rows)
            wanted = {name: header[i] for name, i in named.items()} | {
                FEATURE + header[i]: header[i] for i in features
            }
            if "image" in wanted and is_embedded(file.schema_arrow.field(wanted["image"]).type):
                images = embedded_images(path, wanted.pop("image"))
            else:
                images = None
            schema = pa.schema([file.schema_arrow.field(name) for name in wanted.values()])
            table = pa.Table.from_batches(
                _bounded(path, file.iter_batches(1024, columns=schema.names)), schema
            ).rename_columns(list(wanted))
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error} Write the file again.") from error
    if split and "split" not in wanted:
        table = table.append_column("split", pa.repeat(split, len(table)))
    classes = {
        ours: names for ours, theirs in wanted.items() if (names := _class_names(described.get(theirs)))
    }
    return Columns(path, table, embedded=images, classes=classes)


def _hugging_face(schema: pa.Schema) -> dict[str, Any]:
    """What the `datasets` library says of each column, if it wrote the file."""
    return json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})  # type: ignore[no-any-return]


def _class_names(feature: Any) -> list[str]:
    """Of a ClassLabel, or of a list of them."""
    if isinstance(feature, list):
        return _class_names(feature[0])
    return (feature.get("names") or _class_names(feature.get("feature"))) if isinstance(feature, dict) else []


def _by_type(header: list[str], described: dict[str, Any]) -> dict[str, str]:
    """The only image column and the only class column, whatever their names."""
    renamed, present = {}, {name.lower() for name in header}
    for ours, kind in (("image", "Image"), ("label", "ClassLabel")):
        found = [
            name
            for name, f in described.items()
            if isinstance(f, dict) and f.get("_type") == kind and name != "task"
        ]
        if len(found) == 1 and ours not in present and not (ours == "image" and "features" in present):
            renamed[ours] = found[0]
    return renamed


def _limit_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise UserError(f"{path} has more than {MOST_ROWS:,} rows, which is the limit. Use a part of it.")


def _limit_bytes(path: Path, size: int) -> None:
    if size > LARGEST_TABLE:
        raise UserError(f"{path} holds over {LARGEST_TABLE / 1e9:g} GB besides images. Use a part of it.")


def _bounded(path: Path, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        _limit_bytes(path, size := size + batch.nbytes)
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

    def is_text(column: int) -> bool:
        return not any(
            re.fullmatch(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*", "".join(c[column : column + 1]))
            for c in rows.values()
        )

    named, features = positions(path, header, layout, is_text)
    known = named | {FEATURE + header[i]: i for i in features}
    if len(known) < len(named) + len(features):
        raise UserError(f"{path} has feature columns with the same name. Rename them.")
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
