"""Bytes in a file, in part of an archive or in memory, and their content hashes."""

import hashlib
import io
import json
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import psutil

from clbench.base.errors import UserError
from clbench.base.files import cache_dir, cached, fingerprint, mark, reading_cache
from clbench.base.progress import bar, some

A = TypeVar("A")
B = TypeVar("B")

# File systems keep times in steps of up to two seconds, so a younger file can still change unnoticed.
SETTLED_SECONDS = 2
WORTH_A_THREAD = 0.0005
"""Seconds of work on one file."""
FEW_FILES = 200
"""They are too few to judge by, since the first ones also pay for imports."""


@dataclass(frozen=True)
class Blob:
    name: str
    """What messages call it."""
    source: Path | bytes
    member: tuple[int, int] | str | None = None
    """Its offset and length in an uncompressed archive, or its name in a zip archive."""

    @classmethod
    def file(cls, path: Path) -> "Blob":
        return cls(str(path), path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self._open() as file:
                yield file
        except (FileNotFoundError, PermissionError) as error:
            raise UserError(
                f"Cannot read {self.name}: {error.strerror}. Restore it, or allow reading it."
            ) from error
        except (zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{self.name} is damaged ({error}). Download the archive again.") from error

    def _open(self) -> IO[bytes]:
        if isinstance(self.source, bytes):
            return io.BytesIO(self.source)
        if isinstance(self.member, str):
            return io.BytesIO(_zip(self.source, tuple(_mark(self.source))).read(self.member))
        if self.member is None:
            return self.source.open("rb")
        with self.source.open("rb") as file:
            file.seek(self.member[0])
            return io.BytesIO(file.read(self.member[1]))

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()


@lru_cache(32)
def _zip(path: Path, state: tuple[object, ...]) -> zipfile.ZipFile:
    """Stays open, since reading the directory again for each member would take quadratic time."""
    return zipfile.ZipFile(path)


def _mark(path: Path) -> list[Any]:
    return [str(path.absolute()), *mark(path)]


def cores() -> int:
    """Those that this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def in_parallel(title: str, work: Callable[[A], B], files: Sequence[A]) -> Iterator[B]:
    """`map` on all cores, since hashing and Pillow release the GIL.

    For tiny files the time goes to Python itself, and threads would only wait for each other. So this thread
    works alone for as long as the files take less than `WORTH_A_THREAD` each.
    """
    with ThreadPoolExecutor(cores()) as pool, bar(title, len(files), "file") as progress:
        done, spent = 0, 0.0
        while max(done, FEW_FILES) < len(files) and spent < WORTH_A_THREAD * (done + FEW_FILES):
            start = time.perf_counter()
            result = work(files[done])
            done, spent = done + 1, spent + time.perf_counter() - start
            yield result
            progress.update()
        for result in pool.map(work, files[done:]):
            yield result
            progress.update()


def digests(blobs: Sequence[Blob]) -> list[str]:
    return survey("Fingerprinting", Blob.digest, blobs)


def survey(title: str, measure: Callable[[Blob], B], blobs: Sequence[Blob]) -> list[B]:
    """A JSON value for each blob. Files are read again only if the file system shows that one changed."""
    paths = list(dict.fromkeys(blob.source for blob in blobs if isinstance(blob.source, Path)))
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise UserError(
            f"Missing {len(missing):,} of {len(paths):,} files: {some(missing, 3)}. "
            "Restore them from the original data, or correct the paths that name them."
        )
    if not paths:
        return [measure(blob) for blob in blobs]

    def compute() -> list[B]:
        return list(in_parallel(title, measure, blobs))

    marks = {path: _mark(path) for path in paths}
    if time.time() - max(found[-1] for found in marks.values()) / 1e9 < SETTLED_SECONDS:
        return compute()
    key = fingerprint(
        title, [[marks[b.source], b.member] if isinstance(b.source, Path) else b.digest() for b in blobs]
    )
    memo = cached(
        cache_dir() / "surveys" / f"{key}.json", lambda part: part.write_text(json.dumps(compute()))
    )
    with reading_cache(memo):
        return list(json.loads(memo.read_text()))
