"""Finds SODA10M's frames and annotations, unpacked or still in their archives."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from clbench import Blob, DataMissing, Download, UserError, data_dir, members

FRAMES_URL = "https://drive.google.com/uc?id=1oSJ0rbqNHLmlOOzpmQqXLDraCCQss4Q4"
FRAMES_CHECKSUM = "sha256:18a73d48ce0883bb46e76c5b7cb5a4a89a993f70a31f15c8b90e557f3b3b19a4"
STAMPS_URL = "https://github.com/VerwimpEli/CLAD/raw/026b73510ef0be86001c6bb019ac3ab770d5f6f1/annotations.zip"
TAR, STAMPS = "labeled_trainval.tar", "annotations.zip"
PARTS = ("annotations", "train", "val", "test")


def _below(folder: Path, pattern: str) -> list[Path]:
    """Children by a lower-case pattern: the publishers write both `Labeled` and `labeled`."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return [child for child in children if PurePosixPath(child.name.lower()).match(pattern)]


class Soda:
    def __init__(self, given: Path | None) -> None:
        self.given = given
        self.own = data_dir() / "clad"
        start = Path(os.path.abspath(given or self.own))  # noqa: PTH100  (resolve would follow links)
        self.archives = (
            [start] if start.suffix == ".tar" and start.is_file() else _below(start, "labeled_*.tar")
        )
        self.root = start.parent if start.is_file() else start
        # The start may be above SSLAD-2D, that folder itself, `labeled`, or a folder inside `labeled`.
        above = [start, *_below(start, "labeled_trainval")]
        tops = [start, *(top for folder in above for top in _below(folder, "sslad-2d"))]
        places = [*(inner for top in tops for inner in _below(top, "labeled")), start]
        places += [start.parent] if start.name.lower() in PARTS else []
        self.labeled = next((p for p in places if _below(p, "val") or _below(p, "annotations")), None)

    @cached_property
    def _members(self) -> dict[tuple[str, str], Blob]:
        """The archives' files by folder and name. They are read in place, without unpacking."""
        listed = ((PurePosixPath(name), blob) for archive in self.archives for name, blob in members(archive))
        return {(path.parent.name.lower(), path.name): blob for path, blob in listed}

    @cached_property
    def _folders(self) -> dict[str, Path]:
        return {folder.name.lower(): folder for folder in _below(self.labeled, "*")} if self.labeled else {}

    def file(self, folder: str, name: str) -> Blob:
        """The unpacked file, else the archive's. One that is in neither is reported when it is read."""
        path = self._folders.get(folder, (self.labeled or self.root) / folder) / name
        if self.archives and not path.exists():
            return self._members.get((folder, name)) or Blob.file(self.archives[0] / folder / name)
        return Blob.file(path)

    @property
    def has_frames(self) -> bool:
        return bool(self.archives) or "val" in self._folders

    def annotations(self, part: str) -> tuple[str, dict[str, Any]]:
        """Where the part's time-stamped annotations are, and their content."""
        if self.has_frames and (found := self._stamped(part)):
            return found
        if self.has_frames and part == "test":
            raise UserError(
                "evaluation=test needs an instance_test.json with boxes and time stamps, which is not "
                "public. Leave the setting out to score on the validation set."
            )
        cause = (
            f"Found no instance_{part}.json with time stamps for the frames in {self.root}. CLAD-C is "
            "ordered by time, and the annotations that come with SODA10M have none."
            if self.has_frames
            else f"Found no SODA10M in {self.root}: neither SSLAD-2D/labeled nor {TAR}."
        )
        steps = [f"  {d.about}\n    from {d.url}\n    to   {d.path}" for d in self.downloads()]
        command = "clbench data fetch clad" + (f' --data "{self.given}"' if self.given else "")
        if not steps:
            raise UserError(f"{cause}\nNor does {STAMPS} hold them. Delete it and run `{command}`.")
        elsewhere = [] if self.has_frames else ["If you have it already, name its folder with --data."]
        raise DataMissing("\n".join([cause, f"Run `{command}`, or download by hand:", *steps, *elsewhere]))

    def _stamped(self, part: str) -> tuple[str, dict[str, Any]] | None:
        for blob in self._annotation_files(part):
            try:
                coco = json.loads(blob.read())
                if coco["annotations"] and any("time" in image for image in coco["images"]):
                    return blob.name, coco
            except (ValueError, KeyError, TypeError) as error:
                if part != "test" or not isinstance(error, KeyError):
                    raise UserError(
                        f"{blob.name} is no COCO annotation file ({error!r}). Replace it with an intact one."
                    ) from error
        return None

    def _annotation_files(self, part: str) -> Iterator[Blob]:
        own = self.file("annotations", f"instance_{part}.json")
        if isinstance(own.source, Path) and own.source.is_file():
            yield own
        for path in self._stamp_archives:
            yield from (blob for name, blob in members(path) if PurePosixPath(name).match(f"*_{part}*.json"))

    @property
    def _stamp_archives(self) -> list[Path]:
        beside = (
            [self.labeled / "annotations", self.labeled, *self.labeled.parents[:2]] if self.labeled else []
        )
        paths = dict.fromkeys(folder / STAMPS for folder in (self.root, *beside, self.own))
        return [path for path in paths if path.is_file()]

    def downloads(self) -> list[Download]:
        """A folder that holds the user's own copy of the frames is never written to."""
        folder = self.own if self.has_frames else self.root
        wanted = []
        if not self.has_frames:
            wanted.append(
                Download(FRAMES_URL, folder / TAR, "SODA10M's labelled frames (3.2 GB)", FRAMES_CHECKSUM)
            )
        if not (folder / STAMPS).exists() and not (
            self.has_frames and self._stamped("val") and self._stamped("train")
        ):
            wanted.append(Download(STAMPS_URL, folder / STAMPS, "CLAD's time-stamped annotations"))
        return wanted
