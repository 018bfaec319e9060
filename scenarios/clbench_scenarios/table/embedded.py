"""Images inside a Parquet file. They are copied into the cache once, so that no run holds them in memory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from clbench import Blob, cache_dir, cached, digests, reading_cache

INDEX_LENGTH = 8
"""Bytes at the end of the copy, which give the length of the JSON index before them."""


class Cell(NamedTuple):
    path: str
    """The image's own name, which may be empty."""
    copy: Path
    offset: int
    length: int
    """Of its bytes in `copy`, or 0 if the table has only its path."""


def is_embedded(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or "binary" in str(kind)


def embedded_images(path: Path, column: str) -> list[Cell]:
    def write(target: Path) -> None:
        with target.open("wb") as file:
            cells = [(name, file.tell(), file.write(content)) for name, content in _cells(path, column)]
            file.write(file.write(json.dumps(cells).encode()).to_bytes(INDEX_LENGTH))

    (digest,) = digests([Blob.file(path)])
    other = "" if column == "image" else f"-{column.encode().hex()[:64]}"
    copy = cached(cache_dir() / "embedded" / f"{digest}{other}", write)
    with reading_cache(copy), copy.open("rb") as file:
        end = file.seek(-INDEX_LENGTH, 2)
        length = int.from_bytes(file.read())
        file.seek(end - length)
        return [Cell(name, copy, *place) for name, *place in json.loads(file.read(length))]


def _cells(path: Path, column: str) -> Iterator[tuple[str, bytes]]:
    with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        for batch in file.iter_batches(64, columns=[column]):
            for cell in batch[0].to_pylist():
                parts = cell if isinstance(cell, dict) else {"bytes": cell}
                yield parts.get("path") or "", parts.get("bytes") or b""
