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


class Embedded(NamedTuple):
    copy: Path
    cells: list[tuple[str, int, int]]
    """Each row's path, and the offset and length of its bytes, if it has any."""


def is_embedded(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or "binary" in str(kind)


def embedded_images(path: Path, column: str) -> Embedded:
    def write(target: Path) -> None:
        with target.open("wb") as file:
            cells = [(name, file.tell(), file.write(content)) for name, content in _cells(path, column)]
            file.write(file.write(json.dumps(cells).encode()).to_bytes(INDEX_LENGTH))

    copy = cached(cache_dir() / "embedded" / digests([Blob.file(path)])[0], write)
    with reading_cache(copy), copy.open("rb") as file:
        end = file.seek(-INDEX_LENGTH, 2)
        length = int.from_bytes(file.read())
        file.seek(end - length)
        return Embedded(copy, json.loads(file.read(length)))


def _cells(path: Path, column: str) -> Iterator[tuple[str, bytes]]:
    with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        for batch in file.iter_batches(64, columns=[column]):
            for cell in batch[0].to_pylist():
                parts = cell if isinstance(cell, dict) else {"bytes": cell}
                yield parts.get("path") or "", parts.get("bytes") or b""
