"""Lists the files in folders and archives, so that data sets are read as they were downloaded."""

import gzip
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from clbench.base.errors import UserError
from clbench.base.files import cache_dir, cached, fingerprint
from clbench.base.progress import note
from clbench.data.blobs import Blob, digests


def is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def members(
    archive: Path, nested: Callable[[str], object] = lambda name: False
) -> Iterator[tuple[str, Blob]]:
    """The files of a zip or a tar, by their path in it.

    A zip in a zip cannot be read in place: one that `nested` accepts is copied to the cache and listed too.
    """
    try:
        for name, blob in _zipped(archive, nested) if archive.suffix.lower() == ".zip" else _tarred(archive):
            if not any(map(is_litter, name.removeprefix("./").split("/"))):
                yield name, blob
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{archive} is damaged or incomplete ({error}). Delete it and download it again."
        ) from error


def _tarred(archive: Path) -> Iterator[tuple[str, Blob]]:
    plain = _unzipped(archive) if archive.suffix.lower() in (".tgz", ".gz") else archive
    with tarfile.open(plain, "r:") as tar:
        for entry in filter(tarfile.TarInfo.isfile, tar):
            yield entry.name, Blob(f"{entry.name} in {archive}", plain, (entry.offset_data, entry.size))


def _unzipped(archive: Path) -> Path:
    """A compressed tar cannot be read in place."""

    def write(target: Path) -> None:
        note(f"Decompressing {archive} into the cache.")
        try:
            with gzip.open(archive) as source, target.open("wb") as file:
                shutil.copyfileobj(source, file)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise tarfile.ReadError(str(error)) from error

    return cached(cache_dir() / "archives" / f"{digests([Blob.file(archive)])[0][:16]}.tar", write)


def _zipped(archive: Path, nested: Callable[[str], object]) -> Iterator[tuple[str, Blob]]:
    with zipfile.ZipFile(archive) as outer:
        for entry in outer.infolist():
            name = entry.filename
            if name.lower().endswith(".zip") and not is_litter(Path(name).name) and nested(name):
                inner = _copied(outer, entry)
                yield from ((f"{name}/{path}", blob) for path, blob in _zipped(inner, lambda name: False))
            elif not entry.is_dir():
                yield name, Blob(f"{name} in {archive}", archive, name)


def _copied(outer: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Path:
    def copy(target: Path) -> None:
        note(f"Copying {entry.filename} out of {outer.filename} into the cache.")
        with outer.open(entry) as source, target.open("wb") as file:
            shutil.copyfileobj(source, file)

    key = fingerprint(entry.filename, entry.CRC, entry.file_size)[:16]
    return cached(cache_dir() / "archives" / f"{key}-{Path(entry.filename).name}", copy)


def files_below(folder: Path, opened: Callable[[str], object]) -> Iterator[tuple[str, Blob]]:
    """Every file by its absolute path, with the members of those archives whose path `opened` accepts."""
    visited = set()
    for parent, folders, names in os.walk(folder.absolute(), followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(
            f for f in folders if not is_litter(f) and Path(parent, f).resolve() not in visited
        )
        for path in (Path(parent, name) for name in sorted(names) if not is_litter(name)):
            if path.suffix.lower() in (".zip", ".tar") and opened(path.as_posix()):
                yield from ((f"{path.as_posix()}/{name}", blob) for name, blob in members(path, opened))
            else:
                yield path.as_posix(), Blob.file(path)
