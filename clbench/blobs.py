"""Bytes in a file, in part of an archive or in memory, and their content hashes."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from clbench.errors import UserError
from clbench.progress import bar, some
from clbench.storage import cache_dir, cached, fingerprint, reading_cache

A = TypeVar("A")
B = TypeVar("B")

# File systems keep times in steps of up to two seconds, so a younger file can still change unnoticed.
SETTLED_SECONDS = 2


@dataclass(frozen=True)
class Blob:
    name: str
    """What messages call it."""
    source: Path | bytes
    span: tuple[int, int] | None = None
    """Offset and length inside the file, for a member of an uncompressed archive."""

    @classmethod
    def file(cls, path: Path) -> "Blob":
        return cls(str(path), path)

    def read(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source
        offset, length = self.span or (0, -1)
        try:
            with self.source.open("rb") as file:
                file.seek(offset)
                return file.read(length)
        except OSError as error:
            raise UserError(f"Cannot read {self.name}: {error.strerror}. Make the file readable.") from error

    def digest(self) -> str:
        return hashlib.sha256(self.read()).hexdigest()


def in_parallel(title: str, work: Callable[[A], B], files: Sequence[A]) -> Iterator[B]:
    """`map` on all the cores this process may use. Hashing and Pillow release the GIL."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    with ThreadPoolExecutor(cores) as pool, bar(title, len(files), "file") as progress:
        for result in pool.map(work, files):
            yield result
            progress.update()


def digests(blobs: Sequence[Blob]) -> list[str]:
    """Each blob's SHA-256. Files are read again only if the file system shows a change to one of them."""
    paths = list(dict.fromkeys(blob.source for blob in blobs if isinstance(blob.source, Path)))
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise UserError(
            f"Missing {len(missing):,} of {len(paths):,} files: {some(missing, 3)}. "
            "Restore them from the original data, or correct the paths that name them."
        )
    if not paths:
        return [blob.digest() for blob in blobs]

    def compute() -> list[str]:
        return list(in_parallel("Fingerprinting", Blob.digest, blobs))

    stats = {path: path.stat() for path in paths}
    if time.time() - max(stat.st_ctime for stat in stats.values()) < SETTLED_SECONDS:
        return compute()
    marks = {
        p: [str(p.absolute()), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for p, s in stats.items()
    }
    key = fingerprint(
        [[marks[b.source], b.span] if isinstance(b.source, Path) else b.digest() for b in blobs]
    )
    memo = cached(
        cache_dir() / "digests" / f"{key}.json", lambda part: part.write_text(json.dumps(compute()))
    )
    with reading_cache(memo):
        return list(json.loads(memo.read_text()))
